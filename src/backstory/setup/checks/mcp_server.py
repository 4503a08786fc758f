"""Start the MCP server as a host would, and list its tools."""

import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, Any

from backstory import __version__
from backstory.core.text import format_count
from backstory.setup.checks.model import CheckResult, HealthCheck
from backstory.setup.config_files import jsonc
from backstory.setup.executable import get_current_program

_SERVER_TIMEOUT_SECONDS = 30


def check_server(directory: Path) -> Iterator[CheckResult]:
    command, tools = [*get_current_program().argv, "mcp"], []
    with tempfile.TemporaryFile() as stderr_file:
        # A crashed server raises OSError; one that prints to stdout raises ValueError.
        with (
            suppress(OSError, ValueError),
            Popen(command, cwd=directory, stdin=PIPE, stdout=PIPE, stderr=stderr_file) as server,
        ):
            timer = threading.Timer(_SERVER_TIMEOUT_SECONDS, server.kill)
            timer.start()
            try:
                tools = _list_tools(server.stdin, server.stdout) if server.stdin and server.stdout else []
            finally:
                timer.cancel()
                server.kill()
        stderr_file.seek(0)
        stderr_tail = stderr_file.read().decode(errors="replace").splitlines()[-3:]
    if tools:
        yield CheckResult(
            HealthCheck("mcp", "ok", f"The MCP server starts, with {format_count(len(tools), 'tool')}")
        )
    else:
        yield CheckResult(
            HealthCheck("mcp", "error", "The MCP server does not answer", stderr_tail, "Reinstall Backstory.")
        )


def _list_tools(requests: IO[bytes], replies: IO[bytes]) -> list[object]:
    def send(method: str, **fields: Any) -> None:
        requests.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")
        requests.flush()

    def call(method: str, **params: Any) -> Any:
        send(method, id=method, params=params)
        matching_replies = (
            reply for reply in map(json.loads, replies) if jsonc.get_value(reply, ("id",)) == method
        )
        return next(matching_replies, None)

    client = {"name": "backstory-doctor", "version": __version__}
    call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    send("notifications/initialized")
    return list(jsonc.get_value(call("tools/list"), ("result", "tools")) or [])

"""Time whole processes on the real logs, beside an earlier Backstory and agentsview.

Each program gets a scratch home with hard links to the logs. Run it with loopback as the only network.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE

from harness import (
    BACKSTORY,
    build_scratch_environment,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
)

EDITED_FILE = "cmd/entire/cli/root.go"
QUERY = "why is the shadow branch deleted after condensation"
MCP_REQUESTS = [
    {
        "id": 1,
        "method": "initialize",
        "params": {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "b", "version": "1"},
        },
    },
    {"method": "notifications/initialized"},
    {"id": 2, "method": "tools/list"},
]


class Program:
    def __init__(self, executable: Path | str, data_directory: Path, home: Path) -> None:
        self.executable, self.repo, self.home = executable, data_directory / "repo", home
        self.environment = build_scratch_environment(home, AGENTSVIEW_NO_DAEMON="1")
        shutil.copytree(data_directory / "home/.claude", home / ".claude", copy_function=os.link)

    def run(self, *arguments: object, stdin: bytes = b"") -> bytes:
        return run_command([self.executable, *arguments], stdin=stdin, cwd=self.repo, env=self.environment)

    def measure_first_sync(self) -> float:
        for name in (".aicx", ".agentsview"):
            shutil.rmtree(self.home / name, ignore_errors=True)
        for log in self.home.glob(".claude/projects/*/*.jsonl"):
            log.read_bytes()  # otherwise only the first program would wait for the disk
        os.sync()
        return measure_seconds(partial(self.run, "sync"), 1)

    def run_hook(self, event: str, **fields: object) -> bytes:
        payload = {"session_id": str(uuid.uuid4()), "cwd": str(self.repo), **fields}
        return self.run("hook", "claude", event, stdin=json.dumps(payload).encode())

    def list_tools(self) -> None:
        with subprocess.Popen(
            [self.executable, "mcp"], cwd=self.repo, env=self.environment, stdin=PIPE, stdout=PIPE, text=True
        ) as server:
            for request in MCP_REQUESTS:
                print(json.dumps({"jsonrpc": "2.0"} | request), file=server.stdin, flush=True)
                if "id" in request:
                    assert "result" in json.loads(server.stdout.readline())
            server.kill()


def measure_interleaved(functions: list[Callable[[], object]], repeat: int) -> list[float]:
    """Return each function's median time. Calls alternate, so that machine load affects them equally."""
    rounds = [[measure_seconds(function, 1) for function in functions] for _ in range(repeat)]
    return [median(column) for column in zip(*rounds, strict=True)]


def format_row(label: str, own_seconds: float, *peer_seconds: float) -> list[str]:
    peers = [f"{format_duration(seconds)} ({seconds / own_seconds:.2f}×)" for seconds in peer_seconds]
    return [label, format_duration(own_seconds), *peers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="written by real/prepare.py")
    parser.add_argument(
        "--baseline", type=Path, required=True, help="an earlier version's `backstory` program"
    )
    parser.add_argument("--agentsview", type=Path, help="its binary, not its Python launcher")
    parser.add_argument("--repeat", type=int, default=11)
    options = parser.parse_args()
    data_directory = options.data_directory.resolve()
    executables = [
        BACKSTORY[0],
        *(path.absolute() for path in (options.baseline, options.agentsview) if path),
    ]
    # Hard links need the scratch homes on the logs' file system.
    with tempfile.TemporaryDirectory(dir=data_directory.parent) as scratch:
        programs = [
            Program(executable, data_directory, Path(scratch, str(index)))
            for index, executable in enumerate(executables)
        ]
        syncs = [partial(program.run, "sync") for program in programs]
        first_syncs = [[program.measure_first_sync() for program in programs] for _ in range(3)]
        rows = [
            format_row("First sync", *map(median, zip(*first_syncs, strict=True))),
            format_row("Sync, nothing new", *measure_interleaved(syncs, options.repeat)),
        ]
        edit = {"file_path": str(data_directory / "repo" / EDITED_FILE), "old_string": "package cli"}
        traced_edit = edit | {"old_string": "func NewRootCmd() *cobra.Command {"}
        operations: dict[str, Callable[[Program], object]] = {
            "`search`": lambda program: program.run("search", QUERY),
            "`resume`": lambda program: program.run("resume"),
            "`why PATH`": lambda program: program.run("why", EDITED_FILE),
            "Start hook": lambda program: program.run_hook("start"),
            "Before-edit hook": lambda program: program.run_hook("before-edit", tool_input=edit),
            "Stop hook": lambda program: program.run_hook("stop"),
            "MCP server start, to its tool list": Program.list_tools,
        }
        for label, operation in operations.items():
            functions = [partial(operation, program) for program in programs[:2]]
            rows.append(format_row(label, *measure_interleaved(functions, options.repeat)))
        current = programs[0]
        new_operations = {
            "`why PATH:LINE`": partial(current.run, "why", f"{EDITED_FILE}:40"),
            "`blame PATH`": partial(current.run, "blame", EDITED_FILE),
            "`usage`": partial(current.run, "usage"),
            "Before-edit hook, tracing the replaced lines": partial(
                current.run_hook, "before-edit", tool_input=traced_edit
            ),
            "Prompt hook": partial(current.run_hook, "prompt", prompt=QUERY),
            "`python -c pass`": partial(run_command, [sys.executable, "-c", "pass"], env=current.environment),
        }
        timings = measure_interleaved(list(new_operations.values()), options.repeat)
        rows += map(format_row, new_operations, timings, strict=True)
        session_id = json.loads(current.run("sessions", "list", "--json"))["items"][0]["session_id"]
        for label, arguments in {
            "`sync --rebuild`": ("sync", "--rebuild"),
            "`forget --session`": ("forget", "--session", session_id, "--yes"),
        }.items():
            functions = [partial(program.run, *arguments) for program in programs[:2]]
            rows.append(format_row(label, *measure_interleaved(functions, 1)))
    print_table(["Work", "Backstory", "Baseline (our speed-up)", "agentsview (our speed-up)"], rows)


if __name__ == "__main__":
    main()

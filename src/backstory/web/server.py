"""Run the page server in this process."""

import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn

from backstory.core.errors import BackstoryError
from backstory.core.files import make_private_directory
from backstory.core.locks import file_lock
from backstory.web import process
from backstory.web.app import create_app
from backstory.web.process import ServerOptions, ServerStartResult


def serve(
    options: ServerOptions, on_ready: Callable[[ServerStartResult], object], *, detached: bool = False
) -> None:
    """Serve until a signal comes. Returns at once if another process serves this repository."""
    with file_lock(make_private_directory(process.get_run_directory()) / "start.lock"):
        if started := process.find_running_server(options):
            on_ready(started)
            return
        listener = _open_listener(options)
        host, port = listener.getsockname()[:2]
        address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        record = process.write_run_file(address, options, detached=detached)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again once it has shut down
    try:
        app = create_app([Path(root) for root in options.roots], record.token)
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        on_ready(process.build_start_result(record, reused=False))
        uvicorn.Server(config).run([listener])
    finally:
        process.get_run_file(options.roots[0]).unlink(missing_ok=True)


def _open_listener(options: ServerOptions) -> socket.socket:
    if options.port is None:
        with suppress(OSError):
            return _bind(options.host, process.DEFAULT_PORT)
    try:
        return _bind(options.host, options.port or 0)
    except OSError as error:
        cause = f"Port {options.port or 0} on {options.host} cannot be used: {os.strerror(error.errno or 0)}."
        raise BackstoryError(cause, "Choose another with --port, or leave that out.") from None


def _bind(host: str, port: int) -> socket.socket:
    family, address = (socket.AF_INET6, "::1") if host == "::1" else (socket.AF_INET, "127.0.0.1")
    listener = socket.create_server((address, port), family=family)
    # Connections inherit this. Without it, each body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

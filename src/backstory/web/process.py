"""Find, start and stop a repository's page server. This module does not import the web server."""

import hmac
import os
import secrets
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from backstory.core.config import get_store_root
from backstory.core.detached_process import start_detached_module
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, write_atomic

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
DEFAULT_PORT = 9478


class ServerOptions(Struct):
    roots: list[str]  # the first one identifies the server
    host: str = LOOPBACK_HOSTS[0]
    port: int | None = None  # None: DEFAULT_PORT if it is free


class ServerRecord(Struct):
    """A server, as its run file describes it."""

    address: str
    token: str
    pid: int
    started: float  # process creation time; detects pid reuse
    roots: list[str]
    detached: bool


class ServerStartResult(Struct):
    url: str
    pid: int
    detached: bool
    reused: bool

    def create_launch_url(self) -> str:
        """Return a single-use URL, since other users can read a browser's command line."""
        address, _, token = self.url.partition("#token=")
        return f"{address}#ticket={sign_ticket(token, secrets.token_hex(8))}"


class ServerStopResult(Struct):
    stopped: bool
    pid: int | None
    still_running: list[str]  # the repositories of other pages


def sign_ticket(token: str, nonce: str) -> str:
    return f"{nonce}.{hmac.new(token.encode(), nonce.encode(), sha256).hexdigest()}"


def get_run_directory() -> Path:
    return get_store_root() / "backstory-ui"


def get_run_file(root: str) -> Path:
    return get_run_directory() / f"{sha256(os.fsencode(root)).hexdigest()[:16]}.json"


def write_run_file(address: str, options: ServerOptions, *, detached: bool) -> ServerRecord:
    """Record this process as the server, with a new token."""
    current_process = psutil.Process()
    record = ServerRecord(
        address,
        secrets.token_urlsafe(32),
        current_process.pid,
        current_process.create_time(),
        options.roots,
        detached,
    )
    write_atomic(
        get_run_file(options.roots[0]), msgspec.json.encode(record), mode=PRIVATE_FILE_MODE, durable=False
    )
    return record


def build_start_result(record: ServerRecord, *, reused: bool) -> ServerStartResult:
    return ServerStartResult(f"{record.address}/#token={record.token}", record.pid, record.detached, reused)


def find_running_server(options: ServerOptions) -> ServerStartResult | None:
    """Return the running server for `options`, or None."""
    record = _read_live_record(get_run_file(options.roots[0]))
    if record is None:
        return None
    is_other_port = options.port and not record.address.endswith(f":{options.port}")
    if is_other_port or not set(options.roots) <= set(record.roots):
        cause = f"A page for this repository is running at {record.address} with other options."
        raise BackstoryError(cause, "End it with `backstory ui --stop`.")
    return build_start_result(record, reused=True)


def start_detached(options: ServerOptions) -> ServerStartResult:
    """Start a server that outlives this process, and return once it accepts requests."""
    if started := find_running_server(options):
        return started
    child = start_detached_module("backstory.web", has_pipes=True)
    assert child.stdin
    assert child.stdout
    with child.stdin:
        child.stdin.write(msgspec.json.encode(options))
    with child.stdout:
        line = child.stdout.readline()
    if not line:
        raise BackstoryError("The page did not start.", "Run `backstory ui` without --detach to see why.")
    reply: ServerStartResult | str = msgspec.json.decode(line, type=ServerStartResult | str)
    if isinstance(reply, str):
        raise BackstoryError(reply)
    return reply


def stop_server(root: str) -> ServerStopResult:
    if record := _read_live_record(get_run_file(root)):
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(record.pid)
            process.terminate()
            if not _wait_for_exit(process):
                process.kill()
                _wait_for_exit(process)
    get_run_file(root).unlink(missing_ok=True)
    other_roots = [
        other.roots[0]
        for other in map(_read_live_record, sorted(get_run_directory().glob("*.json")))
        if other
    ]
    return ServerStopResult(record is not None, record.pid if record else None, other_roots)


def _wait_for_exit(server_process: psutil.Process) -> bool:
    """Wait up to three seconds. A zombie counts as exited: a container may never reap it."""
    for _ in range(100):
        with suppress(psutil.TimeoutExpired):
            if server_process.status() != psutil.STATUS_ZOMBIE:
                server_process.wait(0.03)
            return True
    return False


def _read_live_record(path: Path) -> ServerRecord | None:
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        record = msgspec.json.decode(path.read_bytes(), type=ServerRecord)
        process = psutil.Process(record.pid)
        if abs(process.create_time() - record.started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return record
    return None

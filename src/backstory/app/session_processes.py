"""Find the process that runs a session. The logs of a running and a killed session are alike.

psutil is imported only where it is needed, because it would add a tenth to every start hook.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from backstory.agents import AGENT_SPECS, AGENTS, get_agent_home
from backstory.core.config import get_store_root
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, write_atomic

_MAX_UNPRUNED_MARKERS = 32


class _ProcessMarker(msgspec.Struct, rename="camel"):
    """A host process and its current session, as Claude Code keeps them in `sessions/<pid>.json`."""

    pid: int
    session_id: str


def mark_session_running(session_id: str) -> None:
    """Record that the ancestor agent process runs `session_id`. Called by the start hook."""
    agent_pid = _find_parent_agent_pid()
    if agent_pid is None:
        return
    directory = make_private_directory(_get_marker_directory())
    if len(paths := list(directory.glob("*.json"))) > _MAX_UNPRUNED_MARKERS:
        from psutil import pid_exists

        for path in paths:
            if path.stem.isdecimal() and not pid_exists(int(path.stem)):
                path.unlink(missing_ok=True)
    marker = msgspec.json.encode(_ProcessMarker(agent_pid, session_id))
    write_atomic(directory / f"{agent_pid}.json", marker, mode=PRIVATE_FILE_MODE, durable=False)


def get_caller_session_id(*, is_server: bool = False) -> str:
    """Return the session id of the agent that started this process, or an empty string.

    A server outlives the session in its environment, so with `is_server` the start hook's marker comes first.
    """
    if is_server and (agent_pid := _find_parent_agent_pid()):
        path = _get_marker_directory() / f"{agent_pid}.json"
        if (marker := _read_marker(path)) and _is_marker_current(path, marker, AGENTS):
            return marker.session_id
    variables = (spec.session_id_variable for spec in AGENT_SPECS.values() if spec.session_id_variable)
    return next(filter(None, map(os.environ.get, variables)), "")


def get_session_owner(agent: str, session_id: str) -> Literal["reader", "other", ""]:
    """Return which process has the session open: the calling agent, another process, or none known."""
    if agent not in AGENT_SPECS:
        return ""
    owner_pid = _find_marked_pid(agent, session_id) or _find_pid_with_open_log(agent, session_id)
    if owner_pid is None:
        return ""
    return "reader" if owner_pid == _find_parent_agent_pid() else "other"


def _find_marked_pid(agent: str, session_id: str) -> int | None:
    paths = list(_get_marker_directory().glob("*.json"))
    if host_directory := AGENT_SPECS[agent].process_marker_directory:
        paths += Path(get_agent_home(agent), host_directory).glob("*.json")
    for path in paths:
        marker = _read_marker(path)
        if marker and marker.session_id == session_id and _is_marker_current(path, marker, [agent]):
            return marker.pid
    return None


def _read_marker(path: Path) -> _ProcessMarker | None:
    with suppress(OSError, ValueError, RecursionError):
        return msgspec.json.decode(path.read_bytes(), type=_ProcessMarker)
    return None


def _is_marker_current(path: Path, marker: _ProcessMarker, agents: Sequence[str]) -> bool:
    """A later process, or one in another container, may have the pid of the one that `marker` names."""
    import psutil

    with suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(marker.pid)
        return _is_agent_command(process.cmdline(), agents) and process.create_time() <= path.stat().st_mtime
    return False


def _find_pid_with_open_log(agent: str, session_id: str) -> int | None:
    if not AGENT_SPECS[agent].keeps_log_open:
        return None
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if agent in process.name() and any(session_id in file.path for file in process.open_files()):
                return process.pid
    return None


def _find_parent_agent_pid() -> int | None:
    return next((pid for pid, command in _iter_ancestors() if _is_agent_command(command, AGENTS)), None)


def _iter_ancestors() -> Iterator[tuple[int, list[str]]]:
    """Yield the pid and command line of each ancestor process, the nearest first."""
    if sys.platform == "linux":
        pid = os.getppid()
        with suppress(OSError):
            while pid:
                yield pid, _split_command_line(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()))
                pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    else:
        import psutil

        with suppress(psutil.Error):
            yield from ((process.pid, process.cmdline()) for process in psutil.Process().parents())


def _split_command_line(text: str) -> list[str]:
    """A process that sets its title replaces its arguments with one string."""
    arguments = text.rstrip("\0").split("\0")
    return arguments if len(arguments) > 1 else arguments[0].split(" ")


def _is_agent_command(command: list[str], agents: Sequence[str]) -> bool:
    """Return whether `command` runs one of `agents`, directly or as a script. A zombie's is empty."""
    program, *arguments = command or [""]
    script = [argument for argument in arguments if not argument.startswith("-")][:1]
    names = (os.path.basename(argument).lstrip(".") for argument in (program, *script))
    return any(re.split(r"[-.]", name)[0] in agents and " " not in name for name in names)


def _get_marker_directory() -> Path:
    return get_store_root() / "locks" / "backstory-hosts"

"""The files beside a Claude Code transcript: oversized tool output, task output and sub-agent logs."""

import os
from pathlib import Path, PureWindowsPath

from backstory.archive.readers.json_truncation import trim_head_to_boundary, trim_tail_to_boundary

_MAX_OUTPUT_BYTES = 4 << 20


def read_persisted_output(log_path: str, logged_path: str) -> str | None:
    """Read a file in the session's own `tool-results` directory. Only the name in `logged_path` is used."""
    return _read_output(_get_session_directory(log_path) / "tool-results" / PureWindowsPath(logged_path).name)


def read_task_output(task_id: str, logged_path: str) -> str | None:
    """Read the output of a background command, if `logged_path` is the file that the host keeps for it."""
    path = Path(logged_path)
    return (
        _read_output(path)
        if path.is_absolute() and path.parts[-2:] == ("tasks", f"{task_id}.output")
        else None
    )


def has_sub_agent_log(log_path: str, agent_id: str) -> bool:
    name = f"agent-{agent_id}.jsonl"
    directories = (_get_session_directory(log_path) / "subagents", os.path.dirname(log_path))
    return any(os.path.exists(os.path.join(directory, name)) for directory in directories)


def _get_session_directory(log_path: str) -> Path:
    path = Path(log_path)
    return next(
        (parent.parent for parent in path.parents[:3] if parent.name == "subagents"), path.with_suffix("")
    )


def _read_output(path: Path) -> str | None:
    try:
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= _MAX_OUTPUT_BYTES:
                return file.read(size).decode(errors="replace")
            head = trim_head_to_boundary(file.read(_MAX_OUTPUT_BYTES // 2))
            file.seek(size - _MAX_OUTPUT_BYTES // 2)
            tail = trim_tail_to_boundary(file.read(_MAX_OUTPUT_BYTES // 2))
    except OSError, ValueError:
        return None
    return (b"%b\n[... %d bytes cut ...]\n%b" % (head, size - len(head) - len(tail), tail)).decode(
        errors="replace"
    )

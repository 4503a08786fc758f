"""Writes Claude Code logs for tests, one record at a time."""

import json
import sqlite3
import uuid
import zlib
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from backstory import Archive


class ClaudeLog:
    """A growing session log. Each `add_` method appends to its file and returns the log."""

    def __init__(self, home: Path, cwd: Path | str, session: str = "s1", start: str = "2026-11-02T09:00:00"):
        self.session_id, self.cwd, self.branch = session, str(cwd), "main"
        self.path = home / ".claude" / "projects" / "any" / f"{session}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.clock = datetime.fromisoformat(start).replace(tzinfo=UTC)
        self.last_key: str | None = None

    def add_prompt(self, text: str) -> ClaudeLog:
        return self._append_record("user", {"content": text})

    def add_answer(self, text: str) -> ClaudeLog:
        usage = {"input_tokens": 10, "output_tokens": 5}
        content = [{"type": "text", "text": text}]
        return self._append_record(
            "assistant", {"content": content, "stop_reason": "end_turn", "usage": usage}
        )

    def add_turn(self, prompt: str, answer: str = "Done.") -> ClaudeLog:
        return self.add_prompt(prompt).add_answer(answer)

    def add_command(self, command: str, output: str = "", exit: int = 0) -> ClaudeLog:
        return self.add_tool_call(
            "Bash", {"command": command}, f"Exit code {exit}\n{output}" if exit else output, bool(exit)
        )

    def add_edit(self, path: Path | str) -> ClaudeLog:
        return self.add_tool_call("Edit", {"file_path": str(path)}, "The file has been updated.")

    def add_tool_call(self, tool: str, arguments: dict, result: str, failed: bool = False) -> ClaudeLog:
        call_id = f"toolu_{self.clock:%j%H%M%S}"
        tool_use = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
        self._append_record("assistant", {"content": [tool_use], "stop_reason": "tool_use"})
        tool_result = {"type": "tool_result", "tool_use_id": call_id, "content": result, "is_error": failed}
        return self._append_record("user", {"content": [tool_result]})

    def create_fork(self, session: str) -> ClaudeLog:
        """Return a new log that starts with a copy of this one."""
        fork = ClaudeLog(self.path.parents[3], self.cwd, session)
        fork.clock, fork.last_key = self.clock, self.last_key
        for record in map(json.loads, self.path.read_bytes().splitlines()):
            if record["type"] == "assistant":
                record.setdefault("requestSessionId", self.session_id)
            fork.append_bytes(json.dumps(record | {"sessionId": session}).encode() + b"\n")
        return fork

    def append_bytes(self, data: bytes) -> ClaudeLog:
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def _append_record(self, role: str, message: dict) -> ClaudeLog:
        self.clock += timedelta(seconds=1)
        key = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{self.session_id}/{self.clock}"))
        record = {
            "parentUuid": self.last_key,
            "cwd": self.cwd,
            "sessionId": self.session_id,
            "gitBranch": self.branch,
            "type": role,
            "message": {"role": role, "id": f"msg_{key}", **message},
            "uuid": key,
            "timestamp": f"{self.clock:%Y-%m-%dT%H:%M:%S}.000Z",
        }
        self.last_key = key
        return self.append_bytes(json.dumps(record).encode() + b"\n")


def write_long_session(home: Path, cwd: Path, session: str = "long", turns: int = 40) -> ClaudeLog:
    """Write a session of several chunks, with the word `<session>x<n>` in turn n only."""
    log = ClaudeLog(home, cwd, session)
    for index in range(turns):
        log.add_prompt(f"Look into {session}x{index} please").add_command(
            f"make step{index}", "line of output\n" * 30
        )
        log.add_answer(f"Step {index} is finished. " + "The details follow at some length. " * 25)
    return log


def search_session_ids(query: str, **options) -> list[str]:
    """Return the session id of each search hit."""
    return [hit.session_id for hit in Archive().search(query, **options)]


def read_stored_files(root: Path) -> dict[str, bytes]:
    """Return the bytes of every chunk and sidecar, by relative path."""
    files = [
        path
        for top_directory in ("store", "non-repository-contexts")
        for path in (root / top_directory).rglob("*")
    ]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files if path.is_file()}


def find_files_containing(root: Path, text: str) -> list[Path]:
    """Return the files under `root` that contain `text`, ignoring case, also in compressed records."""
    needle = text.lower().encode()
    return [path for path in root.rglob("*") if path.is_file() and needle in _read_content(path).lower()]


def _read_content(path: Path) -> bytes:
    pieces = [path.read_bytes()]
    if "steer_db" in path.parts and path.suffix == ".db":
        with closing(sqlite3.connect(path)) as db:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                for value in chain.from_iterable(db.execute(f"SELECT * FROM {table}")):
                    with suppress(TypeError, zlib.error):
                        pieces.append(zlib.decompress(value))
    return b"\0".join(pieces)


def get_message_texts(session_id: str, role: str | None = None, **options) -> list[str]:
    messages = Archive().transcript(session_id, **options).messages
    return [message.text for message in messages if role in (None, message.role)]

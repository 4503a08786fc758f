"""Crush: a SQLite database of sessions and messages for each project."""

import re
from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

from msgspec import Struct
from msgspec.json import Decoder

from backstory.agents import get_agent_home
from backstory.archive.model.events import ContextChange, Event, LogSource
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.crush.projects import read_project_databases
from backstory.archive.readers.diffs import format_diff
from backstory.archive.readers.json_decoding import ANY_DECODER, decode_json, to_utc_timestamp
from backstory.archive.readers.record_parser import RecordParser
from backstory.archive.readers.sqlite_logs import open_database, select_records
from backstory.archive.readers.tool_results import add_tool_result

_DIRECTORY_LINE = re.compile(r"\n{0,2}<cwd>[^\n]*</cwd>\Z")
_EXIT_LINE = re.compile(r"\n{0,2}^Exit code (-?\d{1,10})\Z", re.MULTILINE)
_DEFAULT_TITLES = ("New Session", "Untitled Session")
# The last message grows while the model streams it, and times have whole seconds.
_SESSION_QUERY = """
    SELECT s.id, s.parent_session_id, s.created_at, s.title, count(*), max(m.updated_at),
           (SELECT length(parts) FROM messages WHERE session_id = s.id ORDER BY rowid DESC LIMIT 1)
    FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id
"""
_MESSAGE_COLUMNS = ("id", "role", "parts", "model", "created_at", "is_summary_message")


class CrushPartData(Struct):
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: str = ""
    tool_call_id: str = ""
    content: str = ""
    metadata: str = ""
    is_error: bool = False
    reason: str = ""
    message: str = ""


class CrushPart(Struct):
    type: str
    data: CrushPartData


class CrushMessage(Struct):
    role: str
    parts: str
    id: str = ""
    model: str | None = None
    created_at: float = 0
    is_summary_message: int = 0


_PARTS_DECODER = Decoder(list[CrushPart])


def list_sources(path: str) -> Iterator[LogSource]:
    cwd = read_project_databases(get_agent_home("crush")).get(path, str(Path(path).parent.parent))
    with open_database(path, "Crush") as connection:
        rows = connection.execute(_SESSION_QUERY).fetchall()
    for session_id, parent_id, created_at, *version in rows:
        yield LogSource(
            agent="crush",
            session_id=session_id,
            path=path,
            version=str(crc32(repr(version).encode())),
            cwd=cwd,
            started_at=to_utc_timestamp(created_at * 1000),
            parent_id=parent_id or "",
        )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    with open_database(source.path, "Crush") as connection:
        records = select_records(connection, "messages", _MESSAGE_COLUMNS, source.session_id)
        titles = connection.execute(
            "SELECT title FROM sessions WHERE id = ?", (source.session_id,)
        ).fetchall()
    yield from CrushParser(source, all_output=all_output).read_records(records, state)
    yield from (ContextChange(title=title) for (title,) in titles if title and title not in _DEFAULT_TITLES)


class CrushParser(RecordParser[CrushMessage]):
    decoder = Decoder(CrushMessage)

    def is_prompt(self, record: CrushMessage) -> bool:
        return record.role == "user"

    def parse_record(self, record: CrushMessage) -> None:
        self.time, self.key = to_utc_timestamp(record.created_at * 1000), record.id
        self.update_context(model=record.model)
        parts = decode_json(_PARTS_DECODER, record.parts)
        is_final = any(part.data.reason == "end_turn" for part in parts)
        for part_type, data in ((part.type, part.data) for part in parts):
            if part_type == "text" and record.role == "user":
                self.add_prompt(data.text)
            elif part_type == "text" and record.is_summary_message:
                self.add_message("summary", data.text)
            elif part_type == "text":
                self.add_message("assistant", data.text, final=is_final)
            elif part_type == "reasoning":
                self.add_message("reasoning", data.thinking)
            elif part_type == "tool_call":
                self.add_call(data.id, data.name, decode_json(ANY_DECODER, data.input or "{}"))
            elif part_type == "tool_result":
                self._parse_result(data)
            elif data.reason == "canceled":
                self.add_interrupt()
            elif data.reason == "error":
                self.add_failure(data.message)

    def _parse_result(self, data: CrushPartData) -> None:
        metadata = decode_json(ANY_DECODER, data.metadata or "{}")
        text, diff = _DIRECTORY_LINE.sub("", data.content), metadata.get("diff", "")
        if "new_content" in metadata:
            diff = format_diff(metadata.get("old_content", ""), metadata["new_content"])
        outcome: Outcome = "failed" if data.is_error else "passed"
        if metadata.get("background"):
            outcome = "running"
        elif data.is_error and text.lower().startswith(("user denied permission", "permission denied")):
            outcome = "refused"
        elif text.endswith("Command was aborted before completion") or text.startswith(
            "Tool execution canceled"
        ):
            outcome = "interrupted"
        add_tool_result(self, data.tool_call_id, text, outcome, exit_pattern=_EXIT_LINE, diff=diff)

"""Goose: one SQLite database of sessions, messages and token usage."""

from collections.abc import Iterator
from heapq import merge
from typing import Any
from zlib import crc32

from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.json_decoding import (
    RECORD_ERRORS,
    Count,
    ExitCode,
    decode_json,
    to_utc_timestamp,
)
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser
from backstory.archive.readers.sqlite_logs import list_tables, open_database, select_records
from backstory.archive.readers.tool_results import add_tool_result

_SESSION_COLUMNS = ("id", "working_dir", "name", "description", "session_type", "parent_session_id")
_MESSAGE_COLUMNS = ("role", "content_json", "created_timestamp", "metadata_json")
_USAGE_COLUMNS = (
    *(
        "created_timestamp",
        "model",
        "input_tokens",
        "output_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
    ),
)
_AUTOMATED_SESSION_TYPES = ("scheduled", "hidden", "sub_agent")
_REFUSAL_PREFIX = "The user has declined to run this tool"


class GooseSession(Struct):
    id: str
    working_dir: str = ""
    name: str | None = None
    description: str | None = None
    session_type: str | None = None
    parent_session_id: str | None = None


class GooseRow(Struct):
    """A row of `messages`, or of `usage_ledger` if it has no role."""

    role: str = ""
    created_timestamp: float = 0
    content_json: str = "[]"
    metadata_json: str | None = None
    model: str | None = None
    input_tokens: Count | None = None  # includes cache reads and writes
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class GooseMetadata(Struct, rename="camel"):
    user_visible: bool = True


class GooseShellResult(Struct):
    exit_code: ExitCode | None = None


class GooseToolValue(Struct, rename="camel"):
    name: str = ""
    arguments: Any = None
    content: Any = None
    structured_content: GooseShellResult | None = None
    is_error: bool | None = None


class GooseToolEnvelope(Struct):
    value: GooseToolValue | list[Any] = field(default_factory=GooseToolValue)  # older results are a list
    error: Any = None


class GooseBlock(Struct, rename="camel"):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    tool_call: GooseToolEnvelope | None = None
    tool_result: GooseToolEnvelope | None = None


_SESSION_DECODER, _METADATA_DECODER = Decoder(GooseSession), Decoder(GooseMetadata)
_BLOCKS_DECODER = Decoder(list[GooseBlock])


def list_sources(path: str) -> Iterator[LogSource]:
    with open_database(path, "Goose") as connection:
        records = select_records(connection, "sessions", _SESSION_COLUMNS)
        query = "SELECT session_id, min(created_timestamp), count(*), max(rowid) FROM messages GROUP BY 1"
        statistics = {session_id: values for session_id, *values in connection.execute(query)}
        if "usage_ledger" in list_tables(connection):
            for session_id, count in connection.execute(
                "SELECT session_id, count(*) FROM usage_ledger GROUP BY 1"
            ):
                statistics.get(session_id, []).append(count)
    for session in (decode_json(_SESSION_DECODER, record) for record in records):
        if values := statistics.get(session.id):
            yield LogSource(
                agent="goose",
                session_id=session.id,
                path=path,
                version=str(crc32(f"{session} {values}".encode())),
                cwd=session.working_dir,
                started_at=_format_time(values[0]),
                parent_id=session.parent_session_id or "",
            )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    with open_database(source.path, "Goose") as connection:
        sessions = select_records(
            connection, "sessions", _SESSION_COLUMNS, source.session_id, key_column="id"
        )
        records = select_records(connection, "messages", _MESSAGE_COLUMNS, source.session_id)
        ledger = select_records(connection, "usage_ledger", _USAGE_COLUMNS, source.session_id)
    parser = GooseParser(source, all_output=all_output)
    yield from parser.read_records(list(merge(records, ledger, key=_read_time)), state)
    for session in (decode_json(_SESSION_DECODER, record) for record in sessions):
        is_automated = not source.parent_id and session.session_type in _AUTOMATED_SESSION_TYPES
        yield ContextChange(title=session.name or session.description or "", automated=is_automated)


def _read_time(record: bytes) -> str:
    try:
        return _format_time(decode_json(GooseParser.decoder, record).created_timestamp)
    except RECORD_ERRORS:
        return ""


def _format_time(timestamp: float) -> str:
    """Convert epoch seconds, or the milliseconds that some versions wrote."""
    return to_utc_timestamp(timestamp if timestamp > 1e11 else timestamp * 1000)


class GooseParser(RecordParser[GooseRow]):
    decoder = Decoder(GooseRow)

    def is_prompt(self, record: GooseRow) -> bool:
        blocks = decode_json(_BLOCKS_DECODER, record.content_json)
        return record.role == "user" and any(block.type == "text" for block in blocks)

    def parse_record(self, record: GooseRow) -> None:
        self.time = _format_time(record.created_timestamp)
        # Goose replaces a conversation's rows, so their ids are not stable. A fork copies times and content.
        self.key = (
            f"{self.time}-{crc32(record.content_json.encode())}"
            if record.role
            else f"usage-{self.record_index}"
        )
        if not record.role:
            self.update_context(model=record.model)
            cache_read, cache_write = record.cache_read_tokens or 0, record.cache_write_tokens or 0
            uncached = max(0, (record.input_tokens or 0) - cache_read - cache_write)
            self.add_usage(Usage(uncached, cache_read, record.output_tokens or 0, cache_write=cache_write))
            return
        blocks = decode_json(_BLOCKS_DECODER, record.content_json)
        text = "\n".join(block.text for block in blocks if block.type == "text")
        self.add_message("reasoning", "\n".join(block.thinking for block in blocks))
        if not decode_json(_METADATA_DECODER, record.metadata_json or "{}").user_visible:
            self.add_message("summary", text)
        elif record.role == "user":
            self.add_prompt(text)
        else:
            self.add_message("assistant", text, final=None)
        for block in blocks:
            if block.tool_call and isinstance(call := block.tool_call.value, GooseToolValue) and call.name:
                self._parse_call(block.id, call.name.removeprefix("developer__"), call.arguments)
            elif block.tool_result:
                self._parse_result(block.id, block.tool_result)

    def _parse_call(self, call_id: str, name: str, arguments: Any) -> None:
        if name == "text_editor":
            name = "edit" if arguments.get("command") in ("write", "str_replace", "insert") else "read"
            arguments = {key: value for key, value in arguments.items() if key != "command"}
        self.add_call(call_id, name, arguments)

    def _parse_result(self, call_id: str, result: GooseToolEnvelope) -> None:
        value = (
            result.value if isinstance(result.value, GooseToolValue) else GooseToolValue(content=result.value)
        )
        # Older versions repeat the text, once for the model and once for the user.
        text = "\n".join(dict.fromkeys(map(get_content_text, value.content or ()))) or str(result.error or "")
        outcome: Outcome = "failed" if result.error or value.is_error else ""
        exit_code = value.structured_content.exit_code if value.structured_content else None
        outcome = "refused" if text.startswith(_REFUSAL_PREFIX) else outcome
        add_tool_result(self, call_id, text, outcome, exit_code=exit_code)

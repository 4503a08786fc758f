"""Continue: one JSON document for each session, rewritten whole. Its messages have no times or ids."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.file_uris import to_path
from backstory.archive.readers.json_decoding import Count, decode_json, to_utc_timestamp
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.tool_results import add_tool_result

_INDEX_FILE_NAME = "sessions.json"
_DEFAULT_TITLES = ("Untitled Session", "New Session")
_EXIT_LINE = re.compile(r"\A(?:Error executing tool \w+: )?Error \(exit code (-?\d{1,10})\): ")
_OUTCOMES: dict[str, Outcome] = {"done": "passed", "errored": "failed", "canceled": "refused"}


class ContinueSession(Struct, rename="camel"):
    session_id: str
    title: str = ""
    workspace_directory: str = ""
    date_created: str = ""  # only in the index: epoch milliseconds, or an ISO time
    history: list[Raw] = field(default_factory=list)


class CachedTokens(Struct):
    cached_tokens: Count = 0


class ContinueUsage(Struct):
    prompt_tokens: Count = 0  # includes the cached tokens
    completion_tokens: Count = 0
    prompt_tokens_details: CachedTokens | None = None
    model: str = ""


class ContinueMessage(Struct):
    role: str
    content: Any = ""
    usage: ContinueUsage | None = None


class ContinueOutput(Struct):
    content: str = ""


class ContinueCall(Struct, rename="camel"):
    tool_call_id: str
    tool_call: dict[str, Any]
    status: str = ""
    parsed_args: Any = None
    output: list[ContinueOutput] | None = None


class ContinueItem(Struct, rename="camel"):
    message: ContinueMessage
    tool_call_states: list[ContinueCall] | None = None
    conversation_summary: str | None = None


_SESSION_DECODER = Decoder(ContinueSession)


def list_sources(path: str) -> Iterator[LogSource]:
    session = decode_json(_SESSION_DECODER, Path(path).read_bytes())
    index = read_side_file(str(Path(path).with_name(_INDEX_FILE_NAME)), Decoder(list[ContinueSession])) or []
    created = next((entry.date_created for entry in index if entry.session_id == session.session_id), "")
    yield LogSource(
        agent="continue",
        session_id=session.session_id,
        path=path,
        cwd=to_path(session.workspace_directory),
        started_at=to_utc_timestamp(int(created) if created.isdecimal() else created),
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    session = decode_json(_SESSION_DECODER, Path(source.path).read_bytes())
    parser = ContinueParser(source, all_output=all_output)
    parser.last_turn_index = parser.find_last_prompt(session.history)
    yield from parser.read_records(session.history, state)
    if session.title not in _DEFAULT_TITLES:
        yield ContextChange(title=session.title)


class ContinueParser(RecordParser[ContinueItem]):
    decoder = Decoder(ContinueItem)
    last_turn_index = 0

    def is_prompt(self, record: ContinueItem) -> bool:
        return record.message.role == "user"

    def parse_record(self, record: ContinueItem) -> None:
        message, text = record.message, get_content_text(record.message.content)
        # Compaction renumbers the items, so the index alone is not a key.
        self.key = f"{self.source.session_id}-{self.record_index}-{crc32(text.encode())}"
        if self.record_index >= self.last_turn_index and not self.time:
            self.time = to_utc_timestamp(os.stat(self.source.path).st_mtime * 1000)
        if message.role == "user":
            self.add_prompt(text)
        elif message.role == "thinking":
            self.add_message("reasoning", text)
        elif message.role == "assistant" and text != record.conversation_summary:
            self.update_context(model=message.usage.model if message.usage else "")
            self.add_message("assistant", text, final=not record.tool_call_states)
        self.add_message("summary", record.conversation_summary or "")
        for call in record.tool_call_states or ():
            self._parse_call(call)
        if usage := message.usage:
            cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
            self.add_usage(Usage(max(0, usage.prompt_tokens - cached), cached, usage.completion_tokens))

    def _parse_call(self, call: ContinueCall) -> None:
        self.add_call(call.tool_call_id, call.tool_call["function"]["name"], call.parsed_args)
        if outcome := _OUTCOMES.get(call.status):
            text = "\n".join(output.content for output in call.output or ())
            diff = text.partition("\nDiff:\n")[2]
            add_tool_result(self, call.tool_call_id, text, outcome, exit_pattern=_EXIT_LINE, diff=diff)

"""pi: an append-only JSON Lines file whose entries form a tree."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from backstory.archive.model.events import Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.drivers import UnknownRecordError
from backstory.archive.readers.json_decoding import Count, ExitCode, to_utc_timestamp
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser, iter_header_records
from backstory.archive.readers.tool_results import add_tool_result

_EXIT_LINE = re.compile(r"\n{0,2}Command exited with code (-?\d{1,10})\Z")
_IGNORED_TYPES = frozenset(
    {"model_change", "thinking_level_change", "context_edit", "custom", "custom_message", "label", "usage"}
)


class PiUsage(Struct, rename="camel"):
    input: Count = 0
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0


class PiMessage(Struct, rename="camel"):
    role: str
    content: Any = ""
    model: str = ""
    usage: PiUsage | None = None
    stop_reason: str = ""
    error_message: str = ""
    tool_call_id: str = ""
    is_error: bool = False
    details: Any = None
    command: str = ""  # this and the rest: a command that the user typed
    output: str = ""
    exit_code: ExitCode | None = None
    cancelled: bool = False


class PiEntry(Struct, rename="camel"):
    type: str
    id: str = ""
    parent_id: str | None = None
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None  # the path of its log
    message: PiMessage | None = None
    summary: str = ""
    name: str | None = None
    model: str = ""
    usage: PiUsage | None = None

    @property
    def key(self) -> str:
        return f"{self.id}-{self.timestamp}"  # an id has only 32 bits


def list_sources(path: str) -> Iterator[LogSource]:
    entries = iter_header_records(path, PiParser.decoder)
    if not (header := next((entry for entry in entries if entry.type == "session"), None)):
        return
    first_prompt = next((entry for entry in entries if entry.message and entry.message.role == "user"), None)
    parent_id = PureWindowsPath(header.parent_session or "").stem.partition("_")[2]
    yield LogSource(
        agent="pi",
        session_id=header.id,
        path=path,
        cwd=header.cwd,
        started_at=to_utc_timestamp(header.timestamp),
        parent_id=parent_id,
        forked=bool(parent_id),
        first_key=first_prompt.key if first_prompt else "",
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    return PiParser(source, all_output=all_output).read_jsonl(state)


class PiParser(RecordParser[PiEntry]):
    decoder = Decoder(PiEntry)

    def parse_record(self, record: PiEntry) -> None:
        self.time, self.key = to_utc_timestamp(record.timestamp), record.key
        if record.type == "session":
            self.update_context(cwd=record.cwd)
            return
        # A second child of a prompt's parent starts a new branch. Version 1 has no ids and no branches.
        turn_id = (record.parent_id or "") if record.id else None
        if turn_id is not None:
            self.rewind_to(turn_id)
        if record.message:
            self._parse_message(record.message, turn_id)
        elif record.type in ("compaction", "branch_summary"):
            self.add_message("summary", record.summary)
        elif record.type == "session_info":
            self.update_context(title=record.name)
        elif record.type not in _IGNORED_TYPES:
            raise UnknownRecordError(record.type)
        self._add_tokens(record.usage, record.model)

    def _parse_message(self, message: PiMessage, turn_id: str | None) -> None:
        if message.role == "user":
            self.add_prompt(get_content_text(message.content), turn_id)
        elif message.role == "assistant":
            self._parse_response(message)
        elif message.role == "toolResult":
            text = get_content_text(message.content)
            outcome: Outcome = "failed" if message.is_error else "passed"
            if message.is_error and text.endswith(("Command aborted", "Operation aborted")):
                outcome = "interrupted"
            diff = message.details.get("patch") if isinstance(message.details, dict) else ""
            add_tool_result(
                self, message.tool_call_id, text, outcome, exit_pattern=_EXIT_LINE, diff=diff or ""
            )
        elif message.role == "bashExecution":
            self.add_command(self.key, message.command, "shell")
            outcome = "interrupted" if message.cancelled else ""
            add_tool_result(self, self.key, message.output, outcome, exit_code=message.exit_code)

    def _parse_response(self, message: PiMessage) -> None:
        self.update_context(model=message.model)
        for block in message.content:
            if block["type"] == "text":
                self.add_message("assistant", block["text"], final=message.stop_reason == "stop")
            elif block["type"] == "thinking":
                self.add_message("reasoning", block["thinking"])
            elif block["type"] == "toolCall":
                self.add_call(str(block["id"]), block["name"], block.get("arguments"))
        if message.stop_reason == "aborted":
            self.add_interrupt()
        elif message.stop_reason == "error":
            self.add_failure(message.error_message)
        self._add_tokens(message.usage, message.model)

    def _add_tokens(self, usage: PiUsage | None, model: str) -> None:
        if usage:
            self.add_usage(
                Usage(usage.input, usage.cache_read, usage.output, cache_write=usage.cache_write, model=model)
            )

"""Gemini CLI: a JSON Lines journal whose entries can be rewritten, or in old versions one JSON document."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Raw, Struct

from backstory.archive.model.events import Checkpoint, Event, LogSource, RewrittenError, SkippedRecord
from backstory.archive.readers import jsonl
from backstory.archive.readers.drivers import UnknownRecordError
from backstory.archive.readers.gemini.entries import GeminiEntryParser, GeminiState
from backstory.archive.readers.gemini.header import is_sub_agent, read_source
from backstory.archive.readers.gemini.schema import (
    DOCUMENT_DECODER,
    ENTRY_DECODER,
    LINE_DECODER,
    GeminiEntry,
    JournalLine,
)
from backstory.archive.readers.json_decoding import (
    RECORD_ERRORS,
    decode_json,
    describe_record_error,
)
from backstory.archive.readers.json_records import find_last_record, read_json_records


def list_sources(path: str) -> Iterator[LogSource]:
    if source := read_source(path):
        yield source


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    initial_state = GeminiState(is_sub_agent=not state and is_sub_agent(source.path))
    parser = GeminiEntryParser(initial_state, all_output=all_output)
    if source.path.endswith(".json"):
        yield from _read_document(source.path, state, parser)
        return
    with jsonl.open_jsonl(source.path) as log:
        if state:
            parser.state = log.restore_checkpoint(state, GeminiState)
        yield from _read_journal(log, parser)


def _read_document(path: str, state: bytes | None, parser: GeminiEntryParser) -> Iterator[Event]:
    document = decode_json(DOCUMENT_DECODER, Path(path).read_bytes())
    records = document.messages
    yield from read_json_records(
        records,
        state,
        parser,
        lambda index: parser.parse_entry(decode_json(ENTRY_DECODER, records[index]), None),
        last_turn_index=find_last_record(
            records, lambda data: decode_json(LINE_DECODER, data).type == "user"
        ),
    )
    parser.update_context(title=document.summary)
    yield from parser.take_events()


class _JournalOperation(Struct, gc=False):
    """One operation of the journal."""

    kind: Literal["entry", "rewind", "title", "patch", "skip"]
    offset: int
    value: str = ""
    last_offset: int = 0  # of an entry's final version
    record: Raw | None = None  # for an entry that has no line of its own
    starts_turn: bool = False


def _read_journal(log: jsonl.JsonlFile, parser: GeminiEntryParser) -> Iterator[Event]:
    checkpoint_offset = log.offset
    dependency_offset = log.offset  # the last line that the parsed entries depend on
    operations = _JournalScanner(parser.state.entry_has_message).scan(log)
    last_turn = next((operation for operation in reversed(operations) if operation.starts_turn), None)
    for operation in operations:
        is_checkpoint_due = (
            operation is last_turn or operation.offset - checkpoint_offset >= jsonl.CHECKPOINT_INTERVAL_BYTES
        )
        if is_checkpoint_due and operation.starts_turn and operation.offset > dependency_offset:
            checkpoint_offset = operation.offset
            yield Checkpoint(
                log.create_checkpoint(checkpoint_offset, parser.state.redact()), checkpoint_offset
            )
        if operation.kind == "entry":
            if entry := _load_entry(log, operation, parser):
                parser.parse_entry(entry, operation.last_offset)
                if entry.type == "gemini" or parser.state.entry_has_message[entry.id]:
                    dependency_offset = max(dependency_offset, operation.last_offset)
        elif operation.kind == "rewind":
            parser.rewind_to(operation.value)
        elif operation.kind == "patch":  # it edits the model's context, not the history
            parser.state.is_replaying = False
        elif operation.kind == "skip":
            parser.events.append(SkippedRecord(operation.value, operation.offset))
        elif not parser.state.is_sub_agent:
            parser.update_context(title=operation.value)
        dependency_offset = max(dependency_offset, operation.offset)
        yield from parser.take_events()
    parser.finish()
    yield from parser.take_events()


def _load_entry(
    log: jsonl.JsonlFile, operation: _JournalOperation, parser: GeminiEntryParser
) -> GeminiEntry | None:
    if operation.record:
        return parser.decode_entry(operation.record, operation.offset)
    log.seek(operation.last_offset)
    return parser.decode_entry(next(log.iter_with_partial_line(), b""), operation.last_offset)


class _JournalScanner:
    """A first pass, which finds the order of entries and the final version of each."""

    def __init__(self, checkpointed_entries: dict[str, bool]) -> None:
        self.checkpointed_entries = dict(checkpointed_entries)
        self.entries: dict[str, _JournalOperation] = {}
        self.operations: list[_JournalOperation] = []

    def scan(self, log: jsonl.JsonlFile) -> list[_JournalOperation]:
        offset = log.offset
        for text in log.iter_with_partial_line():
            try:
                self._add_line(decode_json(LINE_DECODER, text), text, offset)
            except RECORD_ERRORS as error:
                if text is not log.partial_line and not jsonl.is_blank(text):
                    self.operations.append(_JournalOperation("skip", offset, describe_record_error(error)))
            offset = log.offset
        return self.operations

    def _add_line(self, line: JournalLine, text: bytes, offset: int) -> None:
        if line.id or line.type in ("user", "gemini"):
            line.id = line.id or f"@{offset}"
            self._add_entry(line, text, offset)
        elif line.set:
            for record in line.set.messages:  # the model's new context: only unseen entries are history
                key = decode_json(LINE_DECODER, record).id
                if key not in self.entries and key not in self.checkpointed_entries:
                    self.entries[key] = _JournalOperation("entry", offset, key, offset, record.copy())
                    self.operations.append(self.entries[key])
            if line.set.messages:
                self.operations.append(_JournalOperation("patch", offset))
            if line.set.summary:
                self.operations.append(_JournalOperation("title", offset, line.set.summary))
        elif line.patch:
            self.operations.append(_JournalOperation("patch", offset))
        elif line.rewind_to:
            self.operations.append(_JournalOperation("rewind", offset, line.rewind_to))
            if line.rewind_to in self.checkpointed_entries:
                self.entries.clear()
            for entries_by_id in (self.entries, self.checkpointed_entries):
                while line.rewind_to in entries_by_id:
                    entries_by_id.popitem()
        elif not line.session_id:
            self.operations.append(_JournalOperation("skip", offset, str(UnknownRecordError(line.type))))

    def _add_entry(self, line: JournalLine, text: bytes, offset: int) -> None:
        if operation := self.entries.get(line.id):
            operation.last_offset, operation.record = offset, None
        elif line.id not in self.checkpointed_entries:
            starts_turn = line.type == "user" and b'"functionResponse"' not in text
            self.entries[line.id] = _JournalOperation(
                "entry", offset, line.id, offset, starts_turn=starts_turn
            )
            self.operations.append(self.entries[line.id])
        elif self.checkpointed_entries[line.id] or line.type == "gemini":
            raise RewrittenError

"""The base class of readers whose log is a flat sequence of JSON records."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar

from msgspec import Raw, field
from msgspec.json import Decoder

from backstory.archive.model.events import Event, LogSource, Rewind
from backstory.archive.model.messages import Role
from backstory.archive.readers.drivers import read_jsonl_events
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json
from backstory.archive.readers.json_records import find_last_record, read_json_records
from backstory.archive.readers.jsonl import open_jsonl, read_record
from backstory.archive.readers.parser_state import ParserState, put_bounded

_MAX_HEADER_LINES = 100


class RecordParserState(ParserState):
    # The key of each turn's prompt, oldest first, by the id that a rewind refers to it with.
    turn_keys: dict[str, str] = field(default_factory=dict)
    # Input, cache write, cache read and output tokens by model, for hosts that log running totals.
    token_totals: dict[str, list[int]] = field(default_factory=dict)
    has_usage_records: bool = False


class RecordParser[R](EventBuilder[RecordParserState]):
    """A subclass sets `decoder` and implements `parse_record`; `is_prompt` too if it uses `read_records`."""

    decoder: ClassVar[Decoder[R]]

    def __init__(self, source: LogSource, *, all_output: bool) -> None:
        super().__init__(RecordParserState(), all_output=all_output)
        self.source = source
        self.prompt_role: Role = "delegation" if source.parent_id and not source.forked else "user"
        self.record_index = 0

    def parse_record(self, record: R) -> None:
        raise NotImplementedError

    def is_prompt(self, record: R) -> bool:
        raise NotImplementedError

    def read_jsonl(self, checkpoint: bytes | None) -> Iterator[Event]:
        """Read the append-only log at `source.path`."""
        with open_jsonl(self.source.path) as log:
            if checkpoint:
                self.state = log.restore_checkpoint(checkpoint, RecordParserState)
            yield from read_jsonl_events(log, self, self._parse_json)

    def read_records(self, records: Sequence[bytes | Raw], checkpoint: bytes | None) -> Iterator[Event]:
        """Read records that the host rewrites in place: a document's messages, or database rows."""

        def parse_index(index: int) -> None:
            self.record_index = index
            self._parse_json(records[index])

        last_turn_index = self.find_last_prompt(records)
        return read_json_records(records, checkpoint, self, parse_index, last_turn_index=last_turn_index)

    def find_last_prompt(self, records: Sequence[bytes | Raw]) -> int:
        return find_last_record(records, lambda record: self.is_prompt(decode_json(self.decoder, record)))

    def add_prompt(self, text: str, turn_id: str | None = None) -> None:
        """Add a prompt. A later `rewind_to(turn_id)` undoes it."""
        if self.add_message(self.prompt_role, text) and turn_id is not None:
            put_bounded(self.state.turn_keys, turn_id, self.key)

    def rewind_to(self, turn_id: str) -> None:
        """Undo the turn `turn_id`, if it is known, and all later turns."""
        turn_keys = self.state.turn_keys
        if turn_id in turn_keys:
            self.end_turn_if_answered()
            self.events.append(Rewind(turn_keys[turn_id]))
            while turn_keys.popitem()[0] != turn_id:
                pass

    def _parse_json(self, data: bytes | Raw) -> None:
        self.parse_record(decode_json(self.decoder, data))


def iter_header_records[R](path: str, decoder: Decoder[R]) -> Iterator[R]:
    """Yield the readable records among the first lines of a JSON Lines file."""
    with open_jsonl(path) as log:
        for line in islice(log.iter_with_partial_line(), _MAX_HEADER_LINES):
            try:
                yield decode_json(decoder, line)
            except RECORD_ERRORS:
                continue


def read_side_file[T](path: str, decoder: Decoder[T]) -> T | None:
    """Decode an optional JSON file beside a log. The host may be halfway through writing it."""
    try:
        with open(path, "rb") as file:
            return decode_json(decoder, read_record(file.read))
    except (OSError, *RECORD_ERRORS):
        return None

"""The read loops that the readers share. They own checkpoints and the reporting of malformed records."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from backstory.archive.model.events import Checkpoint, Event, SkippedRecord
from backstory.archive.readers import jsonl
from backstory.archive.readers.checkpoints import encode_checkpoint
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import RECORD_ERRORS, describe_record_error, format_type_name

_EVENT_BATCH_BYTES = 1 << 20


class UnknownRecordError(Exception):
    """A record has a type that the reader does not know."""

    def __init__(self, record_type: str) -> None:
        super().__init__(f"unknown record type {format_type_name(record_type)}")


@contextmanager
def report_malformed(builder: EventBuilder[Any], offset: int | None = None) -> Iterator[None]:
    """Turn an error in parsing one record into a `SkippedRecord` event."""
    try:
        yield
    except UnknownRecordError as error:
        builder.events.append(SkippedRecord(str(error), offset))
    except RECORD_ERRORS as error:
        builder.events.append(SkippedRecord(describe_record_error(error), offset))


def read_jsonl_events(
    log: jsonl.JsonlFile, builder: EventBuilder[Any], parse_line: Callable[[bytes], None]
) -> Iterator[Event]:
    """Read an append-only log, in which every complete line is final."""

    def create_checkpoint() -> Checkpoint:
        return Checkpoint(log.create_checkpoint(log.offset, builder.state.redact()), log.get_file_offset())

    line_offset = checkpoint_offset = log.offset
    batch_end = line_offset + _EVENT_BATCH_BYTES
    for line in log:
        try:  # entering a context manager for every line would be measurably slower
            parse_line(line)
        except (UnknownRecordError, *RECORD_ERRORS):
            if not jsonl.is_blank(line):
                with report_malformed(builder, line_offset):
                    raise
        line_offset = log.offset
        if line_offset > batch_end:
            yield from builder.take_events()
            batch_end = line_offset + _EVENT_BATCH_BYTES
            is_due = line_offset - checkpoint_offset >= jsonl.CHECKPOINT_INTERVAL_BYTES
            if is_due and builder.state.can_checkpoint:
                checkpoint_offset = line_offset
                yield create_checkpoint()
    yield from builder.take_events()
    if builder.state.can_checkpoint:
        yield create_checkpoint()
    if log.partial_line:
        with suppress(UnknownRecordError, *RECORD_ERRORS):
            parse_line(log.partial_line)
    builder.finish()
    yield from builder.take_events()


def read_record_list(
    indexes: range,
    builder: EventBuilder[Any],
    parse_record: Callable[[int], None],
    *,
    last_turn_index: int,
    compute_fingerprint: Callable[[int], int],
) -> Iterator[Event]:
    """Read records that the host updates in place: a JSON document's messages, or database rows.

    The checkpoint precedes `last_turn_index`, because the records of the last turn may still change.
    `compute_fingerprint(index)` must change whenever a record before `index` does.
    """
    for index in indexes:
        if index == last_turn_index > indexes.start and builder.state.can_checkpoint:
            yield Checkpoint(encode_checkpoint(index, compute_fingerprint(index), builder.state.redact()))
        with report_malformed(builder):
            parse_record(index)
        yield from builder.take_events()
    builder.finish()
    yield from builder.take_events()

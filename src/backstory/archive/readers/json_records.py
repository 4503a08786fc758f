"""Read a list of JSON records that the host rewrites in place: a document's messages, or database rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

from msgspec import Raw

from backstory.archive.model.events import Event
from backstory.archive.readers.checkpoints import decode_checkpoint
from backstory.archive.readers.drivers import read_record_list
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import RECORD_ERRORS


def read_json_records(
    records: Sequence[bytes | Raw],
    checkpoint: bytes | None,
    builder: EventBuilder[Any],
    parse_record: Callable[[int], None],
    *,
    last_turn_index: int,
) -> Iterator[Event]:
    """Call `read_record_list` from `checkpoint`, for records that are fingerprinted by their bytes."""

    def compute_fingerprint(end: int) -> int:
        fingerprint = min(end, len(records))
        for record in records[:end]:
            fingerprint = crc32(record, fingerprint)
        return fingerprint

    start = 0
    if checkpoint:
        start, builder.state = decode_checkpoint(checkpoint, type(builder.state), compute_fingerprint)
    yield from read_record_list(
        range(start, len(records)),
        builder,
        parse_record,
        last_turn_index=last_turn_index,
        compute_fingerprint=compute_fingerprint,
    )


def find_last_record(records: Sequence[bytes | Raw], predicate: Callable[[bytes | Raw], bool]) -> int:
    """Return the index of the last readable record that satisfies `predicate`, or 0."""
    for index in reversed(range(len(records))):
        with suppress(*RECORD_ERRORS):
            if predicate(records[index]):
                return index
    return 0

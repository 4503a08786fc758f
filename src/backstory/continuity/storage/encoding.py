"""Convert records to their stored form: redacted fields, ids, timestamps and JSON bytes."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from backstory.continuity.storage.json_parsing import Fields, coerce_struct
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact, redact_all, redact_values
from backstory.core.secret_rules.names import classify_name
from backstory.core.text import strip_control_characters
from backstory.core.timestamps import format_timestamp

_MAX_SIGNATURE_CHARS = 96
_MAX_RECORD_BYTES = 1_000_000  # half of what is read, which leaves room for redaction markers
_MAX_UNTRUNCATED_CHARS = 32_000
_MAX_EXCERPT_CHARS = 2000
_MAX_EXCERPT_ITEMS = 20
_MAX_BATCH_RECORDS = 256
_ASCII_WORD_CHARACTERS = "".join(map(chr, range(33, 127)))


def to_fields(record: Struct) -> Fields:
    fields: Fields = msgspec.to_builtins(record)
    return fields


def redact_struct[StructT: Struct](record: StructT) -> StructT:
    return redact_structs([record])[0]


def redact_structs[StructT: Struct](records: Sequence[StructT]) -> list[StructT]:
    """Redact all of `records` in one pass, which examines each distinct key and value only once."""
    all_fields = list(map(to_fields, records))
    if is_sanitized(all_fields):
        return list(records)
    nonempty_fields = [{key: value for key, value in fields.items() if value} for fields in all_fields]
    sanitized_fields = map(_redact_failure_id, redact_values(_strip_control_characters(nonempty_fields)))
    return [
        record if sanitized == nonempty else coerce_struct(fields | sanitized, type(record))
        for record, fields, nonempty, sanitized in zip(
            records, all_fields, nonempty_fields, sanitized_fields, strict=True
        )
    ]


def is_sanitized(documents: list[Fields]) -> bool:
    """Return true only if `sanitize_fields` would change none of `documents`. It is several times faster."""
    keys: set[str] = set()
    values: set[str] = set()
    _collect_strings(documents, keys, values)
    # A value can also be a secret because of its key, of a neighbouring `name` or of a preceding option.
    if any(classify_name(key) or key == "value" for key in keys) or any(text[:2] == "--" for text in values):
        return False
    texts = [*keys, *values]
    all_text = "\n".join(texts)
    if "failure_id" in keys and has_redaction_marker(all_text):
        return False
    return strip_control_characters(all_text) == all_text and redact_all(texts) == texts


def _collect_strings(items: Iterable[Any], keys: set[str], values: set[str]) -> None:
    for item in filter(None, items):
        if isinstance(item, str):
            values.add(item)
        elif isinstance(item, dict):
            keys.update(item)
            _collect_strings(item.values(), keys, values)
        elif isinstance(item, list | tuple):
            _collect_strings(item, keys, values)


def redact_excerpt[StructT: Struct](record: StructT) -> StructT:
    """Like `redact_struct`, but an oversized record is truncated first, which bounds the cost."""
    return redact_struct(truncate_oversized_struct(record))


def iter_excerpts[StructT: Struct](records: Iterable[StructT]) -> Iterator[tuple[StructT, StructT]]:
    """Pair each record with its `redact_excerpt`. The batches grow, so that an early exit wastes little."""
    remaining_records, batch_size = iter(records), 1
    while batch := list(islice(remaining_records, batch_size)):
        yield from zip(batch, redact_structs(list(map(truncate_oversized_struct, batch))), strict=True)
        batch_size = min(2 * batch_size, _MAX_BATCH_RECORDS)


def truncate_oversized_struct[StructT: Struct](record: StructT) -> StructT:
    if len(repr(record)) > _MAX_UNTRUNCATED_CHARS:
        return coerce_struct(_truncate_value(to_fields(record)), type(record))
    return record


def truncate_oversized_text(text: str) -> str:
    return _truncate_value(text) if len(text) > _MAX_UNTRUNCATED_CHARS else text


def _truncate_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key[:_MAX_EXCERPT_CHARS]: _truncate_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_truncate_value(item) for item in value[:_MAX_EXCERPT_ITEMS]]
    if isinstance(value, str) and len(value) > _MAX_EXCERPT_CHARS:
        # The last word is dropped, because the redactor would not recognize half of a secret.
        return value[:_MAX_EXCERPT_CHARS].rstrip(_ASCII_WORD_CHARACTERS) + "…"
    return value


def check_record_size(record: Struct | Fields) -> None:
    byte_count = len(repr(record).encode(errors="replace"))
    if byte_count > _MAX_RECORD_BYTES:
        raise BackstoryError(
            f"The record is {byte_count:,} bytes long; the maximum is {_MAX_RECORD_BYTES:,}.",
            "Record a summary, and name the file that has the details.",
        )


def sanitize_fields(fields: Fields) -> Fields:
    """Strip control characters before redacting, because one inside a secret would hide it."""
    return redact_fields(_strip_control_characters(fields))


def _strip_control_characters(value: Any) -> Any:
    if isinstance(value, dict):
        return {strip_control_characters(key): _strip_control_characters(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strip_control_characters(item) for item in value]
    return strip_control_characters(value) if isinstance(value, str) else value


def redact_fields(fields: Fields) -> Fields:
    return _redact_failure_id(redact_values(fields))


def _redact_failure_id(redacted_fields: Fields) -> Fields:
    """The id holds a lower-cased copy of the error text, in which the redactor cannot find a secret."""
    error = redacted_fields.get("error_text")
    if isinstance(error, str) and has_redaction_marker(error) and "failure_id" in redacted_fields:
        return redacted_fields | build_failure_identifiers(str(redacted_fields.get("task_type") or ""), error)
    return redacted_fields


def has_redaction_marker(text: str) -> bool:
    """Return whether Backstory or aictx has redacted a secret from `text`."""
    return "[REDACTED" in text or "[redacted:" in text


def build_failure_identifiers(task_type: str, error: str) -> dict[str, str]:
    """Build aictx's signature, with a hash suffix where truncation or non-ASCII text could collide."""
    error = redact(strip_control_characters(error))
    signature = re.sub("[^a-z0-9]+", "_", f"{redact(task_type) or 'unknown'} {error}".lower()).strip("_")
    if len(signature) > _MAX_SIGNATURE_CHARS or not error.isascii():
        signature = f"{signature[: _MAX_SIGNATURE_CHARS - 9]}_{hash_value(error)[:8]}"
    return {"failure_id": f"failure::{signature}", "signature": signature, "failure_signature": signature}


def hash_value(value: object) -> str:
    from hashlib import sha256

    return sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def generate_id() -> str:
    return os.urandom(6).hex()


def generate_row_metadata() -> Fields:
    """Return the `id`, `timestamp` and `microseconds` of a new row."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    return {"id": generate_id(), "timestamp": format_timestamp(seconds), "microseconds": microseconds}


def get_current_timestamp() -> str:
    return format_timestamp(time.time())


def encode_row(fields: Fields) -> bytes:
    data = msgspec.json.format(msgspec.json.encode(fields, order="sorted"), indent=0)
    for separator in "\u2028\u2029\x85":  # aictx would split the row at these
        data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return data


def encode_document(fields: Fields, *, sort: bool = True) -> bytes:
    data = msgspec.json.encode(fields, order="sorted" if sort else None)
    return msgspec.json.format(data, indent=2) + b"\n"

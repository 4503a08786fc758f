"""Tolerant JSON and JSONL parsing: a damaged row or field does not affect the others."""

import gc
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, get_args, get_origin

import msgspec

from backstory.core.context_decorator import define_context_decorator
from backstory.core.text import strip_control_characters

Fields = dict[str, Any]

_CONFLICT_MARKER_PATTERN = rb"(?:(<{7,}|\|{7,}|>{7,})(?: [^\n]*)?|(={7,}))\r?$"
_PARSE_ERRORS = (ValueError, RecursionError, msgspec.DecodeError)
_MAX_RECOVERY_ATTEMPTS = 200
_MAX_RECOVERED_LINES = 1000
_MAX_LOG_ROWS = 100_000
_MAX_SMALL_LOG_BYTES = 20_000
MAX_LINE_BYTES = 2_000_000
MAX_NESTING_DEPTH = 64  # far below the depth at which recursive traversal overflows the stack


class ParsedLine(msgspec.Struct, gc=False):
    number: int
    data: bytes
    rows: list[Fields]  # the rows recovered from the line
    error: str  # empty if the line is exactly one JSON object


def parse_rows[StructT: msgspec.Struct](
    data: bytes, struct_type: type[StructT], on_unreadable_line: Callable[[], None] = lambda: None
) -> list[StructT]:
    """Return every readable row of a JSONL log, including both sides of a merge conflict."""
    decoder = _get_decoder(struct_type)
    data = data.removeprefix(BOM_UTF8)
    if not _has_too_many_objects(data):  # `decode_lines` accepts any number of rows on one line
        try:
            with pause_garbage_collector() if len(data) > _MAX_SMALL_LOG_BYTES else nullcontext():
                return decoder.decode_lines(data)
        except _PARSE_ERRORS:
            pass
    rows, recovered_line_count = [], 0
    for line in data.split(b"\n"):
        try:
            rows.append(decoder.decode(line))
        except _PARSE_ERRORS:
            recovered_line_count += bool(line.strip())
            recovered_rows = _recover_rows(line)[0] if recovered_line_count <= _MAX_RECOVERED_LINES else []
            rows += [coerce_struct(fields, struct_type) for fields in recovered_rows]
            if not recovered_rows and line.strip() and not is_conflict_marker(line):
                on_unreadable_line()
    return rows


def limit_log(data: bytes) -> bytes:
    """Drop oversized lines, and the oldest rows beyond `_MAX_LOG_ROWS`. Return `data` itself if it fits."""
    if not (_has_too_many_objects(data) or _has_oversized_line(data)):
        return data
    # A line of fewer than 12 bytes holds no record, so it does not count towards the limit.
    lines = (match[0] for match in re.finditer(rb"[^\n]{12,}", data))
    return b"\n".join(deque((line for line in lines if len(line) <= MAX_LINE_BYTES), _MAX_LOG_ROWS))


def _has_too_many_objects(data: bytes) -> bool:
    offset = -1  # repeated `find` is vectorized, and several times faster than `count`
    return all((offset := data.find(b"{", offset + 1)) >= 0 for _ in range(_MAX_LOG_ROWS + 1))


def _has_oversized_line(data: bytes) -> bool:
    offset = 0
    while len(data) - offset > MAX_LINE_BYTES:
        offset = data.rfind(b"\n", offset, offset + MAX_LINE_BYTES + 1) + 1
        if not offset:
            return True
    return False


def filter_lines(data: bytes, *patterns: bytes) -> bytes:
    """Return the lines that match one of `patterns`. Patterns with a literal prefix scan fastest."""
    match_offsets = (match.start() for pattern in patterns for match in re.finditer(pattern, data))
    spans = {
        (data.rfind(b"\n", 0, offset) + 1, data.find(b"\n", offset) + 1 or len(data))
        for offset in match_offsets
    }
    return b"".join(data[start:end] for start, end in sorted(spans))


@define_context_decorator
def pause_garbage_collector() -> Iterator[None]:
    """Disable the cycle collector. Rows contain no cycles, and collection doubles the decoding time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def parse_lines(data: bytes) -> Iterator[ParsedLine]:
    """Yield each non-blank line of a log with its rows and its parse error, if any."""
    for number, line in enumerate(data.split(b"\n"), 1):
        if len(line) > MAX_LINE_BYTES:
            yield ParsedLine(number, line, [], f"longer than {MAX_LINE_BYTES:,} bytes")
        elif line := line.removeprefix(BOM_UTF8).strip():
            try:
                yield ParsedLine(number, line, [_decode_object(line)], "")
            except _PARSE_ERRORS:
                yield ParsedLine(number, line, *_recover_rows(line))


def decompress_gzip(data: bytes, max_bytes: int) -> bytes:
    """Return at most `max_bytes` of decompressed `data`, or `b""` if it is corrupt."""
    import gzip
    import io
    import zlib

    with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(data)) as file:
        return file.read(max_bytes)
    return b""


def is_conflict_marker(line: bytes) -> bool:
    return re.match(_CONFLICT_MARKER_PATTERN, line) is not None


def split_conflict_sides(data: bytes) -> list[bytes]:
    """Return the "ours" and "theirs" versions of a file with conflict markers, otherwise `[data]`."""
    if b"<<<<<<<" not in data:
        return [data]
    ours: list[bytes] = []
    theirs: list[bytes] = []
    targets_by_marker = {b"<": [ours], b"|": [], b"=": [theirs], b">": [ours, theirs]}
    target_sides = [ours, theirs]
    for line in data.removeprefix(BOM_UTF8).split(b"\n"):
        if is_conflict_marker(line):
            target_sides = targets_by_marker[line[:1]]
        else:
            for side in target_sides:
                side.append(line)
    return list(dict.fromkeys([b"\n".join(ours), b"\n".join(theirs)]))


def parse_document(data: bytes) -> Fields | None:
    """Return the JSON object in `data`, or None if there is none."""
    with suppress(*_PARSE_ERRORS):
        return _decode_object(data)
    import json

    with suppress(*_PARSE_ERRORS):
        return _normalize_object(
            json.loads(data.decode(json.detect_encoding(data), errors="replace"), strict=False)
        )
    return None


def parse_documents(data: bytes) -> list[Fields]:
    """Return the JSON object in `data`, or one object for each side of a merge conflict."""
    return [fields for side in split_conflict_sides(data) if (fields := parse_document(side)) is not None]


def coerce_struct[StructT: msgspec.Struct](fields: Fields, struct_type: type[StructT]) -> StructT:
    """Convert `fields` to `struct_type`. A mistyped value is converted if unambiguous, else dropped."""
    with suppress(msgspec.ValidationError):
        return msgspec.convert(fields, struct_type)
    converted_fields = {}
    for field in msgspec.structs.fields(struct_type):
        value = fields.get(field.encode_name)
        if get_origin(field.type) is list:
            items = value if isinstance(value, list) else [value]
            converted_fields[field.name] = [
                converted_item
                for item in items
                for converted_item in _convert_value(item, get_args(field.type)[0])
            ]
        elif converted_values := _convert_value(value, field.type):
            converted_fields[field.name] = converted_values[0]
    return struct_type(**converted_fields)


def is_too_deep(value: object, max_depth: int = MAX_NESTING_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(is_too_deep(item, max_depth - 1) for item in items)


def _decode_object(data: bytes) -> Fields:
    fields: Fields = _get_decoder(dict).decode(data)
    if data.count(b"[") + data.count(b"{") > MAX_NESTING_DEPTH and is_too_deep(fields):
        raise RecursionError
    return fields


def _convert_value(value: object, target_type: Any) -> list[Any]:
    """Return `[value]` converted to `target_type`, or `[]` if it cannot be converted."""
    if target_type is str and isinstance(value, list | int | float):
        value = "; ".join(map(str, value)) if isinstance(value, list) else str(value)
    if isinstance(value, dict) and isinstance(target_type, type) and issubclass(target_type, msgspec.Struct):
        return [coerce_struct(value, target_type)]
    try:
        return [msgspec.convert(value, target_type, strict=False)]
    except msgspec.ValidationError:
        return []


def _recover_rows(line: bytes) -> tuple[list[Fields], str]:
    """Return the complete rows in a line that is not valid JSON, and a description of the error."""
    if is_conflict_marker(line):
        return [], "a conflict marker"
    if (fields := parse_document(line)) is not None:
        return [fields], "a row with a stray byte or escape"
    import json

    # A writer that is killed mid-row leaves no newline, so the next row follows on the same line.
    text, rows, offset = line.decode(errors="replace"), [], 0
    for _ in range(_MAX_RECOVERY_ATTEMPTS):
        if (start := text.find("{", offset)) < 0:
            break
        offset = start + 1
        with suppress(*_PARSE_ERRORS):
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
            if "timestamp" in value:  # a row, not an object nested in one
                rows.append(_normalize_object(value))
                offset = end
    error = "not UTF-8 text" if b'"\0' in line else "not a whole JSON object"
    return rows, "rows run together" if rows else error


def _normalize_object(value: object) -> Fields:
    """Remove the lone surrogates and NaNs that the standard library's parser accepts."""
    import json

    normalized = json.loads(
        strip_control_characters(json.dumps(value, ensure_ascii=False)), parse_constant=lambda _: None
    )
    return _decode_object(msgspec.json.encode(normalized))


@cache
def _get_decoder(struct_type: type[Any]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(struct_type)

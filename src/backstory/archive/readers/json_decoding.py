"""Tolerant JSON decoding and timestamp conversion for agent logs."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec.json import Decoder

# The exceptions that a malformed record raises, during decoding or when an untyped field is used.
RECORD_ERRORS = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)
Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]
ExitCode = Annotated[int, msgspec.Meta(gt=-(1 << 40), lt=1 << 40)]
RAW_NULL = msgspec.Raw(b"null")
ANY_DECODER: Decoder[Any] = Decoder()

_MILLISECOND = timedelta(milliseconds=1)
_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r"))


def decode_json[T](decoder: Decoder[T], data: bytes | msgspec.Raw | str) -> T:
    """Decode despite a BOM, bytes that are not UTF-8, lone surrogates and raw control codes."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError:
        raise
    except ValueError:
        raw = data.encode() if isinstance(data, str) else bytes(data)
    raw = raw.translate(None, _CONTROL_BYTES).decode("utf-8-sig", "replace").encode()
    return decoder.decode(_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], raw))


def describe_record_error(error: Exception) -> str:
    """Return the reason to report for `error`, without any text from the record."""
    is_malformed = isinstance(error, msgspec.DecodeError) and not isinstance(error, msgspec.ValidationError)
    return "broken record" if is_malformed else "record with a field of the wrong type"


def format_type_name(name: str) -> str:
    """Return a record type or tool name for a report, unless it could be arbitrary text such as a secret."""
    return name if re.fullmatch(r"[A-Za-z_.-]{1,40}[0-9]?", name) else "(unnamed)"


def to_utc_timestamp(time: str | float | None) -> str:
    """Convert an ISO 8601 time or epoch milliseconds to the format of `Message.time`; empty if invalid."""
    if not time:
        return ""
    try:
        if isinstance(time, str):
            parsed_time = datetime.fromisoformat(time)
            if time[10::13] == "TZ" or time[10::9] == "TZ":  # UTC, with or without milliseconds
                return time
        else:
            parsed_time = _from_epoch_milliseconds(time)
        parsed_time = parsed_time.astimezone(UTC) if parsed_time.tzinfo else parsed_time
    except ValueError, OverflowError, OSError:
        return ""
    return parsed_time.isoformat(timespec="milliseconds")[:23] + "Z"


def get_elapsed_ms(start_time: str, end_time: str) -> int | None:
    if not start_time or end_time <= start_time:
        return None
    return (datetime.fromisoformat(end_time) - datetime.fromisoformat(start_time)) // _MILLISECOND


def _from_epoch_milliseconds(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)

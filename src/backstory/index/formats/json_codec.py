"""The JSON encoding of the files under `.aoci/`."""

import time
from typing import Any

from backstory.core.errors import BackstoryError

_MAX_DEPTH = 64
_ESCAPES = {character.encode(): b"\\u%04x" % ord(character) for character in "<>&\u2028\u2029"}


def encode_json(value: object, indent: int = 2) -> bytes:
    """Indented with a final LF; for `indent=0`, compact with none."""
    import msgspec

    data = msgspec.json.encode(value)
    for raw, escape in _ESCAPES.items():
        if raw[:1] in data:
            data = data.replace(raw, escape)
    return msgspec.json.format(data, indent=indent) + b"\n" if indent else data


def format_current_time() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def strip_bom(data: bytes) -> bytes:
    return data.lstrip(b"\xef\xbb\xbf")


def decode_object(data: bytes, file_name: str, error_type: type[BackstoryError]) -> dict[str, Any]:
    """Decode a small file with the standard library, because importing msgspec is too slow for hooks."""
    import json

    try:
        value = json.loads(data)
        _check_encodable(value, 0)
    except RecursionError:
        raise error_type(
            f"{file_name} is nested over {_MAX_DEPTH} levels deep.", "Edit it, or restore it from Git."
        ) from None
    except ValueError as cause:
        raise error_type(
            f"{file_name} is not valid JSON: {cause}.", "Edit it, or restore it from Git."
        ) from None
    if not isinstance(value, dict):
        raise error_type(f"{file_name} does not hold a JSON object.", "Edit it, or restore it from Git.")
    return value


def _check_encodable(value: object, depth: int) -> None:
    """Reject values that decode but cannot be encoded again: deep nesting and lone surrogates."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_encodable(item, depth + 1)

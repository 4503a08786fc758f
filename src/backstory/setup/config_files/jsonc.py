"""Edit one value of a JSON text that may have comments, preserving every other byte.

Each function raises `ValueError` if the text is invalid or its structure does not match the key path.
"""

import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

KeyPath = tuple[str | int, ...]

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_SEPARATORS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def parse(text: str) -> dict[str, Any]:
    document = json.loads(_to_strict_json(text).rstrip() or "{}")
    if not isinstance(document, dict):
        raise ValueError("the top-level value is not an object")
    return document


def get_value(document: Any, keys: KeyPath) -> Any:
    """The value at `keys` in a loaded document, or None."""
    try:
        for key in keys:
            document = document[key]
    except LookupError, TypeError:
        return None
    return document


def put_value(text: str, keys: KeyPath, value: object) -> str:
    """Set a value, making missing parents. An index past the end of a list appends."""
    if get_value(parse(text), keys) == value:
        return text
    if not _to_strict_json(text).strip():
        text = _ensure_final_newline(text) + "{\n}\n"
    strict = _to_strict_json(text)
    offset = _skip_separators(strict, 0)
    for depth, key in enumerate(keys):
        if strict[offset] != ("{" if isinstance(key, str) else "["):
            kind = "an object" if isinstance(key, str) else "a list"
            raise ValueError(f"`{'.'.join(map(str, keys[:depth]))}` is not {kind}")
        members = _parse_members(strict, offset)
        member = _find_member(members, key)
        if member is None:
            for inner_key in reversed(keys[depth + 1 :]):
                value = {inner_key: value} if isinstance(inner_key, str) else [value]
            return _append_member(text, strict, offset, members, key, value)
        offset, end = member.value_start, member.end
    return text[:offset] + json.dumps(value, ensure_ascii=False) + text[end:]


def delete_value(text: str, keys: KeyPath) -> str:
    """Remove a value, and each parent that becomes empty."""
    strict = _to_strict_json(text)
    offset = _skip_separators(strict, 0)
    for key in keys:
        opening, members = offset, _parse_members(strict, offset)
        member = _find_member(members, key)
        if member is None:
            return text
        offset = member.value_start
    text = _remove_member(text, members, _find_member(members, keys[-1]) or members[-1])
    is_parent_empty = len(members) == 1 and text[_skip_separators(text, opening + 1)] in "]}"
    return delete_value(text, keys[:-1]) if is_parent_empty and len(keys) > 1 else text


def _blank_matches(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: re.sub(".", " ", match[1]) if match[1] else match[0], text)


@lru_cache(maxsize=2)
def _to_strict_json(text: str) -> str:
    """Plain JSON with the same offsets and line numbers."""
    with suppress(ValueError):  # ~/.claude.json grows to many megabytes, and has no comments
        json.loads(text)
        return text
    return _blank_matches(_TRAILING_COMMA, _blank_matches(_COMMENT, text))


def _ensure_final_newline(text: str) -> str:
    return text if text[-1:] in ("", "\n") else text + "\n"


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATORS.match(text, offset)
    return match.end() if match else offset


def _parse_members(strict: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    end = opening + 1
    while strict[start := _skip_separators(strict, end)] not in "]}":
        key, end = _DECODER.raw_decode(strict, start) if strict[opening] == "{" else (len(members), start)
        value_start = _skip_separators(strict, end)
        end = _DECODER.raw_decode(strict, value_start)[1]
        members.append(_Member(key, start, value_start, end))
    return members


def _find_member(members: list[_Member], key: str | int) -> _Member | None:
    """For a duplicate key, return the last member, as every host's parser does."""
    return next((member for member in reversed(members) if member.key == key), None)


def _get_indent(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip())]


def _append_member(
    text: str, strict: str, opening: int, members: list[_Member], key: str | int, value: object
) -> str:
    end = members[-1].end if members else opening + 1
    closing = _skip_separators(strict, end)
    # After the last member's comma and comment, which belong to that member.
    offset = end + len(text[end:closing].rstrip())
    has_comma = "," in _blank_matches(_COMMENT, text[end:closing])
    label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
    if members and "\n" not in text[opening:closing].replace(text[members[0].start : end], "", 1):
        addition = " " + label + json.dumps(value, ensure_ascii=False) + "," * has_comma
    else:
        indent_unit = match[1] if (match := re.search(r'^([ \t]+)"', strict, re.MULTILINE)) else "  "
        outer_indent = _get_indent(text, opening)
        lines = "\n" + label + json.dumps(value, indent=indent_unit, ensure_ascii=False) + "," * has_comma
        addition = lines.replace(
            "\n", "\n" + (_get_indent(text, members[-1].start) if members else outer_indent + indent_unit)
        )
        if not members and "\n" not in text[offset:closing]:
            addition += "\n" + outer_indent
    return text[:end] + "," * (bool(members) and not has_comma) + text[end:offset] + addition + text[offset:]


def _remove_member(text: str, members: list[_Member], member: _Member) -> str:
    uncommented = text if _to_strict_json(text) == text else _blank_matches(_COMMENT, text)
    start = len(text[: member.start].rstrip())
    before, after = text[:start], text[member.end :]
    comma = uncommented.find(",", member.end, _skip_separators(uncommented, member.end))
    if comma >= 0:
        after = text[member.end : comma] + text[comma + 1 :]
    elif len(members) > 1:
        comma = uncommented.index(",", members[-2].end)
        before = text[:comma] + text[comma + 1 : start]
    if uncommented[start - 1] == " " and not after.lstrip(" \t").startswith("\n"):
        before += text[start : member.start]  # or a line comment would swallow what follows
    return before + after

"""The entry line: `name[TAG]: F:<text> | R:<list> | A:<list> | S:<text>`."""

import re
from functools import lru_cache
from typing import NamedTuple

TABLE_PREFIX = "database://"
CODE_PREFIX = "code:"
FIELD_PREFIXES = ("F:", "R:", "A:", "S:")

_PLAIN_HEAD = re.compile(r"([^\[\s][^\[]*)\[([^\]]*)\]:\s?")
_BRACKETED_HEAD = re.compile(r"(\S.*?)\[([^\[\]]*)\]:\s*(?=F:)")


class EntryTag(NamedTuple):
    """The five axes, A to E. Only `trait` may be empty."""

    layer: str
    module: str
    importance: str
    trait: str
    scale: str


class IndexEntry(NamedTuple):
    name: str
    tag: str
    function: str
    relations: str
    access: str
    constraint: str

    @property
    def importance(self) -> int:
        """1 to 9, or 0 where the tag is malformed."""
        return _parse_tag_importance(self.tag)

    @property
    def relation_items(self) -> list[str]:
        return split_field_items(self.relations)


def match_entry_head(line: str) -> re.Match[str] | None:
    """Match the name (group 1) and tag (group 2) at the start of an entry line."""
    return _PLAIN_HEAD.match(line) or ("]:" in line and _BRACKETED_HEAD.match(line)) or None


def parse_entry(line: str) -> IndexEntry | None:
    """Return None unless `line` has the four fields in order. Field values and the tag are not validated."""
    head_match = match_entry_head(line)
    if not head_match:
        return None
    parts = line[head_match.end() :].split(" | ")
    if tuple([part[:2] for part in parts]) != FIELD_PREFIXES:
        return None
    return IndexEntry(head_match[1], head_match[2], *[part[2:].strip() for part in parts])


@lru_cache(maxsize=4096)
def parse_tag(text: str) -> EntryTag | None:
    dotted_pattern = r"([^.,])\.([^.,]+)\.([1-9])\.(?:([^.,]+)\.)?([^.,])"
    compact_pattern = r"([^.,\d])([^.,\d]+)([1-9])([^.,]*)([^.,])"
    match = re.fullmatch(dotted_pattern if "." in text else compact_pattern, text)
    return EntryTag(*match.groups("")) if match else None


def parse_importance(line: str) -> int:
    """Return the importance digit (axis C) of `line`, or 0, without parsing its fields."""
    head_match = match_entry_head(line)
    return _parse_tag_importance(head_match[2]) if head_match else 0


def _parse_tag_importance(text: str) -> int:
    tag = parse_tag(text)
    return int(tag.importance) if tag else 0


def split_field_items(field: str) -> list[str]:
    return [item for part in field.split(",") if (item := part.strip()) not in ("", "-")]


def rename_entry(line: str, name: str) -> str:
    head_match = match_entry_head(line)
    return name + line[head_match.end(1) :] if head_match else line


def is_table_key(key: str) -> bool:
    """A key is a file's relative path or a table's `database://` reference."""
    return key.startswith(TABLE_PREFIX)


def get_domain(key: str) -> str:
    return "database" if is_table_key(key) else "code"


def to_object_ref(key: str) -> str:
    return key if is_table_key(key) else CODE_PREFIX + key


def split_key(key: str) -> tuple[str, str]:
    """Split `key` into directory and entry name. A directory entry's name keeps its trailing slash."""
    separator_index = key.rfind("/", 0, -1)
    return key[: max(separator_index, 0)], key[separator_index + 1 :]

"""The R links between entries, in both directions."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from backstory.core.errors import BackstoryError
from backstory.index.formats.entry import CODE_PREFIX, is_table_key, parse_entry, split_key
from backstory.index.formats.paths import parse_key
from backstory.index.storage.loader import RepositoryIndex


class EntryRelations(NamedTuple):
    outgoing: list[str]
    incoming: list[str]


def find_relations(index: RepositoryIndex, key: str) -> EntryRelations:
    """The keys that this entry names, and those whose entries name it. A target need not have an entry."""
    name = index.get_volume(key).split_key(key)[1]
    mentioning_keys = [other_key for other_key, line in index.lines.items() if name in line or "%" in line]
    links = _resolve_links(index, [key, *mentioning_keys] if key in index.lines else mentioning_keys)
    return EntryRelations(
        links.get(key, []), sorted(other_key for other_key, targets in links.items() if key in targets)
    )


def get_all_links(index: RepositoryIndex) -> dict[str, list[str]]:
    """Every entry's outgoing links."""
    return _resolve_links(index, index.lines)


def _resolve_links(index: RepositoryIndex, keys: Iterable[str]) -> dict[str, list[str]]:
    by_name: dict[str, list[str]] = {}

    def resolve_target(source: str, item: str) -> str | None:
        if is_table_key(item) or item.startswith(CODE_PREFIX):
            with suppress(BackstoryError):
                return parse_key(item)
            return None
        # Legacy lines use bare names: a sibling file, a path from the root, or the only entry of that name.
        if not by_name:
            for key in index.lines:
                by_name.setdefault(split_key(key)[1], []).append(key)
        same_name_keys = by_name.get(item, [])
        candidates = [
            f"{split_key(source)[0]}/{item}",
            item,
            *(same_name_keys if len(same_name_keys) == 1 else ()),
        ]
        return next((candidate for candidate in candidates if candidate in index.lines), None)

    links = {}
    for key in keys:
        entry = parse_entry(index.lines[key])
        targets = [resolve_target(key, item) for item in entry.relation_items] if entry else []
        links[key] = list(dict.fromkeys(other_key for other_key in targets if other_key and other_key != key))
    return links

"""List index entries by query, directory and state, including files and tables that lack an entry."""

from pathlib import Path

from msgspec import Struct

from backstory.core.redaction import redact
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.entry import CODE_PREFIX, IndexEntry, is_table_key, parse_entry
from backstory.index.formats.table_refs import to_readable_ref
from backstory.index.lookup.entries import ResolvedEntry, look_up_entries
from backstory.index.retrieval.search import search_entries
from backstory.index.retrieval.status import get_file_states
from backstory.index.storage.loader import RepositoryIndex, load_index

_STATE_BY_STALE_REASON = {"": "current", "gone": "orphan", "unbaselined": "unbaselined"}


class ListedEntry(Struct):
    key: str
    name: str
    state: str  # as in `FileState`
    line: str  # empty if none is written
    entry: IndexEntry | None  # None if there is no line, or it is malformed


class EntryListing(Struct):
    total: int
    items: list[ListedEntry]


def list_entries(
    root: Path, *, query: str = "", directory: str = "", state: str = "", limit: int = 50
) -> EntryListing:
    """Without `state`, the entries. With one, or with `any`, the files and tables that are in it."""
    index = load_index(root)
    states = _get_states(index) if state else {}
    keys = [key for key in states if state in ("any", states[key])] if state else list(index.lines)
    keys = sorted(key for key in keys if key.startswith(directory))
    total = len(keys)
    if query.strip():
        matches = search_entries(root, query, limit=limit, keys=set(keys))
        keys_without_entry = [
            key for key in keys if key not in index.lines and query.strip().lower() in key.lower()
        ]
        keys = [hit.key for hit in matches.hits] + keys_without_entry
        total = matches.total + len(keys_without_entry)
    entries = look_up_entries(
        index, [key for key in keys[:limit] if states.get(key) not in ("missing", "skipped")]
    )
    return EntryListing(
        total, [_build_listed_entry(key, entries.get(key), states.get(key)) for key in keys[:limit]]
    )


def get_display_name(key: str) -> str:
    return redact(to_readable_ref(key) if is_table_key(key) else key.removeprefix(CODE_PREFIX))


def _get_states(index: RepositoryIndex) -> dict[str, str]:
    drift = TableEntries(index).get_drift()
    states = dict.fromkeys(index.database.lines, "current")
    for state in ("missing", "stale", "unbaselined", "orphan"):
        states |= dict.fromkeys(getattr(drift, state), state)
    return states | {file.path: file.state for file in get_file_states(index.root)}


def _build_listed_entry(key: str, entry: ResolvedEntry | None, state: str | None) -> ListedEntry:
    if entry is None:
        return ListedEntry(key, get_display_name(key), state or "missing", "", None)
    state = state or _STATE_BY_STALE_REASON.get(entry.reason, "stale")
    return ListedEntry(entry.key, get_display_name(entry.key), state, entry.line, parse_entry(entry.line))

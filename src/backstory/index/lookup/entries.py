"""Look up entries with their staleness. Hooks call this, so it minimizes imports and parsing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from backstory.index.formats.baseline import get_stale_reason
from backstory.index.formats.entry import (
    is_table_key,
    parse_importance,
    rename_entry,
    split_key,
    to_object_ref,
)
from backstory.index.formats.hashing import fingerprint_repository_file
from backstory.index.formats.paths import has_index, parse_key, read_index_config
from backstory.index.storage.loader import RepositoryIndex, load_index


class ResolvedEntry(NamedTuple):
    """An entry as readers get it: escaped, redacted, and under its file's present path."""

    key: str
    line: str
    stale: bool
    reason: str

    @property
    def ref(self) -> str:
        return to_object_ref(self.key)

    @property
    def marked_line(self) -> str:
        return f"[stale] {self.line}" if self.stale else self.line


def find_entry(root: Path, key: str) -> ResolvedEntry | None:
    return look_up_entries(load_index(root), [key]).get(key) if has_index(root) else None


def look_up_entries(index: RepositoryIndex, keys: Sequence[str]) -> dict[str, ResolvedEntry]:
    """Return the entry of each key that has one, following renames."""
    stored_keys = {key: key for key in keys if index.get_line(key)}
    if moved_keys := [key for key in keys if key not in stored_keys and _may_have_moved(index, key)]:
        renames = _find_renames(index)
        stored_keys |= {key: renames[key] for key in moved_keys if key in renames}
    entries = resolve_entries_by_key(index, stored_keys.values())
    return {key: entries[old_key] for key, old_key in stored_keys.items()}


def resolve_entries(index: RepositoryIndex, keys: Iterable[str]) -> list[ResolvedEntry]:
    """One result for each key that has an entry, in order."""
    return list(resolve_entries_by_key(index, keys).values())


def resolve_entries_by_key(index: RepositoryIndex, keys: Iterable[str]) -> dict[str, ResolvedEntry]:
    from backstory.core.model_text import escape_untrusted
    from backstory.core.redaction import redact_all

    lines = {key: line for key in keys if (line := index.get_line(key))}
    reasons = dict(_iter_stale_reasons(index, lines))
    new_keys = {}
    if any(reason == "gone" and not is_table_key(key) for key, reason in reasons.items()):
        new_keys = {old_key: new_key for new_key, old_key in _find_renames(index).items()}
    entries = {}
    safe_lines = redact_all([escape_untrusted(line).replace("\n", " ") for line in lines.values()])
    for key, line in zip(lines, safe_lines, strict=True):
        if key in new_keys:
            entries[key] = ResolvedEntry(
                new_keys[key], rename_entry(line, split_key(new_keys[key])[1]), False, ""
            )
        else:
            entries[key] = ResolvedEntry(key, line, bool(reasons[key]), reasons[key])
    return entries


def list_keys_under(index: RepositoryIndex, directory: str) -> list[str]:
    """Return the keys at any depth below a directory or `database://` prefix, most important first."""
    prefix = (directory if is_table_key(directory) else parse_key(directory)).rstrip("/")
    keys = [key for key in index.get_volume(directory).lines if not prefix or key.startswith(f"{prefix}/")]
    if prefix and not keys and os.path.isdir(index.root / prefix):  # it may just have been renamed
        return [key for key in _find_renames(index) if key.startswith(f"{prefix}/")]
    return sorted(keys, key=lambda key: -parse_importance(index.lines[key]))


def _iter_stale_reasons(index: RepositoryIndex, lines: dict[str, str]) -> Iterator[tuple[str, str]]:
    ignore_line_endings = read_index_config(index.root).get("line_ending_tolerance") is not False
    get_record = index.baseline.get_record_getter(len(lines))
    tables = None
    for key, line in lines.items():
        if is_table_key(key):
            from backstory.index.database.table_drift import TableEntries

            tables = tables or TableEntries(index)
            yield key, tables.get_staleness(key, line)
        elif key in index.code.conflict_comments:
            yield key, "entry_changed" if (index.root / key).exists() else "gone"
        elif key.endswith("/"):
            yield key, "" if os.path.isdir(index.root / key) else "gone"
        else:
            source = fingerprint_repository_file(index.root, key)
            yield key, get_stale_reason(line, get_record(key), source, ignore_line_endings)


def _may_have_moved(index: RepositoryIndex, path: str) -> bool:
    """Whether the baseline has this content under a deleted path. Only then is a drift scan worthwhile."""
    source = None if is_table_key(path) else fingerprint_repository_file(index.root, path)
    if source is None or source.skip_reason:
        return False
    return not all(
        os.path.lexists(index.root / recorded_path)
        for recorded_path in index.baseline.find_paths_by_hash(source.normalized)
    )


def _find_renames(index: RepositoryIndex) -> dict[str, str]:
    from backstory.index.verification.drift import scan_drift

    return scan_drift(index).drift.renamed

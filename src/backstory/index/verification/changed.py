"""Restrict drift to what a branch has changed."""

from contextlib import suppress

from msgspec.structs import replace

from backstory.core.git import run_git
from backstory.index.database.table_drift import TableDrift, TableEntries
from backstory.index.formats.entry import is_table_key
from backstory.index.formats.errors import InvalidIndexError
from backstory.index.formats.paths import (
    CODE_FILE,
    CONFIG_FILE,
    DATABASE_BASELINE_FILE,
    DATABASE_FILE,
    META_FILE,
    decode_index_file,
)
from backstory.index.formats.volume import Volume
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.verification.drift import DriftScan
from backstory.index.worktree.git_changes import find_branch_point, list_changed_paths


def select_changed_drift(
    index: RepositoryIndex, drift_scan: DriftScan, revision: str
) -> tuple[DriftScan, TableDrift]:
    """Keep the drift of the files and entries changed since HEAD diverged from `revision`."""
    commit = find_branch_point(index.root, revision)
    paths = list_changed_paths(index.root, commit)
    entry_errors = drift_scan.format_check.entry_errors
    has_table_changes = not paths.isdisjoint((DATABASE_FILE, DATABASE_BASELINE_FILE))
    if CODE_FILE in paths:
        old_lines = _read_entry_lines(index, commit)
        paths.update(path for path, line in index.code.lines.items() if old_lines.get(path) != line)
    if CONFIG_FILE in paths:  # a narrower scope orphans the entries of unchanged files
        paths.update(drift_scan.drift.orphan)
    if META_FILE in paths:  # a changed dictionary invalidates unchanged entries
        paths.update(entry_errors)
    changed_errors = {
        key: error
        for key, error in entry_errors.items()
        if key in paths or (has_table_changes and is_table_key(key))
    }
    format_check = replace(drift_scan.format_check, entry_errors=changed_errors)
    return (
        replace(drift_scan, drift=drift_scan.drift.select_paths(paths), format_check=format_check),
        TableEntries(index).get_drift() if has_table_changes else TableDrift(),
    )


def _read_entry_lines(index: RepositoryIndex, commit: str) -> dict[str, str]:
    """Return the file entries at `commit`; none if it has no code volume."""
    data = run_git(index.root, "cat-file", "blob", f"{commit}:./{CODE_FILE}", allowed_codes=(0, 128))
    with suppress(InvalidIndexError):
        return Volume.parse(decode_index_file(CODE_FILE, data), index.code.root).lines
    return {}

"""Repair the index after a merge conflict or an interrupted write."""

from contextlib import suppress
from pathlib import Path

from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, read_git_paths, run_git
from backstory.index.authoring.apply import save_index
from backstory.index.database.merge import merge_database_baseline
from backstory.index.formats.conflict_markers import split_conflict_sides
from backstory.index.formats.paths import (
    DATABASE_BASELINE_FILE,
    JOURNAL_FILE,
    MERGED_FILES,
    has_index,
    read_index_file,
)
from backstory.index.storage.loader import RepositoryIndex, load_index
from backstory.index.storage.merge import merge_index_file
from backstory.index.storage.transaction import lock_for_writing


def repair_index(root: Path, dry_run: bool = False) -> list[str]:
    """Return the repaired files. Nothing is staged."""
    if not has_index(root):
        return []
    repaired_files = [JOURNAL_FILE] if read_index_file(root, JOURNAL_FILE) is not None else []
    if dry_run:
        return repaired_files + list(_resolve_conflicts(load_index(root)))
    with lock_for_writing(root, drop_conflicting=True):
        if not has_index(root):
            return repaired_files
        index = load_index(root)
        if resolved := _resolve_conflicts(index):
            save_index(index, RepositoryIndex(root, index.files | resolved).files)
    return repaired_files + list(resolved)


def merge_file(root: Path, name: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge three versions of `name`, which is one of `MERGED_FILES`."""
    if name == DATABASE_BASELINE_FILE:
        return merge_database_baseline(base, ours, theirs)
    return merge_index_file(root, name, base, ours, theirs)


def _resolve_conflicts(index: RepositoryIndex) -> dict[str, bytes]:
    """Prefer Git's stages, which include the base, to markers. A manually resolved file is left unchanged."""
    resolved = {name: index.files[name] for name in index.conflicted_files}
    if marked_data := resolved.get(DATABASE_BASELINE_FILE):
        with suppress(BackstoryError):  # reported with the tables, so that the other files are still repaired
            resolved[DATABASE_BASELINE_FILE] = merge_database_baseline(*split_conflict_sides(marked_data))
    for name, blobs in _read_conflict_stages(index.root).items():
        base, ours, theirs = (
            run_git(index.root, "cat-file", "blob", blob) if blob else b"" for blob in blobs
        )
        current = index.on_disk.get(name, b"")
        if name in resolved or current.replace(b"\r\n", b"\n") == ours.replace(b"\r\n", b"\n"):
            resolved[name] = merge_file(index.root, name, base, ours, theirs)
    return {name: data for name, data in resolved.items() if data != index.on_disk.get(name)}


def _read_conflict_stages(root: Path) -> dict[str, list[str]]:
    stages: dict[str, list[str]] = {}
    for line in (
        read_git_paths(root, "ls-files", "-z", "--unmerged", "--", *MERGED_FILES)
        if find_checkout(root)
        else ()
    ):
        _, blob, stage, name = line.split(maxsplit=3)
        stages.setdefault(name, ["", "", ""])[int(stage) - 1] = blob
    return stages

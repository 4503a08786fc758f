"""Repair continuity and the index after a merge conflict or a torn write."""

from pathlib import Path

from backstory.continuity.portability.repair import RepairResult, repair_records
from backstory.continuity.storage import layout
from backstory.core.git import find_checkout, find_project_root, read_git_paths, run_git
from backstory.index.authoring.repair import repair_index
from backstory.index.formats.paths import find_index_root
from backstory.index.storage.merge import resolve_merged_file


class RepositoryRepairResult(RepairResult, kw_only=True):
    staged: list[str]  # the conflicts that Git now counts as resolved


def repair_repository(start: Path | str, *, dry_run: bool = False) -> RepositoryRepairResult:
    """Repair the index nearest to `start`, and any other that a merge has left in conflict."""
    root = find_project_root(start)
    unmerged = _list_unmerged_blobs(root)
    record_blobs = {
        path: blobs for path, blobs in unmerged.items() if path.startswith(f"{layout.RECORDS_DIRECTORY}/")
    }
    conflicts = {
        path: [run_git(root, "cat-file", "blob", blobs[stage]) if stage in blobs else b"" for stage in "123"]
        for path, blobs in record_blobs.items()
    }
    record_result = repair_records(root, conflicts, dry_run=dry_run)
    indexes = {
        find_index_root(start),
        *(location[0] for path in unmerged if (location := resolve_merged_file(root, path))),
    }
    repaired = record_result.repaired + [
        (directory / name).relative_to(root).as_posix()
        for directory in sorted(indexes)
        for name in repair_index(directory, dry_run=dry_run)
    ]
    # A task's log is staged with its view. Nothing is staged unless a repaired file is unmerged.
    staged = repaired if unmerged.keys() & set(repaired) else []
    if staged and not dry_run:
        run_git(root, "update-index", "--add", "--remove", "--", *staged)
    return RepositoryRepairResult(repaired, record_result.set_aside, staged=staged)


def _list_unmerged_blobs(root: Path) -> dict[str, dict[str, str]]:
    """Return the blob id of each stage of each unmerged path."""
    blobs_by_path: dict[str, dict[str, str]] = {}
    for entry in read_git_paths(root, "ls-files", "--unmerged", "-z") if find_checkout(root) else []:
        details, _, path = entry.partition("\t")
        _, blob, stage = details.split()
        blobs_by_path.setdefault(path, {})[stage] = blob
    return blobs_by_path

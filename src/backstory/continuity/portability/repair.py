"""Repair record files after a merge conflict or a partial write, keeping all readable data."""

from pathlib import Path

from msgspec import Struct

from backstory.continuity.portability import merge
from backstory.continuity.portability.compaction import redact_lines
from backstory.continuity.storage import json_parsing, layout, policy
from backstory.continuity.storage.encoding import encode_document, encode_row
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import TaskEventLog, get_task_id
from backstory.core.files import TEMPORARY_SUFFIX


class RepairResult(Struct):
    repaired: list[str] = []
    set_aside: list[str] = []  # paths of the quarantine files that hold the unreadable text


def repair_records(root: Path, conflicts: dict[str, list[bytes]], *, dry_run: bool = False) -> RepairResult:
    """`conflicts` holds the base, our and their version of each path that Git has left unmerged."""
    store, result = RecordStore(root, for_maintenance=True), RepairResult()
    damaged_names = [
        name
        for name in store.primary_directory.list_files(*layout.ALL_LOGS, *layout.VIEWS, layout.POLICY)
        if f"{layout.RECORDS_DIRECTORY}/{name}" in conflicts
        or _is_damaged(name, store.primary_directory.read(name))
    ]
    result.repaired = layout.to_repository_paths(*damaged_names)
    if dry_run or not store.primary_directory.list_files(*layout.PORTABLE):
        return result
    with store.write_lock():
        for name in damaged_names:  # logs come first, since views are rebuilt from them
            stages = conflicts.get(f"{layout.RECORDS_DIRECTORY}/{name}", [])
            quarantine_paths = (
                repair_log(store, name) if name.endswith(".jsonl") else _repair_view(store, name, stages)
            )
            result.set_aside += map(str, quarantine_paths)
        for temporary_file in store.primary_directory.get_path("").rglob(f"*{TEMPORARY_SUFFIX}"):
            temporary_file.unlink()
    result.repaired = list(dict.fromkeys(result.repaired + store.get_paths_to_commit()))
    return result


def _is_damaged(name: str, data: bytes) -> bool:
    if name.endswith(".jsonl"):
        return any(line.error for line in json_parsing.parse_lines(data))
    return json_parsing.parse_document(data) is None


def repair_log(store: RecordStore, name: str) -> list[Path]:
    """Rewrite a log with only its complete rows, redacted. Return the quarantine file for the rest."""
    lines = list(json_parsing.parse_lines(store.primary_directory.read(name)))
    invalid_lines = [
        line.data for line in lines if line.error and not json_parsing.is_conflict_marker(line.data)
    ]
    quarantine_paths = [store.quarantine(name, b"\n".join(invalid_lines))] if invalid_lines else []
    kept_lines = [
        encode_row(redacted_row) if line.error or redacted_row is not row else line.data
        for line, row, redacted_row in redact_lines(lines)
    ]
    store.primary_directory.replace(name, b"".join(line + b"\n" for line in kept_lines))
    return quarantine_paths


def _repair_view(store: RecordStore, name: str, stages: list[bytes]) -> list[Path]:
    data = store.primary_directory.read(name)
    sides = json_parsing.split_conflict_sides(data)
    # Git's index stages are exact, whereas markers mix the sides. The file may have been resolved by hand.
    if not (
        stages
        and (len(sides) > 1 or data == stages[1])
        and all(map(json_parsing.parse_documents, stages[1:]))
    ):
        stages = [b"", sides[0], sides[-1]]
    readable_sides = [side for side in stages[1:] if json_parsing.parse_documents(side)]
    quarantine_paths = [] if len(readable_sides) == 2 else [store.quarantine(name, data)]
    if name == layout.POLICY:
        store.primary_directory.replace(
            name, encode_document(policy.build_policy(store.portable), sort=False)
        )
    elif not readable_sides:
        store.primary_directory.delete(name)
    elif not name.startswith(layout.TASKS) or stages[0]:
        merged = merge.merge_view(
            f"{layout.RECORDS_DIRECTORY}/{name}", stages[0], readable_sides[0], readable_sides[-1]
        )
        store.primary_directory.replace(name, merged)
    if name.startswith(layout.TASKS):
        task_log = TaskEventLog(store, get_task_id(name))
        if task_log.events:
            task_log.save(force_view=True)
    return quarantine_paths

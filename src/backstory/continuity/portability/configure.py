"""Enable and disable sharing through Git. Neither operation deletes a record."""

import shutil
from pathlib import Path

from msgspec import Struct

from backstory.continuity.portability.compaction import (
    compact_log,
    find_tasks_with_secret_names,
    index_distinct_rows,
    redact_views,
)
from backstory.continuity.portability.repair import repair_log
from backstory.continuity.records import subsystems
from backstory.continuity.records.model import Handoff
from backstory.continuity.records.state import RecordState
from backstory.continuity.records.subsystems import Area, Subsystem
from backstory.continuity.storage import layout, policy, privacy
from backstory.continuity.storage.encoding import encode_document
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import load_task_logs
from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join, write_atomic
from backstory.core.git import find_checkout, read_git_paths
from backstory.core.text import format_count

SHARING_PROMPT = "Enable git-portable continuity?"


class SharingResult(Struct):
    portable: bool
    changed: list[str]
    still_tracked: list[str]
    notes: list[str]


def is_portable(root: Path) -> bool:
    return bool(policy.get_sharing_choice(root))


def has_sharing_choice(root: Path) -> bool:
    return policy.get_sharing_choice(root) is not None


def list_files_with_rules(root: Path) -> list[str]:
    return [name for name, block in policy.BLOCKS.items() if block.read_body(root / name) is not None]


def configure_sharing(
    root: Path, portable: bool | None = None, *, gitignore: bool = True, dry_run: bool = False
) -> SharingResult:
    """Write the policy and both rule blocks. If `portable` is None, keep the previous choice."""
    if portable and not gitignore:
        raise BackstoryError(
            "Shared continuity needs its rules in .gitignore, but gitignore is disabled.",
            "Enable gitignore, or keep the records local.",
        )
    was_portable, explicit_choice = is_portable(root), portable
    portable = was_portable if portable is None else portable
    policy.check_format_version(policy.load_policy(root).get("policy_version"), policy.VERSION, layout.POLICY)
    # A dry run first, so that an invalid file is reported before anything is written.
    changed = _write_rules(root, portable, gitignore=gitignore, dry_run=True)
    if not dry_run:
        if explicit_choice and (checkout := find_checkout(root)):
            privacy.set_consent(checkout, is_given=True)
        with (store := RecordStore(root)).write_lock():
            if portable and not was_portable:
                _stop_keeping_private(store)
            _write_rules(root, portable, gitignore=gitignore, dry_run=False)
            store = RecordStore(root)
            if explicit_choice is False and store.checkout and not store.is_linked_worktree:
                privacy.set_consent(store.checkout, is_given=False)
                privacy.add_guard(store.worktree_directory)
            if store.portable and (not was_portable or (changed and not store.has_private_records)):
                changed += _consolidate_records(store, was_private=not was_portable)
    still_tracked = [] if portable else list_tracked_records(root)
    notes = []
    if portable and changed:
        notes.append("To share records, review and commit .aictx, .gitignore and .gitattributes.")
    if portable and RecordStore(root).awaits_consent:
        notes.append(privacy.CONSENT_HINT)
    if still_tracked:
        notes.append(
            f"Git still tracks {format_count(len(still_tracked), 'file')}: {', '.join(still_tracked)}"
        )
        notes.append(
            f"To untrack them and keep them on disk, run `git rm -r --cached {layout.RECORDS_DIRECTORY}`."
        )
    return SharingResult(portable, list(dict.fromkeys(changed)), still_tracked, notes)


def share_records(root: Path, *, include_private: bool = False) -> list[str]:
    """Share this clone's new records, and optionally its earlier ones. Return the files to commit."""
    checkout = find_checkout(root)
    if not (checkout and is_portable(root)):
        raise BackstoryError(
            f"The repository at {root} does not share records.",
            "Enable sharing with `backstory init --portable-continuity`.",
        )
    privacy.set_consent(checkout, is_given=True)
    with (store := RecordStore(root)).write_lock():
        return _consolidate_records(store, was_private=True) if include_private else []


def _stop_keeping_private(store: RecordStore) -> None:
    """The user enabled sharing in this clone, so Git keeps the existing records from now on."""
    if store.private_backup and not (store.is_linked_worktree or store.git_took_records):
        shutil.rmtree(store.private_backup.get_path(""), ignore_errors=True)
    privacy.remove_guard(store.worktree_directory)


def remove_blocks(root: Path, *, dry_run: bool = False) -> list[str]:
    """Remove the rule blocks from the tracked files. The records are kept and remain ignored."""
    file_names = list_files_with_rules(root)
    if file_names and not dry_run:
        if (root / layout.RECORDS_DIRECTORY).is_dir():
            RecordStore(root).exclude_from_git()
        for name in file_names:
            policy.BLOCKS[name].write_body(safe_join(root, name), None)
    return file_names


def list_tracked_records(root: Path) -> list[str]:
    return (
        read_git_paths(root, "ls-files", "-z", "--", layout.RECORDS_DIRECTORY) if find_checkout(root) else []
    )


def _write_rules(root: Path, portable: bool, *, gitignore: bool, dry_run: bool) -> list[str]:
    changed = []
    blocks = [(".gitattributes", policy.ATTRIBUTES_BLOCK, policy.build_attribute_rules(portable))]
    if gitignore:
        blocks.append((".gitignore", policy.IGNORE_BLOCK, policy.build_ignore_rules(portable)))
    for name, block, rules in blocks:
        if not policy.are_rules_equal(block.read_body(root / name), rules):
            block.write_body(safe_join(root, name), rules, dry_run=dry_run)
            changed.append(name)
    if portable and gitignore and _drop_blanket_rule(root, dry_run=dry_run):
        changed.append(".gitignore")
    if not policy.is_policy_in_sync(root, portable):
        if not dry_run:
            RecordStore(root).worktree_directory.replace(
                layout.POLICY, encode_document(policy.build_policy(portable), sort=False)
            )
        changed += layout.to_repository_paths(layout.POLICY)
    return changed


def _drop_blanket_rule(root: Path, *, dry_run: bool) -> bool:
    """Remove a rule that ignores all of `.aictx/`, because it would override the allowlist."""
    path = root / ".gitignore"
    lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
    kept_lines = [line for line in lines if line.strip().strip(b"/") != layout.RECORDS_DIRECTORY.encode()]
    if kept_lines != lines and not dry_run:
        write_atomic(safe_join(root, ".gitignore"), b"".join(kept_lines))
    return kept_lines != lines


def _consolidate_records(store: RecordStore, *, was_private: bool) -> list[str]:
    """Copy records from snapshots, backups and other worktrees into the shared files, and redact them."""
    directory = store.worktree_directory
    for name in store.list_logs() if was_private else []:
        shared_names = directory.fragments.get(name, []) + ([] if name == layout.REVIEWS else [name])
        local_rows = index_distinct_rows(b"\n".join(map(directory.read, shared_names)))
        all_rows = {
            key: row for data in store.read_versions(name) for key, row in index_distinct_rows(data).items()
        }
        if missing_rows := [row for key, row in all_rows.items() if key not in local_rows]:
            store.append(name, missing_rows)
    if unlogged := RecordState(store).find_unlogged_handoffs(store.load_rows(layout.HANDOFFS, Handoff)):
        store.append(layout.HANDOFFS, unlogged)
    all_shards: list[Subsystem | Area] = [
        *subsystems.load_subsystems(store).values(),
        *subsystems.load_areas(store).values(),
    ]
    for shard in all_shards:
        is_extended = was_private and isinstance(shard, Subsystem) and store.has_private_records
        if is_extended or not subsystems.has_shard_file(store, shard):
            subsystems.save_shard(store, shard)
    for name in store.list_files(f"{layout.TASKS}/*.json") if was_private else []:
        if not directory.read(name):
            for snapshot in store.load_documents(name)[:1]:
                store.save(name, snapshot)
    for task_log in load_task_logs(store) if was_private else []:
        if not directory.read(f"{layout.TASKS}/{task_log.task_id}.json"):
            task_log.save(force_view=True)
    if was_private:  # aictx keeps secrets in files that it does not share
        redact_views(store, find_tasks_with_secret_names(store), apply=True)
        for name in directory.list_files(*layout.ALL_LOGS):
            report = compact_log(directory, name, apply=False)
            if report.secret_findings or report.invalid:
                repair_log(store, name)
    return store.get_paths_to_commit()

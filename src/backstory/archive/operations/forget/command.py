"""Permanently remove sessions, projects or passages from the store and its indexes."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from backstory.archive.ingest.purge import contains_raw_phrase
from backstory.archive.ingest.sync import (
    UnwritableArchiveError,
    acquire_writer_lock,
    sync_archive,
    sync_with_lock_held,
)
from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.operations.chunk_summaries import load_chunk_summaries
from backstory.archive.operations.forget.residual_files import find_residual_files
from backstory.archive.operations.forget.selection import DeletionPlan, ForgetSelection, iter_removed_messages
from backstory.archive.storage.chunk_files import load_chunk
from backstory.archive.storage.tombstones import Tombstones, add_tombstone
from backstory.archive.team.withdraw import withdraw_chunks
from backstory.core.config import set_user_setting
from backstory.core.errors import BackstoryError
from backstory.core.text import truncate_line


class AffectedSession(Struct, kw_only=True):
    session_id: str
    agent: str
    project: str
    date: str
    worktree: str
    whole: bool  # later messages of the session are excluded too
    messages: int = 0
    chunks: int = 0
    excerpt: str = ""  # of the first removed message; only in a dry run


class ForgetResult(Struct, kw_only=True):
    dry_run: bool
    sessions: list[AffectedSession]
    messages: int
    excluded: list[str]  # projects newly excluded from later syncs
    still_in: list[str]  # files and directories that may contain the text and were not changed
    team: str | None = None  # what was deleted from the team's cluster, or why deletion is pending
    records: int = 0  # removed from the repository, or rewritten without the text
    repository_files: list[str] = []  # the record files and artifacts that were rewritten


def forget_history(
    root: Path,
    selection: ForgetSelection,
    *,
    exclude: bool = False,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
    on_selected: Callable[[list[AffectedSession]], None] = lambda _: None,
) -> ForgetResult:
    """`on_selected` is called before anything is deleted, so that repeating a failed run reaches it again."""
    selection.validate()
    if exclude and not selection.projects:
        raise BackstoryError("exclude needs a project, but none was selected.", "Select a project.")
    is_recorded = False
    try:
        sync_archive(root, SyncOptions(progress=progress))  # an unread log would add the text later
        with acquire_writer_lock(root):
            plan = DeletionPlan(root, load_chunk_summaries(root), selection)
            new_tombstones = Tombstones(root, [plan.tombstone])
            sessions = _find_affected_sessions(root, plan, new_tombstones, with_excerpts=dry_run)
            session_ids = set() if plan.tombstone.phrase else {session.session_id for session in sessions}
            has_changes = bool(sessions or plan.tombstone.phrase)
            still_in = find_residual_files(root, new_tombstones, session_ids) if has_changes else []
            on_selected(sessions)
            excluded = _exclude_projects(root, selection.projects, dry_run=dry_run) if exclude else []
            if has_changes and not dry_run:
                add_tombstone(root, plan.tombstone)
                is_recorded = True
                sync_with_lock_held(root, SyncOptions(progress=progress))  # purges the chunks
    except UnwritableArchiveError as error:
        fix = (
            "The deletion is recorded but incomplete. Fix the cause; the next `backstory sync` completes it."
            if is_recorded
            else "Nothing was removed from the archive. Fix the cause, then repeat this `backstory forget`."
        )
        raise UnwritableArchiveError(error.cause, fix) from error
    message_count = sum(session.messages for session in sessions)
    team_status = withdraw_chunks(root) if has_changes and not dry_run else None
    return ForgetResult(
        dry_run=dry_run,
        sessions=sessions,
        messages=message_count,
        excluded=excluded,
        still_in=still_in,
        team=team_status,
    )


def _exclude_projects(root: Path, projects: list[str], *, dry_run: bool) -> list[str]:
    """Add `projects` to `[archive] exclude`, and return those that it did not contain."""
    existing_entries = load_archive_settings(root).exclude
    new_entries = [name for name in projects if name.lower() not in map(str.lower, existing_entries)]
    if new_entries and not dry_run:
        set_user_setting("archive", "exclude", existing_entries + new_entries, root)
    return new_entries


def _find_affected_sessions(
    root: Path, plan: DeletionPlan, new_tombstones: Tombstones, *, with_excerpts: bool
) -> list[AffectedSession]:
    sessions: dict[tuple[str, str], AffectedSession] = {}
    existing_tombstones = Tombstones(root)
    for chunk in filter(
        None, (existing_tombstones.erase_forgotten(load_chunk(root, path)) for path in plan.chunk_paths)
    ):
        remaining_chunk, meta = new_tombstones.erase_forgotten(chunk), chunk.meta
        if remaining_chunk is chunk and not contains_raw_phrase(root, chunk, new_tombstones):
            continue
        key = (meta.agent, meta.session_id)
        removed_messages = list(
            iter_removed_messages(chunk.messages, remaining_chunk.messages if remaining_chunk else None)
        )
        new_session = AffectedSession(
            session_id=key[1],
            agent=key[0],
            project=meta.project,
            date=meta.date,
            worktree=meta.worktree,
            whole=key in plan.whole_sessions,
        )
        affected = sessions.setdefault(key, new_session)
        affected.messages += len(removed_messages)
        affected.chunks += 1
        if with_excerpts and removed_messages and not affected.excerpt:
            affected.excerpt = truncate_line(removed_messages[0].text, 80)
    return list(sessions.values())

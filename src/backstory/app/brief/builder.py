"""Build the brief: the state of the work, for the next agent or person."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from backstory.app.brief.budget import BriefSection, fit_sections
from backstory.app.brief.last_session import select_brief_sessions
from backstory.app.brief.parts import ArchiveParts, RecordParts
from backstory.app.synced_archive import open_synced_archive
from backstory.continuity.records.recalled import RecalledRecord
from backstory.continuity.storage.presence import may_have_records
from backstory.continuity.tasks.model import SkippedTask, Task
from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError


class Brief(Struct, kw_only=True):
    text: str  # empty when nothing is relevant
    tokens: int
    task: Task | None
    reason: str  # why that task was chosen
    caution: str
    skipped: list[SkippedTask]
    records: list[RecalledRecord]  # those that `text` includes
    left_out: list[str]
    damaged: list[str]  # files that could not be parsed in full
    lag: str  # why the archive may be behind the agents' logs
    has_history: bool  # the archive has a session of this branch

    def __str__(self) -> str:
        return self.text


def build_brief(
    root: Path,
    task: str | None = None,
    budget: int = 800,
    *,
    session_id: str = "",
    sync: bool = True,
    check_worktree: bool = True,
    session_sections: Sequence[BriefSection] | None = None,
    on_draft: Callable[[str], None] | None = None,
) -> Brief:
    """Build the brief for the caller's `task`, leaving out the caller's own `session_id`.

    Without `check_worktree`, neither Git nor the source files are checked for changes, which suits a hook.
    `on_draft` gets the text so far before each step that is slow on a long history.
    """
    task_text = (task or "").strip()
    if session_sections is None:
        history = _build_archive_parts(root, session_id, budget, sync=sync)
    else:
        history = ArchiveParts(session_sections)
    records = RecordParts(topic=task_text)
    if on_draft:
        on_draft(fit_sections(history.last_session, budget).text)
    if may_have_records(root):
        from backstory.app.brief.record_sections import build_record_parts

        records = build_record_parts(root, task_text, budget, check_drift=check_worktree)
        if on_draft:
            on_draft(fit_sections([*history.last_session, *records.task_sections], budget).text)
    sections = [
        *history.last_session,
        *records.task_sections,
        *records.current_work,
        *_build_file_sections(root, history, records, refresh=check_worktree),
        *records.resolved_failures,
        *_build_related_sections(history, task_text, records.errors),
        *records.background,
    ]
    fitted = fit_sections(sections, budget)
    return Brief(
        text=fitted.text,
        tokens=count_tokens(fitted.text),
        task=records.task,
        reason=records.reason,
        caution=records.caution,
        skipped=records.skipped,
        records=fitted.records,
        left_out=fitted.omissions,
        damaged=records.list_damaged_files(),
        lag=history.sync_warning,
        has_history=bool(history.last_session),
    )


def _build_archive_parts(root: Path, session_id: str, budget: int, *, sync: bool) -> ArchiveParts:
    parts = ArchiveParts()
    with _catch_archive_errors(parts):
        archive, parts.sync_warning = open_synced_archive(root, sync=sync)
        sessions = select_brief_sessions(archive, session_id)
        parts.last_session = [recent.build_section(budget) for recent in sessions if recent.status != "own"]
        for state in (recent.state for recent in sessions if recent.needs_handoff):
            parts.request, parts.edited_files = state.requests[-1], state.edited_files
            parts.errors = [failure.format_error(60) for failure in state.open_failures[:1]] + parts.errors
        unfinished_ids = (
            recent.state.session.session_id for recent in sessions if recent.status != "finished"
        )
        parts.archive, parts.included_ids = archive, {session_id, *unfinished_ids}
    return parts


def _build_related_sections(parts: ArchiveParts, task: str, errors: list[str]) -> list[BriefSection]:
    with _catch_archive_errors(parts):
        if task and parts.archive and parts.archive.sessions(limit=1):
            from backstory.app.brief.related_sessions import build_related_sections

            return build_related_sections(parts.archive, task, parts.errors + errors, parts.included_ids)
    return []


def _build_file_sections(
    root: Path, history: ArchiveParts, records: RecordParts, *, refresh: bool
) -> list[BriefSection]:
    topic = records.topic or history.request
    working_paths = [*(records.task.active_files if records.task else []), *history.edited_files]
    if not (topic or working_paths):
        return []
    from backstory.app.brief.relevant_files import build_file_sections

    return build_file_sections(root, topic, working_paths, refresh=refresh)


@contextmanager
def _catch_archive_errors(parts: ArchiveParts) -> Iterator[None]:
    """An archive error becomes a warning, so that the rest of the brief is still built."""
    try:
        yield
    except (BackstoryError, OSError) as error:
        parts.sync_warning = f"The archive could not be read: {error}"

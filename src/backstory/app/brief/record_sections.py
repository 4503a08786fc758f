"""The brief's sections on tasks, handoffs, failures, decisions and notes."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from backstory.app.brief.budget import BriefSection
from backstory.app.brief.parts import RecordParts
from backstory.app.brief.task_format import iter_task_lines
from backstory.continuity.records.model import RecordRow
from backstory.continuity.records.queries import iter_records
from backstory.continuity.records.recalled import RecalledRecord
from backstory.continuity.records.state import RecordState
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.model import SkippedTask, Task
from backstory.continuity.tasks.selection import TaskSelection, select_task
from backstory.core.model_text import format_paths, quote_identifier, quote_text
from backstory.core.redaction import redact

_MAX_UNRELATED_DECISIONS = 3  # a recent decision may apply to work that shares no term with it
_MAX_SIMILAR_RECORDS = 3
_NO_TASK_HEADING = "Other open tasks (backstory task resume ID moves one here):"
_SEARCH_HINT = "older records (backstory search WORDS)"


def build_record_parts(root: Path, task_text: str, budget: int, *, check_drift: bool) -> RecordParts:
    store = RecordStore(root)
    selection, history = select_task(store, check_drift=check_drift)[1], RecordState(store)
    task, only_related = selection.task, bool(task_text)
    topic = task_text or (" ".join([task.goal, *task.active_files]) if task else "")
    open_failures = [row for row in history.failures if row.status == "open"]
    failures = iter_records(history, _rank_by_topic(open_failures, topic))
    other_tasks_heading = "Other open tasks:" if task else _NO_TASK_HEADING
    other_tasks = map(_format_skipped_task, selection.skipped)
    resolved_failures = _iter_resolved_failures(history, task_text)
    return RecordParts(
        task_sections=_build_task_sections(root, selection, budget),
        current_work=[
            BriefSection("Last handoff:", _iter_last_handoff(history, task), 0.15, _SEARCH_HINT),
            BriefSection("Open failures:", failures, 0.15, "failures (backstory failure list)"),
            BriefSection(other_tasks_heading, other_tasks, 0.1, "tasks (backstory task list)"),
            BriefSection(
                "Decisions:", _iter_decisions(history, topic, only_related=only_related), 0.25, _SEARCH_HINT
            ),
        ],
        resolved_failures=[
            BriefSection("Similar failures that were resolved:", resolved_failures, 0.08, _SEARCH_HINT)
        ],
        background=[
            BriefSection(
                "Subsystem notes:", _iter_notes(history, topic, only_related=only_related), 0.08, _SEARCH_HINT
            ),
            BriefSection(
                "Similar work that succeeded:", _iter_strategies(history, topic), 0.08, _SEARCH_HINT
            ),
        ],
        topic=topic,
        errors=[redact(row.error_text) for row in open_failures[:1]] if task_text else [],
        task=task,
        reason=selection.reason,
        caution=selection.caution,
        skipped=selection.skipped,
        list_damaged_files=store.list_damaged_paths,
    )


def _build_task_sections(root: Path, selection: TaskSelection, budget: int) -> list[BriefSection]:
    task = selection.task
    if task is None:
        return []
    missing_paths = [path for path in task.active_files if not os.path.lexists(root / path)]
    details = [task.status.replace("_", " "), task.updated_at[:10], selection.caution]
    details += [f"missing: {format_paths(missing_paths, 2)}"] if missing_paths else []
    heading = f"Task {quote_identifier(task.task_id)} ({'; '.join(filter(None, details))}):"
    lines = list(iter_task_lines(task, max(budget // 10, 25)))
    return [BriefSection(heading, lines, 0.3, "the task (backstory task status)", min_lines=3)]


def _format_skipped_task(task: SkippedTask) -> str:
    next_action = f" Next: {quote_text(task.next_action, 30)}" if task.next_action else ""
    task_id, goal = quote_identifier(task.task_id), quote_text(task.goal, 30)
    return f"{task_id}: {goal}, not resumed: {task.explanation}.{next_action}"


def _iter_last_handoff(history: RecordState, task: Task | None) -> Iterator[RecalledRecord]:
    """Yield the last handoff, without its branch and task if the brief already shows them."""
    for row in history.get_last_handoff():
        branch = "" if row.branch == history.store.branch else row.branch
        reason = "" if task and row.reason == task.goal else row.reason
        yield from iter_records(history, [replace(row, id=row.get_identity(), branch=branch, reason=reason)])


def _find_matching_rows[R: RecordRow](rows: Sequence[R], topic: str) -> list[R]:
    if not (rows and topic):
        return []
    from backstory.continuity.records.ranking import rank_rows

    return rank_rows(rows, topic)


def _rank_by_topic[R: RecordRow](
    rows: Sequence[R], topic: str, max_unmatched: int | None = None
) -> Iterator[R]:
    """Yield the rows that match `topic`, best first, then the newest `max_unmatched` rows."""
    return chain(_find_matching_rows(rows, topic), islice(rows, max_unmatched))


def _iter_decisions(history: RecordState, topic: str, *, only_related: bool) -> Iterator[RecalledRecord]:
    max_unmatched = _MAX_UNRELATED_DECISIONS if only_related else None
    yield from iter_records(history, _rank_by_topic(history.decisions, topic, max_unmatched))


def _iter_resolved_failures(history: RecordState, task: str) -> Iterator[RecalledRecord]:
    rows = [row for row in history.failures if row.status == "resolved" and row.resolution]
    return islice(
        iter_records(history, _find_matching_rows(rows, task), include_inactive=True), _MAX_SIMILAR_RECORDS
    )


def _iter_notes(history: RecordState, topic: str, *, only_related: bool) -> Iterator[RecalledRecord]:
    return iter_records(history, _rank_by_topic(history.notes, topic, 0 if only_related else None))


def _iter_strategies(history: RecordState, topic: str) -> Iterator[RecalledRecord]:
    successful_rows = [row for row in history.strategies if row.success and row.files_edited] if topic else []
    return islice(iter_records(history, _find_matching_rows(successful_rows, topic)), _MAX_SIMILAR_RECORDS)

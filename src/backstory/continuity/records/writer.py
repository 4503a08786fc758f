"""Write decisions, failures, handoffs, strategies and notes. Each function returns the new record's id.

The caller must hold `store.write_lock()`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from backstory.continuity.records import staleness, subsystems
from backstory.continuity.records.model import Decision, Failure, Handoff, RecordRow, Strategy
from backstory.continuity.records.state import MIN_ID_PREFIX_CHARS, RecordState, get_display_id
from backstory.continuity.records.subsystems import SubsystemNote
from backstory.continuity.storage import git_state, layout
from backstory.continuity.storage.encoding import (
    build_failure_identifiers,
    check_record_size,
    generate_row_metadata,
    redact_struct,
    to_fields,
)
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import load_task_logs
from backstory.core.errors import BackstoryError


def add_decision(store: RecordStore, decision: Decision) -> str:
    decisions = RecordState(store).decisions if decision.supersedes else []
    superseded_ids = [
        get_display_id(find_row(decisions, decision_id, "decision", "records list"))
        for decision_id in decision.supersedes
    ]
    base_commit = git_state.get_head_commit(store.root) if store.checkout and decision.related_paths else ""
    decision = replace(decision, supersedes=superseded_ids, base_commit=base_commit)
    return _append_row(store, layout.DECISIONS, decision).id


def add_failure(store: RecordStore, failure: Failure) -> str:
    """Record a failure. A repeated failure is counted again and reopened."""
    failure = replace(
        failure, status="open", **build_failure_identifiers(failure.task_type, failure.error_text)
    )
    previous_counts = [
        previous.occurrences
        for previous in RecordState(store).failures
        if previous.failure_id == failure.failure_id
    ]
    return get_display_id(
        _append_row(store, layout.FAILURES, replace(failure, occurrences=sum(previous_counts) + 1))
    )


def find_failure(store: RecordStore, failure_id: str) -> Failure:
    failures = RecordState(store).failures
    exact_matches = [
        failure for failure in failures if failure_id in (failure.failure_id, failure.signature, failure.id)
    ]
    return (
        exact_matches[0]
        if failure_id and exact_matches
        else find_row(failures, failure_id, "failure", "failure list --all")
    )


def resolve_failure(store: RecordStore, failure: Failure, resolution: str = "") -> str:
    """Close the known occurrences. One that another clone records concurrently stays open."""
    if failure.status == "open" or resolution:
        occurrence_ids = failure.resolves or [failure.get_occurrence_id()]
        _append_row(
            store,
            layout.FAILURES,
            replace(failure, status="resolved", resolution_hint=resolution, resolves=occurrence_ids),
            private=store.is_private_row(layout.FAILURES, failure.id or failure.timestamp),
        )
    return get_display_id(failure)


def add_handoff(store: RecordStore, handoff: Handoff) -> str:
    handoff = replace(handoff, branch=store.branch, reason=_drop_private_goal(store, handoff.reason))
    handoff = _append_row(store, layout.HANDOFFS, handoff)
    snapshot_keys = ("summary", "completed", "next_steps", "blocked", "risks", "recommended_starting_points")
    snapshot = {key: value for key, value in to_fields(handoff).items() if key in snapshot_keys}
    snapshot |= {
        "open_items": [],
        "updated_at": handoff.timestamp,
        "source_execution_id": handoff.execution_id,
    }
    store.save(layout.HANDOFF_SNAPSHOT, snapshot)  # aictx reads this file in preference to the log
    return handoff.id


def add_strategy(store: RecordStore, strategy: Strategy) -> str:
    area_id = subsystems.get_area_id(strategy.files_edited or strategy.files_used)
    strategy = replace(strategy, area_id=area_id, task_text=_drop_private_goal(store, strategy.task_text))
    strategy = _append_row(store, layout.STRATEGIES, strategy)
    if strategy.files_edited or strategy.files_used:
        subsystems.update_area_counters(store, strategy)
    return strategy.id


def add_note(store: RecordStore, note: SubsystemNote) -> str:
    note = _prepare_row(store, note)
    subsystems.add_note(store, note)
    return note.id


def _drop_private_goal(store: RecordStore, text: str) -> str:
    """`finalize` copies the active task's goal, which must not reach a shared row if the task is private."""
    task_logs = load_task_logs(store) if text and store.has_private_records else []
    return "" if any(task_log.state.goal == text and task_log.is_private for task_log in task_logs) else text


def _append_row[R: RecordRow](store: RecordStore, name: str, row: R, *, private: bool = False) -> R:
    row = _prepare_row(store, row)
    store.append(name, [row], private=private)
    return row


def _prepare_row[R: RecordRow](store: RecordStore, row: R) -> R:
    check_record_size(row)
    file_hashes = staleness.hash_files(store.root, row.get_paths())
    return redact_struct(
        replace(row, file_hashes=file_hashes, **generate_row_metadata(), **store.attribution)
    )


def find_row[R: RecordRow](rows: Sequence[R], id_prefix: str, kind: str, command: str) -> R:
    """Return the row whose id equals or starts with `id_prefix`."""
    matches = {row.id: row for row in rows if id_prefix and row.id == id_prefix}
    if not matches and len(id_prefix) >= MIN_ID_PREFIX_CHARS:
        matches = {row_id: row for row in rows if (row_id := get_display_id(row)).startswith(id_prefix)}
    if len(matches) > 1:
        raise BackstoryError(f"The prefix {id_prefix!r} matches {len(matches)} ids.", "Pass the full id.")
    if not matches:
        raise BackstoryError(f"There is no {kind} {id_prefix!r}.", f"`backstory {command}` shows ids.")
    return matches.popitem()[1]

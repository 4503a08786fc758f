"""Write a record of any kind from the fields of an agent's tool call."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from backstory.agents import AGENT_SPECS
from backstory.app.session_processes import get_caller_session_id
from backstory.continuity.records import writer
from backstory.continuity.records.model import Decision, Failure, Handoff
from backstory.continuity.records.subsystems import SubsystemNote, get_area_id
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.reviews import ReviewAction
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks import commands, selection
from backstory.continuity.tasks.model import CLOSED_STATUSES
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters

RECORD_KINDS = ("task", "decision", "failure", "resolution", "handoff", "note")
_HANDOFF_STATUSES = {"": "unresolved", "success": "resolved", "failure": "failed"}


class RecordResult(Struct):
    kind: str
    id: str
    to_commit: list[str]  # empty unless the records are shared
    awaits_consent: bool = False  # the repository shares records, but this one was kept private

    @classmethod
    def from_store(cls, store: RecordStore, kind: str, record_id: str) -> RecordResult:
        return cls(kind, record_id, store.get_paths_to_commit(), store.awaits_consent)


def open_record_store(root: Path, *, agent: str = "", session_id: str = "") -> RecordStore:
    """Open the store for writing. By default, records are attributed to the agent that runs this process."""
    session_id = session_id or get_caller_session_id()
    caller_agents = (
        name for name, spec in AGENT_SPECS.items() if session_id and os.environ.get(spec.session_id_variable)
    )
    return RecordStore(root, agent=agent or next(caller_agents, ""), session_id=session_id)


def create_record(
    root: Path,
    kind: str,
    text: str,
    *,
    why: str = "",
    next: str = "",
    files: Sequence[str] = (),
    status: str = "",
    id: str = "",
    agent: str = "",
    session_id: str = "",
) -> RecordResult:
    """`id` names the task to change, the decision to supersede, the failure to resolve or a subsystem."""
    store = open_record_store(root, agent=agent, session_id=session_id)
    paths = store.to_relative_paths(files)
    reason = _join_texts(why, next)  # for the kinds that have no field for a next step
    match kind:
        case "task":
            fields = {"current_hypothesis": why, "next_action": next, "status": status, "active_files": paths}
            return _record_task(store, text, id, {key: value for key, value in fields.items() if value})
        case "decision":
            superseded_ids = [id] if id else []
            return add_record(
                store,
                Decision(decision=text, rationale=reason, related_paths=paths, supersedes=superseded_ids),
            )
        case "failure":
            return add_record(
                store, Failure(error_text=text, attempted_fix_summary=reason, files_involved=paths)
            )
        case "resolution":
            return record_resolution(store, id, _join_texts(text, reason))
        case "handoff":
            handoff = Handoff(summary=text, reason=why, recommended_starting_points=paths)
            handoff.status, handoff.next_steps = _HANDOFF_STATUSES.get(status, status), [next] if next else []
            return add_record(store, handoff)
        case "note":
            return add_record(
                store,
                SubsystemNote(
                    text=_join_texts(text, reason), files=paths, subsystem=id or get_area_id(paths)
                ),
            )
    raise BackstoryError(f"{kind!r} is not a kind of record.", f"Use one of {', '.join(RECORD_KINDS)}.")


def add_record(store: RecordStore, row: Decision | Failure | Handoff | SubsystemNote) -> RecordResult:
    kind = row.kind
    match row:
        case (
            Decision(decision=text)
            | Failure(error_text=text)
            | Handoff(summary=text)
            | SubsystemNote(text=text)
        ):
            if not strip_control_characters(text).strip():
                raise BackstoryError(f"The {kind} has no text.", "Pass the text to record.")
    with store.write_lock():
        match row:
            case Decision():
                row_id = writer.add_decision(store, row)
            case Failure():
                row_id = writer.add_failure(store, row)
            case Handoff():
                row_id = writer.add_handoff(store, row)
            case SubsystemNote():
                row_id = writer.add_note(store, row)
    return RecordResult.from_store(store, kind, row_id)


def record_resolution(store: RecordStore, failure_id: str, resolution: str = "") -> RecordResult:
    failure = writer.find_failure(store, failure_id)
    with store.write_lock():
        return RecordResult.from_store(
            store, "resolution", writer.resolve_failure(store, failure, resolution)
        )


def review_records(root: Path, record_ids: Sequence[str], action: ReviewAction) -> list[RecordResult]:
    """Confirm or retract the records whose ids start with `record_ids`."""
    from backstory.continuity.records import review

    store = open_record_store(root)
    return [
        RecordResult.from_store(store, kind, record_id)
        for kind, record_id in review.write_reviews(store, record_ids, action)
    ]


def _record_task(store: RecordStore, text: str, task_id: str, patch: Fields) -> RecordResult:
    """Without `task_id`, `text` is a goal: update the active task if it matches, else start a new one."""
    is_closing = patch.get("status") in CLOSED_STATUSES
    active_task = None if task_id else selection.select_task(store, check_drift=False)[1].task
    if active_task and (is_closing or redact(text).strip() in ("", active_task.goal)):
        task_id = active_task.task_id
    if not task_id:
        return RecordResult.from_store(store, "task", commands.start_task(store, text, patch=patch).task_id)
    if text.strip() and redact(text).strip() != commands.find_task_log(store, task_id).task.goal:
        patch["progress"] = [text]
    if is_closing:
        task = commands.close_task(store, patch["status"], task_id=task_id, patch=patch)
    else:
        task = commands.update_task(store, patch or {"status": "in_progress"}, task_id=task_id)
    return RecordResult.from_store(store, "task", task.task_id)


def _join_texts(*texts: str) -> str:
    return " ".join(filter(None, texts))

"""Record how a session ended: a handoff, a strategy, any failure, and an update of the task."""

from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from backstory.app.record import open_record_store
from backstory.continuity.records import writer
from backstory.continuity.records.model import Failure, Handoff, Strategy
from backstory.continuity.storage.encoding import generate_id, get_current_timestamp
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.tasks import commands, selection
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact

if TYPE_CHECKING:
    from backstory.app.brief.session_summary import SessionState

_MAX_SESSION_AGE_SECONDS = 3600  # an older session is not the one being finalized
_MAX_SESSIONS = 5


class ExecutionReport(Struct, kw_only=True):
    """What a session did, as reported by its agent."""

    success: bool
    summary: str
    task: str = ""
    task_type: str = ""
    agent_id: str = ""
    session_id: str = ""
    error: str = ""
    next_steps: list[str] = []
    files_opened: list[str] = []
    files_edited: list[str] = []
    commands_executed: list[str] = []
    tests_executed: list[str] = []
    notable_errors: list[str] = []
    resolves: list[str] = []

    def __post_init__(self) -> None:
        for field in structs.fields(self):  # a bare string would be iterated character by character
            if field.type == list[str] and isinstance(value := getattr(self, field.name), str):
                setattr(self, field.name, [value])


class FinalizeResult(Struct, kw_only=True):
    execution_id: str
    finalized_at: str
    handoff_persisted: str  # each of these is the record's id
    strategy_persisted: str
    failure_persisted: str | None
    work_state_updated: str | None
    resolved_failures: list[str]
    files_edited: list[str]
    files_outside: list[str]  # not recorded, since they are not in the repository
    to_commit: list[str]


def finalize_session(root: Path, report: ExecutionReport, *, from_log: bool = False) -> FinalizeResult:
    """Write the records for `report`. Only file paths come from the session's log, unless `from_log`."""
    store = open_record_store(root, agent=report.agent_id, session_id=report.session_id)
    # A temporary file elsewhere must not fail the handoff.
    outside_paths = store.find_outside_paths(_list_files(report))
    report.files_opened, report.files_edited = (
        store.to_relative_paths([path for path in paths if path not in outside_paths])
        for paths in (report.files_opened, report.files_edited)
    )
    if from_log or not report.files_edited:
        _fill_from_log(root, report, include_text=from_log)
    if not report.summary.strip():
        raise BackstoryError("summary is empty.", "Describe what happened, or take the summary from the log.")
    fixed_failures = [writer.find_failure(store, name) for name in report.resolves]
    execution_id = f"finalize-{generate_id()}"
    with store.write_lock():
        task_log = selection.select_task(store, check_drift=False)[0]
        report.task = report.task or (task_log.state.goal if task_log else "")
        handoff = writer.add_handoff(store, _build_handoff(report, execution_id))
        strategy = writer.add_strategy(store, _build_strategy(report, execution_id))
        failure = None if report.success else writer.add_failure(store, _build_failure(report, execution_id))
        resolved_ids = [
            writer.resolve_failure(store, fixed_failure, report.summary) for fixed_failure in fixed_failures
        ]
        if task_log:
            commands.apply_event(
                task_log, "updated", _build_task_patch(report, execution_id), source="finalize_execution"
            )
    return FinalizeResult(
        execution_id=execution_id,
        finalized_at=get_current_timestamp(),
        handoff_persisted=handoff,
        strategy_persisted=strategy,
        failure_persisted=failure,
        work_state_updated=task_log.task_id if task_log else None,
        resolved_failures=resolved_ids,
        files_edited=report.files_edited,
        files_outside=[redact(str(path)) for path in outside_paths],
        to_commit=store.get_paths_to_commit(),
    )


def _fill_from_log(root: Path, report: ExecutionReport, *, include_text: bool) -> None:
    """Fill the empty fields of `report` from the caller's session, or else the latest recent one."""
    from backstory.app.brief.last_session import iter_recent_sessions
    from backstory.app.synced_archive import open_synced_archive

    try:
        sessions = iter_recent_sessions(open_synced_archive(root)[0], report.session_id)
        if not include_text:
            sessions = takewhile(lambda recent: recent.age_seconds < _MAX_SESSION_AGE_SECONDS, sessions)
        candidates = [recent for recent in islice(sessions, _MAX_SESSIONS) if recent.status != "running"]
    except BackstoryError, OSError:
        if include_text:
            raise
        return
    caller_sessions = [recent for recent in candidates if recent.status == "own"]
    if caller_sessions or report.session_id:
        candidates = caller_sessions
    state = candidates[0].state if candidates else None
    if state is None and include_text:
        raise BackstoryError("No session's log was found for this branch.", "Pass the summary instead.")
    if state:
        report.files_edited = report.files_edited or state.edited_files
    if state and include_text:
        _fill_text_fields(report, state)


def _fill_text_fields(report: ExecutionReport, state: SessionState) -> None:
    latest_runs = {run.command: run for run in state.command_runs if run.has_finished}.values()
    if report.success:
        runs = [run for run in latest_runs if run.has_passed and not run.analysis.is_read_only]
    else:
        runs = [failure.run for failure in reversed(state.open_failures)]
    report.task = report.task or state.first_request
    report.summary = report.summary or state.get_last_text("assistant") or state.requests[-1]
    report.agent_id = report.agent_id or state.session.agent
    report.next_steps = report.next_steps or state.open_items
    report.tests_executed = report.tests_executed or [run.command for run in runs if run.analysis.is_check]
    report.commands_executed = report.commands_executed or [run.command for run in runs]
    report.notable_errors = report.notable_errors or [
        failure.format_error(100) for failure in state.open_failures
    ]


def _list_files(report: ExecutionReport) -> list[str]:
    return list(dict.fromkeys(report.files_edited + report.files_opened))


def _list_errors(report: ExecutionReport) -> list[str]:
    return list(dict.fromkeys(filter(None, [report.error, *report.notable_errors])))


def _build_handoff(report: ExecutionReport, execution_id: str) -> Handoff:
    return Handoff(
        execution_id=execution_id,
        status="resolved" if report.success else "failed",
        reason=report.task,
        summary=report.summary,
        task_type=report.task_type,
        completed=[report.summary] if report.success else [],
        next_steps=report.next_steps,
        recommended_starting_points=report.files_edited or report.files_opened,
        files_observed=len(_list_files(report)),
        tests_observed=report.tests_executed,
        agent_id=report.agent_id,
    )


def _build_strategy(report: ExecutionReport, execution_id: str) -> Strategy:
    return Strategy(
        task_id=execution_id,
        task_text=report.task or report.summary,
        task_type=report.task_type,
        success=report.success,
        is_failure=not report.success,
        primary_entry_point=next(iter(_list_files(report)), ""),
        entry_points=report.files_edited or report.files_opened,
        files_used=_list_files(report),
        files_edited=report.files_edited,
        commands_executed=report.commands_executed,
        tests_executed=report.tests_executed,
        notable_errors=_list_errors(report),
    )


def _build_failure(report: ExecutionReport, execution_id: str) -> Failure:
    return Failure(
        task_type=report.task_type,
        error_text=next(iter(_list_errors(report)), report.summary),
        failed_command=(report.tests_executed or report.commands_executed or [""])[-1],
        attempted_fix_summary=report.summary,
        files_involved=report.files_edited or report.files_opened,
        last_execution_id=execution_id,
    )


def _build_task_patch(report: ExecutionReport, execution_id: str) -> Fields:
    verified = [
        f"Command succeeded: {command}"
        for command in report.commands_executed
        if command not in report.tests_executed
    ]
    verified += [f"Test command passed: {command}" for command in report.tests_executed]
    patch = {
        "source_execution_ids": [execution_id],
        "active_files": report.files_edited,
        "recommended_commands": report.tests_executed,
        "verified": verified if report.success else [],
        "risks": [f"Observed error: {error}" for error in _list_errors(report)],
        "next_action": "; ".join(report.next_steps),
    }
    return {key: value for key, value in patch.items() if value}

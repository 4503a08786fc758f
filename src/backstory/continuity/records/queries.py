"""Query records of every kind as one type. They are redacted and checked for staleness when read."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from backstory.continuity.records import staleness
from backstory.continuity.records.implementation import ImplementationDetector
from backstory.continuity.records.model import Decision, Failure, Handoff, RecordRow, Strategy
from backstory.continuity.records.recalled import RecalledRecord
from backstory.continuity.records.state import (
    MIN_ID_PREFIX_CHARS,
    RecordState,
    get_display_id,
    sort_newest_first,
)
from backstory.continuity.storage.encoding import iter_excerpts
from backstory.continuity.storage.reviews import Review
from backstory.continuity.storage.store import RecordStore
from backstory.core.errors import BackstoryError

LISTED_KINDS = ("decision", "failure", "handoff", "note", "task")


class RecordList(Struct):
    items: list[RecalledRecord]
    damaged: list[str]  # files that could be read only in part


class TaskRow(RecordRow, kw_only=True):
    """A task adapted to `RecordRow`, so that it can be searched and listed with the log rows."""

    kind = "task"

    record: RecalledRecord
    text: str

    def get_text(self) -> str:
        return self.record.text

    def get_search_text(self) -> str:
        return self.text

    def get_paths(self) -> list[str]:
        return self.record.files


def find_records_for_paths(
    root: Path, *paths: str, include_inactive: bool = False, limit: int = 20
) -> list[RecalledRecord]:
    """Return the failures, decisions and notes that reference `paths`, then those on parent directories.

    A path that ends in `/` matches everything below it. `include_inactive` adds resolved and superseded
    records.
    """
    directory_prefixes = tuple(path for path in paths if path.endswith("/"))
    path_components = [path.removesuffix("/").split("/") for path in paths]
    matching_paths = {"/".join(path[:depth]) for path in path_components for depth in range(1, len(path) + 1)}
    matching_paths |= {f"{name}/" for name in matching_paths}
    state = RecordState(RecordStore(root), path_filter=[] if directory_prefixes else list(matching_paths))
    matching_paths |= {f"./{name}" for name in matching_paths}
    rows: Iterable[RecordRow] = chain(state.failures, state.decisions, state.notes)
    matching_rows = [
        row
        for row in rows
        if not matching_paths.isdisjoint(row.get_paths())
        or (directory_prefixes and any(path.startswith(directory_prefixes) for path in row.get_paths()))
    ]
    matching_rows.sort(key=lambda row: not any(path in paths for path in row.get_paths()))
    return list(islice(iter_records(state, matching_rows, include_inactive=include_inactive), limit))


def search_records(root: Path, query: str, limit: int = 10) -> list[RecalledRecord]:
    from backstory.continuity.records.ranking import score_rows

    state = RecordState(RecordStore(root))
    rows = [row for _, row in score_rows(load_searchable_rows(state), query, limit * 4)]
    return list(islice(iter_records(state, rows, include_inactive=True), limit))


def list_timeline(root: Path, limit: int = 200) -> list[RecalledRecord]:
    """Decisions, handoffs, failures, notes and tasks, newest first."""
    state = RecordState(RecordStore(root))
    return list(islice(iter_records(state, load_searchable_rows(state), include_inactive=True), limit))


def list_records(root: Path, query: str = "", kind: str = "", limit: int = 20) -> RecordList:
    """List records newest first or, with `query`, those whose id starts with it and then the best matches."""
    from backstory.continuity.records.ranking import score_rows

    if kind not in ("", *LISTED_KINDS):
        raise BackstoryError(f"kind is {kind!r}; expected one of {', '.join(LISTED_KINDS)}.")
    state = RecordState(RecordStore(root))
    rows = [row for row in load_searchable_rows(state) if kind in ("", row.kind)]
    if query := query.strip():
        may_be_id = len(query) >= MIN_ID_PREFIX_CHARS and " " not in query
        id_matches = [row for row in rows if may_be_id and get_display_id(row).startswith(query)]
        rows = id_matches + [row for _, row in score_rows(rows, query, limit * 4)]
    records = list(islice(iter_records(state, rows, include_inactive=True), limit))
    return RecordList(records, state.store.list_damaged_paths())


def list_failures(root: Path, *, include_resolved: bool = False) -> list[RecalledRecord]:
    state = RecordState(RecordStore(root))
    return list(iter_records(state, state.failures, include_inactive=include_resolved))


def iter_records(
    state: RecordState, rows: Iterable[RecordRow], *, include_inactive: bool = False
) -> Iterator[RecalledRecord]:
    """Yield each distinct row as a record. Redaction and the staleness check are done lazily."""
    seen_ids, detector = set(), ImplementationDetector(state)
    if not include_inactive:
        rows = (row for row in rows if not (isinstance(row, Failure) and row.status == "resolved"))
    for stored_row, row in iter_excerpts(rows):
        is_named = stored_row.id or isinstance(row, Failure)
        row_id = (
            get_display_id(stored_row) if is_named else row.hash_fields()
        )  # the same, without redacting again
        successor_id = state.successor_ids.get(row_id, "") if isinstance(row, Decision) else ""
        if row_id in seen_ids or (successor_id and not include_inactive):
            continue
        seen_ids.add(row_id)
        review = state.get_review(stored_row)
        record = row.record if isinstance(row, TaskRow) else _build_record(row, row_id)
        record.timestamp, record.superseded_by = row.timestamp, successor_id
        record.author, record.agent = row.author, row.author_agent or record.agent
        record.session_id, record.confirmed_at = row.author_session, review.timestamp if review else ""
        record.status = "superseded" if successor_id else record.status
        record.stale = _find_changes(state.store.root, row, review, detector)
        if record.text:
            yield record


def _find_changes(
    root: Path, row: RecordRow, confirmation: Review | None, detector: ImplementationDetector
) -> list[str]:
    """Compare the files of `row` with their hashes at its last confirmation, or else at its creation."""

    def is_expected_change(path: str) -> bool:
        return isinstance(row, Decision) and not confirmation and detector.is_implementation(row, path)

    return staleness.find_changes(
        root, row.get_paths(), (confirmation or row).file_hashes, is_expected_change
    )


def load_searchable_rows(state: RecordState) -> list[RecordRow]:
    """Strategies are omitted, because each has a more detailed handoff."""
    from backstory.continuity.tasks.listing import load_task_excerpts

    rows: list[RecordRow] = [*state.decisions, *state.handoffs, *state.failures, *state.notes]
    for excerpt in load_task_excerpts(state.store, include_retracted=state.include_retracted):
        task, author = excerpt.task, excerpt.author
        if task.is_aictx_carryover:
            continue
        record = RecalledRecord(id=task.task_id, kind="task", text=task.goal, why=task.current_hypothesis)
        record.status, record.next_steps = task.status, [task.next_action] if task.next_action else []
        row = TaskRow(id=task.task_id, timestamp=task.updated_at, record=record, text=task.get_search_text())
        row.author, row.author_agent, row.author_session = author.name, author.agent, author.session_id
        rows.append(row)
    return sort_newest_first(rows)


def _build_record(row: RecordRow, row_id: str) -> RecalledRecord:
    record = RecalledRecord(id=row_id, kind=row.kind, text=row.get_text(), files=row.get_paths())
    details = {}
    match row:
        case Decision():
            record.why = row.rationale
            details = {"Rejected": row.alternatives, "Constraints": row.constraints, "Risks": row.risks}
        case Failure():
            record.why, record.status = row.attempted_fix_summary, row.status
            record.failure_id = row.failure_id
            occurrence_labels = [f"{row.occurrences} times"] if row.occurrences > 1 else []
            details = {"Command": [row.failed_command], "Fix": [row.resolution], "Seen": occurrence_labels}
        case Handoff():
            record.why, record.status = row.reason, row.status
            record.next_steps, record.agent = row.next_steps, row.agent_id
            details = {"Blocked": row.blocked, "Risks": row.risks, "Branch": [row.branch]}
        case Strategy():
            record.status = "worked" if row.success else "failed"
            details = {"Ran": row.tests_executed or row.commands_executed}
    record.details = {label: "; ".join(texts) for label, texts in details.items() if any(texts)}
    return record

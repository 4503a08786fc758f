"""Confirm and retract records of any kind."""

from collections.abc import Sequence

from backstory.continuity.records import staleness
from backstory.continuity.records.model import Failure, Handoff, RecordRow
from backstory.continuity.records.queries import load_searchable_rows
from backstory.continuity.records.state import RecordState, get_display_id, get_review_key
from backstory.continuity.records.writer import find_row
from backstory.continuity.storage import layout
from backstory.continuity.storage.encoding import generate_id, get_current_timestamp, hash_value
from backstory.continuity.storage.reviews import Review, ReviewAction
from backstory.continuity.storage.store import RecordStore


def write_reviews(
    store: RecordStore, record_ids: Sequence[str], action: ReviewAction
) -> list[tuple[str, str]]:
    """Apply `action` to all of `record_ids` or, if one is unknown, to none. Return each kind and full id.

    A confirmation binds a record to the current content of its files, and undoes a retraction.
    """
    state = RecordState(store, include_retracted=True)
    all_rows = load_searchable_rows(state)
    rows = [find_row(all_rows, record_id, "record", "records list") for record_id in record_ids]
    with store.write_lock():
        for row in rows:
            parts = state.failure_rows[row.failure_id] if isinstance(row, Failure) else [row]
            _append_review(store, action, parts, _get_copied_text(row))
            if isinstance(row, Handoff) and action == "retracted":
                _delete_handoff_snapshot(store, row)
    return [(row.kind, get_display_id(row)) for row in rows]


def _append_review(
    store: RecordStore, action: ReviewAction, rows: Sequence[RecordRow], text: str = ""
) -> None:
    """Write one review that covers `rows`. The caller holds the store's lock."""
    paths = dict.fromkeys(path for row in rows for path in row.get_paths()) if action == "confirmed" else {}
    record_ids = set(map(get_review_key, rows))
    review = Review(
        id=generate_id(),
        timestamp=get_current_timestamp(),
        counter=store.reviews.next_counter,
        action=action,
        record_ids=sorted(record_ids),
        undoes=store.reviews.find_retraction_ids(record_ids) if action == "confirmed" else [],
        record_timestamps=sorted({row.timestamp for row in rows if not row.id}),
        text_hash=hash_value(text) if text else "",
        file_hashes=staleness.hash_files(store.root, paths),
        **store.attribution,
    )
    store.append(layout.REVIEWS, [review])


def _get_copied_text(row: RecordRow) -> str:
    """`finalize` copies a task's goal, a handoff's summary and a failure's error into other records."""
    return row.get_text() if row.kind in ("task", "handoff", "failure") else ""


def _delete_handoff_snapshot(store: RecordStore, handoff: Handoff) -> None:
    """aictx would go on showing a logged handoff from its snapshot."""
    snapshots = store.load_documents(layout.HANDOFF_SNAPSHOT)
    if handoff.id and any(snapshot.get("summary") == handoff.summary for snapshot in snapshots):
        store.primary_directory.delete(layout.HANDOFF_SNAPSHOT)

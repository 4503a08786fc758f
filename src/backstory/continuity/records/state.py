"""The state derived from the logs, independent of line order and duplicate lines."""

import re
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from backstory.continuity.records import subsystems
from backstory.continuity.records.model import Decision, Failure, Handoff, RecordRow, Strategy
from backstory.continuity.records.subsystems import SubsystemNote
from backstory.continuity.storage import json_parsing, layout
from backstory.continuity.storage.encoding import (
    build_failure_identifiers,
    has_redaction_marker,
    hash_value,
    truncate_oversized_text,
)
from backstory.continuity.storage.reviews import Review
from backstory.continuity.storage.store import RecordStore
from backstory.core.redaction import redact, redact_all
from backstory.core.timestamps import TIMESTAMP_PATTERN

MIN_ID_PREFIX_CHARS = 4
_TIME_KEY = attrgetter("timestamp", "microseconds")
_COPIED_TEXT_FIELDS = {
    "handoff": ("reason",),
    "strategy": ("task_text",),
    "failure": ("attempted_fix_summary", "resolution_hint"),
}


class _TimestampOnlyRow(Struct, gc=False):
    timestamp: str = ""


class RecordState:
    """Each list is loaded on first use, newest first. It may contain duplicates and is not redacted."""

    def __init__(
        self, store: RecordStore, path_filter: Sequence[str] = (), *, include_retracted: bool = False
    ) -> None:
        """With `path_filter`, decisions that reference none of its paths may be skipped."""
        self.store = store
        self._path_filter = path_filter
        self.include_retracted = include_retracted

    @cached_property
    def decisions(self) -> list[Decision]:
        # Other writers may escape any other character, so only these paths can be searched for as bytes.
        if not (self._path_filter and re.fullmatch(r"[\w ./@+-]*", "".join(self._path_filter), re.ASCII)):
            return self._load_rows(layout.DECISIONS, Decision)
        path_pattern = b'(?:%b)"' % b"|".join(re.escape(path.encode()) for path in self._path_filter)
        line_patterns = [path_pattern, rb'supersedes": ?\[\s*"']
        return self._load_rows(layout.DECISIONS, Decision, line_patterns)

    @cached_property
    def successor_ids(self) -> dict[str, str]:
        """Map the id of each superseded decision to the id of a decision that supersedes it."""
        return {
            superseded_id: decision.get_identity()
            for decision in self.decisions
            for superseded_id in decision.supersedes
        }

    @cached_property
    def handoffs(self) -> list[Handoff]:
        rows = self.store.load_rows(layout.HANDOFFS, Handoff)
        return self._apply_retractions(sort_newest_first(self.find_unlogged_handoffs(rows) + rows))

    def get_last_handoff(self) -> list[Handoff]:
        """Return `handoffs[:1]`, without decoding every field of every row if nothing was retracted."""
        if self.store.reviews.retracted_ids:
            return self.handoffs[:1]
        rows = []
        for data in self.store.read_versions(layout.HANDOFFS):
            timestamp_rows = self.store.decode_rows(layout.HANDOFFS, data, _TimestampOnlyRow)
            timestamps = sorted((row.timestamp for row in timestamp_rows), reverse=True)
            newest = next((time for time in timestamps if re.match(TIMESTAMP_PATTERN, time)), "")
            rows += json_parsing.parse_rows(
                json_parsing.filter_lines(data, re.escape(newest.encode() or b"{")), Handoff
            )
        return sort_newest_first(self.find_unlogged_handoffs(rows) + rows)[:1]

    def find_unlogged_handoffs(self, logged_handoffs: list[Handoff]) -> list[Handoff]:
        """Return the handoffs that exist only in aictx's local snapshot."""
        handoffs = []
        for snapshot in self.store.load_documents(layout.HANDOFF_SNAPSHOT):
            snapshot_keys = {"timestamp": "updated_at", "execution_id": "source_execution_id"}
            row = json_parsing.coerce_struct(
                snapshot | {key: snapshot.get(old, "") for key, old in snapshot_keys.items()}, Handoff
            )
            duplicate_flags = (
                row.timestamp == old.timestamp or row.summary == old.summary
                for old in reversed(logged_handoffs)
            )
            if row.summary and not any(duplicate_flags):
                handoffs.append(row)
        return handoffs

    @cached_property
    def strategies(self) -> list[Strategy]:
        return self._load_rows(layout.STRATEGIES, Strategy)

    @cached_property
    def notes(self) -> list[SubsystemNote]:
        notes = []
        for subsystem in subsystems.load_subsystems(self.store).values():
            notes += subsystem.notes
            for area in subsystem.fragile_areas:
                notes.append(
                    SubsystemNote(
                        text=f"Fragile: {area}", files=subsystem.key_paths, subsystem=subsystem.name
                    )
                )
        return self._apply_retractions(sort_newest_first(notes))

    @cached_property
    def failures(self) -> list[Failure]:
        """One row for each failure. While it is open, `resolves` lists the occurrences left to close."""
        return [_merge_failure_rows(rows) for rows in self.failure_rows.values()]

    @cached_property
    def failure_rows(self) -> dict[str, list[Failure]]:
        """The occurrences and resolutions of each failure, by `failure_id`."""
        rows = [row for row in self._load_rows(layout.FAILURES, Failure) if row.error_text]
        if not rows:  # avoids the redactor's start-up cost in hooks
            return {}
        groups: dict[str, list[Failure]] = {}
        errors = redact_all([truncate_oversized_text(row.error_text) for row in rows])
        for row, error in zip(rows, errors, strict=True):
            if has_redaction_marker(error) or not row.failure_id:
                row.failure_id = build_failure_identifiers(row.task_type, error)["failure_id"]
            groups.setdefault(row.failure_id, []).append(row)
        return groups

    @cached_property
    def finalized_hashes(self) -> dict[str, set[str]]:
        """Map each session's id to the "HASH PATH" of each file that it had edited when it finalized."""
        hashes: dict[str, set[str]] = {}
        for row in self.strategies:
            hashes.setdefault(row.author_session, set()).update(row.file_hashes)
        return hashes

    def get_review(self, row: RecordRow) -> Review | None:
        reviews = self.store.reviews
        if row.id or row.timestamp in reviews.record_timestamps:
            return reviews.by_record_id.get(get_review_key(row))
        return None

    def _load_rows[R: RecordRow](
        self, name: str, row_type: type[R], line_patterns: Sequence[bytes] = ()
    ) -> list[R]:
        parts = self.store.read_archived_parts(name) + self.store.read_versions(name)
        if line_patterns:
            parts = [json_parsing.filter_lines(part, *line_patterns) for part in parts]
        rows = [row for part in parts for row in self.store.decode_rows(name, part, row_type)]
        return self._apply_retractions(sort_newest_first(rows))

    def _apply_retractions[R: RecordRow](self, rows: list[R]) -> list[R]:
        """Drop retracted rows, and clear the copies of their text that `finalize` put in other rows."""
        reviews = self.store.reviews
        if self.include_retracted or not reviews.retracted_ids:
            return rows
        rows = [
            row for row in rows if not ((review := self.get_review(row)) and review.action == "retracted")
        ]
        for row in rows:
            for field in _COPIED_TEXT_FIELDS.get(row.kind, ()):
                if reviews.is_retracted_text(getattr(row, field)):
                    setattr(row, field, "")
        return rows


def get_review_key(row: RecordRow) -> str:
    """Return the id by which a review refers to `row`."""
    if isinstance(row, Failure) and not row.id:  # aictx resolves a failure in place, which changes its hash
        return hash_value([row.get_occurrence_id(), redact(truncate_oversized_text(row.error_text))])
    return row.get_identity()


def sort_newest_first[R: RecordRow](rows: list[R]) -> list[R]:
    """Sort `rows` by time, descending. Of rows with equal times, the later line comes first."""
    return sorted(rows, key=_TIME_KEY)[::-1]


def get_display_id(row: RecordRow) -> str:
    """Return the id shown to users. All occurrences of a failure share one."""
    return hash_value(row.failure_id) if isinstance(row, Failure) else row.get_identity()


def _merge_failure_rows(rows: list[Failure]) -> Failure:
    first = rows[0]
    if len(rows) == 1 and first.status == "open" and not first.resolves:  # fast path for the common case
        first.resolves = [first.get_occurrence_id()]
        return first
    resolutions = [row for row in rows if row.status == "resolved"]
    closed_ids = {name for row in resolutions for name in (row.get_occurrence_id(), *row.resolves)}
    open_rows = [row for row in rows if row.get_occurrence_id() not in closed_ids]
    # Two clones can each write the same running total, so count the rows too.
    occurrence_count = len({row.get_occurrence_id() for row in rows if not row.resolves})
    return replace(
        (open_rows or resolutions)[0],
        status="open" if open_rows else "resolved",
        occurrences=max(occurrence_count, *(row.occurrences for row in rows)),
        resolves=sorted({row.get_occurrence_id() for row in open_rows}),
    )

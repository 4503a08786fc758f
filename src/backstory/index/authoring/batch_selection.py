"""Select the next batch of entries to write, within the reply's size limits."""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.index.authoring.candidates import SHORT_HASH_CHARS, CandidateBuilder, EntryCandidate
from backstory.index.authoring.workload import Workload, WorkShard
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.entry import (
    get_domain,
    is_table_key,
    parse_entry,
    parse_importance,
    to_object_ref,
)
from backstory.index.formats.entry_validation import validate_entry
from backstory.index.formats.hashing import hash_text
from backstory.index.storage.issue_reports import read_open_reports
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.verification.drift import DriftScan
from backstory.index.worktree.priority import get_build_priority

_ENVELOPE_BYTES = 1000
_MAX_ORPHANS = 50
# Diffs share what the candidates and instructions leave of this many bytes per candidate.
_TARGET_CANDIDATE_BYTES = 670
_MIN_TARGET_CANDIDATES = 3
_MIN_DIFF_TOKENS = 30
_MAX_DIFF_TOKENS = 500


class BatchPlan(Struct):
    batch_id: str
    total_targets: int
    max_entries: int
    included: int
    remaining: int
    continuation_required: bool


class AuthoringBatch(NamedTuple):
    """`target_count` counts `candidates` and those left for later batches."""

    candidates: list[EntryCandidate]
    orphans: list[str]
    target_count: int
    max_entries: int

    def get_domain_plan(self, domain: str) -> BatchPlan | None:
        candidate_ids = [
            candidate.candidate_id for candidate in self.candidates if candidate.domain == domain
        ]
        if not candidate_ids:
            return None
        batch_id = hash_text("".join(candidate_ids))[:SHORT_HASH_CHARS]
        included, remaining = len(self.candidates), self.target_count - len(self.candidates)
        return BatchPlan(batch_id, self.target_count, self.max_entries, included, remaining, remaining > 0)


class BatchSelector:
    """`other_content` is the rest of the reply; its size counts against the limits."""

    def __init__(
        self, index: RepositoryIndex, drift_scan: DriftScan, tables: TableEntries, other_content: object
    ) -> None:
        self.index, self.drift_scan, self.tables = index, drift_scan, tables
        self._other_bytes = _count_json_bytes(other_content)
        self._report_notes = read_open_reports(index.root)

    def select_next_batch(self, workload: Workload) -> AuthoringBatch:
        """Stale entries come before missing ones, and reported objects come last."""
        files = self.drift_scan.files
        max_count = self.index.settings.code_cognition_batch_entries + len(self._report_notes)
        keys = heapq.nlargest(max_count, workload.stale, key=self._get_importance)
        keys += heapq.nlargest(
            max_count - len(keys),
            workload.missing,
            key=lambda path: get_build_priority(path, files[path].line_count),
        )
        keys = sorted(keys + workload.tables, key=self._report_notes.__contains__)
        target_count = len(workload.stale) + len(workload.missing) + len(workload.tables)
        return self._build_batch(dict.fromkeys(keys, ""), target_count, workload.orphans)

    def select_review_batch(self, keys: list[str], shard: WorkShard) -> AuthoringBatch:
        """Select `keys`, or else the current entries that have a weakness."""
        writable_refs = (ref for ref, state in self.tables.states.items() if state.writable)
        reviewable_keys = self.index.lines.keys() & shard.filter_keys(
            [*self.drift_scan.files, *writable_refs]
        )
        if unknown_keys := [key for key in keys if key not in reviewable_keys]:
            raise BackstoryError(f"{to_object_ref(unknown_keys[0])} has no entry that can be reviewed.")
        reasons = {key: self._get_review_reason(key) for key in keys or sorted(reviewable_keys)}
        ranked = sorted(reasons.items(), key=lambda item: (not item[1], -self._get_importance(item[0])))
        selected = {key: reason for key, reason in ranked if reason or keys}
        return self._build_batch(selected, len(selected), [])

    def _build_batch(
        self, reasons: Mapping[str, str], target_count: int, orphans: list[str]
    ) -> AuthoringBatch:
        settings, orphan_refs = self.index.settings, [to_object_ref(key) for key in orphans[:_MAX_ORPHANS]]
        remaining_bytes = settings.maintain_transport_budget_bytes - _ENVELOPE_BYTES
        remaining_bytes -= self._other_bytes + _count_json_bytes(orphan_refs)
        remaining_evidence_bytes = settings.database_cognition_batch_evidence_bytes
        candidates: list[EntryCandidate] = []
        for candidate in self._iter_candidates(reasons):
            remaining_bytes -= _count_json_bytes(candidate) + 1
            remaining_evidence_bytes -= len(candidate.evidence.encode())
            if candidates and min(remaining_bytes, remaining_evidence_bytes) < 0:
                break
            candidates.append(candidate)
        return AuthoringBatch(candidates, orphan_refs, target_count, settings.code_cognition_batch_entries)

    def _iter_candidates(self, reasons: Mapping[str, str]) -> Iterator[EntryCandidate]:
        """Diffs and table evidence are expensive, so each is produced only when it is reached."""
        settings, builder = self.index.settings, CandidateBuilder(self.index, self.drift_scan, self.tables)
        paths = [key for key in reasons if not is_table_key(key)][: settings.code_cognition_batch_entries]
        refs = [key for key in reasons if is_table_key(key)][: settings.database_cognition_batch_objects]
        file_candidates = {path: builder.build_candidate(path) for path in paths}
        diffs = builder.prepare_diffs(paths)
        spare_bytes = max(len(paths), _MIN_TARGET_CANDIDATES) * _TARGET_CANDIDATE_BYTES
        spare_bytes -= self._other_bytes + _count_json_bytes(list(file_candidates.values()))
        diff_tokens = min(max(spare_bytes // 3 // max(1, len(diffs)), _MIN_DIFF_TOKENS), _MAX_DIFF_TOKENS)
        for key, reason in reasons.items():
            if key in file_candidates or key in refs:
                candidate = file_candidates.get(key) or builder.build_candidate(key)
                candidate.reason = candidate.reason or reason
                candidate.diff = diffs[key](diff_tokens) if key in diffs else ""
                candidate.reported = self._report_notes.get(key, "")
                yield candidate

    def _get_importance(self, key: str) -> int:
        return parse_importance(self.index.get_line(key) or "")

    def _get_review_reason(self, key: str) -> str:
        line = self.index.lines[key]
        entry, dictionary = parse_entry(line), self.index.dictionaries[get_domain(key)]
        budget = msgspec.structs.replace(self.index.settings.cognition_budget, mode="enforce")
        if entry is None:
            return "fras_structure_invalid"
        if violation := next(validate_entry(line, {entry.name}, None, dictionary, budget), None):
            return violation.rule_code
        if entry.importance >= 7 and entry.constraint == "-":
            return "important, but has no S"
        return (
            ""
            if is_table_key(key)
            else dictionary.get_size_warning(entry.tag, self.drift_scan.files[key].line_count)
        )


def _count_json_bytes(value: object) -> int:
    return len(msgspec.json.encode(value))

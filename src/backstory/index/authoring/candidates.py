"""Describe each entry to write, with the context that the agent needs to write it."""

from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct

from backstory.core.redaction import redact
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.baseline import get_content_hash, is_same_source
from backstory.index.formats.entry import is_table_key, split_key, to_object_ref
from backstory.index.lookup.table_impact import RelationGraph
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.verification.drift import DriftScan
from backstory.index.worktree.diffs import prepare_diffs
from backstory.index.worktree.scope import INDEX_ROLE, OPTIONAL_ROLE, IndexScope

SHORT_HASH_CHARS = 12

_MAX_LINKED_FILES = 20


class EntryCandidate(Struct, kw_only=True, omit_defaults=True):
    """`candidate_id` is a prefix of the hash of the file or of the table's evidence."""

    domain: str
    change: str
    object_ref: str
    candidate_id: str
    file_lines: int = 0
    expected_e: str = ""
    existing_entry: str = ""
    reason: str = ""
    diff: str = ""
    evidence: str = ""
    reported: str = ""


class CandidateBuilder:
    def __init__(self, index: RepositoryIndex, drift_scan: DriftScan, tables: TableEntries) -> None:
        self.index, self.drift_scan, self.tables = index, drift_scan, tables

    def build_candidate(self, key: str) -> EntryCandidate:
        line = self.index.get_line(key)
        build = self._build_table_candidate if is_table_key(key) else self._build_file_candidate
        candidate = build(key, line)
        candidate.existing_entry = redact(line) if line else candidate.existing_entry
        candidate.reason = self.drift_scan.format_check.entry_errors.get(key) or candidate.reason
        if comment := self.index.get_volume(key).conflict_comments.get(key):
            candidate.reason = (
                f"two merged branches rewrote it, so keep what is true of both: {redact(comment)}"
            )
        return candidate

    def prepare_diffs(self, keys: Sequence[str]) -> dict[str, Callable[[int], str]]:
        """Return a diff function for each file that has changed since its entry was written."""
        files, source_hashes = self.drift_scan.files, self.drift_scan.format_check.source_hashes
        paths = [key for key in keys if key in source_hashes and not files[key].skip_reason]
        if not paths:
            return {}
        # A secret file may have an entry, but never a diff.
        scope = IndexScope(self.index.root, self.index.settings)
        get_record = self.index.baseline.get_record_getter(len(paths))
        content_hashes = {
            path: get_content_hash(record)
            for path in paths
            if scope.get_role(path) in (INDEX_ROLE, OPTIONAL_ROLE) and path not in scope.allowed_secret_files
            if (record := get_record(path)) and not is_same_source(record, files[path], True)
        }
        return prepare_diffs(self.index.root, content_hashes)

    def _build_file_candidate(self, path: str, line: str | None) -> EntryCandidate:
        source = self.drift_scan.files[path]
        candidate = EntryCandidate(
            domain="code",
            change="update" if line else "create",
            object_ref=to_object_ref(path),
            candidate_id=source.sha256[:SHORT_HASH_CHARS],
            file_lines=source.line_count,
            expected_e="".join(self.index.dictionaries["code"].get_size_bands(source.line_count)[:1]),
        )
        if line and not self.drift_scan.format_check.source_hashes.get(path):
            candidate.reason = "the line was edited, merged or never bound to a source"
        name = "/" + split_key(path)[1]
        same_name_orphans = (
            [] if line else [orphan for orphan in self.drift_scan.drift.orphan if f"/{orphan}".endswith(name)]
        )
        if len(same_name_orphans) == 1:
            candidate.existing_entry = redact(self.index.get_line(same_name_orphans[0]) or "")
            candidate.reason = f"existing_entry is that of {same_name_orphans[0]}, which was deleted"
        return candidate

    def _build_table_candidate(self, ref: str, line: str | None) -> EntryCandidate:
        state = self.tables.states[ref]
        bound_hash = self.tables.get_binding(ref, line).evidence_sha256 if line else ""
        linked_files = (
            self._relation_graph.get_direct_code(ref)[:_MAX_LINKED_FILES]
            if state.state == "cognition_stale"
            else []
        )
        return EntryCandidate(
            domain="database",
            change="update" if line else "create",
            object_ref=ref,
            candidate_id=state.source_sha256[:SHORT_HASH_CHARS],
            evidence=self.tables.schemas.render_evidence(ref, bound_hash),
            reason=f"the table changed, so recheck {','.join(linked_files)}" if linked_files else "",
        )

    @cached_property
    def _relation_graph(self) -> RelationGraph:
        return RelationGraph(self.index)

"""Compare each table entry with the accepted evidence, without connecting to a database."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from backstory.core.budget import truncate_to_tokens
from backstory.core.text import strip_control_characters
from backstory.index.database.file_formats import CorruptEvidenceError
from backstory.index.database.model import SchemaDetail, SchemaSnapshot, hash_json
from backstory.index.database.properties import load_accepted_properties
from backstory.index.database.rendering import render_table, render_table_diff
from backstory.index.database.snapshot_store import (
    EvidenceStore,
    load_accepted_snapshots,
)
from backstory.index.database.sources import DatabaseSource, load_sources
from backstory.index.formats import table_refs

_MAX_TABLE_TOKENS = 4000
_MAX_DETAIL_TOKENS = 120
_MAX_TOTAL_DETAIL_TOKENS = 1500


class EntryBinding(NamedTuple):
    """The table hashes that an entry was written for, if any, and whether the entry is unchanged since."""

    evidence_sha256: str
    properties_sha256: str
    is_entry_unchanged: bool


class TableState(Struct):
    object_ref: str
    source_id: str
    state: str
    evidence_sha256: str = ""
    properties_sha256: str = ""
    source_sha256: str = ""  # what a write must name: `evidence_sha256`, until the properties alone change
    writable: bool = False
    next_step: str = ""


class SourceState:
    """The accepted hashes of a source and its last local snapshot."""

    def __init__(self, root: Path, source: DatabaseSource, accepted: SchemaSnapshot | None) -> None:
        self.source = source
        self.evidence = EvidenceStore(root, source.source_id)
        self.accepted = accepted
        self.is_corrupt = False
        try:
            self.saved = self.evidence.load_snapshot()
        except CorruptEvidenceError:
            self.saved, self.is_corrupt = None, True
        if self.saved and accepted and self.evidence.is_superseded(self.saved, accepted):
            self.saved = None
        self.accepted_hashes = accepted.get_table_hashes() if accepted else {}
        self.latest_hashes = self.saved.get_table_hashes() if self.saved else self.accepted_hashes
        self._accepted_properties = properties = load_accepted_properties(root, accepted)
        saved_properties = self.evidence.load_property_hashes() if properties.current else {}
        # The tables whose properties on this machine are not the accepted ones.
        self._differing_refs = {
            ref for ref, sha in saved_properties.items() if properties.current.get(ref, sha) != sha
        }

    @cached_property
    def next_step(self) -> str:
        """The action needed to make the accepted evidence current, or "" if it is current."""
        latest = self.saved or self.accepted
        if not latest or latest.get_selection_fields() != self.source.get_selection().get_selection_fields():
            return (
                f"Source {self.source.source_id} has no evidence as it is declared. "
                f"{self.evidence.refresh_hint}"
            )
        if latest.is_equivalent(self.accepted) and not (self.saved and self._differing_refs):
            return ""
        return (
            f"The last snapshot of source {self.source.source_id} is not the accepted one. A person should "
            f"review it with `backstory database inventory --source {self.source.source_id}`, "
            "or take a newer one."
        )

    def get_table_state(self, ref: str, entry: EntryBinding | None) -> TableState:
        sha = self.accepted_hashes.get(ref, "")
        state, next_step = self._classify_table(ref, sha, entry)
        writable = bool(sha) and not next_step
        properties_sha, initial_sha = (hashes.get(ref, "") for hashes in self._accepted_properties)
        source_sha = sha if properties_sha == initial_sha else hash_json([sha, properties_sha])
        return TableState(
            ref, self.source.source_id, state, sha, properties_sha, source_sha, writable, next_step
        )

    def _classify_table(self, ref: str, sha: str, entry: EntryBinding | None) -> tuple[str, str]:
        if not self.source.is_active:
            return "source_disabled", f"Enable source {self.source.source_id} in .aoci/config.json."
        if not self.accepted or (not sha and ref in self.latest_hashes):
            return "evidence_unavailable", self.next_step
        if not sha:
            return "cognition_orphan", "The accepted evidence has no such table. Remove its entry."
        if self.latest_hashes.get(ref) != sha or (self.saved and ref in self._differing_refs):
            return "cognition_stale" if entry else "cognition_missing", self.next_step
        is_stale = entry and self._has_changed_since(ref, entry)
        if entry and entry.is_entry_unchanged and entry.evidence_sha256 and not is_stale:
            return "cognition_current", ""
        has_evidence = self.evidence.contains_table(sha) and ref not in self._differing_refs
        next_step = (
            ""
            if has_evidence
            else f"This machine has no evidence for the table. {self.evidence.refresh_hint}"
        )
        if is_stale:
            return "cognition_stale", next_step
        if not has_evidence:
            return "evidence_invalid" if self.saved or self.is_corrupt else "evidence_unavailable", next_step
        return "cognition_unbaselined" if entry else "cognition_missing", ""

    def _has_changed_since(self, ref: str, entry: EntryBinding) -> bool:
        if entry.evidence_sha256 != self.accepted_hashes[ref]:
            return bool(entry.evidence_sha256)
        properties_sha, initial_sha = (hashes.get(ref, "") for hashes in self._accepted_properties)
        return properties_sha not in ("", entry.properties_sha256 or initial_sha)

    def render_evidence(self, ref: str, since_sha: str = "") -> str:
        """Render the accepted evidence of table `ref`, preceded by its changes since the hash `since_sha`."""
        table = self.evidence.load_table(self.accepted_hashes.get(ref, ""))
        if table is None:
            return ""
        lines = render_table(table)
        if changes := self.render_changes(since_sha, self.accepted_hashes[ref]):
            lines = ["Changed since the entry was written:", *changes, "Now:", *lines]
        if (readable_ref := table_refs.to_readable_ref(ref)) != ref:
            lines.insert(0, f"Entry name: {readable_ref.rpartition('/')[2]}")
        detail_text = "\n".join(_render_detail(detail) for detail in self.details_by_table.get(ref, ()))
        parts = [
            truncate_to_tokens("\n".join(lines), _MAX_TABLE_TOKENS),
            truncate_to_tokens(detail_text, _MAX_TOTAL_DETAIL_TOKENS),
        ]
        if any("…" in part for part in parts):
            parts.append(f"In full: backstory database evidence bundle --object {ref}")
        return strip_control_characters("\n".join(filter(None, parts)))

    def render_changes(self, old_sha: str, new_sha: str) -> list[str]:
        return render_table_diff(self.evidence.load_table(old_sha), self.evidence.load_table(new_sha))

    @cached_property
    def details_by_table(self) -> dict[str, list[SchemaDetail]]:
        by_table: dict[str, list[SchemaDetail]] = {}
        for detail in sorted(self.evidence.load_details() or (), key=lambda detail: detail.kind != "comment"):
            for ref in detail.tables:
                by_table.setdefault(ref, []).append(detail)
        return by_table


class SchemaRegistry:
    """All sources of a repository, loaded once. Reuse one instance for a batch."""

    def __init__(self, root: Path) -> None:
        sources = load_sources(root)
        self._baseline_error = ""
        try:
            accepted = load_accepted_snapshots(root) if sources else {}
        except CorruptEvidenceError as error:  # Must not block file entries.
            accepted, self._baseline_error = {}, str(error)
        self.sources = {
            name: SourceState(root, source, accepted.get(name)) for name, source in sources.items()
        }

    def get_table_refs(self) -> set[str]:
        """Every table that was accepted or is in a snapshot."""
        return {
            ref
            for source_state in self.sources.values()
            for ref in (*source_state.accepted_hashes, *source_state.latest_hashes)
        }

    def get_table_states(self, entries: Mapping[str, EntryBinding]) -> list[TableState]:
        """The state of every accepted table and of every entry, sorted by ref."""
        accepted = [
            ref
            for source_state in self.sources.values()
            if source_state.source.is_active
            for ref in source_state.accepted_hashes
        ]
        return [self.get_table_state(ref, entries.get(ref)) for ref in sorted({*accepted, *entries})]

    def get_table_state(self, ref: str, entry: EntryBinding | None) -> TableState:
        source_id = table_refs.parse_table_ref(ref)[0]
        if self._baseline_error:
            return TableState(ref, source_id, "evidence_invalid", next_step=self._baseline_error)
        if source := self.sources.get(source_id):
            return source.get_table_state(ref, entry)
        next_step = (
            f"No source is named {source_id}. Run `backstory database source add`, or remove the entry."
        )
        return TableState(ref, source_id, "cognition_orphan", next_step=next_step)

    def get_pending_steps(self) -> list[str]:
        """Return one instruction for each source whose evidence is not yet accepted."""
        if self._baseline_error:
            return [self._baseline_error]
        return [
            source_state.next_step
            for source_state in self.sources.values()
            if source_state.source.is_active and source_state.next_step
        ]

    def render_evidence(self, ref: str, since_sha: str = "") -> str:
        source = self.sources.get(table_refs.parse_table_ref(ref)[0])
        return source.render_evidence(ref, since_sha) if source else ""


def _render_detail(detail: SchemaDetail) -> str:
    return truncate_to_tokens(
        " ".join(f"{detail.kind} {detail.name}: {detail.text}".split()), _MAX_DETAIL_TOKENS
    )

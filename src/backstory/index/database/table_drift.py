"""Compare table entries with the accepted schema evidence."""

from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from backstory.index.formats.baseline import TableBinding
from backstory.index.formats.hashing import hash_text
from backstory.index.formats.paths import DATABASE_FILE, read_index_config
from backstory.index.storage.loader import RepositoryIndex

if TYPE_CHECKING:
    from backstory.index.database.entry_status import EntryBinding, SchemaRegistry, TableState


class TableDrift(Struct):
    """`waiting` lists the user actions required before more table entries can be written."""

    missing: list[str] = []
    stale: list[str] = []
    unbaselined: list[str] = []
    orphan: list[str] = []
    waiting: list[str] = []


class TableEntries:
    """Imports the database modules only if the repository declares a source."""

    def __init__(self, index: RepositoryIndex) -> None:
        self.index = index
        self.is_enabled = DATABASE_FILE in index.manifest.enabled
        undeclared = DATABASE_FILE not in index.manifest.declared
        self._has_sources = self.is_enabled or (
            undeclared and bool(read_index_config(index.root).get("database_sources"))
        )

    @cached_property
    def schemas(self) -> SchemaRegistry:
        from backstory.index.database.entry_status import SchemaRegistry

        return SchemaRegistry(self.index.root)

    @cached_property
    def states(self) -> dict[str, TableState]:
        if not self._has_sources:
            return {}
        entries = {ref: self.get_binding(ref, line) for ref, line in self.index.database.lines.items()}
        return {state.object_ref: state for state in self.schemas.get_table_states(entries)}

    def get_binding(self, ref: str, line: str) -> EntryBinding:
        from backstory.index.database.entry_status import EntryBinding

        binding = self.index.baseline.tables.get(ref)
        if binding is None:
            return EntryBinding("", "", False)
        is_entry_unchanged = (
            binding["entry_sha256"] == hash_text(line) and ref not in self.index.database.conflict_comments
        )
        return EntryBinding(
            binding["table_evidence_sha256"], binding.get("properties_sha256", ""), is_entry_unchanged
        )

    def get_staleness(self, ref: str, line: str) -> str:
        """Return a staleness reason as for a file entry; "unbaselined" if the table has no evidence."""
        state = self.schemas.get_table_state(ref, self.get_binding(ref, line)).state
        reasons = {"cognition_current": "", "cognition_stale": "source_changed", "cognition_orphan": "gone"}
        return reasons.get(state, "unbaselined")

    def get_refs_to_write(self, invalid: dict[str, str]) -> list[str]:
        return [
            ref
            for ref, state in self.states.items()
            if state.writable and (state.state != "cognition_current" or ref in invalid)
        ]

    def get_drift(self) -> TableDrift:
        drift = TableDrift(waiting=self.schemas.get_pending_steps() if self._has_sources else [])
        for ref, state in self.states.items():
            if state.state in ("cognition_current", "source_disabled"):
                continue
            if state.state.startswith("cognition_"):
                getattr(drift, state.state.removeprefix("cognition_")).append(ref)
            if (
                not state.writable
                and state.state != "cognition_orphan"
                and state.next_step not in drift.waiting
            ):
                drift.waiting.append(state.next_step)
        return drift


def build_table_binding(state: TableState, line: str) -> TableBinding:
    binding: TableBinding = {
        "object_ref": state.object_ref,
        "source_id": state.source_id,
        "evidence_version": "database-evidence/v1",
        "table_evidence_sha256": state.evidence_sha256,
        "entry_sha256": hash_text(line),
    }
    if state.properties_sha256:
        binding["properties_sha256"] = state.properties_sha256
    return binding

"""Report a table's entry, evidence and related code, without connecting to a database."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.index.database.entry_status import SchemaRegistry, TableState
from backstory.index.database.model import EVIDENCE_VERSION, SchemaDetail, TableEvidence
from backstory.index.database.sources import find_source
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats import table_refs
from backstory.index.formats.paths import has_index
from backstory.index.lookup.table_impact import RelationGraph, find_table, require_table
from backstory.index.lookup.table_results import TableReport
from backstory.index.storage.loader import load_index

_ALIGNED_STATES = ("cognition_current", "source_disabled")


class EvidenceBundle(Struct, kw_only=True):
    version: str = "database-evidence-bundle/v1"
    object_ref: str
    evidence_version: str = EVIDENCE_VERSION
    table_evidence_sha256: str
    accepted: bool
    table_evidence: TableEvidence
    details: list[SchemaDetail]
    existing_database_entry: str | None
    code_evidence_refs: list[str]
    business_data_read: bool = False


class CognitionStatus(Struct):
    aligned: bool
    summary: dict[str, int]
    items: list[TableState]
    awaiting_acceptance: list[str]


def build_table_report(root: Path, name: str) -> TableReport | None:
    """Return None if no table has the ref or name `name`."""
    if not has_index(root):
        return None
    index, schemas = load_index(root), SchemaRegistry(root)
    if (ref := find_table(index, schemas, name)) is None:
        return None
    line = index.get_line(ref) or ""
    binding = TableEntries(index).get_binding(ref, line) if line else None
    state = schemas.get_table_state(ref, binding)
    source = schemas.sources.get(state.source_id)
    old_sha = (binding.evidence_sha256 if binding else "") or state.evidence_sha256
    new_sha = source.latest_hashes.get(ref, "") if source and source.accepted else old_sha
    graph = RelationGraph(index)
    return TableReport(
        object_ref=ref,
        entry=redact(line),
        state=state.state,
        stale=binding is not None and state.state != "cognition_current",
        next_step=state.next_step,
        evidence=schemas.render_evidence(ref),
        changes=source.render_changes(old_sha, new_sha) if source else [],
        related=sorted(graph.find_reachable_code(ref), key=lambda code: code.distance),
        recheck=graph.get_direct_code(ref)
        if state.state == "cognition_stale" or (old_sha and old_sha != new_sha)
        else [],
    )


def build_evidence_bundle(root: Path, source_id: str | None, name: str) -> EvidenceBundle:
    """One table's evidence in this machine's last snapshot."""
    index, schemas = load_index(root), SchemaRegistry(root)
    ref = require_table(index, schemas, name)
    source = schemas.sources[find_source(root, source_id or table_refs.parse_table_ref(ref)[0]).source_id]
    sha = source.latest_hashes.get(ref, "")
    if (table := source.evidence.load_table(sha)) is None:
        cause = (
            f"The saved evidence of source {source.source.source_id} does not contain "
            f"{table_refs.to_readable_ref(ref)}."
        )
        raise BackstoryError(cause, source.evidence.refresh_hint)
    return EvidenceBundle(
        object_ref=ref,
        table_evidence_sha256=sha,
        accepted=source.accepted_hashes.get(ref) == sha,
        table_evidence=table,
        details=source.details_by_table.get(ref, []),
        existing_database_entry=redact(index.get_line(ref) or "") or None,
        code_evidence_refs=RelationGraph(index).get_direct_code(ref),
    )


def get_cognition_status(root: Path, source_id: str | None = None) -> CognitionStatus:
    index, schemas = load_index(root), SchemaRegistry(root)
    if source_id:
        schemas.sources = {source_id: schemas.sources[find_source(root, source_id).source_id]}
    tables = TableEntries(index)
    entries = {ref: tables.get_binding(ref, line) for ref, line in index.database.lines.items()}
    items = [item for item in schemas.get_table_states(entries) if source_id in (None, item.source_id)]
    pending_steps = schemas.get_pending_steps()
    aligned = not pending_steps and all(item.state in _ALIGNED_STATES for item in items)
    return CognitionStatus(aligned, dict(Counter(item.state for item in items)), items, pending_steps)

"""Compare a snapshot with the accepted one."""

from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct

from backstory.index.database.model import (
    ComponentHashes,
    SchemaDetail,
    SchemaSnapshot,
    TableEvidence,
    TableHashes,
    hash_json,
)
from backstory.index.database.rendering import diff_lines, render_table_diff


class TableChange(Struct):
    object_ref: str
    status: str  # new, changed, removed or unchanged
    baseline_sha256: str = ""
    current_sha256: str = ""
    changed_components: list[str] = []
    lines: list[str] = []  # Empty unless both versions are stored locally.
    recheck: list[str] = []  # code entries linked to a changed or removed table


class DetailChange(Struct):
    kind: str
    name: str
    status: str
    lines: list[str] = []


class ChangeCounts(Struct):
    unchanged: int = 0
    new: int = 0
    changed: int = 0
    removed: int = 0


class SchemaDiff(Struct):
    """`accepted` covers tables and their properties, but not views, routines, triggers or comments."""

    source_id: str
    engine: str
    source_snapshot_sha256: str
    details_sha256: str
    accepted: bool
    baseline_present: bool
    source_identity_changed: bool
    summary: ChangeCounts
    items: list[TableChange]
    details: dict[str, int]  # Count by kind.
    detail_changes: list[DetailChange]
    business_data_read: bool = False
    unaccepted_properties: int = 0  # unchanged tables whose properties were never accepted


def diff_snapshots(
    accepted: SchemaSnapshot | None,
    current: SchemaSnapshot,
    load_table: Callable[[str], TableEvidence | None],
    accepted_details: list[SchemaDetail] | None,
    details: list[SchemaDetail] | None,
) -> SchemaDiff:
    """`load_table` returns the evidence for a hash."""
    old = {hashes.object_ref: hashes for hashes in accepted.tables} if accepted else {}
    new = {hashes.object_ref: hashes for hashes in current.tables}
    items = [
        _diff_table(ref, old.get(ref), new.get(ref), load_table) for ref in sorted(old.keys() | new.keys())
    ]
    comparable = accepted_details is not None and details is not None
    return SchemaDiff(
        source_id=current.source_id,
        engine=current.engine,
        source_snapshot_sha256=current.source_snapshot_sha256,
        details_sha256="" if details is None else hash_json(details),
        accepted=current.is_equivalent(accepted),
        baseline_present=accepted is not None,
        source_identity_changed=accepted is not None and accepted.get_identity() != current.get_identity(),
        summary=ChangeCounts(**Counter(item.status for item in items)),
        items=items,
        details=dict(Counter(detail.kind for detail in details or ())),
        detail_changes=list(_diff_details(accepted_details or [], details or [])) if comparable else [],
    )


def add_property_changes(diff: SchemaDiff, accepted_hashes: dict[str, str], hashes: dict[str, str]) -> None:
    """Mark the tables in `diff` whose properties hash differs from the accepted one."""
    for item in diff.items:
        ref = item.object_ref
        if ref in hashes and ref not in accepted_hashes:
            diff.unaccepted_properties += item.status == "unchanged"
        elif ref in hashes and hashes[ref] != accepted_hashes[ref]:
            item.status, diff.accepted = "changed", False
            item.changed_components.append("properties")
    diff.summary = ChangeCounts(**Counter(item.status for item in diff.items))


def _diff_table(
    ref: str,
    old: TableHashes | None,
    new: TableHashes | None,
    load_table: Callable[[str], TableEvidence | None],
) -> TableChange:
    shas = [hashes.table_evidence_sha256 if hashes else "" for hashes in (old, new)]
    change = TableChange(ref, _classify_change(*shas), shas[0], shas[1])
    if old and new and change.status == "changed":
        change.changed_components = [
            field
            for field in ComponentHashes.__struct_fields__
            if getattr(old.component_hashes, field) != getattr(new.component_hashes, field)
        ]
        change.lines = render_table_diff(*map(load_table, shas))
    return change


def _diff_details(before: list[SchemaDetail], after: list[SchemaDetail]) -> Iterator[DetailChange]:
    old, new = _group_detail_texts(before), _group_detail_texts(after)
    for kind, name in sorted(old.keys() | new.keys()):
        texts = old.get((kind, name), ""), new.get((kind, name), "")
        if (status := _classify_change(*texts)) != "unchanged":
            yield DetailChange(kind, name, status, diff_lines(*(text.splitlines() for text in texts)))


def _group_detail_texts(details: list[SchemaDetail]) -> dict[tuple[str, str], str]:
    texts: dict[tuple[str, str], str] = {}
    for detail in details:
        key = detail.kind, f"{detail.namespace}.{detail.name}"
        texts[key] = f"{texts.get(key, '')}{detail.text}\n"
    return texts


def _classify_change(old: str, new: str) -> str:
    return "unchanged" if old == new else "changed" if old and new else "new" if new else "removed"

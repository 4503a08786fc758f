"""Three-way merge of the accepted evidence, per table."""

from typing import Any

import msgspec
from msgspec.structs import replace

from backstory.index.database.file_formats import parse_accepted_snapshots
from backstory.index.database.model import SchemaSnapshot, TableHashes, hash_json
from backstory.index.formats.conflict_markers import get_their_changes
from backstory.index.formats.json_codec import encode_json, strip_bom

_UNMATCHABLE_SHA256 = "0" * 64  # Matches no evidence, which forces a new snapshot and acceptance.


def merge_database_baseline(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge three versions of the file. A source changed on only one side is copied verbatim."""
    base_snapshots, our_snapshots, their_snapshots = (
        parse_accepted_snapshots(data) if data else {} for data in (base, ours, theirs)
    )
    documents = [msgspec.json.decode(strip_bom(data) or b'{"sources":[]}') for data in (base, ours, theirs)]
    raw_sources = [{source["source_id"]: source for source in document["sources"]} for document in documents]
    sources: dict[str, Any] = raw_sources[1] | get_their_changes(*raw_sources)
    for source_id in _find_conflicting_keys(base_snapshots, our_snapshots, their_snapshots):
        sources[source_id] = _merge_source(
            base_snapshots.get(source_id), our_snapshots[source_id], their_snapshots[source_id]
        )
    merged_sources = [sources[source_id] for source_id in sorted(sources) if sources[source_id]]
    return encode_json(documents[2] | documents[1] | {"sources": merged_sources})


def _merge_source(
    base: SchemaSnapshot | None, ours: SchemaSnapshot, theirs: SchemaSnapshot
) -> SchemaSnapshot:
    base_tables, our_tables, their_tables = (_get_tables_by_ref(side) for side in (base, ours, theirs))
    merged = {**our_tables, **get_their_changes(base_tables, our_tables, their_tables)}
    for ref in _find_conflicting_keys(base_tables, our_tables, their_tables):
        # After both migrations, the table may match neither side.
        merged[ref] = replace(our_tables[ref], table_evidence_sha256=_UNMATCHABLE_SHA256)
    tables = [table for _, table in sorted(merged.items()) if table]
    selection = theirs if base and base.get_identity() == ours.get_identity() else ours
    tables_with_refs = [
        replace(table, evidence_ref=f"{ours.source_id}/tables/{table.table_evidence_sha256}.json")
        for table in tables
    ]
    sha256 = hash_json(replace(selection, tables=tables_with_refs).to_document())
    return replace(selection, tables=tables, source_snapshot_sha256=sha256)


def _get_tables_by_ref(snapshot: SchemaSnapshot | None) -> dict[str, TableHashes]:
    return {table.object_ref: table for table in snapshot.tables} if snapshot else {}


def _find_conflicting_keys[T](base: dict[str, T], ours: dict[str, T], theirs: dict[str, T]) -> list[str]:
    """Return the keys that both sides changed, to different values."""
    return [
        key for key in ours if key in theirs and base.get(key) != ours[key] != theirs[key] != base.get(key)
    ]

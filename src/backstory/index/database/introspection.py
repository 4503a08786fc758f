"""Read the schema of a source and hash it. No other module calls an engine."""

import re
from collections import defaultdict
from hashlib import sha256
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, cast

from backstory.core.errors import BackstoryError
from backstory.index.database.credentials import resolve_location
from backstory.index.database.engines.protocol import DatabaseEngine, SchemaCatalog, SourceError
from backstory.index.database.model import (
    EVIDENCE_VERSION,
    PropertyKind,
    SchemaDetail,
    SchemaSnapshot,
    TableEvidence,
    TableHashes,
    hash_components,
    hash_json,
)
from backstory.index.database.properties import hash_properties
from backstory.index.database.redaction import redact_details, redact_tables
from backstory.index.database.sources import ENGINES, DatabaseSource
from backstory.index.formats.json_codec import encode_json

_ENGINES_WITH_PROPERTIES = ("postgresql", "mysql", "mariadb")
_BY_NAME = attrgetter("name")
_BY_ORDINAL = attrgetter("ordinal")


class IntrospectionResult(NamedTuple):
    """The hashes cover the original schema; `tables`, `files` and `details` are redacted."""

    snapshot: SchemaSnapshot
    tables: dict[str, TableEvidence]  # by hash
    files: dict[str, bytes]  # by hash
    details: list[SchemaDetail]
    server_version: str
    property_hashes: dict[str, str]  # by table ref; empty if the engine reports no properties


def introspect_source(
    root: Path, source: DatabaseSource, accepted: SchemaSnapshot | None
) -> IntrospectionResult:
    catalog = _read_catalog(root, source)
    tables = sorted(catalog.tables, key=attrgetter("object_ref"))
    accepted_hashes = accepted.get_table_hashes() if accepted else {}
    hashes, files = [], {}
    for table in tables:
        _sort_members(table)
        if source.engine == "postgresql":
            catalog.details += _extract_index_directions(table, accepted_hashes.get(table.object_ref))
        data = encode_json(table)
        sha = sha256(data).hexdigest()
        files[sha] = data
        evidence_ref = f"{source.source_id}/tables/{sha}.json"
        hashes.append(TableHashes(table.object_ref, sha, hash_components(data), evidence_ref))
    by_hash = dict(zip(files, tables, strict=True))
    redacted_refs = redact_tables(tables)
    files |= {sha: encode_json(table) for sha, table in by_hash.items() if table.object_ref in redacted_refs}
    refs = [table.object_ref for table in tables] if source.engine in _ENGINES_WITH_PROPERTIES else []
    property_hashes = hash_properties(refs, catalog.details)
    _link_routines(catalog)
    redact_details(catalog.details)
    details = sorted(catalog.details, key=attrgetter("kind", "namespace", "name", "text"))
    snapshot = SchemaSnapshot(
        **source.get_selection().get_selection_fields(),
        case_semantics=catalog.case_semantics,
        evidence_version=EVIDENCE_VERSION,
        source_snapshot_sha256="",
        tables=hashes,
    )
    snapshot.source_snapshot_sha256 = hash_json(snapshot.to_document())
    return IntrospectionResult(snapshot, by_hash, files, details, catalog.server_version, property_hashes)


def _read_catalog(root: Path, source: DatabaseSource) -> SchemaCatalog:
    if not source.enabled:
        raise BackstoryError(f"Source {source.source_id} is disabled.", "Enable it in .aoci/config.json.")
    engine = _load_engine(source)
    try:
        return engine.read_catalog(source, resolve_location(root, source))
    except SourceError as error:
        raise SourceError(f"Source {source.source_id} was not read: {error.cause}.", error.fix) from None


def _load_engine(source: DatabaseSource) -> DatabaseEngine:
    if source.engine not in ENGINES:
        raise BackstoryError(
            f"Source {source.source_id} has engine {source.engine!r}; expected one of {', '.join(ENGINES)}."
        )
    try:
        return cast(DatabaseEngine, import_module(f"backstory.index.database.engines.{source.engine}"))
    except ImportError as error:
        raise BackstoryError(
            f"The driver for {source.engine} is not installed ({error}).",
            f"Install Backstory again with the extra [{source.engine}].",
        ) from None


def _sort_members(table: TableEvidence) -> None:
    table.columns.sort(key=_BY_ORDINAL)
    for members in (table.unique_constraints, table.foreign_keys, table.checks, table.indexes):
        members.sort(key=_BY_NAME)
    if table.partition:
        table.partition.child_objects.sort()
        table.partition.definitions.sort(key=_BY_ORDINAL)


def _link_routines(catalog: SchemaCatalog) -> None:
    """Catalogs omit a routine's tables. Use those named in its body and those whose triggers call it."""
    tables_by_name, callers = defaultdict(set), defaultdict(set)
    for table in catalog.tables:
        tables_by_name[table.namespace, table.name.lower()].add(table.object_ref)
    for trigger in (detail for detail in catalog.details if detail.kind == "trigger"):
        for routine_name in re.findall(r'\b(\w+)["`]?\(', trigger.text):
            callers[routine_name].update(trigger.tables)
    for routine in (detail for detail in catalog.details if detail.kind == "routine"):
        words = set(re.findall(r"\w+", routine.text.lower()))
        referenced_tables = (tables_by_name.get((routine.namespace, word), ()) for word in words)
        routine.tables = sorted(callers[routine.name.partition("(")[0]].union(*referenced_tables))


def _extract_index_directions(table: TableEvidence, accepted_sha: str | None) -> list[SchemaDetail]:
    """Move index directions to details: the documented PostgreSQL hash omits them.

    AOCI-CODE 0.2 includes them, so a table whose `accepted_sha` covers them is left unchanged.
    """
    descending = [(index, key) for index in table.indexes for key in index.elements if key.descending]
    if not descending or (accepted_sha and hash_json(table) == accepted_sha):
        return []
    for _, key in descending:
        key.descending = False
    return [
        SchemaDetail(
            PropertyKind.INDEX_ORDER,
            table.namespace,
            index.name,
            f"{key.column or key.expression} desc",
            [table.object_ref],
        )
        for index, key in descending
    ]

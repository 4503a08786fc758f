"""Operations on a database source: declare it, take a snapshot, review the differences and accept them."""

from pathlib import Path

import msgspec

from backstory.core.errors import BackstoryError
from backstory.index.database import credentials, snapshot_store
from backstory.index.database.file_formats import CorruptEvidenceError
from backstory.index.database.introspection import IntrospectionResult, introspect_source
from backstory.index.database.model import CaseSemantics, SchemaSnapshot
from backstory.index.database.properties import accept_properties, load_accepted_properties
from backstory.index.database.schema_diff import SchemaDiff, add_property_changes, diff_snapshots
from backstory.index.database.sources import (
    CONFIG_KEY,
    DatabaseSource,
    find_source,
    load_declarations,
    load_sources,
)


class SourceInspection(msgspec.Struct):
    source_id: str
    engine: str
    database: str
    server_version: str
    case_semantics: CaseSemantics
    visible_namespaces: list[str]
    visible_tables: int
    business_data_read: bool = False


def add_source(
    root: Path, source: DatabaseSource, *, command: str = "", replace: bool = False
) -> credentials.AccessStatus:
    """Declare `source` and grant its variable, file or `command`, which the user supplied."""
    from backstory.index.authoring.configure import change_config
    from backstory.index.authoring.create import create_index

    if command:
        credentials.validate_command(source, command)
    with snapshot_store.lock_evidence(root):
        other_declarations = [
            declaration
            for declaration in load_declarations(root)
            if declaration.get("source_id") != source.source_id
        ]
        if not replace and source.source_id in load_sources(root):
            raise BackstoryError(
                f"Source {source.source_id} already exists.",
                "Run `backstory database source add --replace` to replace it.",
            )
        credentials.grant_access(root, source, command)
        create_index(root)
        declared = {key: value for key, value in msgspec.to_builtins(source).items() if value not in ("", [])}
        change_config(
            root,
            CONFIG_KEY,
            sorted(
                [*other_declarations, declared], key=lambda declaration: str(declaration.get("source_id"))
            ),
        )
    return credentials.get_access_status(root, source)


def update_source_access(
    root: Path, source_id: str | None, *, allow: bool = False, command: str = ""
) -> credentials.AccessStatus:
    """Apply the grants requested by `allow` and `command`, and return the access status."""
    source = find_source(root, source_id)
    if command:
        credentials.validate_command(source, command)
    if allow or command:
        credentials.grant_access(root, source, command, include_declared=allow)
    return credentials.get_access_status(root, source)


def inspect_source(root: Path, source_id: str | None) -> SourceInspection:
    """Connect and count. Nothing is written."""
    result = introspect_source(root, find_source(root, source_id), None)
    current, namespaces = result.snapshot, sorted({table.namespace for table in result.tables.values()})
    return SourceInspection(
        current.source_id,
        current.engine,
        current.database,
        result.server_version,
        current.case_semantics,
        namespaces,
        len(current.tables),
    )


def verify_source(root: Path, source_id: str | None) -> SchemaDiff:
    """Connect and compare with what was accepted. Nothing is written."""
    source = find_source(root, source_id)
    return _introspect_and_diff(
        root, source, snapshot_store.load_accepted_snapshots(root).get(source.source_id)
    )[1]


def take_snapshot(root: Path, source_id: str | None) -> SchemaDiff:
    """Connect, save the evidence on this machine, and compare it with what was accepted."""
    source = find_source(root, source_id)
    accepted = snapshot_store.load_accepted_snapshots(root).get(source.source_id)
    result, diff = _introspect_and_diff(root, source, accepted)
    evidence = snapshot_store.EvidenceStore(root, source.source_id)
    with snapshot_store.lock_evidence(root):
        evidence.save(
            result.snapshot, result.files, result.details, result.server_version, result.property_hashes
        )
        evidence.record_review(result.snapshot, accepted)
        if diff.accepted and evidence.load_details(accepted=True) is None:  # a new clone
            evidence.accept_details()
    return diff


def diff_saved_snapshot(root: Path, source_id: str | None) -> SchemaDiff:
    """Compare the saved snapshot with what was accepted, without connecting."""
    return _load_and_diff(root, find_source(root, source_id))[1]


def accept_saved_snapshot(root: Path, source_id: str | None, snapshot_sha: str) -> SchemaDiff:
    """Accept the saved snapshot if its hash is `snapshot_sha`. Return its diff from the old baseline."""
    from backstory.index.authoring.create import add_database_volume

    source = find_source(root, source_id)
    evidence = snapshot_store.EvidenceStore(root, source.source_id)
    with snapshot_store.lock_evidence(root):
        saved, diff = _load_and_diff(root, source)
        if snapshot_sha.strip().lower() != saved.source_snapshot_sha256:
            raise BackstoryError(
                f"The hash {snapshot_sha[:64]!r} does not match the saved snapshot, so nothing was accepted.",
                f"Review the snapshot with `backstory database inventory --source {source.source_id}`.",
            )
        if not all(map(evidence.contains_table, saved.get_table_hashes().values())):
            raise CorruptEvidenceError(
                "The saved evidence of a table is missing or corrupt.", evidence.refresh_hint
            )
        add_database_volume(root)
        snapshot_store.accept_snapshot(root, saved)
        if property_hashes := evidence.load_property_hashes():
            accept_properties(root, saved, property_hashes)
        evidence.record_review(saved, saved)
        evidence.accept_details()
    return msgspec.structs.replace(diff, accepted=True, unaccepted_properties=0)


def _introspect_and_diff(
    root: Path, source: DatabaseSource, accepted: SchemaSnapshot | None
) -> tuple[IntrospectionResult, SchemaDiff]:
    result = introspect_source(root, source, accepted)
    evidence = snapshot_store.EvidenceStore(root, source.source_id)
    diff = diff_snapshots(
        accepted,
        result.snapshot,
        lambda sha: result.tables.get(sha) or evidence.load_table(sha),
        evidence.load_details(accepted=True),
        result.details,
    )
    add_property_changes(diff, load_accepted_properties(root, accepted).current, result.property_hashes)
    return result, _add_rechecks(root, diff)


def _load_and_diff(root: Path, source: DatabaseSource) -> tuple[SchemaSnapshot, SchemaDiff]:
    evidence = snapshot_store.EvidenceStore(root, source.source_id)
    saved = evidence.load_snapshot()
    if saved is None or saved.get_selection_fields() != source.get_selection().get_selection_fields():
        cause = f"This machine has no snapshot of source {source.source_id} as it is declared."
        raise BackstoryError(cause, evidence.refresh_hint)
    accepted = snapshot_store.load_accepted_snapshots(root).get(source.source_id)
    diff = diff_snapshots(
        accepted, saved, evidence.load_table, evidence.load_details(accepted=True), evidence.load_details()
    )
    add_property_changes(
        diff, load_accepted_properties(root, accepted).current, evidence.load_property_hashes()
    )
    return saved, _add_rechecks(root, diff)


def _add_rechecks(root: Path, diff: SchemaDiff) -> SchemaDiff:
    if changed_items := [item for item in diff.items if item.status in ("changed", "removed")]:
        from backstory.index.formats.paths import has_index
        from backstory.index.lookup.table_impact import RelationGraph
        from backstory.index.storage.loader import load_index

        graph = RelationGraph(load_index(root)) if has_index(root) else None
        for item in changed_items:
            item.recheck = graph.get_direct_code(item.object_ref) if graph else []
    return diff

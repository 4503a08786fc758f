"""Apply changes to entries as one commit of the volumes and the baseline."""

from collections.abc import Mapping

from msgspec.structs import replace

from backstory.index.database.table_drift import TableEntries, build_table_binding
from backstory.index.formats import json_codec
from backstory.index.formats.baseline import Baseline, BaselineRecord, TableBinding, build_record
from backstory.index.formats.entry import is_table_key, split_key
from backstory.index.formats.hashing import fingerprint_bytes, hash_bytes
from backstory.index.formats.paths import (
    BASELINE_FILE,
    INDEX_FILES,
    MANIFEST_FILE,
    check_line_limits,
    read_index_config,
    read_index_file,
)
from backstory.index.formats.volume import Volume
from backstory.index.storage.format_check import update_format_check
from backstory.index.storage.journal import LEGACY_COPY_FILE
from backstory.index.storage.loader import RepositoryIndex, cache_parsed
from backstory.index.storage.transaction import commit_files
from backstory.index.verification.drift import DriftScan
from backstory.index.worktree.scope import OBSERVE_ROLE


def apply_changes(
    index: RepositoryIndex,
    drift_scan: DriftScan,
    tables: TableEntries,
    lines: Mapping[str, str | None],
    manifest_text: str | None = None,
) -> tuple[RepositoryIndex, DriftScan]:
    """Store `lines`, bound to their sources in `drift_scan`, and delete those given as None.

    The same write moves renamed entries. It changes no other record, so that writes on different branches
    merge. Requires the write lock.
    """
    changes: dict[str, str | None] = {}
    for new_path, old_path in drift_scan.drift.renamed.items():
        changes |= {old_path: None, new_path: index.get_line(old_path)}
    changes |= lines
    has_baseline = BASELINE_FILE in index.files
    files = dict(index.files)
    stored_lines: dict[str, str | None] = {}
    code_volume = index.code if has_baseline else prepare_code_volume(index, drift_scan)
    for volume, is_table_volume in ((code_volume, False), (index.database, True)):
        if volume_changes := {key: changes[key] for key in changes if is_table_key(key) == is_table_volume}:
            edited_volume = volume.with_changes(volume_changes)
            files[volume.file_name] = encode_volume(index, edited_volume)
            stored_lines |= {key: edited_volume.get_line(key) for key in volume_changes}
    if manifest_text is not None:
        files[MANIFEST_FILE] = manifest_text.encode()
    records: dict[str, BaselineRecord | None] = {} if has_baseline else {**build_source_records(drift_scan)}
    bindings: dict[str, TableBinding | None] = {}
    for key, line in stored_lines.items():
        if is_table_key(key):
            bindings[key] = build_table_binding(tables.states[key], line) if line else None
        else:
            records[key] = build_record(drift_scan.files[key], line) if line else None
    if has_baseline:
        baseline = index.baseline.with_changes(records, bindings)
    else:
        baseline = create_baseline(index).with_changes(records | build_index_file_records(files), bindings)
        baseline = baseline.with_merge_layout()
    new_index = save_index(index, files, baseline)
    format_check = update_format_check(new_index, drift_scan.format_check, stored_lines, records)
    drift = drift_scan.drift.exclude_paths(stored_lines)
    return new_index, replace(drift_scan, drift=drift, format_check=format_check)


def prepare_code_volume(index: RepositoryIndex, drift_scan: DriftScan) -> Volume:
    """Return the code volume; if it has no entries yet, in the merge layout."""
    return index.code if index.code.lines else reformat_code_volume(index, drift_scan)


def reformat_code_volume(index: RepositoryIndex, drift_scan: DriftScan) -> Volume:
    return index.code.with_merge_layout(split_key(path)[0] for path in drift_scan.drift.missing)


def encode_volume(index: RepositoryIndex, volume: Volume) -> bytes:
    data = volume.text.encode()
    check_line_limits(volume.file_name, data)  # never store what would not load
    cache_parsed(index.root, volume.file_name, data, volume)
    return data


def build_source_records(drift_scan: DriftScan) -> dict[str, BaselineRecord]:
    """Return a record for every file in scope that has no entry."""
    drift = drift_scan.drift
    return {path: build_record(drift_scan.files[path]) for path in drift.missing + drift.skipped} | {
        path: build_record(source, role=OBSERVE_ROLE)
        for path, source in drift_scan.observed.items()
        if path not in drift_scan.format_check.source_hashes
    }


def build_index_file_records(files: Mapping[str, bytes]) -> dict[str, BaselineRecord]:
    """Return the records of the index files themselves. Only AOCI-CODE reads them."""
    return {name: build_record(fingerprint_bytes(files[name])) for name in INDEX_FILES if name in files}


def save_index(
    index: RepositoryIndex, files: dict[str, bytes], baseline: Baseline | None = None
) -> RepositoryIndex:
    """Commit `files` and `baseline` in place of `index`, with a backup if that is a legacy index."""
    if baseline:
        files = files | {BASELINE_FILE: baseline.data}
    old_files: dict[str, bytes | None] = dict(index.on_disk)
    backup_files = {}
    if index.is_legacy:
        old_files[LEGACY_COPY_FILE] = read_index_file(index.root, LEGACY_COPY_FILE)
        backup_files[LEGACY_COPY_FILE] = index.on_disk[MANIFEST_FILE]
    commit_files(index.root, old_files, files | backup_files)
    return RepositoryIndex(index.root, files)


def create_baseline(index: RepositoryIndex) -> Baseline:
    """Include the scope policy's identity, without which AOCI-CODE rejects a managed scope."""
    config = read_index_config(index.root)
    policy = config.get("managed_scope")
    if not policy:
        return Baseline.create()
    settings = index.settings
    root_dirs = ["exclude_root_dirs:v1", *settings.exclude_root_dirs] if settings.exclude_root_dirs else []
    inventory_hash = _hash_values(
        *("safe-inventory/v2", "sensitive-v1", "runtime-v1", "generated-v3", "true"),
        *settings.exclude_dirs,
        *settings.exclude_files,
        *map(str, config.get("safe_inventory_high_risk_opt_in") or ()),
        *root_dirs,
    )
    rules_hash = hash_bytes(json_codec.encode_json(policy, indent=0))
    identity = _hash_values(
        "managed-scope-applied-identity/v2",
        rules_hash,
        inventory_hash,
        "true",
        *sorted(settings.curation_exclude),
    )
    return Baseline.create(
        managed_scope={
            "version": "managed-scope-baseline/v1",
            "policy_identity": identity,
            "observe_change_policy": policy.get("observe_change_policy", "review_required"),
        }
    )


def _hash_values(*values: str) -> str:
    return hash_bytes("".join(f"{value}\0" for value in values).encode())

"""Rewrite the parts of the index files that ordinary writes leave alone. No entry or binding changes."""

from pathlib import Path

from msgspec import Struct

from backstory.index.authoring.apply import (
    build_index_file_records,
    encode_volume,
    reformat_code_volume,
    save_index,
)
from backstory.index.formats.baseline import BaselineRecord, build_record
from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.paths import BASELINE_FILE, CODE_FILE, DATABASE_FILE
from backstory.index.storage.loader import load_index, require_index
from backstory.index.storage.transaction import lock_for_writing
from backstory.index.verification.drift import scan_drift
from backstory.index.worktree.scope import OBSERVE_ROLE


class RefreshResult(Struct):
    changed_files: list[str]


def refresh_index_files(root: Path, *, reformat: bool = False) -> RefreshResult:
    """Record the hashes of the index files and observed files. `reformat` also applies the merge layout."""
    require_index(root)
    with lock_for_writing(root):
        index = load_index(root)
        if BASELINE_FILE not in index.files:
            raise IndexConfigError(f"{BASELINE_FILE} does not exist.", "Run `backstory scan` to write it.")
        drift_scan, files = scan_drift(index), dict(index.files)
        if reformat and CODE_FILE in index.manifest.enabled:
            files[CODE_FILE] = encode_volume(index, reformat_code_volume(index, drift_scan))
        if reformat and DATABASE_FILE in index.manifest.enabled:
            files[DATABASE_FILE] = encode_volume(index, index.database.with_merge_layout())
        drift = drift_scan.drift
        records: dict[str, BaselineRecord | None] = dict.fromkeys(drift.observed_removed)
        for path in drift.observed_new + drift.observed_changed:
            records[path] = build_record(drift_scan.observed[path], role=OBSERVE_ROLE)
        # An entry keeps its record, even while its file is out of scope.
        records = {path: record for path, record in records.items() if path not in index.code.lines}
        baseline = index.baseline.with_changes(records | build_index_file_records(files))
        new_index = save_index(index, files, baseline.with_merge_layout() if reformat else baseline)
    return RefreshResult([name for name, data in new_index.files.items() if data != index.on_disk.get(name)])

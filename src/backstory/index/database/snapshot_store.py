"""Evidence on disk: each source's last snapshot (local) and the accepted hashes (tracked)."""

import os
import re
from contextlib import AbstractContextManager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from backstory.core.files import safe_join, write_atomic
from backstory.core.locks import file_lock
from backstory.index.database.file_formats import (
    BASELINE_VERSION,
    BaselineFile,
    CorruptEvidenceError,
    VersionedFile,
    parse_accepted_snapshots,
    parse_file,
)
from backstory.index.database.merge import merge_database_baseline
from backstory.index.database.model import (
    SNAPSHOT_VERSION,
    SchemaDetail,
    SchemaSnapshot,
    TableEvidence,
    hash_json,
)
from backstory.index.database.properties import load_accepted_properties
from backstory.index.formats.conflict_markers import has_conflict_markers, split_conflict_sides
from backstory.index.formats.json_codec import encode_json, strip_bom
from backstory.index.formats.paths import DATABASE_BASELINE_FILE, ensure_local_directory, read_index_file

_LOCAL_DIRECTORY = ".aoci/database"
_DETAILS_VERSION = "database-details/v1"
_REVIEW_VERSION = "database-review/v1"
_MANIFEST_VERSION = "database-source-manifest/v1"
_SHA256 = re.compile("[0-9a-f]{64}")


class _ReviewFile(VersionedFile):
    snapshot_sha256: str
    accepted_sha256: str


class _DetailsFile(VersionedFile):
    details: list[SchemaDetail]
    property_hashes: dict[str, str] = msgspec.field(default_factory=dict)


def load_accepted_snapshots(root: Path) -> dict[str, SchemaSnapshot]:
    data = _read_baseline(root)
    return {} if data is None else parse_accepted_snapshots(data)


def _read_baseline(root: Path) -> bytes | None:
    """Read the baseline file and resolve any conflict markers."""
    data = read_index_file(root, DATABASE_BASELINE_FILE)
    if data and has_conflict_markers(data):
        return merge_database_baseline(*split_conflict_sides(data))
    return data and strip_bom(data)


def accept_snapshot(root: Path, snapshot: SchemaSnapshot) -> None:
    """Write `snapshot` to the baseline. Validate the file with `load_accepted_snapshots` first."""
    path = safe_join(root, DATABASE_BASELINE_FILE)
    baseline = msgspec.json.decode(_read_baseline(root) or encode_json(BaselineFile(BASELINE_VERSION, [])))
    tables = [msgspec.structs.replace(table, evidence_ref="") for table in snapshot.tables]
    sources = {source["source_id"]: source for source in baseline["sources"]}
    sources[snapshot.source_id] = msgspec.structs.replace(snapshot, tables=tables)
    write_atomic(path, encode_json(baseline | {"sources": [sources[name] for name in sorted(sources)]}))


def lock_evidence(root: Path) -> AbstractContextManager[None]:
    return file_lock(safe_join(ensure_local_directory(root, _LOCAL_DIRECTORY), "lock"))


class EvidenceStore:
    """The local files of one source. Table files are named by hash, so older versions remain available."""

    def __init__(self, root: Path, source_id: str) -> None:
        self._root = root
        self.directory = safe_join(root, f"{_LOCAL_DIRECTORY}/evidence/{source_id}")
        self._tables_directory = safe_join(self.directory, "tables")
        self.refresh_hint = f"Run `backstory database snapshot --source {source_id}`."

    def load_snapshot(self) -> SchemaSnapshot | None:
        path = safe_join(self.directory, "snapshot.json")
        snapshot = _load_file(path, SchemaSnapshot, SNAPSHOT_VERSION, self.refresh_hint)
        if snapshot and hash_json(snapshot.to_document()) != snapshot.source_snapshot_sha256:
            raise CorruptEvidenceError(f"{path} does not match its own hash.", self.refresh_hint)
        return snapshot

    def contains_table(self, sha: str) -> bool:
        return self._load_raw_table(sha) is not None

    def load_table(self, sha: str) -> TableEvidence | None:
        """Return the table with hash `sha`, or None if its file is missing or corrupt."""
        from backstory.index.database.redaction import redact_tables

        if table := self._load_raw_table(sha):
            redact_tables([table])  # AOCI-CODE stores it unredacted.
        return table

    def _load_raw_table(self, sha: str) -> TableEvidence | None:
        data = _read_bytes(f"{self._tables_directory}/{sha}.json") if _SHA256.fullmatch(sha) else b""
        # The hash covers the unredacted table, so it cannot verify a redacted file.
        if sha256(data).hexdigest() == sha or b"[REDACTED" in data:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(data, type=TableEvidence)
        return None

    def load_details(self, *, accepted: bool = False) -> list[SchemaDetail] | None:
        saved = self._load_details_file("details.accepted.json" if accepted else "details.json")
        return saved.details if saved else None

    def load_property_hashes(self) -> dict[str, str]:
        saved = self._load_details_file("details.json")
        return saved.property_hashes if saved else {}

    def _load_details_file(self, name: str) -> _DetailsFile | None:
        with suppress(CorruptEvidenceError):
            return _load_file(
                safe_join(self.directory, name), _DetailsFile, _DETAILS_VERSION, self.refresh_hint
            )
        return None

    def record_review(self, snapshot: SchemaSnapshot, accepted: SchemaSnapshot | None) -> None:
        """Record which baseline was accepted when `snapshot` was taken."""
        accepted_sha = self._hash_accepted_state(accepted) if accepted else ""
        self._write_file(
            "review.json", _ReviewFile(_REVIEW_VERSION, snapshot.source_snapshot_sha256, accepted_sha)
        )

    def is_superseded(self, snapshot: SchemaSnapshot, accepted: SchemaSnapshot) -> bool:
        """Return whether a pull or checkout changed the accepted baseline after `snapshot` was taken."""
        with suppress(CorruptEvidenceError):
            review = _load_file(
                safe_join(self.directory, "review.json"), _ReviewFile, _REVIEW_VERSION, self.refresh_hint
            )
            if review and review.snapshot_sha256 == snapshot.source_snapshot_sha256:
                return review.accepted_sha256 != self._hash_accepted_state(accepted)
        return False

    def _hash_accepted_state(self, accepted: SchemaSnapshot) -> str:
        sha, properties = accepted.source_snapshot_sha256, load_accepted_properties(self._root, accepted)
        return hash_json([sha, sorted(properties.current.items())]) if properties.current else sha

    def accept_details(self) -> None:
        if (details := self.load_details()) is not None:
            self._write_file("details.accepted.json", _DetailsFile(_DETAILS_VERSION, details))

    def save(
        self,
        snapshot: SchemaSnapshot,
        tables: dict[str, bytes],
        details: list[SchemaDetail],
        server_version: str,
        property_hashes: dict[str, str],
    ) -> None:
        with suppress(CorruptEvidenceError):
            _load_file(
                safe_join(self.directory, "snapshot.json"), VersionedFile, SNAPSHOT_VERSION, ""
            )  # Rejects a newer format.
        self._tables_directory.mkdir(parents=True, exist_ok=True)
        self._save_tables(tables)
        self._write_file("details.json", _DetailsFile(_DETAILS_VERSION, details, property_hashes))
        manifest = {"version": _MANIFEST_VERSION, **snapshot.get_selection_fields()}
        metadata = {"case_semantics": snapshot.case_semantics, "server_version": server_version}
        self._write_file("source.json", manifest | metadata | {"business_data_read": False})
        trailer = {"source_snapshot_sha256": snapshot.source_snapshot_sha256, "business_data_read": False}
        self._write_file("snapshot.json", snapshot.to_document() | trailer)

    def _save_tables(self, tables: dict[str, bytes]) -> None:
        # Not atomic, for speed: a partial file fails its hash check and the next snapshot rewrites it.
        existing_names = set(os.listdir(self._tables_directory))
        for sha, data in tables.items():
            path = f"{self._tables_directory}/{sha}.json"
            if f"{sha}.json" in existing_names:
                if _read_bytes(path) == data:
                    continue
                os.unlink(path)
            with open(path, "xb", buffering=0) as file:
                file.write(data)

    def _write_file(self, name: str, value: object) -> None:
        write_atomic(safe_join(self.directory, name), encode_json(value), durable=False)


def _read_bytes(path: Path | str) -> bytes:
    """Return b"" if `path` is missing or is a symlink."""
    if os.path.islink(path):
        return b""
    with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        return file.read().removeprefix(b"\xef\xbb\xbf")
    return b""


def _load_file[T](path: Path, struct_type: type[T], version: str, fix: str) -> T | None:
    return parse_file(path, _read_bytes(path), struct_type, version, fix) if path.exists() else None

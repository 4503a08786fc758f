"""Version checks and decoding for the evidence files and the accepted baseline."""

from pathlib import Path

import msgspec

from backstory.core.errors import BackstoryError
from backstory.index.database.model import SchemaSnapshot
from backstory.index.formats.json_codec import strip_bom
from backstory.index.formats.paths import DATABASE_BASELINE_FILE

BASELINE_VERSION = "database-evidence-baseline/v1"


class CorruptEvidenceError(BackstoryError):
    """An evidence file is malformed or does not match its hash."""


class VersionedFile(msgspec.Struct):
    version: str


class BaselineFile(VersionedFile):
    sources: list[SchemaSnapshot]


def parse_accepted_snapshots(data: bytes) -> dict[str, SchemaSnapshot]:
    fix = "Restore one version of it from Git, then snapshot and accept again."
    baseline = parse_file(DATABASE_BASELINE_FILE, data, BaselineFile, BASELINE_VERSION, fix)
    return {snapshot.source_id: snapshot for snapshot in baseline.sources}


def parse_file[T](path: Path | str, data: bytes, struct_type: type[T], version: str, fix: str) -> T:
    data = strip_bom(data)
    try:
        if (actual_version := msgspec.json.decode(data, type=VersionedFile).version) != version:
            raise BackstoryError(f"{path} has the unknown format {actual_version!r}.", "Upgrade Backstory.")
        return msgspec.json.decode(data, type=struct_type)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise CorruptEvidenceError(f"{path} is corrupt: {error}.", fix) from None

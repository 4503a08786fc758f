"""The paths of the index files, and size-limited reading of them."""

import os
import re
from pathlib import Path
from typing import Any

from backstory.core.files import safe_join, write_atomic
from backstory.index.formats.entry import CODE_PREFIX, is_table_key
from backstory.index.formats.errors import IndexConfigError, InvalidIndexError, UnsafePathError
from backstory.index.formats.json_codec import decode_object

MANIFEST_FILE = "aoci.txt"
META_FILE = "aoci.meta.txt"
CODE_FILE = "aoci.code.txt"
DATABASE_FILE = "aoci.database.txt"
INDEX_FILES = (MANIFEST_FILE, META_FILE, CODE_FILE, DATABASE_FILE)

BASELINE_FILE = ".aoci/baseline.json"
DATABASE_BASELINE_FILE = ".aoci/database-baseline.json"
STATE_FILES = (*INDEX_FILES, BASELINE_FILE, DATABASE_BASELINE_FILE)
MERGED_FILES = (CODE_FILE, DATABASE_FILE, BASELINE_FILE, DATABASE_BASELINE_FILE)
CONFIG_FILE = ".aoci/config.json"
LOCAL_CONFIG_FILE = ".aoci/config.local.json"
CURATION_FILE = ".aoci/curation.json"
GITIGNORE_FILE = ".aoci/.gitignore"

LOCAL_DIRECTORY = ".aoci/backstory"
PENDING_DIRECTORY = f"{LOCAL_DIRECTORY}/pending"
JOURNAL_FILE = f"{PENDING_DIRECTORY}/journal.json"

_MAX_LINE_BYTES = 65_536
_MAX_LINE_COUNT = 500_000
_MAX_FILE_MEBIBYTES = {
    BASELINE_FILE: 128,
    CODE_FILE: 64,
    DATABASE_FILE: 64,
    CURATION_FILE: 16,
    MANIFEST_FILE: 16,
    META_FILE: 1,
    CONFIG_FILE: 1,
    LOCAL_CONFIG_FILE: 1,
}

# Keys that config.local.json may override. Settings that affect scope or drift are always shared.
LOCAL_CONFIG_KEYS = (
    "hook_strict",
    "ledger_enabled",
    "overview_delivery",
    "cognition_refresh_threshold",
    "code_cognition_batch_entries",
    "maintain_transport_budget_bytes",
    "database_cognition_batch_objects",
    "database_cognition_batch_evidence_bytes",
)


def has_index(root: Path) -> bool:
    return os.path.lexists(root / MANIFEST_FILE) or os.path.lexists(root / JOURNAL_FILE)


def is_hook_strict(root: Path) -> bool:
    return read_index_config(root, local=True).get("hook_strict") is True


def find_index_root(start: Path | str) -> Path:
    """Return the root of the index that applies to the directory `start`."""
    from backstory.core.git import find_project_root

    return find_nearest_index(find_project_root(start), Path(start).resolve())


def find_covering_index(root: Path, path: str) -> tuple[Path, str]:
    """Return the root of the index nearest to `path`, and `path` relative to that root."""
    directory = find_nearest_index(root, (root / path).parent)
    return directory, path.removeprefix(f"{directory.relative_to(root).as_posix()}/")


def find_nearest_index(root: Path, start: Path) -> Path:
    """Return the closest directory from `start` up to `root` that has an index, else `root`."""
    candidates = (directory for directory in (start, *start.parents) if root in directory.parents)
    return next((directory for directory in candidates if os.path.isfile(directory / MANIFEST_FILE)), root)


def ensure_local_directory(root: Path, name: str = LOCAL_DIRECTORY) -> Path:
    """Create the directory with a `.gitignore` that keeps it out of `git status`."""
    gitignore_path = safe_join(root, f"{name}/.gitignore")
    if not gitignore_path.exists():
        gitignore_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(gitignore_path, b"*\n", durable=False)
    return gitignore_path.parent


def read_index_file(root: Path, name: str) -> bytes | None:
    path = safe_join(root, name)
    try:
        check_file_size(name, path.stat().st_size)
        return path.read_bytes()
    except FileNotFoundError, NotADirectoryError:
        return None


def check_file_size(name: str, size: int) -> None:
    max_mebibytes = _MAX_FILE_MEBIBYTES.get(name, _MAX_FILE_MEBIBYTES[BASELINE_FILE])
    if size > max_mebibytes << 20:
        raise InvalidIndexError(
            f"{name} is over the limit of {max_mebibytes} MiB.", "Narrow the index's scope."
        )


def read_index_config(root: Path, *, local: bool = False) -> dict[str, Any]:
    """Return `config.json` without validation; with `local`, overlaid with `config.local.json`."""
    config = read_json_object(root, CONFIG_FILE)
    local_config = read_json_object(root, LOCAL_CONFIG_FILE) if local else {}
    return config | {key: local_config[key] for key in LOCAL_CONFIG_KEYS if key in local_config}


def read_json_object(root: Path, name: str) -> dict[str, Any]:
    data = read_index_file(root, name)
    return {} if data is None else decode_object(data, name, IndexConfigError)


def parse_key(text: str) -> str:
    """Normalize an untrusted path, `code:` reference or table reference to a key."""
    if is_table_key(text):
        from backstory.index.formats.table_refs import to_canonical_ref

        return to_canonical_ref(text)
    path = text.removeprefix(CODE_PREFIX).replace("\\", "/")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:/", path) or ".." in parts or re.search("[\0\ud800-\udfff]", path):
        raise UnsafePathError(
            f"{text!r} is not a path inside the repository.", "Give it relative to the root."
        )
    return "/".join(parts) + ("/" if parts and path.endswith("/") else "")


def check_line_limits(name: str, data: bytes) -> None:
    """Bound the time and memory needed to parse an index file."""
    offset = 0
    while len(data) - offset > _MAX_LINE_BYTES:
        offset = data.rfind(b"\n", offset, offset + _MAX_LINE_BYTES + 1) + 1
        if not offset:
            raise InvalidIndexError(f"{name} has a line of over {_MAX_LINE_BYTES:,} bytes.", "Shorten it.")
    if len(data) > _MAX_LINE_COUNT and data.count(b"\n") > _MAX_LINE_COUNT:
        raise InvalidIndexError(f"{name} has over {_MAX_LINE_COUNT:,} lines.", "Narrow the index's scope.")


def decode_index_file(name: str, data: bytes) -> str:
    check_line_limits(name, data)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InvalidIndexError(f"{name} is not UTF-8 (line {line_number}).", "Save it as UTF-8.") from None

"""The original content of each edited file. Configs may hold tokens, so this is in the private store."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from backstory.core.config import get_store_root
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, write_atomic

_VERSION = 1


class FileBackup(msgspec.Struct):
    """`remainder` is the hash of the written file without our entries; it detects edits by others."""

    original: bytes | None
    remainder: str
    new_directories: list[str] = msgspec.field(name="new_folders")


class BackupSet(msgspec.Struct):
    """The backups of one worktree, or of the user's own configuration if `root` is None."""

    root: str | None
    files: dict[str, FileBackup] = {}
    added_git_rules: bool = False  # otherwise the rules for .aictx/ are a teammate's or aictx's, and stay
    version: int = _VERSION

    def save(self) -> None:
        make_private_directory(get_backup_directory())
        data = json.dumps(msgspec.to_builtins(self)).encode()  # unlike msgspec, accepts non-UTF-8 paths
        write_atomic(_get_backup_path(self.root), data, mode=PRIVATE_FILE_MODE)

    def discard(self) -> None:
        _get_backup_path(self.root).unlink(missing_ok=True)


def get_backup_directory() -> Path:
    return get_store_root() / "backstory-setup"


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def load_backups(root: Path | None) -> BackupSet:
    name = None if root is None else str(root)
    return _read_backup_file(_get_backup_path(name)) if _get_backup_path(name).is_file() else BackupSet(name)


def iter_known_roots() -> Iterator[Path]:
    """Yield every worktree that `init` has set up."""
    for path in sorted(get_backup_directory().glob("*.json")):
        if root := _read_backup_file(path).root:
            yield Path(root)


def _get_backup_path(root: str | None) -> Path:
    return get_backup_directory() / f"{hash_bytes(os.fsencode(root))[:24] if root else 'user'}.json"


def _read_backup_file(path: Path) -> BackupSet:
    try:
        fields = msgspec.convert(json.loads(path.read_bytes()), dict)
        if fields.get("version") != _VERSION:
            raise BackstoryError(f"{path} was written by a newer Backstory.", "Upgrade Backstory.")
        return msgspec.convert(fields, BackupSet)
    except (ValueError, RecursionError) as error:
        raise BackstoryError(f"The backup {path} is damaged: {error}.", "Delete it.") from None

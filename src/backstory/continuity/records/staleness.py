"""Bind records to the content hashes of the files that they reference."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from backstory.continuity.storage.encoding import has_redaction_marker

_MAX_HASHED_FILE_BYTES = 8 << 20


def hash_files(root: Path, paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{_hash_content(root, path)} {path}" for path in paths)


def find_changes(
    root: Path, paths: Iterable[str], file_hashes: Sequence[str], is_expected_change: Callable[[str], bool]
) -> list[str]:
    """Describe each of `paths` that changed or was deleted. Without a hash, only deletion is detected."""
    hashes = {path: content_hash for content_hash, _, path in (item.partition(" ") for item in file_hashes)}
    changes = []
    for path in paths:
        stored_hash = hashes.get(path)
        if stored_hash == "" or has_redaction_marker(
            path
        ):  # a planned file, or a name that cannot be looked up
            continue
        if not os.path.lexists(os.path.join(root, path)):
            changes.append(f"{path} is gone")
        elif stored_hash and stored_hash != _hash_content(root, path) and not is_expected_change(path):
            changes.append(f"{path} has changed")
    return changes


def _hash_content(root: Path, name: str) -> str:
    from hashlib import sha256

    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root) or not os.path.exists(path):
        return ""
    if not path.is_file():
        return "folder"  # a stored value
    size = path.stat().st_size
    # A large file is hashed by its size alone, which keeps hooks fast.
    data = path.read_bytes().replace(b"\r\n", b"\n") if size <= _MAX_HASHED_FILE_BYTES else b"%d" % size
    return sha256(data).hexdigest()[:12]

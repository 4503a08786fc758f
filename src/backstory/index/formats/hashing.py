"""Content hashes and file fingerprints."""

import os
from collections import deque
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join

MAX_INDEXED_BYTES = 1 << 20

_MAX_NORMALIZED_BYTES = 4 << 20
_BINARY_SNIFF_BYTES = 8000

_recent_hashes: deque[tuple[bytes, str]] = deque(maxlen=8)


class Fingerprint(NamedTuple):
    """`normalized` is the hash with CRLF turned to LF: empty for a binary or very large file."""

    sha256: str
    normalized: str
    size: int
    line_count: int

    @property
    def skip_reason(self) -> str:
        """Why the file gets no entry; "" for an ordinary text file."""
        if not self.sha256:
            return "unreadable"
        if self.size > MAX_INDEXED_BYTES:
            return "too_large"
        return "empty" if not self.size else "" if self.normalized else "binary"


def hash_bytes(data: bytes) -> str:
    return sha256(data).hexdigest()


def hash_bytes_cached(data: bytes) -> str:
    """Hash an index file. One write hashes it several times, and comparing bytes is faster than hashing."""
    for cached_data, data_hash in tuple(_recent_hashes):
        if cached_data == data:
            return data_hash
    data_hash = hash_bytes(data)
    _recent_hashes.appendleft((data, data_hash))
    return data_hash


def hash_text(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def fingerprint_bytes(data: bytes, known_hash: str = "") -> Fingerprint:
    raw_hash = known_hash or hash_bytes(data)
    if len(data) > _MAX_NORMALIZED_BYTES or b"\0" in data[:_BINARY_SNIFF_BYTES]:
        return Fingerprint(raw_hash, "", len(data), 0)
    normalized = hash_bytes(data.replace(b"\r\n", b"\n")) if b"\r" in data else raw_hash
    return Fingerprint(raw_hash, normalized, len(data), data.count(b"\n") + (data[-1:] not in b"\n"))


def fingerprint_file(path: str | os.PathLike[str]) -> Fingerprint:
    """The caller has checked that `path` is a regular file."""
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        if size > _MAX_NORMALIZED_BYTES:
            return Fingerprint(file_digest(file, "sha256").hexdigest(), "", size, 0)
        return fingerprint_bytes(file.readall())


def fingerprint_repository_file(root: Path, path: str) -> Fingerprint | None:
    """Fingerprint an untrusted `path`. Return None unless it is a regular file inside `root`."""
    try:
        return fingerprint_file(safe_join(root, path)) if os.path.isfile(f"{root}/{path}") else None
    except BackstoryError, OSError, ValueError:
        return None

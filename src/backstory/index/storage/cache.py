"""On-disk caches of derived data. A cache may be missing, corrupt or unwritable at any time."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from backstory import __version__
from backstory.core.files import safe_join, write_atomic
from backstory.index.formats.paths import LOCAL_DIRECTORY, ensure_local_directory, read_index_file
from backstory.index.storage.loader import cache_parsed, get_or_parse

_CACHE_VERSION = 4


def read_cache[T](root: Path, name: str, struct_type: type[T]) -> T | None:
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        data, header = read_index_file(root, f"{LOCAL_DIRECTORY}/{name}") or b"", _build_cache_header(root)
        if data.startswith(header):
            body = memoryview(data)[len(header) :]
            return get_or_parse(root, name, data, lambda: msgspec.msgpack.decode(body, type=struct_type))
    return None


def write_cache(root: Path, name: str, value: object) -> None:
    with suppress(OSError):
        data = _build_cache_header(root) + msgspec.msgpack.encode(value)
        write_atomic(safe_join(ensure_local_directory(root), name), data, durable=False)
        cache_parsed(root, name, data, value)


def _build_cache_header(root: Path) -> bytes:
    """Bind a cache to this version and directory, so that a cache committed to a repository is ignored."""
    return os.fsencode(f"{_CACHE_VERSION} {__version__} {os.stat(root).st_ino} {root}\n")

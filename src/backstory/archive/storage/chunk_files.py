"""Finds, reads, writes and removes chunk files."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.archive.model.chunks import CHUNK_FILE_NAME, Chunk, get_absolute_path, get_sidecar_path
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.storage.chunk_codec import decode_chunk, decode_sidecar
from backstory.archive.storage.legacy_discovery import is_legacy_path, iter_unmigrated_paths
from backstory.core.files import PRIVATE_FILE_MODE, TEMPORARY_SUFFIX, make_private_directory, write_atomic

# The number of directories between each top-level directory and its chunks.
_CHUNK_DEPTHS = {"store": 5, NO_PROJECT: 3}


def load_chunk(root: Path, path: str) -> Chunk:
    """Load a native, aicx or legacy chunk. Raise `FileNotFoundError` if it no longer exists."""
    # The parsers import the redactor, which a read of native chunks does not need.
    if is_legacy_path(path):
        from backstory.archive.storage.legacy_parser import load_legacy_chunk

        return load_legacy_chunk(root, path)
    with open(f"{root}/{path}", "rb") as file:
        markdown = file.read().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")  # as copied through Windows
    meta = None
    with suppress(FileNotFoundError), open(f"{root}/{get_sidecar_path(path)}", "rb") as file:
        meta = decode_sidecar(file.read(), file.name)
    if meta and (chunk := decode_chunk(path, markdown, meta)):
        return chunk
    from backstory.archive.storage.markdown_parser import load_markdown_chunk

    return load_markdown_chunk(root, path, markdown, meta)


def write_chunk_files(root: Path, path: str, text: bytes, sidecar: bytes) -> None:
    """Write the text first: it stays readable without a matching sidecar."""
    try:
        write_atomic(f"{root}/{path}", text, mode=PRIVATE_FILE_MODE, durable=False)
    except FileNotFoundError:
        make_private_directory((root / path).parent)
        write_atomic(f"{root}/{path}", text, mode=PRIVATE_FILE_MODE, durable=False)
    write_atomic(f"{root}/{get_sidecar_path(path)}", sidecar, mode=PRIVATE_FILE_MODE, durable=False)


def remove_chunk_files(root: Path, path: str) -> None:
    (root / path).unlink(missing_ok=True)
    (root / get_sidecar_path(path)).unlink(missing_ok=True)
    with suppress(OSError):  # stops at the first directory that is not empty
        for directory in Path(path).parents[:-2]:
            (root / directory).rmdir()


def stat_chunk(root: Path, path: str) -> tuple[str, int]:
    """Return a signature that changes whenever the chunk or its sidecar does, and their total bytes."""
    text = os.stat(get_absolute_path(root, path))
    signature = f"{text.st_size}:{text.st_mtime_ns}"
    try:
        sidecar = os.stat(f"{root}/{get_sidecar_path(path)}")
    except FileNotFoundError:
        return signature, text.st_size
    return f"{signature} {sidecar.st_size}:{sidecar.st_mtime_ns}", text.st_size + sidecar.st_size


def iter_chunk_paths(root: Path) -> Iterator[str]:
    """Yield every chunk's path and delete temporary files of killed writers. Requires the writer lock."""
    for top_directory, depth in _CHUNK_DEPTHS.items():
        if (root / top_directory).is_dir():
            yield from _walk_directory(root, top_directory, depth)
    yield from iter_unmigrated_paths(root)


def _walk_directory(root: Path, directory: str, depth: int) -> Iterator[str]:
    for entry in list(os.scandir(f"{root}/{directory}")):
        if depth:
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                yield from _walk_directory(root, f"{directory}/{entry.name}", depth - 1)
        elif entry.name.endswith(TEMPORARY_SUFFIX):
            os.unlink(entry.path)
        elif CHUNK_FILE_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
            yield f"{directory}/{entry.name}"

"""Atomic file writes and symlink-safe path handling."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from backstory.core.errors import BackstoryError

PRIVATE_FILE_MODE = 0o600
PRIVATE_DIRECTORY_MODE = 0o700
TEMPORARY_SUFFIX = ".backstory-tmp"
_REPLACE_RETRY_DELAYS_SECONDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1)


def write_atomic(path: Path | str, data: bytes, *, mode: int | None = None, durable: bool = True) -> None:
    """Replace the file at `path` atomically with `data`.

    Without `mode`, an existing file keeps its permissions. `durable` calls `fsync` before the rename.
    """
    temporary_path = f"{path}.{os.urandom(4).hex()}{TEMPORARY_SUFFIX}"
    try:
        with open(
            temporary_path, "xb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)
        ) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        if mode is None:
            with suppress(FileNotFoundError):
                os.chmod(temporary_path, os.stat(path).st_mode & 0o777)
        replace_file(temporary_path, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary_path)
        raise


def replace_file(source: Path | str, target: Path | str) -> None:
    """Like `os.replace`, but retry on Windows, where it fails while another process has `target` open."""
    for delay_seconds in _REPLACE_RETRY_DELAYS_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(delay_seconds)
    return os.replace(source, target)


def make_private_directory(path: Path) -> Path:
    """Like `mkdir -p`, but every created directory has mode 0700."""
    if not path.is_dir():
        make_private_directory(path.parent)
        path.mkdir(PRIVATE_DIRECTORY_MODE, exist_ok=True)
    return path


def safe_join(root: Path, relative: str) -> Path:
    """Join `relative` to the untrusted directory `root`. Reject path traversal and symlinks."""
    relative_path = Path(relative)
    if relative_path.anchor or ".." in relative_path.parts:
        raise BackstoryError(f"{relative} is outside {root}.", "Pass a path relative to that directory.")
    path = root
    for part in relative_path.parts:
        path /= part
        if path.is_symlink():
            raise BackstoryError(
                f"{path} is a symbolic link, which Backstory does not follow.",
                "Replace it with a regular file or directory.",
            )
    return path


def build_sqlite_uri(path: Path | str, options: str) -> str:
    """Avoids `Path.as_uri`, which imports an HTTP client and takes longer than a search."""
    escaped_path = (
        Path(path)
        .absolute()
        .as_posix()
        .translate({ord(character): f"%{ord(character):x}" for character in "%?#"})
    )
    return f"file:///{escaped_path.removeprefix('/')}?{options}"


def read_text(path: Path) -> str:
    """Read UTF-8 text, dropping a BOM, converting CRLF to LF and replacing invalid bytes with U+FFFD."""
    return path.read_text(encoding="utf-8-sig", errors="replace")

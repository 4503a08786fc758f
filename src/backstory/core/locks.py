"""Cross-process file locks, released by the operating system when the owning process exits."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backstory.core.errors import BusyError
from backstory.core.files import PRIVATE_FILE_MODE


@contextmanager
def file_lock(path: Path, *, timeout_seconds: float = 60) -> Iterator[None]:
    """Lock `path`. Raise `BusyError` after `timeout_seconds`; a negative value disables the timeout."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), PRIVATE_FILE_MODE)
    try:
        deadline = time.monotonic() + timeout_seconds
        while not _try_lock(descriptor):
            if timeout_seconds >= 0 and time.monotonic() >= deadline:
                raise BusyError(f"Another process is holding {path}.", "Try again when it has finished.")
            time.sleep(0.005)
        yield
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    # `filelock` makes the same calls, but importing it would slow every short command by 25%.
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        return False
    return True

"""Change several files atomically: lock, compare, stage, journal, publish.

The journal is the commit point. A crash before it leaves the old state untouched; after it, readers see
the new state and the next writer finishes publishing it.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from backstory.core.errors import BusyError
from backstory.core.files import safe_join, write_atomic
from backstory.core.locks import file_lock
from backstory.index.formats.errors import WriteConflictError
from backstory.index.formats.json_codec import format_current_time
from backstory.index.formats.paths import (
    GITIGNORE_FILE,
    JOURNAL_FILE,
    PENDING_DIRECTORY,
    check_file_size,
    ensure_local_directory,
    read_index_file,
)
from backstory.index.storage import journal

_TRACKED_FILES = (".gitignore", "config.json", "baseline.json", "database-baseline.json", "curation.json")
_GITIGNORE_CONTENT = "".join(["*\n", *(f"!{name}\n" for name in _TRACKED_FILES)]).encode()

_AOCI_LOCK_FILE = ".aoci/lock"
_AOCI_LOCK_TIMEOUT_SECONDS = 10
_AOCI_LOCK_STALE_SECONDS = 60
_LOCK_TOKEN = "backstory"


@contextmanager
def lock_for_writing(root: Path, *, drop_conflicting: bool = False) -> Iterator[None]:
    """Acquire the write lock and publish any interrupted write.

    Raise `WriteConflictError` if its files have changed since, unless `drop_conflicting` discards it.
    """
    with file_lock(safe_join(ensure_local_directory(root), "write.lock")), _acquire_aoci_lock(root):
        if not (gitignore_path := safe_join(root, GITIGNORE_FILE)).exists():
            write_atomic(gitignore_path, _GITIGNORE_CONTENT)
        try:
            _publish_steps(root, list(journal.read_pending_steps(root) or ()))
        except WriteConflictError:
            if not drop_conflicting:
                raise
            _publish_steps(root, [])
        yield


def commit_files(root: Path, before: Mapping[str, bytes | None], after: Mapping[str, bytes]) -> list[str]:
    """Write `after` if the files still hold `before`; return the changed names. Requires the write lock."""
    changes = {name: data for name, data in after.items() if data != before.get(name)}
    if not changes:
        return []
    for name, data in changes.items():
        check_file_size(name, len(data))
    steps = [
        journal.JournalStep(
            name, journal.hash_file_state(before.get(name)), journal.hash_file_state(changes[name])
        )
        for name in sorted(changes, key=journal.PUBLISH_ORDER.index)
    ]
    safe_join(root, PENDING_DIRECTORY).mkdir(exist_ok=True)
    try:
        for step in steps:
            write_atomic(
                root / step.staged_path, changes[step.name], mode=_get_file_mode(safe_join(root, step.name))
            )
        for step in steps:
            if read_index_file(root, step.name) != before.get(step.name):
                raise WriteConflictError(
                    f"{step.name} changed during the write, so nothing was written.", "Try again."
                )
        write_atomic(root / JOURNAL_FILE, journal.encode_journal(steps))
    except Exception:
        _publish_steps(root, [])
        raise
    _fsync_directory(root / PENDING_DIRECTORY)
    _publish_steps(root, steps)
    return [step.name for step in steps]


def _publish_steps(root: Path, steps: list[journal.JournalStep]) -> None:
    """Rename the staged files into place, then delete the journal and any other staged file."""
    targets = [safe_join(root, step.name) for step in steps]
    for step, target in zip(steps, targets, strict=True):
        os.replace(root / step.staged_path, target)
    for directory in {target.parent for target in targets}:
        _fsync_directory(directory)
    with suppress(FileNotFoundError):
        safe_join(root, JOURNAL_FILE).unlink(missing_ok=True)
        for staged_file in list((root / PENDING_DIRECTORY).iterdir()):
            staged_file.unlink()


@contextmanager
def _acquire_aoci_lock(root: Path) -> Iterator[None]:
    """Take AOCI-CODE's lock file too. It outlives a killed holder; one with our token is always stale."""
    path = safe_join(root, _AOCI_LOCK_FILE)
    deadline = time.monotonic() + _AOCI_LOCK_TIMEOUT_SECONDS
    while True:
        with suppress(FileExistsError), path.open("x") as file:
            json.dump({"pid": os.getpid(), "token": _LOCK_TOKEN, "created_at": format_current_time()}, file)
            break
        with suppress(FileNotFoundError):
            lock_content, age_seconds = path.read_bytes(), time.time() - path.stat().st_mtime
            if _LOCK_TOKEN.encode() in lock_content or age_seconds > (
                _AOCI_LOCK_STALE_SECONDS if lock_content else 1
            ):
                path.unlink()
            elif time.monotonic() > deadline:
                raise BusyError(f"Another program is holding {path}.", "Try again when it has finished.")
            else:
                time.sleep(0.05)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def _get_file_mode(path: Path) -> int | None:
    return path.stat().st_mode & 0o777 if path.exists() else None


def _fsync_directory(directory: Path) -> None:
    """Make renames durable, on platforms that can fsync a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

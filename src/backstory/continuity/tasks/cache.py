"""Cache a value derived from each task, since reading two files for each of thousands takes seconds.

The caches are in the Git directory, where a clone cannot supply them, and are validated against the metadata
of each task's files. They hold only redacted text.
"""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.continuity.storage import layout
from backstory.continuity.storage.encoding import hash_value
from backstory.continuity.storage.fragments import get_log_name
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.event_log import TaskEventLog, get_task_id
from backstory.core.files import PRIVATE_FILE_MODE, write_atomic
from backstory.core.secret_rules.version import RULES_VERSION

_MIN_CACHED_TASKS = 200


class _CacheEntry[T](Struct, array_like=True, gc=False):
    stat_signature: list[int]
    value: T


class TaskCache[T]:
    """`values` holds the cached values that are still valid, and `uncached_logs` the other tasks."""

    def __init__(self, store: RecordStore, value_type: type[T]) -> None:
        self._store, self._value_type = store, value_type
        # A retraction removes the copies of its text from other tasks.
        self._version = RULES_VERSION, sorted(store.reviews.retracted_ids)
        self._stat_signatures = _get_stat_signatures(
            store
        )  # before reading, so that a later write invalidates
        entries = self._read_entries()
        self._stored_count = len(entries)
        self.values: dict[str, T] = {}  # by file stem
        self.uncached_logs: list[TaskEventLog] = []
        for file_stem, stat_signature in sorted(self._stat_signatures.items()):
            entry = entries.get(file_stem)
            if entry and entry.stat_signature == stat_signature:
                self.values[file_stem] = entry.value
            elif (task_log := TaskEventLog(store, file_stem)).exists:
                self.uncached_logs.append(task_log)

    def add_values(self, task_logs: list[TaskEventLog], values: list[T]) -> None:
        """Add one value for each of `task_logs`, and write the cache if it has changed."""
        self.values.update(zip((task_log.file_stem for task_log in task_logs), values, strict=True))
        if (values or len(self.values) != self._stored_count) and not self._store.damaged_files:
            self._write_entries()

    def _get_path(self) -> Path | None:
        checkout, name = self._store.checkout, hash_value([repr(self._store.root), self._value_type.__name__])
        return checkout and checkout.common_dir / layout.TASK_CACHES / name

    def _read_entries(self) -> dict[str, _CacheEntry[T]]:
        if path := self._get_path():
            file_type = tuple[tuple[int, list[str]], dict[str, _CacheEntry[self._value_type]]]  # type: ignore[name-defined]
            with suppress(OSError, msgspec.DecodeError):
                version, entries = msgspec.json.decode(path.read_bytes(), type=file_type)
                return entries if version == self._version else {}
        return {}

    def _write_entries(self) -> None:
        if path := self._get_path():
            with suppress(OSError, UnicodeEncodeError):  # a sandbox may forbid writing in the Git directory
                if len(self.values) < _MIN_CACHED_TASKS:
                    path.unlink(missing_ok=True)
                    return
                path.parent.mkdir(exist_ok=True)
                entries = {
                    stem: _CacheEntry(self._stat_signatures[stem], value)
                    for stem, value in self.values.items()
                }
                data = msgspec.json.encode((self._version, entries))
                write_atomic(path, data, mode=PRIVATE_FILE_MODE, durable=False)


def delete_task_caches(store: RecordStore) -> None:
    if store.checkout:
        import shutil  # it imports every compression module

        shutil.rmtree(store.checkout.common_dir / layout.TASK_CACHES, ignore_errors=True)


def _get_stat_signatures(store: RecordStore) -> dict[str, list[int]]:
    """Map each task's file stem to the sizes and times of its views, logs and fragments."""
    stat_signatures: dict[str, list[int]] = {}
    for directory in store.read_directories:
        for parent in (layout.TASKS, layout.FRAGMENTS):
            for name, status in directory.stat_files(parent):
                if task_id := get_task_id(get_log_name(name) if parent == layout.FRAGMENTS else name):
                    stat_signatures.setdefault(task_id, []).extend(
                        (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                    )
    return stat_signatures

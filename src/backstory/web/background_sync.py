"""Sync the archive in a background thread, so that no request waits for it."""

import time
from pathlib import Path
from threading import Lock, Thread

from msgspec import Struct

from backstory.app.archive import Archive
from backstory.app.browsing import get_revision
from backstory.web.error_pages import describe_error

_SYNC_WAIT_SECONDS = 0.4  # a longer sync reports its progress instead


class BackgroundSyncStatus(Struct):
    working: bool
    note: str  # the current activity, or why the archive is out of date
    fraction: float | None
    revision: str


class BackgroundSync:
    def __init__(self, root: Path) -> None:
        self._archive = Archive(root, progress=self._record_progress)
        self._lock = Lock()
        self._thread: Thread | None = None
        self._note = ""
        self._fraction: float | None = None

    def start(self) -> Thread:
        """Start a sync, unless one is running."""
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._note, self._fraction = "" if self._thread else "Looking for logs", None
                self._thread = Thread(target=self._sync_archive, daemon=True)  # an interrupted sync is safe
                self._thread.start()
            return self._thread

    def refresh(self) -> BackgroundSyncStatus:
        deadline = time.monotonic() + _SYNC_WAIT_SECONDS
        if self._thread:  # it may have scanned the logs before the latest write
            self._thread.join(_SYNC_WAIT_SECONDS)
        thread = self.start()
        thread.join(max(0, deadline - time.monotonic()))
        return BackgroundSyncStatus(
            thread.is_alive(), self._note, self._fraction, get_revision(self._archive)
        )

    def _record_progress(self, activity: str, done: int, total: int) -> None:
        self._note, self._fraction = activity, done / max(total, 1)

    def _sync_archive(self) -> None:
        try:
            self._archive.query_local(lambda _: None)  # a query syncs first
            self._note = self._archive.last_sync.sync_warning or ""
        except Exception as error:
            self._note = " ".join(describe_error(error)[1:])

"""Marker files for what a session was sent. Creation is atomic, so a hook installed twice fires once."""

import os
import time
from contextlib import suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

from backstory.core.config import get_store_root
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory

_MAX_MARKER_AGE_SECONDS = 30 * 86_400
_FILE_PREFIX = "file-"


class HookMarkers:
    """One session's markers. Without a `session_id` there are none, and every claim succeeds."""

    def __init__(self, session_id: str) -> None:
        self._directory = _get_markers_directory() / _hash_name(session_id) if session_id else None

    def has_file(self, agent_id: str, path: str) -> bool:
        return self._directory is not None and os.path.exists(
            self._directory / (_FILE_PREFIX + _hash_name(agent_id + path))
        )

    def claim_file(self, agent_id: str, path: str) -> bool:
        return self._claim_marker(_FILE_PREFIX + _hash_name(agent_id + path))

    def claim_text(self, agent_id: str, key: str) -> bool:
        """Like `claim_file`, but a compaction does not clear it."""
        return self._claim_marker(_hash_name(agent_id + key))

    def claim_event(self, event: str, interval_seconds: float) -> bool:
        """Return False if `event` was already claimed within `interval_seconds`."""
        if self._directory is None:
            return True
        names = (f"{_hash_name(event)}-{number}" for number in count())
        last_claimed_at = 0.0
        for name in names:
            try:
                last_claimed_at = os.stat(self._directory / name).st_mtime
            except OSError:
                break
        return abs(time.time() - last_claimed_at) > interval_seconds and self._claim_marker(name)

    def clear_files(self) -> None:
        for path in self._directory.glob(f"{_FILE_PREFIX}*") if self._directory else ():
            path.unlink(missing_ok=True)

    def _claim_marker(self, name: str) -> bool:
        if self._directory is None:
            return True
        with suppress(OSError):  # if the home is read-only, a duplicate reply is better than none
            directory = make_private_directory(self._directory)
            try:
                os.close(os.open(directory / name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, PRIVATE_FILE_MODE))
            except FileExistsError:
                return False
        return True


def delete_expired_markers() -> None:
    with suppress(OSError), os.scandir(_get_markers_directory()) as sessions:
        for session in sessions:
            if time.time() - session.stat().st_mtime > _MAX_MARKER_AGE_SECONDS:
                import shutil

                shutil.rmtree(session.path, ignore_errors=True)


def _get_markers_directory() -> Path:
    return get_store_root() / "locks" / "backstory-sessions"


def _hash_name(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:24]

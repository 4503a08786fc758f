"""The database of what has been read from each log. It outlives index generations, so a rebuild reads no log.

A row is written after the chunk files that it describes, and so may be committed at any time.
"""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from backstory.agents import EDITOR_ONLY_LOGS
from backstory.archive.indexing.generations import get_derived_directory
from backstory.archive.indexing.record_codec import decode_record, encode_record
from backstory.archive.model.reports import SkippedInput
from backstory.core.files import PRIVATE_FILE_MODE, build_sqlite_uri, make_private_directory
from backstory.core.secret_rules.version import RULES_VERSION

# Increment when cursors change, or when readers store more: every log that still exists is then read again.
_CURSOR_VERSION = 3
_SCHEMA = """
CREATE TABLE IF NOT EXISTS logs (
    path BLOB PRIMARY KEY, signature TEXT, size INTEGER, failed INTEGER, skips BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS cursors (session INTEGER PRIMARY KEY, path BLOB, cursor BLOB);
CREATE TABLE IF NOT EXISTS attempts (path BLOB PRIMARY KEY, count INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS settings (value TEXT);
"""


class SessionCursor(Struct):
    """The copy of a session's log that was read last, and the position where that read stopped."""

    path: bytes  # need not be UTF-8
    rank: int
    size: int
    version: str
    is_fallback: bool
    chunker_cursor: bytes  # opaque outside the chunker
    lacks_stored_turns: bool = False


def get_cursors_path(root: Path) -> Path:
    return get_derived_directory(root) / f"cursors-{_CURSOR_VERSION}.{RULES_VERSION}.db"


def delete_cursors(root: Path) -> None:
    """Delete the databases of all versions. Requires the writer lock."""
    for path in get_cursors_path(root).parent.glob("cursors-*"):
        path.unlink()


def clear_chunker_cursors(root: Path) -> None:
    """Erase the cursors' text, which includes titles and open commands. Requires the writer lock.

    The log signatures stay, so a log is read again, from its start, only when it changes.
    """
    with closing(LogCursors.open_for_writing(root, verify=True)) as cursors:
        cursors.clear_chunker_cursors()
    for path in get_cursors_path(root).parent.glob("cursors-*"):
        if path != get_cursors_path(root):
            path.unlink()


class LogCursors:
    def __init__(self, root: Path) -> None:
        """Open the existing database."""
        uri = build_sqlite_uri(get_cursors_path(root), "mode=rw")
        self._db = sqlite3.connect(uri, uri=True, timeout=30)

    @classmethod
    def open_for_writing(cls, root: Path, *, verify: bool) -> LogCursors:
        """Create the database if it is missing or, with `verify`, corrupt. Requires the writer lock."""
        path = get_cursors_path(root)
        if not path.exists() or (verify and not _passes_integrity_check(root)):
            delete_cursors(root)
            make_private_directory(path.parent)
            path.touch(PRIVATE_FILE_MODE)
        cursors = cls(root)
        # With spilling off, a writer takes no lock that blocks readers until it commits.
        cursors._db.executescript(
            f"PRAGMA cache_spill = OFF; PRAGMA synchronous = OFF; BEGIN; {_SCHEMA} COMMIT;"
        )
        return cursors

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def apply_settings(self, settings: str) -> None:
        """Reset all cursors if `settings` differs from the value that they were stored under."""
        if self._db.execute("SELECT value FROM settings").fetchone() != (settings,):
            self.reset_all_cursors()
            self._db.execute("DELETE FROM settings")
            self._db.execute("INSERT INTO settings VALUES (?)", (settings,))

    def get_log_signatures(self, *, with_failed: bool = True) -> dict[str, str]:
        rows = self._db.execute("SELECT path, signature FROM logs WHERE failed <= ?", (with_failed,))
        return {os.fsdecode(path): signature for path, signature in rows}

    def put_log(
        self, path: str, signature: str, size: int, skips: list[SkippedInput], *, failed: bool
    ) -> None:
        row = (os.fsencode(path), signature, size, failed, encode_record(skips))
        self._db.execute("REPLACE INTO logs VALUES (?, ?, ?, ?, ?)", row)

    def get_bytes_read(self, paths: Iterable[str]) -> int:
        query = "SELECT size FROM logs WHERE path = ?"
        return sum(size for path in paths for (size,) in self._db.execute(query, (os.fsencode(path),)))

    def delete_logs(self, paths: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM logs WHERE path = ?", ((os.fsencode(path),) for path in paths))

    def get_skipped_inputs(self, path: str | None = None) -> list[SkippedInput]:
        where, values = ("WHERE path = ?", (os.fsencode(path),)) if path else ("", ())
        rows = self._db.execute(f"SELECT skips FROM logs {where}", values)
        return [skip for (blob,) in rows for skip in decode_record(blob, list[SkippedInput])]

    def get_cursor(self, session_key: int) -> SessionCursor | None:
        row = self._db.execute("SELECT cursor FROM cursors WHERE session = ?", (session_key,)).fetchone()
        return decode_record(row[0], SessionCursor) if row else None

    def put_cursor(self, session_key: int, cursor: SessionCursor) -> None:
        row = (session_key, cursor.path, encode_record(cursor))
        self._db.execute("REPLACE INTO cursors VALUES (?, ?, ?)", row)
        self._db.execute("DELETE FROM attempts WHERE path = ?", (cursor.path,))

    def get_log_paths(self) -> dict[int, str]:
        """Return the log that each session was last read from, by session key."""
        return {key: os.fsdecode(path) for key, path in self._db.execute("SELECT session, path FROM cursors")}

    def has_transcript(self, session_key: int) -> bool:
        """Whether the host still has the log that it needs to resume the session."""
        cursor = self.get_cursor(session_key)
        if cursor is None or cursor.is_fallback:
            return False
        return not os.fsdecode(cursor.path).endswith(EDITOR_ONLY_LOGS) and os.path.exists(cursor.path)

    def reset_cursor(self, session_key: int) -> None:
        """Make the next sync read the session from the start."""
        query = "DELETE FROM cursors WHERE session = ? RETURNING path"
        self.delete_logs([os.fsdecode(path) for (path,) in self._db.execute(query, (session_key,))])

    def reset_all_cursors(self) -> None:
        self._db.execute("DELETE FROM cursors")
        self._db.execute("DELETE FROM logs")

    def clear_chunker_cursors(self) -> None:
        for session_key, blob in self._db.execute("SELECT session, cursor FROM cursors").fetchall():
            self.put_cursor(session_key, replace(decode_record(blob, SessionCursor), chunker_cursor=b""))
        self.commit()
        self._db.execute("VACUUM")  # free pages keep their old content

    def record_attempt(self, path: str) -> int:
        """Count a read that is about to start, and return the number of reads since the last progress."""
        query = (
            "INSERT INTO attempts VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        )
        [(count,)] = self._db.execute(query, (os.fsencode(path),))
        self.commit()  # the process may be killed during the read
        return int(count)


def _passes_integrity_check(root: Path) -> bool:
    try:
        with closing(sqlite3.connect(get_cursors_path(root))) as db:
            return bool(db.execute("PRAGMA quick_check").fetchone()[0] == "ok")
    except sqlite3.DatabaseError:
        return False

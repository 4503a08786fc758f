"""OpenCode's three storage formats behind one interface: JSON files, and the tables of versions 1 and 2."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from heapq import nlargest
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json
from backstory.archive.readers.jsonl import read_record
from backstory.archive.readers.sqlite_logs import list_tables, open_database, read_json_column

_MAX_ACTIVE_SESSIONS = 16
_VERSIONED_SESSION_TABLE = re.compile(r"session_v\d{1,3}")


class RevertPoint(Struct):
    message_id: str = field(name="messageID")
    part_id: str | None = field(default=None, name="partID")


class Timestamps(Struct):
    created: float = 0
    updated: float = 0


class OpenCodeSession(Struct):
    id: str
    directory: str = ""
    title: str = ""
    parent_id: str | None = field(default=None, name="parentID")
    time: Timestamps = field(default_factory=Timestamps)
    revert: RevertPoint | None = None
    fork_parent_id: str | None = None


class MessageRow(NamedTuple):
    created: int
    id: str
    type: str = ""  # only in version 2


class OpenCodeStorage(Protocol):
    def list_sessions(self) -> list[OpenCodeSession]: ...

    def list_fork_candidates(self) -> list[OpenCodeSession]:
        """Return the sessions that one of `list_sessions` may have been forked from, oldest first."""

    def get_session(self, session_id: str) -> OpenCodeSession | None: ...

    def get_version(self, session: OpenCodeSession) -> str:
        """Return a value that changes whenever the session's messages do."""

    def list_message_rows(self, session_id: str, limit: int = -1) -> list[MessageRow]: ...

    def read_message(self, session_id: str, message_id: str) -> bytes: ...

    def iter_parts(self, message_id: str) -> Iterator[bytes]: ...

    def get_parts_signature(self, message_id: str) -> str:
        """Return a value that changes whenever the message's content does."""


class _TableLayout(NamedTuple):
    session_table: str
    message_table: str
    part_table: str
    message_type_column: str
    message_order: str
    part_order: str


# Newest first. No other table is read: some hold credentials.
_TABLE_LAYOUTS = (
    _TableLayout("session_v2", "session_message", "session_part", "type", "seq", "ordinal"),
    _TableLayout("session", "message", "part", "''", "time_created, id", "time_created, id"),
)


class _TimedRecord(Struct):
    time: Timestamps = field(default_factory=Timestamps)


_SESSION_DECODER = Decoder(OpenCodeSession)
_REVERT_DECODER = Decoder(RevertPoint)
_TIMED_DECODER = Decoder(_TimedRecord)


@contextmanager
def open_storages(path: str) -> Iterator[tuple[list[OpenCodeStorage], dict[str, int]]]:
    """Yield the storages at `path`, and the row count of each non-empty session table of unknown layout."""
    if path.endswith(".json"):
        yield [_FileStorage(Path(path))], {}
        return
    with open_database(path, "OpenCode") as connection:
        tables = list_tables(connection)
        layouts = [layout for layout in _TABLE_LAYOUTS if layout.session_table in tables]
        unknown_tables = set(filter(_VERSIONED_SESSION_TABLE.fullmatch, tables))
        unknown_tables -= {layout.session_table for layout in layouts}
        if not layouts and not unknown_tables:
            raise ValueError("no OpenCode session table in it")
        row_counts = {
            table: row_count
            for table in sorted(unknown_tables)
            if (row_count := connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
        }
        yield [_DatabaseStorage(connection, layout, tables) for layout in layouts], row_counts


class _DatabaseStorage:
    def __init__(self, connection: sqlite3.Connection, layout: _TableLayout, tables: set[str]) -> None:
        self._connection, self._execute, self._layout = connection, connection.execute, layout
        self._has_parts = layout.part_table in tables

    @cached_property
    def _all_sessions(self) -> list[OpenCodeSession]:
        return self._select_sessions("ORDER BY time_created, id")

    @cached_property
    def _active_session_ids(self) -> set[str]:
        latest = nlargest(_MAX_ACTIVE_SESSIONS, self._all_sessions, key=lambda session: session.time.updated)
        return {session.id for session in latest}

    @cached_property
    def _session_columns(self) -> str:
        present = {row[1] for row in self._execute(f"PRAGMA table_info({self._layout.session_table})")}
        optional = [name if name in present else "NULL" for name in ("revert", "fork_session_id")]
        return ", ".join(["id, directory, title, parent_id, time_created, time_updated", *optional])

    def list_sessions(self) -> list[OpenCodeSession]:
        return self._all_sessions

    list_fork_candidates = list_sessions

    def get_session(self, session_id: str) -> OpenCodeSession | None:
        return next(iter(self._select_sessions("WHERE id = ?", session_id)), None)

    def _select_sessions(self, clause: str, *values: str) -> list[OpenCodeSession]:
        query = f"SELECT {self._session_columns} FROM {self._layout.session_table} {clause}"
        sessions = []
        for (
            session_id,
            directory,
            title,
            parent_id,
            created,
            updated,
            revert,
            fork_parent_id,
        ) in self._execute(query, values):
            times = Timestamps(created, updated)
            session = OpenCodeSession(
                session_id, directory or "", title or "", parent_id, times, None, fork_parent_id
            )
            if revert:
                with suppress(*RECORD_ERRORS):
                    session.revert = decode_json(_REVERT_DECODER, revert)
            sessions.append(session)
        return sessions

    def get_version(self, session: OpenCodeSession) -> str:
        # A prompt updates its session's row, so only a recent session can have changed without that.
        if session.id not in self._active_session_ids:
            query = f"SELECT count(*) FROM {self._layout.message_table} WHERE session_id = ?"
            return str(self._execute(query, [session.id]).fetchone())
        return self._get_signature("session_id", "session_id", session.id)

    def get_parts_signature(self, message_id: str) -> str:
        return self._get_signature("id", "message_id", message_id)

    def _get_signature(self, message_column: str, part_column: str, value: str) -> str:
        columns = {self._layout.message_table: message_column}
        columns |= {self._layout.part_table: part_column} if self._has_parts else {}
        query = "SELECT count(*), sum(time_updated) FROM {} WHERE {} = ?"
        return str([self._execute(query.format(*item), [value]).fetchone() for item in columns.items()])

    def list_message_rows(self, session_id: str, limit: int = -1) -> list[MessageRow]:
        layout = self._layout
        query = (
            f"SELECT time_created, id, {layout.message_type_column} FROM {layout.message_table}"
            f" WHERE session_id = ? ORDER BY {layout.message_order} LIMIT ?"
        )
        return [MessageRow(*row) for row in self._execute(query, [session_id, limit])]

    def read_message(self, session_id: str, message_id: str) -> bytes:
        table = self._layout.message_table
        [rowid] = self._execute(f"SELECT rowid FROM {table} WHERE id = ?", [message_id]).fetchone()
        return read_json_column(self._connection, table, "data", rowid)

    def iter_parts(self, message_id: str) -> Iterator[bytes]:
        table = self._layout.part_table
        query = f"SELECT rowid FROM {table} WHERE message_id = ? ORDER BY {self._layout.part_order}"
        for (rowid,) in self._execute(query, [message_id]).fetchall() if self._has_parts else ():
            yield read_json_column(self._connection, table, "data", rowid)


class _FileStorage:
    def __init__(self, session_path: Path) -> None:
        self._session_path = session_path
        self._root = session_path.parents[2]

    def list_sessions(self) -> list[OpenCodeSession]:
        return [self.get_session(self._session_path.stem)]

    def get_session(self, session_id: str) -> OpenCodeSession:
        return decode_json(_SESSION_DECODER, _read_file(self._session_path))

    def list_fork_candidates(self) -> list[OpenCodeSession]:
        sessions = []
        for path in self._session_path.parent.glob("*.json"):
            with suppress(OSError, *RECORD_ERRORS):
                sessions.append(decode_json(_SESSION_DECODER, _read_file(path)))
        return sorted(sessions, key=lambda session: session.time.created)

    def get_version(self, session: OpenCodeSession) -> str:
        rows = self.list_message_rows(session.id)
        return f"{len(rows)} {[self.get_parts_signature(row.id) for row in rows[-2:]]}"

    def list_message_rows(self, session_id: str, limit: int = -1) -> list[MessageRow]:
        rows, created = [], 0
        for path in sorted((self._root / "message" / session_id).glob("*.json")):
            # A malformed message keeps its position, and is reported when it is read.
            with suppress(OSError, *RECORD_ERRORS):
                created = int(decode_json(_TIMED_DECODER, _read_file(path)).time.created)
            rows.append(MessageRow(created, path.stem))
        return sorted(rows)[: limit if limit >= 0 else None]

    def read_message(self, session_id: str, message_id: str) -> bytes:
        return _read_file(self._root / "message" / session_id / f"{message_id}.json")

    def iter_parts(self, message_id: str) -> Iterator[bytes]:
        return map(_read_file, self._list_part_files(message_id))

    def get_parts_signature(self, message_id: str) -> str:
        return str(
            [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, self._list_part_files(message_id))]
        )

    def _list_part_files(self, message_id: str) -> list[Path]:
        return sorted((self._root / "part" / message_id).glob("*.json"))


def _read_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return read_record(file.read)

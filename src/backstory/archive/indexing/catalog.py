"""The SQLite part of the derived data: the stored chunks and the sessions that they form."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.indexing.record_codec import decode_record, encode_record
from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity
from backstory.archive.model.summaries import ChunkSummary, SessionSummary
from backstory.core.files import build_sqlite_uri
from backstory.core.text import strip_control_characters

_SCHEMA = """
CREATE TABLE metadata (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, session INTEGER, path TEXT, signature TEXT, size INTEGER, ignored INTEGER,
    project TEXT, repository TEXT, agent TEXT, date TEXT, messages INTEGER, first_key TEXT, summary BLOB);
CREATE INDEX chunks_by_session ON chunks (session);
CREATE INDEX chunks_by_first_key ON chunks (first_key);
CREATE INDEX chunks_by_project ON chunks (project, agent, date, messages, ignored);
CREATE INDEX chunks_by_repository ON chunks (repository, session);
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY, session_id TEXT, parent_id TEXT, updated_at TEXT, passages INTEGER, summary BLOB);
CREATE INDEX sessions_by_name ON sessions (session_id);
CREATE INDEX sessions_by_parent ON sessions (parent_id);
CREATE INDEX sessions_by_time ON sessions (updated_at);
CREATE TABLE worktrees (root TEXT PRIMARY KEY, project TEXT, repository TEXT) WITHOUT ROWID;
"""
_IN_REPOSITORIES = "repository IN (SELECT value FROM json_each(?))"


class ChunkRow(Struct, gc=False):
    path: str
    stat_signature: str
    ignored: bool


class Catalog:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        uri = build_sqlite_uri(path, "mode=rwc" if create else "mode=rw")
        self._db = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
        # With spilling off, a writer takes no lock that blocks readers until it commits.
        self._db.execute("PRAGMA cache_spill = OFF")
        if create:
            self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()

    def passes_integrity_check(self) -> bool:
        return bool(self._db.execute("PRAGMA quick_check").fetchone()[0] == "ok")

    def get_metadata(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT name, value FROM metadata"))

    def set_metadata(self, **metadata: str) -> None:
        self._db.executemany("REPLACE INTO metadata VALUES (?, ?)", metadata.items())

    # Chunks

    def get_chunk_rows(self) -> list[ChunkRow]:
        return [ChunkRow(*row) for row in self._db.execute("SELECT path, signature, ignored FROM chunks")]

    def put_chunk(self, summary: ChunkSummary, stat_signature: str, size: int, *, ignored: bool) -> None:
        meta = summary.meta
        row = (summary.id, summary.session_key, summary.path, stat_signature, size, ignored, meta.project)
        rest = (meta.repository, meta.agent, meta.date, summary.message_count, meta.first_key or None)
        values = (*row, *rest, encode_record(summary))
        self._db.execute(f"REPLACE INTO chunks VALUES ({', '.join('?' * len(values))})", values)
        if meta.worktree and meta.project != NO_PROJECT:
            self._db.execute(
                "REPLACE INTO worktrees VALUES (?, ?, ?)", (meta.worktree, meta.project, meta.repository)
            )

    def delete_chunk(self, chunk_id: int) -> None:
        self._db.execute("DELETE FROM chunks WHERE id = ?", (chunk_id,))

    def get_chunk_summary(self, chunk_id: int) -> ChunkSummary | None:
        return next(iter(self._query_chunk_summaries("id = ?", chunk_id)), None)

    def get_chunk_summaries(self, session_key: int, *, with_ignored: bool = False) -> list[ChunkSummary]:
        return self._query_chunk_summaries("session = ? AND ignored <= ?", session_key, with_ignored)

    def has_chunks(self, session_key: int) -> bool:
        return bool(self._db.execute("SELECT 1 FROM chunks WHERE session = ?", (session_key,)).fetchone())

    def get_all_chunk_summaries(self) -> list[ChunkSummary]:
        """Include ignored chunks."""
        return self._query_chunk_summaries("TRUE")

    def get_repositories(self) -> list[str]:
        return [row[0] for row in self._db.execute("SELECT DISTINCT repository FROM chunks")]

    def get_repository_chunk_summaries(self, repositories: Sequence[str]) -> list[ChunkSummary]:
        """Include ignored chunks."""
        return self._query_chunk_summaries(_IN_REPOSITORIES, msgspec.json.encode(repositories).decode())

    def find_repository_sessions(self, repositories: Sequence[str]) -> set[int]:
        query = f"SELECT DISTINCT session FROM chunks WHERE {_IN_REPOSITORIES}"
        return {row[0] for row in self._db.execute(query, (msgspec.json.encode(repositories).decode(),))}

    def find_sessions_by_first_key(self, first_key: str) -> set[int]:
        return {
            row[0] for row in self._db.execute("SELECT session FROM chunks WHERE first_key = ?", (first_key,))
        }

    def get_first_keys(self, session_key: int) -> set[str]:
        query = "SELECT DISTINCT first_key FROM chunks WHERE session = ? AND first_key IS NOT NULL"
        return {row[0] for row in self._db.execute(query, (session_key,))}

    def get_known_worktrees(self) -> dict[str, RepositoryIdentity]:
        rows = self._db.execute("SELECT root, project, repository FROM worktrees")
        return {root: RepositoryIdentity(project, repository, root) for root, project, repository in rows}

    def count_messages_by_date(self, project: str, agent: str) -> dict[str, int]:
        query = """SELECT date, sum(messages) FROM chunks
                   WHERE project = ? AND agent = ? AND NOT ignored GROUP BY date"""
        return dict(self._db.execute(query, (project, agent)))

    def get_disk_usage(self) -> list[tuple[str, int, int, int]]:
        """Return each project's session count, chunk count and bytes, largest first."""
        query = """SELECT min(project), count(DISTINCT session), count(*), sum(size) FROM chunks
                   WHERE NOT ignored GROUP BY lower(project) ORDER BY 4 DESC"""
        return self._db.execute(query).fetchall()

    def _query_chunk_summaries(self, where: str, *values: object) -> list[ChunkSummary]:
        rows = self._db.execute(f"SELECT summary FROM chunks WHERE {where}", values)
        return [decode_record(blob, ChunkSummary) for (blob,) in rows]

    # Sessions

    def put_session_summary(self, session_key: int, summary: SessionSummary | None) -> None:
        if summary is None:
            self._db.execute("DELETE FROM sessions WHERE id = ?", (session_key,))
        else:
            session = summary.session
            row = (
                session_key,
                session.session_id,
                session.parent_id,
                session.updated_at,
                summary.passage_count,
            )
            self._db.execute(
                "REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)", (*row, encode_record(summary))
            )

    def get_session_summary(self, session_key: int) -> SessionSummary | None:
        row = self._db.execute("SELECT summary FROM sessions WHERE id = ?", (session_key,)).fetchone()
        return decode_record(row[0], SessionSummary) if row else None

    def get_newest_session_keys(self, limit: int = -1) -> list[int]:
        query = "SELECT id FROM sessions ORDER BY updated_at DESC, id DESC LIMIT ?"
        return [row[0] for row in self._db.execute(query, (limit,))]

    def find_sessions_by_prefix(self, prefix: str) -> list[tuple[int, str]]:
        query = "SELECT id, session_id FROM sessions WHERE session_id BETWEEN ? AND ? ORDER BY session_id"
        prefix = strip_control_characters(prefix)
        return self._db.execute(query, (prefix, prefix + "\U0010ffff")).fetchall()

    def get_child_keys(self, session_id: str) -> list[int]:
        query = "SELECT id FROM sessions WHERE parent_id = ? ORDER BY updated_at"
        return [row[0] for row in self._db.execute(query, (session_id,))]

    def get_passage_counts(self, session_keys: Sequence[int]) -> dict[int, int]:
        query = "SELECT id, passages FROM sessions WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(query, (msgspec.json.encode(session_keys).decode(),)))

"""Decides which sessions a sync reads, from which copy of their log, and in which order."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from msgspec import Struct

from backstory.agents import DUPLICATE_ID_SEPARATOR
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.log_cursors import LogCursors, SessionCursor
from backstory.archive.ingest.earlier_logs import adopt_earlier_logs
from backstory.archive.ingest.read_job import describe_failure
from backstory.archive.ingest.session_writer import StoredSessionState
from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.events import LogSource
from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity, is_within
from backstory.archive.model.repository_resolver import RepositoryResolver
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.readers.discovery import LogFile
from backstory.archive.readers.registry import get_reader
from backstory.core.redaction import sanitize_text
from backstory.core.text import strip_control_characters


class SessionTask(Struct):
    session_key: int
    source: LogSource  # with the ids to store
    host_ids: tuple[str, str]  # the session's and its parent's, as in the log
    log: LogFile
    log_modified_ns: int
    cursor: SessionCursor | None
    is_done: bool = False

    @property
    def is_same_log(self) -> bool:
        return self.cursor is not None and self.cursor.path == os.fsencode(self.source.path)

    @property
    def deletes_undone_turns(self) -> bool:
        """Whether the log is a database, where an undo deletes rows, and has never been an older copy."""
        source, cursor = self.source, self.cursor
        if not (cursor and self.is_same_log and source.version) or source.is_fallback:
            return False
        return source.rank >= cursor.rank and not cursor.lacks_stored_turns

    @property
    def is_duplicate_log(self) -> bool:
        """Whether the session was last read from another existing copy of the same or a higher rank."""
        cursor = self.cursor
        return bool(
            cursor
            and not self.is_same_log
            and self.source.rank <= cursor.rank
            and os.path.exists(cursor.path)
        )

    @property
    def parent_key(self) -> int | None:
        """The key of the session whose history this fork copied."""
        return compute_stable_id(self.source.agent, self.source.parent_id) if self.source.forked else None


class SyncPlan:
    def __init__(self, catalog: Catalog, cursors: LogCursors, resolver: RepositoryResolver) -> None:
        self._catalog, self._cursors, self._resolver = catalog, cursors, resolver
        self.tasks: dict[int, SessionTask] = {}
        self.examined_logs: list[LogFile] = []
        self.failures: dict[str, str] = {}
        self.empty_logs: list[str] = []  # logs that have bytes but no session
        self.reopened_paths: set[str] = set()  # logs to read in another pass
        self.postponed_paths: set[str] = set()  # further copies of a session's log, for another pass
        self._unexamined_paths: set[str] = set()

    def examine_logs(self, logs: list[LogFile], deadline: float | None) -> None:
        sources_with_logs: list[tuple[LogSource, LogFile]] = []
        for log in logs:
            if deadline and self.examined_logs and time.time() > deadline:
                self._unexamined_paths = {log.path for log in logs[len(self.examined_logs) :]}
                break
            self.examined_logs.append(log)
            try:
                sources = list(get_reader(log.agent).list_sources(log.path))
            except Exception as error:  # an error in one log must not stop the others
                self.failures[log.path] = describe_failure(error)
                continue
            sources_with_logs += [(source, log) for source in sources]
            if log.size and not sources and not log.is_fallback:
                self.empty_logs.append(log.path)
        for source, log in sorted(sources_with_logs, key=lambda pair: pair[0].started_at):
            self._add_source(source, log)
        self._resolve_hashed_directories()
        adopt_earlier_logs(
            self._resolver, [(task.source, task.log_modified_ns) for task in self.tasks.values()]
        )

    def reopen_forks(self, parent: SessionTask) -> None:
        """Schedule the forks of `parent` again: a fork stores only the messages that its parent lacks."""
        for child_key in self._catalog.get_child_keys(parent.source.session_id):
            cursor = self._cursors.get_cursor(child_key)
            if cursor and any(chunk.meta.forked for chunk in self._get_native_chunks(child_key)):
                self._cursors.reset_cursor(child_key)
                if (task := self.tasks.get(child_key)) and not task.is_done:
                    task.cursor = None
                else:
                    self.reopened_paths.add(os.fsdecode(cursor.path))

    def iter_batches(self) -> Iterator[list[SessionTask]]:
        """Yield groups that can be read in parallel. A fork comes after its parent."""
        pending_tasks = dict(self.tasks)
        while pending_tasks:
            families: dict[str, list[SessionTask]] = {}
            for task in pending_tasks.values():
                if task.parent_key not in pending_tasks:
                    families.setdefault(task.source.first_key or str(task.session_key), []).append(task)
            batch = [
                family[0] if len(family) == 1 else min(family, key=_get_age_order)
                for family in families.values()
            ]
            if not batch:  # logs name each other as parent
                yield [pending_tasks.pop(next(iter(pending_tasks)))]
                continue
            for task in batch:
                del pending_tasks[task.session_key]
            yield [task for task in batch if not self._is_waiting_for_parent(task)]

    def get_stored_state(self, task: SessionTask) -> StoredSessionState:
        chunks = [
            chunk for chunk in self._get_native_chunks(task.session_key) if not chunk.meta.is_superseded
        ]
        identities = {}
        for meta in (
            chunk.meta for chunk in chunks if chunk.meta.repository and chunk.meta.project != NO_PROJECT
        ):
            is_symlinked = meta.number == 1 and not is_within(meta.cwd, meta.worktree)
            for directory in (meta.worktree, meta.cwd) if is_symlinked else (meta.worktree,):
                identities[directory] = RepositoryIdentity(meta.project, meta.repository, meta.worktree)
        return StoredSessionState(
            [(chunk.meta.number, chunk.path) for chunk in chunks],
            identities,
            self._get_related_chunk_paths(task),
        )

    def _get_native_chunks(self, session_key: int) -> list[ChunkSummary]:
        return [
            chunk
            for chunk in self._catalog.get_chunk_summaries(session_key, with_ignored=True)
            if chunk.is_native
        ]

    def _add_source(self, source: LogSource, log: LogFile) -> None:
        source.cwd = strip_control_characters(source.cwd)
        source.first_key = strip_control_characters(source.first_key)
        host_ids = source.session_id, source.parent_id
        source.session_id, source.parent_id = map(_sanitize_id, host_ids)
        if source.first_key and not source.version:
            source.session_id = self._get_unique_session_id(source)
        if source.remote:
            self._resolver.add_recorded_remote(source.cwd, source.remote)
        session_key = compute_stable_id(source.agent, source.session_id)
        cursor = self._cursors.get_cursor(session_key)
        task = SessionTask(session_key, source, host_ids, log, get_modified_ns(log), cursor)
        if self._is_already_stored(task):
            return
        if duplicate := self.tasks.get(session_key):
            task, duplicate = sorted((duplicate, task), key=_get_copy_priority, reverse=True)
            if duplicate.source.rank == task.source.rank and not source.version:
                self.postponed_paths.add(duplicate.log.path)
        self.tasks[session_key] = task

    def _is_already_stored(self, task: SessionTask) -> bool:
        source, cursor = task.source, task.cursor
        if cursor and task.is_same_log:
            return bool(source.version) and source.version == cursor.version
        if source.is_fallback:
            return self._catalog.has_chunks(task.session_key)
        if not (cursor and task.is_duplicate_log):
            return False
        if source.version or source.rank < cursor.rank:
            return _get_copy_priority(task) <= (cursor.rank, cursor.size)
        return task.log.size == cursor.size  # a smaller copy may be a rotated log with newer turns

    def _get_unique_session_id(self, source: LogSource) -> str:
        """Return a suffixed id if another conversation has the same one, as when a script reuses an id."""
        suffixed_id = _add_hash_suffix(source.session_id, source.first_key)
        is_stored = self._catalog.get_first_keys(compute_stable_id(source.agent, suffixed_id))
        return suffixed_id if is_stored or self._is_id_taken(source) else source.session_id

    def _is_id_taken(self, source: LogSource) -> bool:
        session_key = compute_stable_id(source.agent, source.session_id)
        cursor, duplicate = self._cursors.get_cursor(session_key), self.tasks.get(session_key)
        first_keys = self._catalog.get_first_keys(session_key)
        if not first_keys:
            return duplicate is not None and duplicate.source.first_key not in ("", source.first_key)
        if source.first_key in first_keys or (cursor and cursor.path == os.fsencode(source.path)):
            return False
        # A log that was truncated at its start also has another first key.
        chunks = [
            chunk
            for chunk in self._get_native_chunks(session_key)
            if is_within(source.cwd, chunk.meta.worktree)
        ]
        overlaps = any(chunk.first_at <= source.started_at <= chunk.last_at for chunk in chunks)
        return not chunks or (bool(cursor or duplicate) and not overlaps)

    def _resolve_hashed_directories(self) -> None:
        sources = [task.source for task in self.tasks.values()]
        if unresolved_sources := [source for source in sources if source.cwd_sha256 and not source.cwd]:
            directories = (
                {source.cwd for source in sources}
                | self._catalog.get_known_worktrees().keys()
                | {os.getcwd()}
            )
            by_hash = {sha256(os.fsencode(directory)).hexdigest(): directory for directory in directories}
            for source in unresolved_sources:
                source.cwd = by_hash.get(source.cwd_sha256, "")

    def _is_waiting_for_parent(self, task: SessionTask) -> bool:
        """Whether the sync timed out before the turns that a new fork copied were known to be stored."""
        if task.parent_key is None or (task.cursor and task.cursor.chunker_cursor):
            return False
        if parent := self.tasks.get(task.parent_key):
            return not parent.is_done
        cursor = self._cursors.get_cursor(task.parent_key)
        return os.fsdecode(cursor.path) in self._unexamined_paths if cursor else bool(self._unexamined_paths)

    def _get_related_chunk_paths(self, task: SessionTask) -> list[str]:
        first_key = task.source.first_key
        pending_keys = self._catalog.find_sessions_by_first_key(first_key) if first_key else set()
        pending_keys |= {task.parent_key} if task.parent_key else set()
        if pending_keys <= {task.session_key}:
            return []
        visited_keys, paths = self._get_subtree_keys(task.session_key, task.source.session_id), []
        while pending_keys := pending_keys - visited_keys:
            visited_keys.add(session_key := pending_keys.pop())
            for chunk in self._get_native_chunks(session_key):
                if chunk.meta.agent == task.source.agent:
                    paths.append(chunk.path)
                    if chunk.meta.forked:
                        pending_keys.add(compute_stable_id(chunk.meta.agent, chunk.meta.parent_id))
        return paths

    def _get_subtree_keys(self, session_key: int, session_id: str) -> set[int]:
        """Return `session_key` and the keys of all its forks and sub-agents, recursively."""
        subtree_keys, pending_ids = {session_key}, [session_id]
        while pending_ids:
            for child_key in set(self._catalog.get_child_keys(pending_ids.pop())) - subtree_keys:
                subtree_keys.add(child_key)
                pending_ids += {chunk.meta.session_id for chunk in self._get_native_chunks(child_key)}
        return subtree_keys


def get_modified_ns(log: LogFile) -> int:
    with suppress(OSError):
        return os.stat(log.path).st_mtime_ns
    return 0


def _sanitize_id(host_id: str) -> str:
    """Suffix a redacted id with a short hash, so that two sessions never share one marker."""
    printable_id, sanitized_id = strip_control_characters(host_id), sanitize_text(host_id)
    return sanitized_id if sanitized_id == printable_id else _add_hash_suffix(sanitized_id, host_id)


def _add_hash_suffix(session_id: str, value: str) -> str:
    return f"{session_id}{DUPLICATE_ID_SEPARATOR}{compute_stable_id(value) & 0xFFFFFF:06x}"


def _get_copy_priority(task: SessionTask) -> tuple[int, int]:
    return task.source.rank, task.log.size


def _get_age_order(task: SessionTask) -> tuple[bool, str, int]:
    return task.source.forked, task.source.started_at, task.log_modified_ns

"""Keeps the catalog, the search index and `index.json` consistent with the chunk files."""

import time
from contextlib import suppress
from pathlib import Path

from backstory.archive.indexing.aicx_totals import update_totals
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.change_detection import get_totals_signature
from backstory.archive.indexing.documents import IndexDocument
from backstory.archive.indexing.generations import get_unfinished_marker_path
from backstory.archive.indexing.log_cursors import LogCursors
from backstory.archive.indexing.tantivy_engine import SearchIndex, SearchIndexWriter
from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.summaries import summarize_session
from backstory.archive.storage.ignore_rules import IgnoreRules
from backstory.archive.storage.legacy_discovery import is_legacy_path
from backstory.core.cpu import get_cpu_count
from backstory.core.errors import BusyError
from backstory.core.files import PRIVATE_FILE_MODE
from backstory.core.locks import file_lock

_MIN_COMMIT_INTERVAL_SECONDS = 3
_MAX_UNMERGED_SEGMENTS = 24


class Indexer:
    """Requires the writer lock. Every step is idempotent, so the next sync recovers from a kill."""

    def __init__(self, root: Path, generation: Path, cursors: LogCursors) -> None:
        self.root, self.cursors = root, cursors
        self.catalog = Catalog(generation / "catalog.db")
        self.ignore_rules = IgnoreRules(root)
        self._index = SearchIndex(generation / "index")
        self._marker = get_unfinished_marker_path(generation)
        self._writer: SearchIndexWriter | None = None
        self._changed_sessions: set[int] = set()
        self._changed_totals: set[tuple[str, str]] = set()
        self._started_at = self._committed_at = time.monotonic()
        self.was_interrupted = self._marker.exists()

    def begin_update(self) -> None:
        """Call this before any chunk file is changed."""
        self._marker.touch(PRIVATE_FILE_MODE)

    def add_chunk(self, document: IndexDocument) -> None:
        summary = document.summary
        ignored = self.ignore_rules.is_ignored(summary.path)
        self.remove_chunk(summary.path)
        self.catalog.put_chunk(summary, document.stat_signature, document.size_bytes, ignored=ignored)
        self._changed_sessions.add(summary.session_key)
        if not ignored:
            self._open_writer().add_chunk(document)
            if not is_legacy_path(summary.path):
                self._changed_totals.add((summary.meta.project, summary.meta.agent))

    def remove_chunk(self, path: str) -> None:
        chunk_id = compute_stable_id(path)
        summary = self.catalog.get_chunk_summary(chunk_id)
        if summary:
            self.catalog.delete_chunk(chunk_id)
            self._changed_sessions.add(summary.session_key)
        if summary or self.was_interrupted:  # the search index is committed first, so it can be ahead
            self._open_writer().remove_chunk(chunk_id)

    def apply_changes(self, written: list[IndexDocument], removed_paths: list[str]) -> None:
        for document in written:
            self.add_chunk(document)
        for path in removed_paths:
            self.remove_chunk(path)

    def refresh_session(self, session_key: int) -> None:
        """Summarize the session again at the next commit, because its log has appeared or was deleted."""
        self._changed_sessions.add(session_key)

    def commit_if_due(self) -> None:
        """Commit at doubling intervals: readers see early results, and a long sync writes few segments."""
        interval = max(_MIN_COMMIT_INTERVAL_SECONDS, self._committed_at - self._started_at)
        if time.monotonic() - self._committed_at > interval:
            self.commit()

    def commit(self) -> None:
        for session_key in self._changed_sessions:
            self._update_session_summary(session_key)
        if self._writer and self._changed_sessions:
            self._writer.commit()
        if self._changed_totals:
            self._update_totals()
        self.catalog.commit()
        self.cursors.commit()
        self._changed_sessions.clear()
        self._committed_at = time.monotonic()

    def finish_update(self, *, skip_merge: bool = False) -> None:
        """Commit, and record that the indexes hold every chunk."""
        self.commit()
        self._marker.unlink(missing_ok=True)
        if self._writer:
            self._writer.close(
                merge=not skip_merge or self._index.get_snapshot().segment_count > _MAX_UNMERGED_SEGMENTS
            )
            self._writer = None

    def close(self) -> None:
        if self._writer:
            self._writer.close(merge=False)
        self.catalog.close()

    def _update_session_summary(self, session_key: int) -> None:
        chunks = self.catalog.get_chunk_summaries(session_key)
        summary = summarize_session(chunks)
        if (
            summary
            and any(chunk.is_native for chunk in chunks)
            and not self.cursors.has_transcript(session_key)
        ):
            summary.session.reopen = None
        self.catalog.put_session_summary(session_key, summary)

    def _update_totals(self) -> None:
        aicx_lock_path = self.root / "locks" / "index.lock"
        with suppress(BusyError), file_lock(aicx_lock_path, timeout_seconds=1):
            # If aicx has written since the last check, keep the old signature so that its chunks are indexed.
            is_unchanged = self.catalog.get_metadata().get("totals") == get_totals_signature(self.root)
            update_totals(self.root, self.catalog, self._changed_totals)
            self._changed_totals.clear()
            if is_unchanged:
                self.catalog.set_metadata(totals=get_totals_signature(self.root))

    def _open_writer(self) -> SearchIndexWriter:
        self._writer = self._writer or self._index.open_writer(threads=min(4, get_cpu_count() // 4 + 1))
        return self._writer

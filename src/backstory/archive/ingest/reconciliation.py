"""Brings the indexes in line with the chunk files."""

from collections.abc import Callable, Iterator

from backstory.archive.indexing.indexer import Indexer
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_runner import JobRunner
from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.reports import SyncReport
from backstory.archive.storage.chunk_files import iter_chunk_paths, stat_chunk

_CHUNKS_PER_JOB = 50
_CHUNKS_PER_TIMED_JOB = 10  # the deadline is checked between jobs
_TYPICAL_CHUNK_BYTES = 20_000


class ChunkReconciler:
    def __init__(self, indexer: Indexer, context: JobContext) -> None:
        self._indexer, self._catalog, self._context = indexer, indexer.catalog, context
        self._stale_paths: set[str] = set()

    def find_reassigned_chunks(self) -> None:
        from backstory.archive.ingest.index_job import get_reassigned_meta

        self._stale_paths |= {
            summary.path
            for summary in self._catalog.get_all_chunk_summaries()
            if summary.is_intact and get_reassigned_meta(summary.meta, self._context.resolver)
        }

    def reconcile_chunks(
        self, runner: JobRunner, report: SyncReport, show_progress: Callable[[int, int], None]
    ) -> None:
        """Index the chunk files that differ from the catalog. Set `report.indexing` on timeout."""
        indexer = self._indexer
        missing_paths = self._find_changed_chunks()
        if not self._stale_paths and not missing_paths:
            return
        from backstory.archive.ingest.index_job import IndexJob

        indexer.begin_update()
        for path in missing_paths:
            if (summary := self._catalog.get_chunk_summary(compute_stable_id(path))) and summary.is_native:
                indexer.cursors.reset_cursor(summary.session_key)
            indexer.remove_chunk(path)
        # File names start with the date, and a hook that times out needs the newest chunks most.
        paths = sorted(self._stale_paths, key=lambda path: path.rpartition("/")[2], reverse=True)
        batches = _batch_by_session(paths, _CHUNKS_PER_TIMED_JOB if runner.deadline else _CHUNKS_PER_JOB)
        runner.start_workers(len(paths), len(paths) * _TYPICAL_CHUNK_BYTES)
        done_count = 0
        for update in runner.run_jobs(self._context, map(IndexJob, batches)):
            for summary in (document.summary for document in update.written):
                if summary.is_native and not summary.is_intact:  # truncated by a power failure, or edited
                    indexer.cursors.reset_cursor(
                        (self._catalog.get_chunk_summary(summary.id) or summary).session_key
                    )
            indexer.apply_changes(update.written, update.removed)
            report.skipped += update.skips
            done_count += update.offset
            show_progress(done_count, len(paths))
            indexer.commit_if_due()
        report.indexing = done_count < len(paths)

    def _find_changed_chunks(self) -> list[str]:
        """Mark new and changed files as stale, and return the paths that only the catalog has."""
        root, rules = self._indexer.root, self._indexer.ignore_rules
        rows = {row.path: row for row in self._catalog.get_chunk_rows()}
        for path in iter_chunk_paths(root):
            row = rows.pop(path, None)
            if (
                not row
                or row.stat_signature != stat_chunk(root, path)[0]
                or row.ignored != rules.is_ignored(path)
            ):
                self._stale_paths.add(path)
        return list(rows)


def _batch_by_session(paths: list[str], min_size: int) -> Iterator[list[str]]:
    """Keep each session's chunks together, because a secret caught in one is redacted in all."""
    from backstory.archive.ingest.index_job import get_session_file_name

    sessions: dict[str, list[str]] = {}
    for path in paths:
        sessions.setdefault(get_session_file_name(path), []).append(path)
    batch: list[str] = []
    for session_paths in sessions.values():
        batch += session_paths
        if len(batch) >= min_size:
            yield batch
            batch = []
    if batch:
        yield batch

"""Reads new log records into the store and updates the indexes."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import structs

from backstory.archive.indexing import generations
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.errors import is_corruption_error
from backstory.archive.indexing.indexer import Indexer
from backstory.archive.indexing.log_cursors import LogCursors, clear_chunker_cursors
from backstory.archive.ingest.job_runner import JobRunner
from backstory.archive.ingest.sync_run import SyncOptions, SyncRun
from backstory.archive.model.reports import SyncReport
from backstory.archive.storage.tombstones import get_purge_marker_path
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_DIRECTORY_MODE, PRIVATE_FILE_MODE, make_private_directory
from backstory.core.locks import file_lock


class UnwritableArchiveError(BackstoryError):
    pass


def sync_archive(root: Path, options: SyncOptions) -> SyncReport:
    with acquire_writer_lock(root, wait=options.wait):
        try:
            return sync_with_lock_held(root, options)
        except BaseException as error:
            if options.rebuild or not is_corruption_error(error):
                raise
        return sync_with_lock_held(root, structs.replace(options, rebuild=True))


@contextmanager
def acquire_writer_lock(root: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold the store's single writer lock."""
    try:
        make_private_directory(generations.get_writer_lock_path(root).parent)
        if root.stat().st_mode & 0o077:
            with suppress(PermissionError):
                root.chmod(PRIVATE_DIRECTORY_MODE)
        with file_lock(generations.get_writer_lock_path(root), timeout_seconds=-1 if wait else 0):
            yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = f"The archive in {root} could not be written: {getattr(error, 'strerror', None) or error}."
        advice = "No data was lost. Fix the cause, then run `backstory sync`."
        raise UnwritableArchiveError(cause, advice) from error


def sync_with_lock_held(root: Path, options: SyncOptions) -> SyncReport:
    needs_purge = options.timeout_seconds is None and get_purge_marker_path(root).exists()
    if needs_purge:
        from backstory.archive.ingest.purge import purge_forgotten

        purge_forgotten(root)
        clear_chunker_cursors(root)
        options = structs.replace(options, rebuild=True)  # tantivy keeps deleted text in its segments
    generation = generations.get_current_generation(root)
    is_usable = generation is not None and generations.is_usable(generation)
    if generation is None or not is_usable or options.rebuild:
        if generation and is_usable:  # it stays current if this process is killed, and lacks any new chunks
            generations.get_unfinished_marker_path(generation).touch(PRIVATE_FILE_MODE)
        generation = generations.create_generation(root)
        if not is_usable:  # let readers see the partial generation
            generations.publish_generation(generation)
    with (
        closing(LogCursors.open_for_writing(root, verify=options.rebuild)) as cursors,
        closing(Indexer(root, generation, cursors)) as indexer,
        closing(JobRunner(options.timeout_seconds)) as runner,
    ):
        report = SyncRun(indexer, runner, options).run()
    if is_usable and options.rebuild:
        generations.publish_generation(generation)
    if needs_purge:
        _drop_stale_vectors(root, generation)
        get_purge_marker_path(root).unlink()
    return report


def _drop_stale_vectors(root: Path, generation: Path) -> None:
    """Delete the vectors of changed chunks: much of a text can be recovered from its vector."""
    from backstory.archive.indexing.vector_file import VectorFile, get_chunk_versions

    if file := VectorFile.open(root):
        with closing(Catalog(generation / "catalog.db")) as catalog:
            file.prune_rows(get_chunk_versions(catalog))
    else:
        generations.get_vectors_path(root).unlink(missing_ok=True)

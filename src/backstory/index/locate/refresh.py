"""Keep the map up to date with the worktree."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from tantivy import Index, Query, Searcher

from backstory.core.files import make_private_directory
from backstory.core.locks import file_lock
from backstory.index.locate.file_scan import FileScan
from backstory.index.locate.results import MapRefresh, MapStatus
from backstory.index.locate.tantivy_index import (
    CorruptMapError,
    get_map_directory,
    get_map_schema,
    is_map_built,
    open_map,
    read_fast_field,
    translate_corruption_errors,
)

_BATCH_FILES = 50
_FILES_PER_WORKER = 200  # fewer do not justify starting a process
_FILES_PER_COMMIT = 10_000  # what a killed build can lose
_WRITER_BYTES = 64_000_000
_LOCK_TIMEOUT_SECONDS = 600  # the holder may be making the first map of a very large tree


def get_map_status(root: Path) -> MapStatus:
    """What the map holds and how far behind it is. Builds nothing."""
    directory, file_scan = get_map_directory(root), FileScan(root)
    status = MapStatus(False, 0, 0, len(file_scan.paths), str(directory), file_scan.warnings)
    try:
        with translate_corruption_errors(directory):
            if is_map_built(directory):
                searcher = open_map(directory).searcher()
                status.files_pending = len(_find_pending_paths(searcher, file_scan))
                status.files_indexed, status.symbols_indexed = _count_files_and_symbols(searcher)
                status.index_available = True
    except CorruptMapError as error:
        status.warnings.append(f"{error.cause} The next lookup rebuilds it.")
    return status


def refresh_map(root: Path, *, full: bool = False) -> MapRefresh:
    file_scan = FileScan(root)

    def build_result(searcher: Searcher, files_read: int) -> MapRefresh:
        files, symbols = _count_files_and_symbols(searcher)
        mode = "full" if files_read == files else "incremental"
        return MapRefresh(mode, files, symbols, files_read, file_scan.warnings)

    return query_refreshed_map(file_scan, build_result, full=full)


def query_refreshed_map[T](
    file_scan: FileScan, callback: Callable[[Searcher, int], T], *, full: bool = False
) -> T:
    """Update the map, then call `callback` with a searcher and the files read. Rebuild it if corrupt."""
    directory = get_map_directory(file_scan.root)
    if not full and is_map_built(directory):
        with suppress(CorruptMapError), translate_corruption_errors(directory):
            searcher = open_map(directory).searcher()
            if file_scan.paths.keys() == set(read_fast_field(searcher, "stamp")):
                return callback(searcher, 0)
    with ExitStack() as lock:
        try:
            make_private_directory(directory.parent)
            lock.enter_context(
                file_lock(directory.with_suffix(".lock"), timeout_seconds=_LOCK_TIMEOUT_SECONDS)
            )
        except OSError:  # agents' sandboxes make the Git directory read-only
            return callback(*_update_map(open_map(None), file_scan))
        if not full and is_map_built(directory):
            with suppress(CorruptMapError), translate_corruption_errors(directory):
                return callback(*_update_map(open_map(directory), file_scan))
        import shutil

        shutil.rmtree(directory, ignore_errors=True)
        with translate_corruption_errors(directory):
            return callback(*_update_map(open_map(make_private_directory(directory)), file_scan))


def _update_map(index: Index, file_scan: FileScan) -> tuple[Searcher, int]:
    stored_signatures = set(read_fast_field(index.searcher(), "stamp"))
    new_signatures = [signature for signature in file_scan.paths if signature not in stored_signatures]
    writer = index.writer(_WRITER_BYTES, num_threads=0 if len(new_signatures) > _FILES_PER_WORKER else 1)
    try:
        writer.delete_documents_by_query(_build_outdated_query(stored_signatures, file_scan))
        for document_count, document in enumerate(_iter_documents(file_scan, new_signatures), 1):
            writer.add_json(document)
            if document_count % _FILES_PER_COMMIT == 0:
                writer.commit()
        writer.commit()
    finally:
        writer.wait_merging_threads()
    index.reload()
    return index.searcher(), len(new_signatures)


def _iter_documents(file_scan: FileScan, signatures: list[int]) -> Iterator[str]:
    # These are slow to import, and most lookups find nothing to read.
    from backstory.core.cpu import get_cpu_count
    from backstory.core.worker_pool import WorkerPool
    from backstory.index.locate.documents import FileBatch, PendingFile, build_documents

    files = [
        PendingFile(path := file_scan.paths[signature], signature, file_scan.entries.get(path, ""))
        for signature in signatures
    ]
    batches = [
        FileBatch(str(file_scan.root), file_scan.byte_limit, files[start : start + _BATCH_FILES])
        for start in range(0, len(files), _BATCH_FILES)
    ]
    if (worker_count := min(get_cpu_count(), len(files) // _FILES_PER_WORKER)) > 1:
        with closing(WorkerPool(build_documents, worker_count)) as workers:
            for documents in workers.run_jobs(batches):
                yield from documents
    else:
        yield from (
            document for batch in batches for documents in build_documents(batch) for document in documents
        )


def _count_files_and_symbols(searcher: Searcher) -> tuple[int, int]:
    return searcher.num_docs, sum(read_fast_field(searcher, "symbol_count"))


def _build_outdated_query(stored_signatures: set[int], file_scan: FileScan) -> Query:
    return Query.term_set_query(get_map_schema(), "stamp", list(stored_signatures - file_scan.paths.keys()))


def _find_pending_paths(searcher: Searcher, file_scan: FileScan) -> set[str]:
    stored_signatures = set(read_fast_field(searcher, "stamp"))
    hits = searcher.search(_build_outdated_query(stored_signatures, file_scan), searcher.num_docs or 1).hits
    outdated = {searcher.doc(address)["path"][0] for _, address in hits}
    return outdated | {file_scan.paths[signature] for signature in file_scan.paths.keys() - stored_signatures}

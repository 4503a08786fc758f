"""Extract a file's symbols in a worker process that is allowed to crash.

A few kilobytes of malformed source can make tree-sitter take all memory, in one step that nothing interrupts.
"""

import atexit
from functools import cache
from threading import Lock

from backstory.core.errors import BackstoryError
from backstory.core.worker_pool import WorkerPool
from backstory.index.locate.grammars import GRAMMARS_BY_SUFFIX, extract_definitions
from backstory.index.locate.results import Symbol

_parser_lock = Lock()


def find_symbols(path: str, source: bytes) -> list[Symbol]:
    """In order of appearance. Empty without a grammar, or for a file that takes too much time or memory."""
    return find_all_symbols({path: source}).get(path, [])


def find_all_symbols(sources: dict[str, bytes]) -> dict[str, list[Symbol]]:
    """Like `find_symbols` for each path of `sources` that has a grammar, in one round trip to the worker."""
    suffixes = {path: path.rpartition(".")[2].lower() for path in sources}
    files = {
        path: (suffix, sources[path]) for path, suffix in suffixes.items() if suffix in GRAMMARS_BY_SUFFIX
    }
    if not files:
        return {}
    with _parser_lock:
        try:
            [results] = _get_parser_worker().run_jobs([list(files.values())])
            return {path: [Symbol(*row) for row in rows] for path, rows in zip(files, results, strict=True)}
        except BackstoryError, MemoryError:
            _get_parser_worker.cache_clear()
    # Only the file that crashed the worker loses its symbols.
    return {path: find_symbols(path, sources[path]) if len(files) > 1 else [] for path in files}


@cache
def _get_parser_worker() -> WorkerPool[list[list[tuple[str, str, int]]]]:
    parser = WorkerPool(extract_definitions, 1)
    atexit.register(parser.close)
    return parser

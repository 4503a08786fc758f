"""Refresh the map, rank its files for a task, and add their entries or tests."""

from contextlib import suppress
from pathlib import Path

from tantivy import Searcher

from backstory.core.errors import BackstoryError
from backstory.index.formats.paths import has_index
from backstory.index.locate.query_parser import TaskQuery
from backstory.index.locate.ranking import rank_files
from backstory.index.locate.results import FileHit, RelevantFile
from backstory.index.locate.tantivy_index import (
    CorruptMapError,
    get_map_directory,
    is_map_built,
    open_map,
    translate_corruption_errors,
)
from backstory.index.storage import loader

_MIN_RELATIVE_SCORE = 0.45


def locate_files(root: Path, text: str, limit: int = 10, *, refresh: bool = True) -> list[FileHit]:
    """The files that matter for a task, best first.

    Without `refresh`, the existing map is queried: no file is listed or parsed, and no lock is awaited.
    """
    if limit < 1:
        raise BackstoryError(f"limit is {limit}; the minimum is 1.")
    task = TaskQuery(text)
    if not task.words:
        return []
    if refresh:
        from backstory.index.locate.file_scan import FileScan
        from backstory.index.locate.refresh import query_refreshed_map

        hits = query_refreshed_map(FileScan(root), lambda searcher, _: rank_files(searcher, task, limit))
    else:
        hits = _rank_without_refresh(root, task, limit)
    if hits and has_index(root):
        with suppress(BackstoryError):  # `map status` reports an index that cannot be read
            _add_entries(root, hits)
    return hits


def locate_relevant_files(root: Path, text: str, limit: int) -> list[RelevantFile]:
    """Return the files that score near the best one, each with its tests. Entries are not added."""
    from backstory.index.locate.file_scan import FileScan
    from backstory.index.locate.refresh import query_refreshed_map
    from backstory.index.locate.related_tests import find_related_tests

    def rank_with_tests(searcher: Searcher, _: int) -> list[RelevantFile]:
        hits = rank_files(searcher, task, limit)
        return [
            RelevantFile(hit.path, hit.symbols, find_related_tests(searcher, hit.path))
            for hit in hits
            if hit.score >= hits[0].score * _MIN_RELATIVE_SCORE
        ]

    task = TaskQuery(text)
    return query_refreshed_map(FileScan(root), rank_with_tests) if task.words else []


def _rank_without_refresh(root: Path, task: TaskQuery, limit: int) -> list[FileHit]:
    directory = get_map_directory(root)
    if is_map_built(directory):
        with suppress(CorruptMapError), translate_corruption_errors(directory):
            hits = rank_files(open_map(directory).searcher(), task, limit)
            return [hit for hit in hits if (root / hit.path).exists()]
    return []


def _add_entries(root: Path, hits: list[FileHit]) -> None:
    from backstory.index.lookup.entries import look_up_entries

    entries = look_up_entries(loader.load_index(root), [hit.path for hit in hits])
    for hit in hits:
        if entry := entries.get(hit.path):
            hit.entry, hit.stale = entry.line, entry.stale

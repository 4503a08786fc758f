"""Reports the state of the archive without changing it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from backstory.archive.indexing import generations
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.change_detection import find_changed_logs
from backstory.archive.indexing.errors import CorruptIndexError
from backstory.archive.indexing.log_cursors import LogCursors, get_cursors_path
from backstory.archive.ingest.settings_warnings import find_settings_warnings
from backstory.archive.model.reports import NO_CONVERSATION, ArchiveStatus, LogDirectory, ProjectDiskUsage
from backstory.archive.model.repository_identity import is_within
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.readers.discovery import LogFile, find_logs, get_log_roots


def get_archive_status(root: Path) -> ArchiveStatus:
    extra_roots = load_archive_settings(root).extra_roots
    logs = list(find_logs(extra_roots))
    sources = [
        LogDirectory(agent, directory, len(sizes), sum(sizes))
        for agent, directory in get_log_roots(extra_roots)
        for sizes in [[log.size for log in logs if log.agent == agent and is_within(log.path, directory)]]
    ]
    status = ArchiveStatus(root=str(root), sources=sources, logs_found=len(logs), pending=len(logs))
    try:
        if get_cursors_path(root).exists():
            _add_log_counts(status, root, logs)
        if generation := generations.get_current_generation(root):
            _add_catalog_counts(status, root, generation)
    except sqlite3.DatabaseError, CorruptIndexError:
        status.problems.append("The archive's catalog is damaged.")
    return status


def _add_log_counts(status: ArchiveStatus, root: Path, logs: list[LogFile]) -> None:
    with closing(LogCursors(root)) as cursors:
        status.pending = len(find_changed_logs(logs, cursors.get_log_signatures()))
        unread_logs = find_changed_logs(logs, cursors.get_log_signatures(with_failed=False))
        status.logs_read = len(logs) - len(unread_logs)
        for skip in cursors.get_skipped_inputs():
            (status.empty if skip.reason == NO_CONVERSATION else status.skipped).append(skip)


def _add_catalog_counts(status: ArchiveStatus, root: Path, generation: Path) -> None:
    with closing(Catalog(generation / "catalog.db")) as catalog:
        status.projects = [ProjectDiskUsage(*row) for row in catalog.get_disk_usage()]
        if not status.pending:
            status.warnings = find_settings_warnings(root, catalog)
        if not (catalog.passes_integrity_check() and generations.is_usable(generation)):
            status.problems.append("The archive's search index is damaged.")

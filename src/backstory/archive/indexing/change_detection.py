"""The fast check, run before every read, for changes that require a sync."""

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.generations import get_current_generation, get_unfinished_marker_path
from backstory.archive.indexing.log_cursors import LogCursors
from backstory.archive.model.checkout_registry import CheckoutRegistry
from backstory.archive.model.reports import SyncReport
from backstory.archive.model.settings import ArchiveSettings, load_archive_settings
from backstory.archive.readers.discovery import LogFile
from backstory.archive.storage.ignore_rules import IgnoreRules
from backstory.archive.storage.legacy_discovery import get_legacy_root, get_legacy_signature
from backstory.archive.storage.tombstones import get_purge_marker_path


def get_sync_state(root: Path, logs: list[LogFile], except_for: Collection[str] = ()) -> SyncReport:
    """Report the work that a sync would find. Changes to the logs in `except_for` do not count."""
    metadata = get_store_metadata(root, IgnoreRules(root), load_archive_settings(root))
    report = SyncReport(logs_found=len(logs), indexing=root.is_dir() or get_legacy_root().is_dir())
    signatures = _read_log_signatures(root)
    report.pending = sum(log.path not in except_for for log in find_changed_logs(logs, signatures))
    if generation := get_current_generation(root):
        with suppress(sqlite3.DatabaseError), closing(Catalog(generation / "catalog.db")) as catalog:
            report.indexing = (
                catalog.get_metadata() != metadata
                or get_unfinished_marker_path(generation).exists()
                or get_purge_marker_path(root).exists()
                or bool(signatures.keys() - {log.path for log in logs})
            )
    return report


def _read_log_signatures(root: Path) -> dict[str, str]:
    with (
        suppress(sqlite3.DatabaseError),
        closing(LogCursors(root)) as cursors,
    ):  # a sync creates or repairs it
        return cursors.get_log_signatures()
    return {}


def get_totals_signature(root: Path) -> str:
    """aicx updates `index.json` on every write, so a changed signature means that it added chunks."""
    try:
        stat = os.stat(root / "index.json")
    except FileNotFoundError:
        return "none"
    return f"{stat.st_size}:{stat.st_mtime_ns}"


def get_store_metadata(root: Path, ignore_rules: IgnoreRules, settings: ArchiveSettings) -> dict[str, str]:
    """Return the inputs of the derived data other than the logs."""
    ingest_settings = (settings.keep_all_output, settings.exclude)
    registry = CheckoutRegistry(root)
    assignments = (settings.moved, registry.find_templates(), registry.get_adopting_keys())
    return {
        "totals": get_totals_signature(root),
        "legacy": get_legacy_signature(root),
        "ignore": ignore_rules.text,
        "assignments": msgspec.json.encode(assignments).decode(),
        "settings": msgspec.json.encode(ingest_settings).decode(),
    }


def find_changed_logs(logs: list[LogFile], signatures: dict[str, str]) -> list[LogFile]:
    return [log for log in logs if signatures.get(log.path) != log.stat_signature]

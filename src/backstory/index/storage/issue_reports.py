"""Reports on files and tables for which an agent could not write an accurate entry."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.files import safe_join
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters, truncate_line
from backstory.index.formats.entry import is_table_key
from backstory.index.formats.json_codec import format_current_time
from backstory.index.formats.paths import parse_key, read_index_file
from backstory.index.storage.loader import require_index
from backstory.index.storage.transaction import lock_for_writing

REPORTS_FILE = ".aoci/reports.jsonl"

_MAX_NOTE_CHARS = 500


class IssueReport(msgspec.Struct):
    """An empty note closes the reports before it."""

    ts: str
    path: str
    note: str


def add_report(root: Path, path: str, note: str) -> IssueReport:
    key, note = parse_key(path), truncate_line(redact(strip_control_characters(note)), _MAX_NOTE_CHARS)
    if not key or not note:
        raise BackstoryError("path and note must not be empty.")
    require_index(root)
    if not _object_exists(root, key):
        raise BackstoryError(f"There is no file {key}.", "Give its path from the root.")
    with lock_for_writing(root):
        return _append_report(root, key, note)


def read_open_reports(root: Path) -> dict[str, str]:
    """Return the latest note by key, skipping deleted files and malformed lines."""
    notes = {}
    for line in (read_index_file(root, REPORTS_FILE) or b"").splitlines():
        with suppress(ValueError, RecursionError):
            row = msgspec.json.decode(line, type=IssueReport)
            notes[row.path] = row.note
    return {key: redact(note) for key, note in notes.items() if note and _object_exists(root, key)}


def close_reports(root: Path, keys: set[str]) -> None:
    """Requires the write lock."""
    for key in keys & read_open_reports(root).keys():
        _append_report(root, key, "")


def _object_exists(root: Path, key: str) -> bool:
    return is_table_key(key) or os.path.lexists(root / key)


def _append_report(root: Path, key: str, note: str) -> IssueReport:
    row = IssueReport(format_current_time(), key, note)
    with safe_join(root, REPORTS_FILE).open("ab") as file:
        file.write(msgspec.json.encode(row) + b"\n")
    return row

"""Erase a text, or a session's records, from a repository's record files and all their copies."""

import gzip
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any

from msgspec import Struct

from backstory.continuity.storage import json_parsing, layout
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import encode_document, encode_row, hash_value
from backstory.continuity.storage.fragments import get_log_name
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.cache import delete_task_caches
from backstory.continuity.tasks.event_log import (
    CHECKSUM_KEY,
    TaskEventLog,
    get_task_id,
    has_valid_checksum,
    load_task_logs,
)

# These fields hold no free text. Matching them would erase every record for a phrase such as "open".
_METADATA_KEYS = frozenset(
    {"id", "timestamp", "created_at", "updated_at", "captured_at", "status", "event", "source", "fields"}
    | {
        "author",
        "author_agent",
        "author_session",
        "base_commit",
        "head",
        "replaces",
        "resolves",
        "supersedes",
    }
    | {"execution_id", "last_execution_id", "source_execution_id", "source_execution_ids", CHECKSUM_KEY}
)
_TABLE_KEYS = ("files", "tests", "areas")  # objects whose keys are data


class ErasureResult(Struct):
    record_ids: set[str]  # of the records that were removed or shortened
    paths: list[Path]  # of the files that were rewritten or deleted


def erase_records(
    root: Path, contains_text: Callable[[str], bool], session_ids: Set[str], *, dry_run: bool = False
) -> ErasureResult:
    """Remove each record that contains the text or that one of `session_ids` wrote.

    A task is removed only if its goal is affected; otherwise it loses the affected values.
    """
    store = RecordStore(root, for_maintenance=True)
    if not dry_run:
        delete_task_caches(store)
    preview = _Eraser(store, contains_text, session_ids, dry_run=True).erase_all()
    if dry_run or not preview.paths:  # taking the lock would create `.aictx/`
        return preview
    with store.write_lock():
        return _Eraser(store, contains_text, session_ids, dry_run=False).erase_all()


class _Eraser:
    def __init__(
        self,
        store: RecordStore,
        contains_text: Callable[[str], bool],
        session_ids: Set[str],
        *,
        dry_run: bool,
    ) -> None:
        self._store, self._dry_run = store, dry_run
        self._contains_text, self._session_ids = contains_text, session_ids
        self._result = ErasureResult(set(), [])
        self._erased_summaries: list[object] = []
        self._outdated_views: set[str] = set()
        self._erased_task_ids = {
            task_log.file_stem
            for task_log in load_task_logs(store, include_retracted=True)
            if task_log.first_event.author_session in session_ids
            or self._contains_text(task_log.state.goal)
            or self._contains_text(task_log.file_stem)
        }

    def erase_all(self) -> ErasureResult:
        self._result.record_ids |= self._erased_task_ids
        for directory in self._store.all_directories:
            for name in directory.list_files(*layout.ALL_LOGS, *layout.ARCHIVED_LOGS):
                self._erase_from_log(directory, name)
            for name in directory.list_files(*layout.VIEWS, *layout.SNAPSHOTS):
                self._erase_from_document(directory, name)
        self._store.clear_cache()
        for task_id in () if self._dry_run else self._outdated_views:
            if (task_log := TaskEventLog(self._store, task_id)).events:
                task_log.save(force_view=True)
        return self._result

    def _erase_from_log(self, directory: RecordDirectory, name: str) -> None:
        log_name = get_log_name(name) if name.startswith(layout.FRAGMENTS) else name
        task_id = get_task_id(log_name)
        if log_name == layout.REVIEWS:
            return
        if task_id in self._erased_task_ids:
            self._write_file(directory, name, b"")
            return
        data, is_compressed = directory.read(name), name.endswith(".gz")
        if is_compressed:
            data = json_parsing.decompress_gzip(data, layout.MAX_ARCHIVED_PART_BYTES + 1)
            if len(data) > layout.MAX_ARCHIVED_PART_BYTES:  # it is never read, and cannot be rewritten whole
                return
        lines = list(json_parsing.parse_lines(data))
        kept_lines = [self._erase_from_line(line, task_id) for line in lines]
        if kept_lines != [line.data for line in lines]:
            data = b"".join(line + b"\n" for line in kept_lines if line)
            self._write_file(directory, name, gzip.compress(data) if is_compressed and data else data)

    def _erase_from_line(self, line: json_parsing.ParsedLine, task_id: str) -> bytes:
        if line.error and self._contains_text(line.data.decode(errors="replace")):
            return b""
        if not any(map(self._contains_match, line.rows)):
            return line.data
        kept_rows = [row for row in line.rows if not self._contains_match(row)]
        for row in filter(self._contains_match, line.rows):
            self._result.record_ids.add(task_id or _get_row_id(row))
            self._erased_summaries.append(row.get("summary") or "")
            if task_id:
                kept_rows.append(self._strip_event(row))
        return b"\n".join(map(encode_row, kept_rows))

    def _strip_event(self, event: Fields) -> Fields:
        """The event itself stays, because its counter and its status are part of the task's state."""
        if self._is_from_erased_session(event) and isinstance(values := event.get("values"), dict):
            event = event | {
                "values": {key: values[key] for key in ("status", "git_context") if key in values}
            }
            del event["author_session"]
        return self._drop_matches(event)

    def _erase_from_document(self, directory: RecordDirectory, name: str) -> None:
        task_id, documents = get_task_id(name), json_parsing.parse_documents(directory.read(name))
        if task_id in self._erased_task_ids:
            self._write_file(directory, name, b"")
        elif len(documents) != 1:  # a conflict or damage, which the caller's scan reports
            return
        elif task_id in self._result.record_ids and has_valid_checksum(documents[0]):
            self._write_file(directory, name, b"")
            self._outdated_views.add(task_id)
        elif name == layout.ACTIVE_TASK:  # a task's id is made from its goal
            if any(f'"{erased_id}"'.encode() in directory.read(name) for erased_id in self._erased_task_ids):
                self._write_file(directory, name, b"")
        elif name == layout.HANDOFF_SNAPSHOT:
            if self._contains_match(documents[0]) or documents[0].get("summary") in self._erased_summaries:
                self._write_file(directory, name, b"")
        elif self._contains_match(documents[0]):
            document = self._strip_document(documents[0], name)
            self._write_file(directory, name, encode_document(document) if document else b"")

    def _strip_document(self, document: Fields, name: str) -> Fields:
        """Return `document` without the affected values, or nothing if the file should be deleted."""
        stripped = self._drop_matches(document)
        notes = document.get("notes")
        for note in notes if isinstance(notes, list) else ():
            if isinstance(note, dict) and self._contains_match(note):
                self._result.record_ids.add(_get_row_id(note))
                if note.get("text") == stripped.get("description"):
                    del stripped["description"]
        if not notes and name.startswith((layout.SUBSYSTEMS, layout.TASKS)):
            self._result.record_ids.add(get_task_id(name) or name)
        has_lost_name = any(key in document and key not in stripped for key in ("name", "area_id"))
        is_empty = notes and not any(stripped.get(key) for key in ("notes", "description", "fragile_areas"))
        return {} if has_lost_name or is_empty else stripped

    def _drop_matches(self, fields: Fields, *, is_table: bool = False) -> Fields:
        """Drop the matching strings, list items and table entries of `fields`, recursively."""
        stripped: Fields = {}
        for key, value in fields.items():
            if is_table and self._contains_text(key):
                continue
            if key in _METADATA_KEYS or not self._contains_match(value, is_table=key in _TABLE_KEYS):
                stripped[key] = value
            elif isinstance(value, dict):
                stripped[key] = self._drop_matches(value, is_table=key in _TABLE_KEYS)
            elif isinstance(value, list):
                stripped[key] = [item for item in value if not self._contains_match(item)]
        return stripped

    def _contains_match(self, value: Any, *, is_table: bool = False) -> bool:
        if isinstance(value, dict):
            return self._is_from_erased_session(value) or any(
                (is_table and self._contains_text(key))
                or self._contains_match(item, is_table=key in _TABLE_KEYS)
                for key, item in value.items()
                if key not in _METADATA_KEYS
            )
        if isinstance(value, list):
            return any(map(self._contains_match, value))
        return isinstance(value, str) and self._contains_text(value)

    def _is_from_erased_session(self, fields: Fields) -> bool:
        return str(fields.get("author_session")) in self._session_ids

    def _write_file(self, directory: RecordDirectory, name: str, data: bytes) -> None:
        """Replace the file `name`, or delete it if `data` is empty."""
        self._result.paths.append(directory.get_path(name))
        if self._dry_run:
            return
        if data:
            directory.replace(name, data)
        else:
            directory.delete(name)


def _get_row_id(row: Fields) -> str:
    """Return the id that users see. All occurrences of a failure share one."""
    return hash_value(row["failure_id"]) if "failure_id" in row else str(row.get("id") or hash_value(row))

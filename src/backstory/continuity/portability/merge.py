"""Merge two versions of a view. The logs need only Git's union merge."""

from fnmatch import fnmatchcase

from backstory.continuity.records import subsystems
from backstory.continuity.storage import json_parsing, layout
from backstory.continuity.storage.encoding import encode_document, redact_fields, to_fields
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.tasks.event_log import (
    CHECKSUM_KEY,
    add_checksum,
    get_checksum_counter,
    has_valid_checksum,
)
from backstory.continuity.tasks.model import TEXT_FIELDS, Task
from backstory.core.errors import BackstoryError

PATTERNS = tuple(layout.to_repository_paths(*layout.VIEWS))


def is_view_path(path: str) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in PATTERNS)


def merge_view(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    sides = [json_parsing.parse_documents(side) for side in (ours, theirs)]
    if not all(sides):
        raise BackstoryError(f"One side of {path} is not JSON.", "Run `backstory repair`.")
    versions = sides[0] + sides[1]
    if path.startswith(f"{layout.RECORDS_DIRECTORY}/{layout.TASKS}/"):
        merged = _merge_task_views(json_parsing.parse_document(base) or {}, versions)
    elif path.startswith(f"{layout.RECORDS_DIRECTORY}/{layout.AREAS}/"):
        merged = to_fields(subsystems.merge_areas(versions))
    else:
        merged = to_fields(subsystems.merge_subsystems(versions))
    return encode_document(redact_fields(merged))


def _merge_task_views(base: Fields, versions: list[Fields]) -> Fields:
    """Three-way merge that keeps both values of a field that both sides changed.

    Git merges the task's log separately, and the log is authoritative. A side written by aictx or by hand is
    not in any log yet, so the result then gets no checksum and is imported as a snapshot.
    """
    versions = sorted(
        versions, key=lambda view: (get_checksum_counter(view) or 0, str(view.get("updated_at")))
    )
    merged: Fields = {}
    concurrent: dict[str, list[str]] = {}
    for key in sorted({key for view in versions for key in view} - {CHECKSUM_KEY, "concurrent"}):
        values = [view[key] for view in versions if key in view]
        if all(isinstance(value, list) for value in values):
            merged[key] = []
            for item in (item for value in values for item in value):
                merged[key] += [] if item in merged[key] else [item]
            continue
        changed_values = [value for value in values if value != base.get(key)] or values
        merged[key] = changed_values[-1]
        if key in TEXT_FIELDS:
            changed_views = [view for view in versions if view.get(key) in changed_values]
            previous_concurrent_values = [
                previous_value
                for view in changed_views
                for previous_value in json_parsing.coerce_struct(view, Task).concurrent.get(key, [])
            ]
            if concurrent_values := sorted(
                {str(value) for value in changed_values + previous_concurrent_values if value}
                - {str(changed_values[-1])}
            ):
                concurrent[key] = concurrent_values
    merged["concurrent"] = concurrent
    if all(has_valid_checksum(view) for view in versions):
        return add_checksum(merged, get_checksum_counter(versions[-1]) or 0)
    return merged

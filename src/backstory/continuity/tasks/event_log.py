"""A task's event log, its folded state, and the `.json` view that aictx and users read and edit."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.continuity.storage import json_parsing, layout, policy
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import (
    check_record_size,
    generate_id,
    get_current_timestamp,
    has_redaction_marker,
    hash_value,
    redact_struct,
    sanitize_fields,
    to_fields,
)
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.model import STATUSES, TEXT_FIELDS, VERSION, Task, TaskEvent

CHECKSUM_KEY = "backstory"  # marks a view as Backstory's; the value is "COUNTER:HASH", which detects edits
_DERIVED_KEYS = (CHECKSUM_KEY, "version", "task_id", "updated_at", "concurrent")
_LIST_FIELDS = {name for name, value in to_fields(Task()).items() if value == []}
_AICTX_TRUNCATION_CHARS = 237  # aictx truncates strings to 240 characters, including an ellipsis


class _EventHeader(Struct, gc=False):
    id: str = ""
    counter: int = 0


class TaskEventLog:
    """A task's events, from its log and any snapshots. Nothing is written until `save`."""

    def __init__(self, store: RecordStore, task_id: str) -> None:
        self.store = store
        self.task_id = task_id
        self.file_stem = task_id
        self._version: object = VERSION
        self._log_versions = store.read_versions(_get_log_name(task_id))
        self._view_versions = store.read_versions(self.view_name)[:1]  # another worktree's may be outdated
        self._events: list[TaskEvent] | None = None
        self._current_view = self._find_current_view()
        if self._current_view is None:
            self._load_events()

    @property
    def events(self) -> list[TaskEvent]:
        return self._load_events() if self._events is None else self._events

    @property
    def exists(self) -> bool:
        return bool(self._current_view or self.events)

    def _find_current_view(self) -> Fields | None:
        """Return the view if it is unedited and the log has no event that it lacks. This saves the fold."""
        view = json_parsing.parse_document(self._view_versions[0]) if self._view_versions else None
        if view is None or view.get("version") != VERSION or not has_valid_checksum(view):
            return None
        counters = {header.id: header.counter for header in self._decode_log(_EventHeader) if header.id}
        # Concurrent events share a counter, so only a linear history has each counter once.
        is_linear = sorted(counters.values()) == list(range(1, len(counters) + 1))
        return view if counters and is_linear and get_checksum_counter(view) == len(counters) else None

    def _decode_log[StructT: Struct](self, row_type: type[StructT]) -> list[StructT]:
        name = _get_log_name(self.file_stem)
        return [row for data in self._log_versions for row in self.store.decode_rows(name, data, row_type)]

    def _load_events(self) -> list[TaskEvent]:
        self._events = events = [
            event
            for event in self._decode_log(TaskEvent)
            if event.id and not json_parsing.is_too_deep(event.values | event.removed)
        ]
        is_named_by_aictx = not events
        for data in self._view_versions:
            if not (snapshots := json_parsing.parse_documents(data)):
                self.store.damaged_files.add(self.view_name)
            is_unconflicted = len(json_parsing.split_conflict_sides(data)) == 1
            for snapshot in sorted(snapshots, key=lambda side: str(side.get("updated_at"))):
                self._import_snapshot(snapshot, is_unconflicted=is_unconflicted)
        if is_named_by_aictx and events:
            self.task_id = _redact_task_id(self.task_id, str(fold_events(events).get("goal")))
        return events

    @property
    def view_name(self) -> str:
        return f"{layout.TASKS}/{self.file_stem}.json"

    @property
    def has_secret_in_name(self) -> bool:
        """Whether the task's file names contain a secret. `save` renames the files."""
        return self.task_id != self.file_stem

    @cached_property
    def state(self) -> Task:
        """The unredacted state. Use `task` for output."""
        fields = self._current_view or fold_events(self.events)
        task = json_parsing.coerce_struct(fields | {"task_id": self.task_id}, Task)
        if task.status not in STATUSES:
            task.status = "in_progress"
        is_retracted = self.store.reviews.is_retracted_text  # `finalize` records an error as "Label: error"
        task.risks = [risk for risk in task.risks if not is_retracted(risk.partition(": ")[2])]
        return task

    @property
    def task(self) -> Task:
        return redact_struct(self.state)

    @property
    def is_private(self) -> bool:
        """Whether the task has private events or a private view, although new records are shared."""
        if not self.store.has_private_records:
            return False
        private, shared = self.store.private_directory, self.store.primary_directory
        if private.read(self.view_name) and not shared.read(self.view_name):
            return True
        log_name = _get_log_name(self.task_id)
        return not _read_event_ids(private, log_name) <= _read_event_ids(shared, log_name)

    @property
    def final_execution_id(self) -> str:
        """The id of the `finalize` run that last changed the task, or "" if something else did."""
        if not self.state.source_execution_ids:
            return ""
        execution_ids = max(self.events, key=_get_event_order).values.get("source_execution_ids")
        return str(execution_ids[-1]) if isinstance(execution_ids, list) and execution_ids else ""

    @property
    def first_event(self) -> TaskEvent:
        return min(self.events, key=_get_event_order)

    def add_event(self, event_type: str, values: Fields, source: str) -> None:
        check_record_size(values)
        status = values["status"] if event_type == "closed" else ""
        event = TaskEvent(
            id=generate_id(),
            timestamp=get_current_timestamp(),
            event=event_type,
            status=status,
            **self.store.attribution,
        )
        self._append_event(event, sanitize_fields(values), source)

    def save(self, *, force_view: bool = False) -> None:
        """Append the events that this worktree's log lacks, then rewrite the view."""
        policy.check_format_version(self._version, VERSION, f"Task {self.task_id}")
        store, log_name = self.store, _get_log_name(self.task_id)
        is_private = self.is_private
        directory = store.private_directory if is_private else store.primary_directory
        logged_ids = _read_event_ids(directory, log_name)
        missing_events = list(
            {event.id: event for event in self.events if event.id not in logged_ids}.values()
        )
        if missing_events:
            if self.has_secret_in_name:
                old_log = directory.read(_get_log_name(self.file_stem))
                missing_events[:0] = json_parsing.parse_rows(old_log, TaskEvent)
            events = [replace(event, task_id=self.task_id) for event in missing_events]
            store.append(log_name, events, private=is_private)
        if force_view or self.has_secret_in_name or self._may_write_view():
            view = add_checksum(
                sanitize_fields(fold_events(self.events) | to_fields(self.state)), self._counter
            )
            store.save(f"{layout.TASKS}/{self.task_id}.json", view, directory=directory)
        if self.has_secret_in_name:
            for name in (self.view_name, _get_log_name(self.file_stem)):
                directory.delete(name)
            self.file_stem = self.task_id

    def _may_write_view(self) -> bool:
        """Only the default branch and the task's first branch write a shared view, to avoid conflicts."""
        if not self.store.writes_fragments:
            return True
        first_event = self.first_event
        git_context = first_event.values.get("git_context")
        is_first_branch = isinstance(git_context, dict) and git_context.get("branch") == self.store.branch
        return is_first_branch and first_event.event == "started"

    @property
    def _counter(self) -> int:
        return max((event.counter for event in self.events), default=0)

    def _append_event(self, event: TaskEvent, values: Fields, source: str, *, overwrite: bool = True) -> None:
        event.task_id, event.source, event.counter = self.task_id, source, self._counter + 1
        event.values, event.fields = values, sorted(values)
        if overwrite:
            fields = [field for field in TEXT_FIELDS if field in values]
            event.replaces = sorted(
                {head.id for field in fields for head in _find_head_events(self.events, field)}
            )
        self.events.append(event)
        self._current_view = None
        self.__dict__.pop("state", None)

    def _import_snapshot(self, snapshot: Fields, *, is_unconflicted: bool) -> None:
        """Add an event for the values of a `.json` snapshot that the log lacks.

        One side of a merge conflict may be behind the log, so it can only add values.
        """
        if snapshot.get("version", VERSION) != VERSION:
            self._version = snapshot["version"]
        view_counter = get_checksum_counter(snapshot)
        if has_valid_checksum(snapshot) and view_counter is not None and 0 < view_counter <= self._counter:
            return
        snapshot = sanitize_fields(snapshot)
        event = TaskEvent(
            id=hash_value(snapshot), event="snapshot", timestamp=str(snapshot.get("updated_at") or "")
        )
        if any(logged_event.id == event.id for logged_event in self.events):
            return
        snapshot_values = {key: value for key, value in snapshot.items() if key not in _DERIVED_KEYS}
        previous_state = fold_events(
            [
                logged_event
                for logged_event in self.events
                if view_counter is None or logged_event.counter <= view_counter
            ]
        )
        if is_unconflicted:
            values = {
                key: value
                for key, value in snapshot_values.items()
                if not _is_same_value(previous_state.get(key), value)
            }
            if view_counter is not None:  # a manual edit: aictx drops the checksum, and truncates lists
                event.removed = _find_removed_items(previous_state, snapshot_values)
        else:
            values = {
                key: value for key, value in snapshot_values.items() if not self._has_logged_value(key, value)
            }
        if values or event.removed:
            self._append_event(event, values, "snapshot", overwrite=is_unconflicted)
        for field, concurrent_values in json_parsing.coerce_struct(snapshot, Task).concurrent.items():
            for concurrent_value in concurrent_values:
                if field in TEXT_FIELDS and not self._has_logged_value(field, concurrent_value):
                    concurrent_event = TaskEvent(
                        id=hash_value([event.id, concurrent_value]),
                        event="snapshot",
                        timestamp=event.timestamp,
                    )
                    self._append_event(
                        concurrent_event, {field: concurrent_value}, "snapshot", overwrite=False
                    )

    def _has_logged_value(self, key: str, value: object) -> bool:
        logged_values = [event.values[key] for event in self.events if key in event.values]
        if isinstance(value, list):
            items = [
                item
                for logged_value in logged_values
                if isinstance(logged_value, list)
                for item in logged_value
            ]
            return all(item in items for item in value)
        if key == "git_context":  # a merge conflict can mix two contexts into one that never existed
            return bool(logged_values)
        return not value or any(_is_same_value(logged_value, value) for logged_value in logged_values)


def fold_events(events: Sequence[TaskEvent]) -> Fields:
    """Return a task's fields. The result is independent of event order, duplicates and clock skew."""
    ordered_events = sorted(events, key=_get_event_order)
    state: Fields = {}
    lists: dict[str, dict[bytes, Any]] = {}
    for event in ordered_events:
        for key, value in event.values.items():
            if isinstance(value, list):
                lists.setdefault(key, {}).update(_index_by_content(value))
            elif isinstance(value, str) and key in _LIST_FIELDS:
                lists.setdefault(key, {}).update(_index_by_content([value] if value else []))
            else:
                state[key] = value
        for key, items in event.removed.items():
            for content in _index_by_content(items):
                lists.get(key, {}).pop(content, None)
    state |= {key: list(items.values()) for key, items in lists.items()}
    state["concurrent"] = {}
    for field in TEXT_FIELDS:
        if values := [head.values[field] for head in _find_head_events(ordered_events, field)]:
            state[field] = values[-1]
            if concurrent_values := sorted({str(value) for value in values if value and value != values[-1]}):
                state["concurrent"][field] = concurrent_values
    timestamps = sorted(event.timestamp for event in ordered_events if event.timestamp)
    return {"created_at": timestamps[0], **state, "updated_at": timestamps[-1]} if timestamps else state


def add_checksum(view: Fields, counter: int) -> Fields:
    view = {key: value for key, value in view.items() if key != CHECKSUM_KEY and value not in (None, {})}
    return view | {CHECKSUM_KEY: f"{counter}:{hash_value(view)}"}


def get_checksum_counter(view: Fields) -> int | None:
    counter = str(view.get(CHECKSUM_KEY)).partition(":")[0]
    return int(counter) if counter.isdecimal() else None


def has_valid_checksum(view: Fields) -> bool:
    counter = get_checksum_counter(view)
    return counter is not None and add_checksum(view, counter) == view


def get_task_id(name: str) -> str:
    """Return the task that the log or view `name` belongs to, or "" for any other file."""
    directory, _, file_name = name.rpartition("/")
    if directory != layout.TASKS or not file_name.endswith((layout.TASK_LOG_SUFFIX, ".json")):
        return ""
    return file_name.removesuffix(layout.TASK_LOG_SUFFIX).removesuffix(".json")


def list_task_ids(store: RecordStore) -> list[str]:
    names = [*store.list_files(f"{layout.TASKS}/*.json"), *store.list_logs()]
    return sorted(set(map(get_task_id, names)) - {""})


@json_parsing.pause_garbage_collector()
def load_task_logs(store: RecordStore, *, include_retracted: bool = False) -> list[TaskEventLog]:
    """Load the task logs, most recently updated first."""
    task_logs = [task_log for name in list_task_ids(store) if (task_log := TaskEventLog(store, name)).exists]
    retracted_ids = () if include_retracted else store.reviews.retracted_ids
    task_logs = [task_log for task_log in task_logs if task_log.task_id not in retracted_ids]
    return sorted(task_logs, key=lambda task_log: task_log.state.updated_at, reverse=True)


def _get_event_order(event: TaskEvent) -> tuple[int, str, list[str], list[str]]:
    return event.counter, event.id, event.replaces, event.fields


def _read_event_ids(directory: RecordDirectory, log_name: str) -> set[str]:
    return {event.id for event in json_parsing.parse_rows(directory.read_with_fragments(log_name), TaskEvent)}


def _get_log_name(task_id: str) -> str:
    return f"{layout.TASKS}/{task_id}{layout.TASK_LOG_SUFFIX}"


def _redact_task_id(task_id: str, redacted_goal: str) -> str:
    """aictx derives the id from the unredacted goal, so a long word not in `redacted_goal` is a secret."""
    words = re.findall("[a-z0-9]+", redacted_goal.lower())
    unmatched_words = [
        word for word in task_id.split("-") if len(word) >= 8 and word not in redacted_goal.lower()
    ]
    return (
        f"{'-'.join(words)[:40]}-{hash_value(task_id)[:6]}"
        if unmatched_words and has_redaction_marker(redacted_goal)
        else task_id
    )


def _find_head_events(events: Sequence[TaskEvent], field: str) -> list[TaskEvent]:
    """Return the events whose value for `field` was not overwritten. Several means concurrent writes."""
    setting_events = [event for event in events if field in event.values]
    replaced_ids = {event_id for event in setting_events for event_id in event.replaces}
    return [event for event in setting_events if event.id not in replaced_ids]


def _index_by_content(items: Iterable[Any]) -> dict[bytes, Any]:
    return {msgspec.json.encode(_drop_default_keys(item), order="sorted"): item for item in items}


def _drop_default_keys(item: Any) -> Any:
    """Drop the default keys that aictx fills in, so that they do not affect an item's identity."""
    if not isinstance(item, dict):
        return item
    return {key: value for key, value in item.items() if value and value != "unknown"}


def _is_same_value(logged_value: object, snapshot_value: object) -> bool:
    if (
        isinstance(logged_value, str)
        and isinstance(snapshot_value, str)
        and len(snapshot_value) >= _AICTX_TRUNCATION_CHARS
    ):
        return logged_value.startswith(snapshot_value.rstrip(".…"))
    return logged_value == snapshot_value or not (logged_value or snapshot_value)


def _find_removed_items(previous_state: Fields, snapshot_values: Fields) -> dict[str, list[Any]]:
    list_keys = [key for key in _LIST_FIELDS if isinstance(snapshot_values.get(key), list)]
    removed_items = {
        key: [item for item in previous_state.get(key, []) if item not in snapshot_values[key]]
        for key in list_keys
    }
    return {key: items for key, items in removed_items.items() if items}

"""Start, update, close and find tasks."""

import re
from pathlib import Path

import msgspec

from backstory.continuity.storage import layout
from backstory.continuity.storage.encoding import (
    encode_document,
    generate_id,
    get_current_timestamp,
    to_fields,
)
from backstory.continuity.storage.json_parsing import MAX_NESTING_DEPTH, Fields, is_too_deep
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks import selection
from backstory.continuity.tasks.event_log import CHECKSUM_KEY, TaskEventLog, list_task_ids, load_task_logs
from backstory.continuity.tasks.listing import (
    TaskSummary,
    load_task_excerpts,
    load_task_listing,
    summarize_tasks,
)
from backstory.continuity.tasks.model import STATUSES, Task
from backstory.continuity.tasks.selection import TaskSelection
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters

_READ_ONLY_FIELDS = {
    CHECKSUM_KEY,
    "version",
    "task_id",
    "created_at",
    "updated_at",
    "git_context",
    "concurrent",
}
_ITEM_TEXT_KEYS = {"uncertainties": "claim", "discarded_hypotheses": "hypothesis"}
_MAX_SLUG_CHARS = 40
_MAX_TASK_ID_BYTES = 200  # a file name is limited to 255 bytes


def start_task(store: RecordStore, goal: str, *, task_id: str = "", patch: Fields | None = None) -> Task:
    """Start a task and make it active in this worktree. An existing `task_id` is resumed, not reset."""
    if not strip_control_characters(goal).strip():
        raise BackstoryError("The goal is empty.", "Pass a description of the task as the goal.")
    values = {"status": "in_progress", **validate_patch(store, patch or {}), "goal": goal.strip()}
    generated_id = f"{_build_slug(goal)[:_MAX_SLUG_CHARS].rstrip('-') or 'task'}-{generate_id()[:6]}"
    task_id = _build_slug(task_id) if task_id else generated_id
    if not task_id or len(task_id.encode()) > _MAX_TASK_ID_BYTES:
        raise BackstoryError(
            f"The task id is {len(task_id.encode())} bytes long; expected 1 to {_MAX_TASK_ID_BYTES}."
        )
    with store.write_lock():
        _check_not_retracted(store, task_id)
        task_log = TaskEventLog(store, task_id)
        return apply_event(task_log, "resumed" if task_log.events else "started", values)


def update_task(store: RecordStore, patch: Fields, *, task_id: str = "") -> Task:
    """Replace the text fields that `patch` names, and add to its lists."""
    return _change_task(store, task_id, "updated", validate_patch(store, patch))


def close_task(
    store: RecordStore, status: str = "resolved", *, task_id: str = "", patch: Fields | None = None
) -> Task:
    return _change_task(store, task_id, "closed", validate_patch(store, (patch or {}) | {"status": status}))


def resume_task(store: RecordStore, task_id: str) -> Task:
    """Reopen a task and move it to this branch."""
    return _change_task(store, task_id, "resumed", {"status": "in_progress"})


def list_tasks(root: Path) -> list[Task]:
    """Return all tasks, most recently updated first. A renamed working branch has its current name."""
    store = RecordStore(root)
    tasks = [
        TaskEventLog(store, excerpt.truncated_file_stem).task if excerpt.truncated_file_stem else excerpt.task
        for excerpt in load_task_excerpts(store)
    ]
    selection.update_branch_names(store, tasks)
    return tasks


def list_task_summaries(store: RecordStore) -> tuple[list[TaskSummary], str]:
    """Return a summary of each task, most recently updated first, and the id of this worktree's task."""
    open_logs, summaries = load_task_listing(store)
    active_task = selection.select_task(store, check_drift=False, open_logs=open_logs)[1].task
    open_tasks = [task_log.state for task_log in open_logs]
    selection.update_branch_names(store, open_tasks)
    summaries = sorted(
        summarize_tasks(open_tasks) + summaries, key=lambda task: task.updated_at, reverse=True
    )
    return summaries, active_task.task_id if active_task else ""


def get_current_selection(root: Path) -> TaskSelection:
    return selection.select_task(RecordStore(root))[1]


def find_task_log(store: RecordStore, task_id: str = "") -> TaskEventLog:
    """Find a task by `task_id`, with or without its random suffix. Default: this worktree's task."""
    if not task_id:
        if task_log := selection.select_task(store, check_drift=False)[0]:
            return task_log
        raise BackstoryError("No task is active here.", "Pass a task id, or run `backstory task start GOAL`.")
    task_ids, slug = list_task_ids(store), _build_slug(task_id)
    exact_matches = [name for name in (task_id, slug) if name in task_ids][:1]
    matches = exact_matches or [
        name for name in task_ids if re.fullmatch(f"{re.escape(slug)}-[0-9a-f]{{6}}", name)
    ]
    if len(matches) > 1:
        raise BackstoryError(f"{task_id!r} could be {' or '.join(matches)}.", "Pass the full id.")
    if matches and (task_log := TaskEventLog(store, matches[0])).events:
        _check_not_retracted(store, task_log.task_id)
        return task_log
    for task_log in load_task_logs(store):  # a task whose redacted id differs from its file name
        if task_log.task_id == task_id:
            return task_log
    raise BackstoryError(f"There is no task {task_id!r}.", "`backstory task list` shows them all.")


def apply_event(task_log: TaskEventLog, event_type: str, values: Fields, source: str = "cli") -> Task:
    """Write one event. The caller holds the store's lock."""
    store = task_log.store
    activates_task = event_type in ("started", "resumed")
    # Updating another branch's task does not move it to this branch.
    if activates_task or selection.is_resumable_here(store, task_log.state):
        values = values | {"git_context": to_fields(selection.capture_git_context(store))}
    task_log.add_event(event_type, values, source)
    task_log.save()
    if activates_task or event_type == "closed":
        _update_active_pointer(store, task_log.task_id, active=activates_task)
    return task_log.task


def validate_patch(store: RecordStore, patch: Fields) -> Fields:
    """Return `patch` with the stored field types, or raise an error that names the invalid field."""
    if is_too_deep(patch, MAX_NESTING_DEPTH - 1):  # an event adds a level
        raise BackstoryError(f"The patch has {MAX_NESTING_DEPTH} or more levels of nesting.", "Flatten it.")
    default_fields = {key: value for key, value in to_fields(Task()).items() if key not in _READ_ONLY_FIELDS}
    values = {
        key: value for key, value in patch.items() if key not in _READ_ONLY_FIELDS and value is not None
    }
    for key, value in values.items():
        if key not in default_fields:
            raise BackstoryError(
                f"A task has no field {key!r}.", f"Its fields are {', '.join(default_fields)}."
            )
        if default_fields[key] == []:
            items = [item for item in (value if isinstance(value, list) else [value]) if item != ""]
            text_key = _ITEM_TEXT_KEYS.get(key)
            values[key] = [{text_key: item} if text_key and isinstance(item, str) else item for item in items]
    try:
        task = msgspec.convert(values, Task)
    except msgspec.ValidationError as error:
        raise BackstoryError(f"The patch is not valid: {error}.", "Correct that field.") from None
    if task.status not in STATUSES:
        raise BackstoryError(f"{task.status!r} is not a status.", f"Use one of {', '.join(STATUSES)}.")
    return values | (
        {"active_files": store.to_relative_paths(task.active_files)} if task.active_files else {}
    )


def _check_not_retracted(store: RecordStore, task_id: str) -> None:
    if task_id in store.reviews.retracted_ids:
        raise BackstoryError(
            f"The task {task_id!r} was retracted.", f"`backstory records confirm {task_id}` restores it."
        )


def _change_task(store: RecordStore, task_id: str, event_type: str, values: Fields) -> Task:
    if not values:
        raise BackstoryError("The patch is empty.", "Pass at least one field to change.")
    if not list_task_ids(store):
        find_task_log(store, task_id)  # raises before the lock creates `.aictx/`
    with store.write_lock():
        return apply_event(find_task_log(store, task_id), event_type, values)


def _update_active_pointer(store: RecordStore, task_id: str, *, active: bool) -> None:
    pointer = selection.read_active_pointer(store.worktree_directory)
    pointer.branches = {branch: name for branch, name in pointer.branches.items() if name != task_id}
    if active:
        pointer.active_task_id = pointer.branches[store.branch] = task_id
    elif pointer.active_task_id == task_id:
        pointer.active_task_id = ""
    pointer.updated_at = get_current_timestamp()
    store.worktree_directory.replace(layout.ACTIVE_TASK, encode_document(to_fields(pointer)), durable=False)


def _build_slug(text: str) -> str:
    from unicodedata import category, normalize

    normalized_text = normalize("NFC", redact(strip_control_characters(text)).lower())
    return "-".join(
        "".join(
            character if category(character)[0] in "LMN" else " " for character in normalized_text
        ).split()
    )

"""List all tasks, reading only the files of those that are open or have changed."""

from itertools import batched
from typing import NamedTuple

from msgspec import Struct

from backstory.continuity.storage import json_parsing
from backstory.continuity.storage.encoding import (
    redact_structs,
    truncate_oversized_struct,
    truncate_oversized_text,
)
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.cache import TaskCache
from backstory.continuity.tasks.event_log import TaskEventLog
from backstory.continuity.tasks.model import Task
from backstory.core.redaction import redact_all
from backstory.core.text import strip_control_characters


class TaskSummary(Struct, array_like=True, gc=False):
    """The redacted fields that a list shows."""

    task_id: str
    status: str
    goal: str
    updated_at: str
    branch: str


class TaskAuthor(Struct, gc=False):
    name: str
    agent: str
    session_id: str


class TaskExcerpt(Struct, array_like=True, gc=False):
    """A redacted task."""

    task: Task
    author: TaskAuthor
    truncated_file_stem: str  # empty if `task` is complete


class TaskListing(NamedTuple):
    open_logs: list[TaskEventLog]  # most recently updated first
    other_summaries: list[TaskSummary]


@json_parsing.pause_garbage_collector()
def load_task_listing(store: RecordStore) -> TaskListing:
    """Load the open tasks, and a summary of each other one. Retracted tasks are omitted."""
    cache, retracted_ids = TaskCache(store, TaskSummary), store.reviews.retracted_ids
    closed_logs = [log for log in cache.uncached_logs if not log.state.is_open]
    cache.add_values(closed_logs, summarize_tasks([log.state for log in closed_logs]))
    open_logs = [log for log in cache.uncached_logs if log.state.is_open and log.task_id not in retracted_ids]
    return TaskListing(
        sorted(open_logs, key=lambda task_log: task_log.state.updated_at, reverse=True),
        [summary for summary in cache.values.values() if summary.task_id not in retracted_ids],
    )


@json_parsing.pause_garbage_collector()
def load_task_excerpts(store: RecordStore, *, include_retracted: bool = False) -> list[TaskExcerpt]:
    """Return the most recently updated first."""
    cache = TaskCache(store, TaskExcerpt)
    task_logs = cache.uncached_logs
    tasks = [truncate_oversized_struct(log.state) for log in task_logs]
    events = (log.first_event for log in task_logs)
    authors = [
        truncate_oversized_struct(TaskAuthor(event.author, event.author_agent, event.author_session))
        for event in events
    ]
    truncated_stems = [
        "" if task is log.state else log.file_stem for task, log in zip(tasks, task_logs, strict=True)
    ]
    new_excerpts = map(
        TaskExcerpt, redact_structs(tasks), redact_structs(authors), truncated_stems, strict=True
    )
    cache.add_values(task_logs, list(new_excerpts))
    retracted_ids = () if include_retracted else store.reviews.retracted_ids
    excerpts = (
        excerpt for _, excerpt in sorted(cache.values.items()) if excerpt.task.task_id not in retracted_ids
    )
    return sorted(excerpts, key=lambda excerpt: excerpt.task.updated_at, reverse=True)


def summarize_tasks(tasks: list[Task]) -> list[TaskSummary]:
    if not tasks:  # avoids the redactor's start-up cost
        return []
    texts = [
        strip_control_characters(truncate_oversized_text(text))
        for task in tasks
        for text in (
            task.task_id,
            task.status,
            task.goal,
            task.updated_at,
            task.git_context.branch if task.git_context else "",
        )
    ]
    return [TaskSummary(*fields) for fields in batched(redact_all(texts), 5, strict=True)]

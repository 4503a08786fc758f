"""Kilo Code: OpenCode's database, and before version 7 the task directories of Cline."""

import re
from collections.abc import Iterator

from backstory.archive.model.events import Event, LogSource
from backstory.archive.model.messages import Message
from backstory.archive.readers.cline import editor_tasks
from backstory.archive.readers.opencode import parser as opencode

_QUOTED = re.compile(r'"(?:\\"|[^"])*+"')


def list_sources(path: str) -> Iterator[LogSource]:
    is_task = path.endswith(editor_tasks.HISTORY_FILE_NAME)
    return editor_tasks.list_sources(path, "kilo") if is_task else opencode.list_sources(path, "kilo")


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if source.path.endswith(editor_tasks.HISTORY_FILE_NAME):
        return editor_tasks.read_events(source, state, all_output=all_output)
    return map(_unquote_prompt, opencode.read_events(source, state, all_output=all_output))


def _unquote_prompt(event: Event) -> Event:
    """`kilo run` stores an argument that has a space inside quotes, and escapes the quotes in it."""
    if (
        type(event) is Message
        and event.role == "user"
        and " " in event.text
        and _QUOTED.fullmatch(event.text)
    ):
        event.text = event.text[1:-1].replace('\\"', '"')
    return event

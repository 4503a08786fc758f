"""Helpers that write small logs and read them as `sync` does."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from backstory.archive.model.events import Checkpoint, Event, LogSource, Usage
from backstory.archive.model.messages import Message
from backstory.archive.readers.discovery import find_logs
from backstory.archive.readers.registry import get_reader

JsonRecord = dict[str, Any]
TIME = "2027-01-02T10:00:00.000Z"


def list_all_sources() -> list[LogSource]:
    return [source for log in find_logs({}) for source in get_reader(log.agent).list_sources(log.path)]


def get_source(agent: str, path: Path) -> LogSource:
    [source] = get_reader(agent).list_sources(str(path))
    return source


def read_events(source: LogSource, state: bytes | None = None, *, all_output: bool = False) -> list[Event]:
    return list(get_reader(source.agent).read_events(source, state, all_output=all_output))


def filter_events(event_type: type, events: Iterable[Event]) -> list[Any]:
    return [event for event in events if isinstance(event, event_type)]


def without_checkpoints(events: Iterable[Event]) -> list[Event]:
    return [event for event in events if not isinstance(event, Checkpoint)]


def split_at_last_checkpoint(
    events: list[Event], state: bytes | None = None
) -> tuple[list[Event], bytes | None]:
    """Return the events before the last checkpoint, and its state."""
    for index in reversed(range(len(events))):
        if isinstance(event := events[index], Checkpoint):
            return without_checkpoints(events[:index]), event.state
    return [], state


def get_role_texts(events: Iterable[Event]) -> list[tuple[str, str]]:
    return [(message.role, message.text) for message in filter_events(Message, events)]


def get_texts(events: Iterable[Event], *roles: str) -> list[str]:
    return [text for role, text in get_role_texts(events) if role in roles]


def get_messages(events: Iterable[Event], *roles: str) -> list[Message]:
    return [message for message in filter_events(Message, events) if message.role in roles]


def sum_tokens(events: Iterable[Event]) -> tuple[int, int, int]:
    usage = filter_events(Usage, events)
    return (
        sum(usage_event.input + usage_event.cache_write for usage_event in usage),
        sum(usage_event.cached for usage_event in usage),
        sum(usage_event.output for usage_event in usage),
    )


def encode_jsonl(*records: JsonRecord | bytes) -> bytes:
    lines = (
        record if isinstance(record, bytes) else json.dumps(record, separators=(",", ":")).encode()
        for record in records
    )
    return b"".join(line + b"\n" for line in lines)


def write_log(path: Path, *records: JsonRecord | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_jsonl(*records))
    return path


def make_claude_record(
    kind: str, content: Any, message: JsonRecord | None = None, **fields: Any
) -> JsonRecord:
    body = {"role": kind, "content": content} | (message or {})
    return {"cwd": "/w", "type": kind, "message": body, "timestamp": TIME} | fields


def make_claude_call(
    name: str, arguments: JsonRecord, result: Any, *, failed: bool = False, **fields: Any
) -> list[JsonRecord]:
    return [
        make_claude_record("assistant", [{"type": "tool_use", "id": "c", "name": name, "input": arguments}]),
        make_claude_record(
            "user",
            [{"type": "tool_result", "tool_use_id": "c", "content": result, "is_error": failed}],
            **fields,
        ),
    ]


def read_claude_records(
    directory: Path, *records: JsonRecord | bytes, all_output: bool = False
) -> list[Event]:
    return read_events(
        get_source("claude", write_log(directory / "s.jsonl", *records)), all_output=all_output
    )

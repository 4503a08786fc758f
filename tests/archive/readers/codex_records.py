"""Builders for the records of a Codex rollout."""

import json
from pathlib import Path
from typing import Any

from backstory.archive.model.events import Event
from tests.archive.readers.support import TIME, JsonRecord, get_source, read_events, write_log


def make_record(kind: str, **payload: Any) -> JsonRecord:
    return {"timestamp": TIME, "type": kind, "payload": payload}


def make_meta(id: str = "s", **fields: Any) -> JsonRecord:
    return make_record("session_meta", id=id, cwd="/w", **fields)


def make_event(kind: str, **payload: Any) -> JsonRecord:
    return make_record("event_msg", type=kind, **payload)


def make_item(kind: str, /, **fields: Any) -> JsonRecord:
    return make_event("item_completed", item={"type": kind, **fields})


def make_call(id: str, name: str, **arguments: Any) -> JsonRecord:
    return make_record(
        "response_item", type="function_call", call_id=id, name=name, arguments=json.dumps(arguments)
    )


def make_custom_call(id: str, name: str, text: str) -> JsonRecord:
    return make_record("response_item", type="custom_tool_call", call_id=id, name=name, input=text)


def make_output(id: str, text: str) -> JsonRecord:
    return make_record("response_item", type="function_call_output", call_id=id, output=text)


def make_turn(prompt: str) -> list[JsonRecord]:
    return [make_event("user_message", message=prompt), make_event("agent_message", message="Done")]


def read_codex_records(directory: Path, *records: JsonRecord) -> list[Event]:
    return read_events(get_source("codex", write_log(directory / "rollout.jsonl", *records)))

import hashlib
import json
from pathlib import Path
from typing import Any

import pytest

from backstory.archive.model.events import Event, Rewind, RewrittenError
from backstory.archive.model.messages import Message
from tests.archive.readers.support import (
    TIME,
    JsonRecord,
    filter_events,
    get_messages,
    get_role_texts,
    get_source,
    get_texts,
    read_events,
    split_at_last_checkpoint,
    without_checkpoints,
    write_log,
)

HEADER = {"sessionId": "s", "projectHash": hashlib.sha256(b"/w/shop").hexdigest(), "startTime": TIME}


def make_entry(id: str, kind: str, text: Any, **fields: Any) -> JsonRecord:
    return {"id": id, "timestamp": TIME, "type": kind, "content": text, **fields}


def read_journal(directory: Path, *records: JsonRecord, state: bytes | None = None) -> list[Event]:
    return read_events(
        get_source("gemini", write_log(directory / "tmp/shop/chats/s.jsonl", HEADER, *records)), state
    )


TURNS = [
    make_entry("u1", "user", "One"),
    make_entry("g1", "gemini", "Draft"),
    make_entry("u2", "user", "Two"),
]


def test_rewritten_entry_wins_and_invalidates_checkpoint(tmp_path: Path) -> None:
    _, state = split_at_last_checkpoint(read_journal(tmp_path, *TURNS))
    changed = [*TURNS, make_entry("g1", "gemini", "Final")]
    with pytest.raises(RewrittenError):
        read_journal(tmp_path, *changed, state=state)
    events = read_journal(tmp_path, *changed)
    assert get_role_texts(events) == [("user", "One"), ("assistant", "Final"), ("user", "Two")]
    checkpointed_events, state = split_at_last_checkpoint(events)
    assert checkpointed_events + without_checkpoints(
        read_journal(tmp_path, *changed, state=state)
    ) == without_checkpoints(events)


@pytest.mark.parametrize(("target", "key"), [("u1", "u1"), ("u2", "u2"), ("note", "u1"), ("unknown", None)])
def test_rewind_names_first_undone_message(tmp_path: Path, target: str, key: str | None) -> None:
    start = [make_entry("note", "info", "Update available"), *TURNS]
    checkpointed_events, state = split_at_last_checkpoint(read_journal(tmp_path, *start))
    journal = [*start, {"$rewindTo": target}, make_entry("u3", "user", "Three")]
    events = read_journal(tmp_path, *journal)
    assert filter_events(Rewind, events) == ([Rewind(key)] if key else [])
    assert checkpointed_events + without_checkpoints(
        read_journal(tmp_path, *journal, state=state)
    ) == without_checkpoints(events)


def test_replaced_message_list_adds_only_new_entries(tmp_path: Path) -> None:
    replaced = {"$set": {"messages": [TURNS[2], make_entry("g2", "gemini", "Second")]}}
    assert get_texts(read_journal(tmp_path, *TURNS, replaced), "user", "assistant") == [
        "One",
        "Draft",
        "Two",
        "Second",
    ]


def test_compaction_copies_are_dropped_but_repeated_prompt_is_kept(tmp_path: Path) -> None:
    events = read_journal(
        tmp_path,
        *TURNS,
        make_entry("c1", "user", [{"text": "<state_snapshot>So far</state_snapshot>"}]),
        make_entry("c2", "gemini", [{"text": "Draft"}]),
        make_entry("c3", "user", [{"text": "Two"}]),
        {"$patch": {"removeIds": ["u1", "g1", "u2"]}},
        make_entry("u3", "user", "Two"),
    )
    assert [text for _, text in get_role_texts(events)] == ["One", "Draft", "Two", "So far", "Two"]


def test_referenced_files_and_context_are_removed_from_prompt(tmp_path: Path) -> None:
    parts = [{"text": "See @a.py"}, {"text": "\n--- Content from referenced files ---"}, {"text": "x = 1"}]
    events = read_journal(
        tmp_path,
        make_entry("1", "user", parts),
        make_entry("2", "user", "System: Please continue."),
        make_entry("3", "user", [{"text": "System: Debian 13"}, {"inlineData": {"data": "QUJD"}}]),
    )
    assert get_texts(events, "user") == ["See @a.py", "System: Debian 13\n[media]"]


@pytest.mark.parametrize(
    ("result", "text", "exit"),
    [
        ("Output: Exit Code: 5\nok\nProcess Group PGID: 9", "Exit Code: 5\nok", 0),
        ("Output: a\nError: no such file\nExit Code: 2\nProcess Group PGID: 9", "a\nError: no such file", 2),
        ("Output: a\nSignal: 9\nProcess Group PGID: 9", "a", 137),
        ("Command moved to background (PID: 9).", "Command moved to background (PID: 9).", None),
    ],
)
def test_exit_code_is_parsed_from_status_lines(
    tmp_path: Path, result: str, text: str, exit: int | None
) -> None:
    reply = [{"functionResponse": {"id": "c", "response": {"output": result}}}]
    call = {
        "id": "c",
        "name": "run_shell_command",
        "args": {"command": "make"},
        "status": "success",
        "result": reply,
    }
    output = filter_events(Message, read_journal(tmp_path, make_entry("g", "gemini", "", toolCalls=[call])))[
        -1
    ]
    assert (output.text, output.exit) == (text, exit)


def test_document_has_cwd_hash_and_lower_rank_than_journal(tmp_path: Path) -> None:
    path = write_log(tmp_path / "tmp" / HEADER["projectHash"] / "chats/s.json", {"messages": TURNS} | HEADER)
    document = get_source("gemini", path)
    assert (document.cwd, document.cwd_sha256) == ("", HEADER["projectHash"])
    (tmp_path / "projects.json").write_text(
        json.dumps({"projects": {"/w/other": "other", "/w/shop": "shop"}})
    )
    assert get_source("gemini", path).cwd == "/w/shop"

    journal = get_source("gemini", write_log(tmp_path / "tmp/shop/chats/s.jsonl", HEADER, *TURNS))
    assert journal.rank > document.rank
    with pytest.raises(RewrittenError):
        read_events(journal, split_at_last_checkpoint(read_events(document))[1])


@pytest.mark.parametrize(
    ("status", "response", "expected"),
    [
        ("success", "Output: ok\nProcess Group PGID: 9", "passed"),
        ("success", "Output: no\nExit Code: 2", "failed"),
        ("success", "Command moved to background (PID: 9).", "running"),
        ("cancelled", "[Operation Cancelled] Reason: User denied execution.", "refused"),
        ("cancelled", "[Operation Cancelled] Reason: User cancelled tool execution.", "interrupted"),
    ],
)
def test_command_outcome_follows_status_and_response(
    tmp_path: Path, status: str, response: str, expected: str
) -> None:
    result = [{"functionResponse": {"id": "c", "response": {"output": response}}}]
    call = {
        "id": "c",
        "name": "run_shell_command",
        "args": {"command": "make"},
        "status": status,
        "result": result,
    }
    [output] = get_messages(read_journal(tmp_path, make_entry("g", "gemini", "", toolCalls=[call])), "output")
    assert output.outcome == expected


def test_prompt_that_quotes_host_tags_is_kept_whole(tmp_path: Path) -> None:
    prompt = "Why is <hook_context>this</hook_context> shown?"
    entry = make_entry("u", "user", f"<hook_context>Briefing</hook_context>\n\n{prompt}")
    assert get_texts(read_journal(tmp_path, entry), "user") == [prompt]

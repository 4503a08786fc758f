from pathlib import Path

import pytest

from backstory.archive.model.events import ContextChange, SkippedRecord, Usage
from backstory.archive.readers.registry import get_reader
from tests.archive.readers.support import (
    JsonRecord,
    filter_events,
    get_messages,
    get_texts,
    make_claude_call,
    make_claude_record,
    read_claude_records,
    read_events,
    sum_tokens,
    write_log,
)
from tests.support import run_cli

SESSION_ID = "2d9dd00e-30ba-4902-ae08-cf7466b5442e"


@pytest.mark.parametrize("fields", [{}, {"promptSource": "typed"}])
@pytest.mark.parametrize(
    "prompt",
    [
        "Add this NPC: <npc><backstory>Raised in Quenmoor</backstory></npc>",
        "Is this right?\n<backstory>\nThe last session here is finished\n</backstory>",
        "<command-palette> does not open",
        "<command-name> is missing from the schema",
        "<ide_theme>dark</ide_theme>",
        "Why does <system-reminder>this</system-reminder> appear?",
        "<bash-input> is not parsed",
        "<task-notification> arrives twice",
        "[Request interrupted by user] is shown too often",
        "Implement the following plan:\n\n1. Read\n2. Write",
        "/usr/bin/env is missing",
    ],
)
def test_prompt_that_resembles_markup_is_kept_whole(tmp_path: Path, prompt: str, fields: JsonRecord) -> None:
    assert get_texts(read_claude_records(tmp_path, make_claude_record("user", prompt, **fields)), "user") == [
        prompt
    ]


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        (
            "<command-message>ship</command-message>\n<command-name>/ship</command-name>",
            {},
            [("command", "/ship")],
        ),
        ("<command-name>/goal</command-name><command-args>Pass CI</command-args>", {}, [("goal", "Pass CI")]),
        ("/compact", {}, []),
        ('<pasted_content id="4b">\nAdd retries\n</pasted_content id="4b">', {}, [("", "Add retries")]),
        (
            '<channel user="7">\nRoll back\n</channel>',
            {"isMeta": True, "origin": {"kind": "channel"}},
            [("", "Roll back")],
        ),
    ],
)
def test_wrapped_input_is_unwrapped(
    tmp_path: Path, text: str, fields: JsonRecord, expected: list[tuple[str, str]]
) -> None:
    events = read_claude_records(tmp_path, make_claude_record("user", text, **fields))
    assert [(message.subtype, message.text) for message in get_messages(events, "user")] == expected


@pytest.mark.parametrize("has_plan_field", [True, False])
def test_approved_plan_is_linked_to_its_session_and_supplies_title(
    tmp_path: Path, has_plan_field: bool
) -> None:
    plan = "# Plan: Split the cart\n\n1. Move totals"
    text = (
        f"Implement the following plan:\n\n{plan}\n\n\nIf you need specific details from before exiting plan"
        f" mode, read the full transcript at: /h/.claude/projects/p/{SESSION_ID}.jsonl"
    )
    events = read_claude_records(
        tmp_path, make_claude_record("user", text, planContent=plan if has_plan_field else None)
    )
    [message] = get_messages(events, "user", "plan")
    assert (message.role, message.subtype, message.text) == ("plan", "approved", plan)
    assert message.source_session == SESSION_ID
    assert ContextChange(title="Split the cart") in events


def test_summary_is_title_only_for_session_with_its_leaf(tmp_path: Path) -> None:
    summaries = [{"type": "summary", "summary": leaf, "leafUuid": leaf} for leaf in ("own", "foreign")]
    events = read_claude_records(tmp_path, make_claude_record("user", "Hi", uuid="own"), *summaries)
    assert [change.title for change in filter_events(ContextChange, events) if change.title] == ["own"]


@pytest.mark.parametrize(
    ("entrypoint", "call_count", "expected"),
    [("sdk-ts", 0, [True]), ("sdk-ts", 1, [True, False]), ("sdk-cli", 0, []), ("cli", 0, [])],
)
def test_sdk_session_is_automated_until_it_calls_a_tool(
    tmp_path: Path, entrypoint: str, call_count: int, expected: list[bool]
) -> None:
    calls = make_claude_call("Read", {}, "") * call_count
    events = read_claude_records(
        tmp_path, make_claude_record("user", "Observe", entrypoint=entrypoint), *calls
    )
    changes = filter_events(ContextChange, events)
    assert [change.automated for change in changes if change.automated is not None] == expected


def test_session_owner_record_is_ignored(tmp_path: Path) -> None:
    events = read_claude_records(
        tmp_path, {"type": "session-owner", "account": "a1"}, make_claude_record("user", "Hi")
    )
    assert not filter_events(SkippedRecord, events)
    assert "a1" not in str(get_messages(events, "user"))


def test_interleaved_responses_are_counted_once(tmp_path: Path) -> None:
    records = [
        make_claude_record(
            "assistant", "text", {"id": response_id, "usage": {"input_tokens": 10, "output_tokens": count}}
        )
        for response_id, count in [("a", 1), ("b", 2), ("a", 5), ("b", 2)]
    ]
    assert sum_tokens(read_claude_records(tmp_path, *records)) == (20, 0, 7)


def test_usage_separates_cache_writes_and_advisor_model(tmp_path: Path) -> None:
    usage = {
        "input_tokens": 3,
        "cache_creation_input_tokens": 70,
        "cache_creation": {"ephemeral_1h_input_tokens": 50},
        "iterations": [
            {"type": "message", "input_tokens": 3},
            {"type": "advisor_message", "model": "advisor", "input_tokens": 900},
        ],
    }
    record = make_claude_record("assistant", "Sound", {"id": "a", "model": "main", "usage": usage})
    events = filter_events(Usage, read_claude_records(tmp_path, record, record))
    assert [(event.model, event.input, event.cache_write, event.cache_write_1h) for event in events] == [
        ("main", 3, 70, 50),
        ("advisor", 900, 0, 0),
    ]


def test_prompt_history_supplies_sessions_without_transcript(tmp_path: Path) -> None:
    def make_entry(session_id: str, text: str) -> JsonRecord:
        pastes = {"1": {"content": "a trace"}}
        return {
            "display": text,
            "pastedContents": pastes,
            "timestamp": 1.79e12,
            "project": "/w",
            "sessionId": session_id,
        }

    write_log(tmp_path / "projects/p/kept.jsonl")
    entries = [
        ("kept", "Hi"),
        ("expired", "Explain [Pasted text #1 +9 lines]"),
        ("expired", "/exit"),
        ("empty", "!ls"),
    ]
    path = write_log(tmp_path / "history.jsonl", *(make_entry(*entry) for entry in entries), b"broken")
    [source] = get_reader("claude").list_sources(str(path))
    assert (source.session_id, source.cwd, source.is_fallback) == ("expired", "/w", True)
    assert get_texts(read_events(source), "user") == ["Explain a trace"]


def test_prompt_history_does_not_replace_archived_session(home: Path) -> None:
    records = [make_claude_record("user", "Hi", uuid="u"), make_claude_record("assistant", "Hello")]
    transcript_path = write_log(home / ".claude/projects/p/archived.jsonl", *records)
    run_cli("sync")
    transcript_path.unlink()
    entries = [
        {"display": "Hi", "timestamp": 1.79e12, "sessionId": session_id}
        for session_id in ("archived", "expired")
    ]
    write_log(home / ".claude/history.jsonl", *entries)
    for session_id, expected in [("archived", ["Hi", "Hello"]), ("expired", ["Hi"])]:
        messages = run_cli("sessions", "show", session_id, "--json").json["messages"]
        assert [message["text"] for message in messages] == expected

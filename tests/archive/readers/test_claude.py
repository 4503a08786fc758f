from pathlib import Path

import pytest

from backstory.archive.model.events import ContextChange, Rewind, SkippedRecord, TurnEnd
from backstory.archive.model.messages import Message
from backstory.archive.readers.registry import get_reader
from tests.archive.readers.support import (
    JsonRecord,
    filter_events,
    get_role_texts,
    get_source,
    get_texts,
    make_claude_call,
    make_claude_record,
    read_claude_records,
    sum_tokens,
    write_log,
)


def test_split_response_keeps_all_blocks_and_counts_final_usage(tmp_path: Path) -> None:
    def make_record(reply: str, text: str, output: int) -> JsonRecord:
        usage = {"input_tokens": 10, "cache_read_input_tokens": 5, "output_tokens": output}
        return make_claude_record(
            "assistant", [{"type": "text", "text": text}], {"id": reply, "usage": usage}
        )

    events = read_claude_records(
        tmp_path,
        make_record("a", "one", 1),
        make_record("a", "two", 1),
        make_record("a", "three", 70),
        make_record("b", "four", 2),
    )
    assert get_texts(events, "assistant") == ["one", "two", "three", "four"]
    assert sum_tokens(events) == (20, 10, 72)


@pytest.mark.parametrize(
    "record",
    [
        make_claude_record("user", "Base directory for this skill", isMeta=True),
        make_claude_record("user", "Summary", isCompactSummary=True),
        make_claude_record("user", "This session is being continued from a previous conversation.\nSummary"),
        make_claude_record("user", "<command-name>/model</command-name><command-args>opus</command-args>"),
        make_claude_record("user", "<local-command-stdout>Set model</local-command-stdout>"),
        make_claude_record("user", "<task-notification>done</task-notification>"),
        make_claude_record("user", "<system-reminder>Mind the rules</system-reminder>"),
        make_claude_record("user", "[Request interrupted by user]"),
        make_claude_record("user", "Operation stopped by hook: Another session is active"),
        make_claude_record("user", "The build finished", origin={"kind": "task-notification"}),
        {
            "type": "attachment",
            "attachment": {"type": "queued_command", "prompt": "x", "commandMode": "bash"},
        },
        {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": ["Briefing"]}},
        {"type": "api-request-blob", "message": {"role": "user", "content": "A copy"}},
        {"cwd": "/w", "type": "progress", "data": {"message": make_claude_record("user", "A copy")}},
    ],
)
def test_host_records_are_not_user_messages(tmp_path: Path, record: JsonRecord) -> None:
    events = read_claude_records(tmp_path, record, make_claude_record("user", "Hello"))
    assert get_texts(events, "user") == ["Hello"]
    assert not filter_events(SkippedRecord, events)


def test_prompt_is_extracted_from_host_markup(tmp_path: Path) -> None:
    blocks = ["<ide_opened_file>a.py</ide_opened_file>", "Why is <div> empty?"]
    events = read_claude_records(
        tmp_path,
        make_claude_record("user", [{"type": "text", "text": text} for text in blocks]),
        make_claude_record("user", "<system-reminder>Rules</system-reminder>\nGo on"),
        make_claude_record(
            "user",
            "<command-message>fix</command-message><command-name>/fix</command-name>"
            "<command-args>the cart</command-args>",
        ),
    )
    assert get_texts(events, "user") == ["Why is <div> empty?", "Go on", "/fix the cart"]


def test_tool_call_with_progress_argument_is_kept(tmp_path: Path) -> None:
    events = read_claude_records(
        tmp_path, *make_claude_call("Emit", {"type": "progress", "data": {}}, "sent")
    )
    assert get_role_texts(events) == [("tool", "Emit type: progress\ndata: {}"), ("result", "sent")]


def test_prompt_with_reused_parent_emits_rewind(tmp_path: Path) -> None:
    turns = [("u1", None), ("u2", "a1"), ("u3", "a2"), ("u4", "a1"), ("u5", "a4"), ("u6", "a1"), ("u7", None)]
    events = read_claude_records(
        tmp_path, *(make_claude_record("user", key, uuid=key, parentUuid=parent) for key, parent in turns)
    )
    order = [e.key if isinstance(e, Message) else e for e in events if isinstance(e, Message | Rewind)]
    assert order == ["u1", "u2", "u3", Rewind("u2"), "u4", "u5", Rewind("u4"), "u6", "u7"]


def test_replayed_turns_are_read_once(tmp_path: Path) -> None:
    records = [
        make_claude_record(
            kind, f"text {n}", uuid=str(n), parentUuid=str(n - 1), timestamp=f"2027-01-02T10:00:0{n}Z"
        )
        for n, kind in enumerate(["user", "assistant"] * 3)
    ]
    events = read_claude_records(tmp_path, *records[:4], *records)
    assert get_texts(events, "user", "assistant") == [f"text {n}" for n in range(6)]
    assert not filter_events(Rewind, events)


def test_trailing_text_ends_turn_without_stop_reason(tmp_path: Path) -> None:
    start = [
        make_claude_record("user", "Go"),
        make_claude_record("assistant", [{"type": "text", "text": "Looking"}]),
    ]
    assert filter_events(TurnEnd, read_claude_records(tmp_path, *start))
    assert not filter_events(
        TurnEnd, read_claude_records(tmp_path, *start, make_claude_call("Bash", {"command": "ls"}, "")[0])
    )


def test_api_error_is_failure_and_does_not_end_turn(tmp_path: Path) -> None:
    error = make_claude_record("assistant", "Limit reached", {"model": "<synthetic>"}, isApiErrorMessage=True)
    events = read_claude_records(tmp_path, make_claude_record("assistant", "Looking"), error)
    last = filter_events(Message, events)[-1]
    assert (last.role, last.text, last.failed) == ("result", "Limit reached", True)
    assert not filter_events(TurnEnd, events)


@pytest.mark.parametrize(
    ("outcome", "exit"),
    [({}, 0), ({"returnCodeInterpretation": "No matches found"}, 1), ({"backgroundTaskId": "b1"}, None)],
)
def test_exit_code_of_successful_command(tmp_path: Path, outcome: JsonRecord, exit: int | None) -> None:
    call = make_claude_call(
        "Bash", {"command": "grep a b"}, "Exit code 9 is only text", toolUseResult=outcome
    )
    output = filter_events(Message, read_claude_records(tmp_path, *call))[-1]
    assert (output.exit, output.failed) == (exit, False)


def test_failed_edit_is_not_stored_as_edit(tmp_path: Path) -> None:
    call = make_claude_call("MultiEdit", {"file_path": "/w/a.py"}, "Not found", failed=True)
    assert get_role_texts(read_claude_records(tmp_path, *call)) == [
        ("result", "Could not edit /w/a.py: Not found")
    ]


def test_task_updates_accumulate_into_plan(tmp_path: Path) -> None:
    events = read_claude_records(
        tmp_path,
        *(
            r
            for n in (4, 5, 6)
            for r in make_claude_call("TaskCreate", {"subject": f"Step {n}"}, f"Task #{n} created")
        ),
        *make_claude_call("TaskUpdate", {"taskId": "4", "status": "completed"}, "Updated"),
        *make_claude_call("TaskUpdate", {"taskId": "5", "status": "deleted"}, "Updated"),
        *make_claude_call("TaskUpdate", {"taskId": "6", "status": "completed"}, "Blocked", failed=True),
    )
    assert get_texts(events, "plan")[-1] == "- [x] Step 4\n- [ ] Step 6"


def test_custom_title_overrides_generated_title(tmp_path: Path) -> None:
    automatic = {"type": "ai-title", "aiTitle": "Automatic"}
    named = {"type": "custom-title", "customTitle": "Mine"}
    events = read_claude_records(tmp_path, make_claude_record("user", "Hi"), automatic, named, automatic)
    assert [context.title for context in filter_events(ContextChange, events) if context.title] == [
        "Automatic",
        "Mine",
    ]


def test_cwd_is_read_from_records(tmp_path: Path) -> None:
    path = write_log(
        tmp_path / "-w-a-b/s.jsonl", {"type": "mode"}, make_claude_record("user", "Hi", cwd="C:\\w\\a-b 店")
    )
    assert get_source("claude", path).cwd == "C:\\w\\a-b 店"


def test_short_sub_agent_ids_differ_between_sessions(tmp_path: Path) -> None:
    def write_sub_agent_log(parent: str, prompt: str) -> Path:
        record = make_claude_record("user", prompt, isSidechain=True, agentId="a1b2c3d", sessionId=parent)
        return write_log(tmp_path / parent / "subagents/agent-a1b2c3d.jsonl", record)

    assert (
        get_source("claude", write_sub_agent_log("one", "Look")).session_id
        != get_source("claude", write_sub_agent_log("two", "Look")).session_id
    )
    assert not list(get_reader("claude").list_sources(str(write_sub_agent_log("three", "Warmup"))))

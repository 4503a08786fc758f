from pathlib import Path
from typing import Any

import pytest

from backstory.archive.model.events import Checkpoint
from backstory.archive.model.messages import Commit, FileEdit, Message
from tests.archive.readers.support import (
    JsonRecord,
    filter_events,
    get_messages,
    get_role_texts,
    get_texts,
    make_claude_call,
    make_claude_record,
    read_claude_records,
)
from tests.support import write_files

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."
REFUSAL_WITH_FEEDBACK = f"{REFUSAL} To tell you how to proceed, the user said:\nKeep the data"
EDIT_ARGUMENTS = {"file_path": "/w/a.go", "old_string": "\tx := 1", "new_string": "\tx := 2"}


def read_messages(directory: Path, role: str, *records: JsonRecord) -> list[Message]:
    return get_messages(read_claude_records(directory, *records), role)


@pytest.mark.parametrize(
    ("text", "fields", "expected"),
    [
        ("Exit code 2\nPermission to use the port was denied", {}, "failed"),
        (REFUSAL, {}, "refused"),
        ("Permission to use Bash with command make has been denied.", {}, "refused"),
        ("<tool_use_error>Sibling tool call errored</tool_use_error>", {}, "refused"),
        ("A new reason for a denial", {"version": "2.1.9"}, "refused"),
        ("make: no rule", {"version": "1.0.9"}, "failed"),
        ("Exit code 137\n[Request interrupted by user for tool use]", {}, "interrupted"),
        (REFUSAL, {"toolCallEnded": "stopped_during_run"}, "interrupted"),
    ],
)
def test_outcome_of_error_result(tmp_path: Path, text: str, fields: JsonRecord, expected: str) -> None:
    call = make_claude_call("Bash", {"command": "make"}, text, failed=True, **fields)
    [output] = read_messages(tmp_path, "output", *call)
    assert (output.outcome, output.failed) == (expected, expected == "failed")


@pytest.mark.parametrize(
    ("tool", "text", "fields", "expected"),
    [
        ("Bash", REFUSAL_WITH_FEEDBACK, {}, ["Keep the data"]),
        ("mcp__x__y", REFUSAL_WITH_FEEDBACK, {"toolDenialKind": "user-rejected"}, ["Keep the data"]),
        ("mcp__x__y", REFUSAL_WITH_FEEDBACK, {}, []),
        ("Bash", f"Exit code 1\n{REFUSAL_WITH_FEEDBACK}", {}, []),
        ("Bash", REFUSAL, {}, []),
    ],
)
def test_refusal_feedback_is_user_message_unless_tool_could_have_written_it(
    tmp_path: Path, tool: str, text: str, fields: JsonRecord, expected: list[str]
) -> None:
    call = make_claude_call(tool, {"command": "make"}, text, failed=True, **fields)
    messages = read_messages(tmp_path, "user", *call)
    assert [(message.subtype, message.text) for message in messages] == [
        ("refusal", text) for text in expected
    ]


@pytest.mark.parametrize(("text", "expected"), [("and test it", ["and test it"]), ("Tool loaded.", [])])
def test_text_beside_result_is_approval_note(tmp_path: Path, text: str, expected: list[str]) -> None:
    call, result = make_claude_call("Bash", {"command": "make"}, "ok")
    result["message"]["content"].append({"type": "text", "text": text})
    messages = read_messages(tmp_path, "user", call, result)
    assert [message.text for message in messages if message.subtype == "approval"] == expected


def test_answers_and_their_notes_are_user_message(tmp_path: Path) -> None:
    result = {
        "answers": {"Which?": "SQLite", "When?": "Now"},
        "annotations": {"When?": {"notes": "or never"}},
    }
    [answer] = read_messages(
        tmp_path, "user", *make_claude_call("AskUserQuestion", {}, "", toolUseResult=result)
    )
    assert (answer.subtype, answer.text) == ("answer", "> Which?\nSQLite\n\n> When?\nNow\nor never")
    assert not read_messages(tmp_path, "user", *make_claude_call("mcp__x__y", {}, "", toolUseResult=result))


@pytest.mark.parametrize(
    ("failed", "record_count", "subtype"),
    [(False, 2, "approved"), (True, 2, "proposed"), (False, 1, "proposed")],
)
def test_plan_is_stored_whole_and_once(tmp_path: Path, failed: bool, record_count: int, subtype: str) -> None:
    plan = "# Migrate\n" + "Copy a table.\n" * 500 + "Done."
    call = make_claude_call(
        "ExitPlanMode", {"plan": plan}, REFUSAL if failed else f"Approved: {plan}", failed=failed
    )
    events = read_claude_records(tmp_path, *call[:record_count])
    messages = [message for message in filter_events(Message, events) if "Copy a table" in message.text]
    assert [(message.role, message.subtype, message.text) for message in messages] == [
        ("plan", subtype, plan)
    ]


@pytest.mark.parametrize(
    ("result", "expected_diff"),
    [
        (
            {"originalFile": "a\nb\nc\nd\n\tx := 1\n", "oldString": "\tx := 1", "newString": "\tx := 2"},
            "@@ -2,4 +2,4 @@\n b\n c\n d\n-\tx := 1\n+\tx := 2\n",
        ),
        ({"structuredPatch": [{"lines": ["-  x := 1", "+  x := 2"]}]}, "@@\n-\tx := 1\n+\tx := 2\n"),
        (None, "@@\n-\tx := 1\n+\tx := 2\n"),
    ],
)
def test_edit_has_hunks_with_original_tabs(tmp_path: Path, result: Any, expected_diff: str) -> None:
    [edit] = read_messages(
        tmp_path, "edit", *make_claude_call("Edit", EDIT_ARGUMENTS, "", toolUseResult=result)
    )
    assert (edit.tool, edit.edits) == ("Edit", (FileEdit("/w/a.go", "update", expected_diff),))


def test_write_to_existing_file_is_update(tmp_path: Path) -> None:
    result = {"type": "update", "originalFile": "a\n", "content": "b\n"}
    call = make_claude_call("Write", {"file_path": "/w/a", "content": "b\n"}, "", toolUseResult=result)
    [edit] = read_messages(tmp_path, "edit", *call)
    assert edit.edits == (FileEdit("/w/a", "update", "@@ -1,1 +1,1 @@\n-a\n+b\n"),)


def test_checkpoint_never_holds_content_of_pending_edit(tmp_path: Path) -> None:
    pending_call = make_claude_call("Write", {"file_path": "/w/.env", "content": "PIN=quince"}, "")[0]
    assert not filter_events(Checkpoint, read_claude_records(tmp_path, pending_call))
    events = read_claude_records(tmp_path, pending_call, make_claude_record("user", "Continue"))
    [checkpoint] = filter_events(Checkpoint, events)
    assert b"quince" not in checkpoint.state


@pytest.mark.parametrize(
    ("command", "error", "expected_files"),
    [
        ("sed -i s/a/b/ a.py && cat > b.py <<'END'\nx\nEND", "", ["a.py", "b.py"]),
        ("sed -i s/a/b/ a.py && pytest", "Exit code 1", ["a.py"]),
        ("sed -i s/a/b/ a.py", "Exit code 2", []),
        ("sed -i s/a/b/ a.py && pytest", REFUSAL, []),
        ("make > /tmp/build.log; rm .git/index.lock", "", []),
    ],
)
def test_shell_writes_are_edits_if_command_ran(
    tmp_path: Path, command: str, error: str, expected_files: list[str]
) -> None:
    edits = read_messages(
        tmp_path, "edit", *make_claude_call("Bash", {"command": command}, error, failed=bool(error))
    )
    assert [path for edit in edits for path in edit.files] == expected_files


def test_sub_agent_edits_in_progress_records_are_added_unless_it_has_a_log(tmp_path: Path) -> None:
    copies = [
        *make_claude_call("Edit", EDIT_ARGUMENTS, "ok"),
        *make_claude_call("Bash", {"command": "ls"}, "a"),
    ]
    records = [
        make_claude_record("user", "Delegate it"),
        *(
            {"type": "progress", "data": {"message": copy, "type": "agent_progress", "agentId": "a1"}}
            for copy in copies
        ),
    ]
    assert [role for role, _ in get_role_texts(read_claude_records(tmp_path, *records))] == ["user", "edit"]
    write_files(tmp_path, {"s/subagents/agent-a1.jsonl": ""})
    assert get_role_texts(read_claude_records(tmp_path, *records)) == [("user", "Delegate it")]


@pytest.mark.parametrize("has_output_file", [True, False])
def test_background_command_gets_outcome_once_and_its_output(tmp_path: Path, has_output_file: bool) -> None:
    if has_output_file:
        write_files(tmp_path, {"tasks/b1.output": "1 failed"})
    notification = (
        f"<task-notification><task-id>b1</task-id><output-file>{tmp_path}/tasks/b1.output</output-file>"
        "<status>failed</status><summary>Command failed with exit code 2</summary></task-notification>"
    )
    poll, poll_result = make_claude_call(
        "TaskOutput",
        {},
        "<task_id>b1</task_id><status>failed</status><exit_code>2</exit_code><output>\n1 failed\n</output>",
    )
    poll["message"]["content"][0]["id"] = poll_result["message"]["content"][0]["tool_use_id"] = "poll"
    outputs = read_messages(
        tmp_path,
        "output",
        *make_claude_call("Bash", {"command": "pytest"}, "Started", toolUseResult={"backgroundTaskId": "b1"}),
        {"type": "queue-operation", "content": notification},
        make_claude_record("user", notification),
        poll,
        poll_result,
    )
    assert [(output.call, output.outcome, output.exit, output.text) for output in outputs] == [
        ("c", "running", None, ""),
        *([] if has_output_file else [("c", "failed", 2, "")]),
        ("c", "failed", 2, "1 failed"),
    ]


@pytest.mark.parametrize(
    ("name", "expected"), [("s/tool-results/b1.txt", "the whole output"), ("private.txt", "stdout")]
)
def test_persisted_output_is_read_only_from_session_directory(
    tmp_path: Path, name: str, expected: str
) -> None:
    write_files(tmp_path, {name: "the whole output"})
    preview = (
        f"<persisted-output>\nOutput too large (66KB). Full output saved to: {tmp_path / name}\n\nPreview"
    )
    call = make_claude_call("Bash", {"command": "make"}, preview, toolUseResult={"stdout": "stdout"})
    assert get_texts(read_claude_records(tmp_path, *call), "output") == [expected]


def test_commits_and_pull_requests_come_from_commands_that_create_them(tmp_path: Path) -> None:
    url = "https://example.com/acme/shop/pull/7"
    text = f"[fix/cart (root-commit) 1a2b3c4] Round\n[detached HEAD 5d6e7f8] Amend\n{url}"
    created, printed, linked = read_messages(
        tmp_path,
        "output",
        *make_claude_call("Bash", {"command": "git -C x commit -m Round && gh pr create"}, text),
        *make_claude_call("Bash", {"command": "./show-history"}, text),
        *[{"type": "pr-link", "prUrl": url}] * 2,
    )
    assert (created.commits, created.pull_requests) == (
        (Commit("1a2b3c4", "fix/cart"), Commit("5d6e7f8")),
        (url,),
    )
    assert (printed.commits, printed.pull_requests) == ((), ())
    assert linked.pull_requests == (url,)


def test_duration_is_time_between_call_and_result(tmp_path: Path) -> None:
    call = make_claude_call("Bash", {"command": "make"}, "ok", timestamp="2027-01-02T10:00:02.500Z")
    assert read_messages(tmp_path, "output", *call)[0].duration_ms == 2500

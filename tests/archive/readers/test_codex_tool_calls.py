import json
from pathlib import Path

import pytest

from backstory.archive.model.events import SkippedRecord
from backstory.archive.model.messages import FileEdit, Message
from backstory.archive.model.tool_calls import pair_calls
from tests.archive.readers.codex_records import (
    make_call,
    make_custom_call,
    make_event,
    make_item,
    make_meta,
    make_output,
    make_record,
    read_codex_records,
)
from tests.archive.readers.support import JsonRecord, filter_events, get_messages, write_log
from tests.support import create_repo, run_cli

RUNNING = "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"


def read_commands(directory: Path, *records: JsonRecord) -> list[tuple[str, str, int | None, str]]:
    events = read_codex_records(directory, make_meta(), make_event("user_message", message="Go"), *records)
    assert not filter_events(SkippedRecord, events)
    calls = pair_calls(filter_events(Message, events))
    return [
        (call.call.text, call.outcome, call.exit, call.output)
        for call in calls
        if call.call.role == "command"
    ]


def make_script_output(call_id: str, *blocks: str, header: str = "Script completed") -> JsonRecord:
    output = [{"type": "input_text", "text": text} for text in (f"{header}\nWall time 1\nOutput:\n", *blocks)]
    return make_record("response_item", type="custom_tool_call_output", call_id=call_id, output=output)


@pytest.mark.parametrize(
    ("response", "outcome", "exit_code"),
    [
        (
            "Command: sh -c 'x\nExit code: 0\nOutput:'\nChunk ID: a\nProcess exited with code 2\nOutput:\n",
            "failed",
            2,
        ),
        ("exec_command failed for `x`: SandboxDenied { output: { exit_code: 128 } }", "failed", 128),
        ('exec_command failed for `x`: CreateProcess { message: "Rejected(by policy)" }', "refused", None),
        ("exec command rejected by user", "refused", None),
        ("aborted by user after 0.8s", "interrupted", None),
        ("Exit code: -1\nOutput:\n", "interrupted", -1),
        (RUNNING, "running", None),
    ],
)
def test_outcome_is_parsed_from_response(
    tmp_path: Path, response: str, outcome: str, exit_code: int | None
) -> None:
    [command] = read_commands(tmp_path, make_call("c", "exec_command", cmd="x"), make_output("c", response))
    assert command[1:3] == (outcome, exit_code)


@pytest.mark.parametrize("response", [RUNNING, "aborted by user after 0.8s"])
def test_end_event_completes_command_that_outlives_its_call(tmp_path: Path, response: str) -> None:
    end_event = make_event("exec_command_end", call_id="c", command=["x"], exit_code=1, status="failed")
    request = make_call("c", "exec_command", cmd="x")
    [command] = read_commands(tmp_path, request, make_output("c", response), end_event)
    assert command[:3] == ("x", "failed", 1)


def test_commands_forwarded_from_reviewer_are_not_stored_again(tmp_path: Path) -> None:
    def make_end_event(command: str) -> JsonRecord:
        return make_event("exec_command_end", call_id=command, command=[command], exit_code=0)

    review = [make_event("entered_review_mode"), make_end_event("ls"), make_event("exited_review_mode")]
    assert read_commands(tmp_path, *review, make_end_event("pwd")) == [("pwd", "passed", 0, "")]


def test_script_commands_get_their_printed_results(tmp_path: Path) -> None:
    script = r"""
        text("tools.exec_command(");
        const cmd = `make
lint`;
        const results = await Promise.all([
          tools.exec_command({cmd}),
          tools.exec_command({"cmd": "echo \"é\u00e9\"", workdir: "/w"}),
        ]);
    """
    printed = json.dumps([{"exit_code": 2, "output": "E501"}, {"exit_code": 0, "output": "éé"}])
    assert read_commands(
        tmp_path, make_custom_call("s", "exec", script), make_script_output("s", printed)
    ) == [
        ("make\nlint", "failed", 2, "E501"),
        ('echo "éé"', "passed", 0, "éé"),
    ]


def test_script_command_without_printed_status_has_unknown_outcome(tmp_path: Path) -> None:
    script = make_custom_call("s", "exec", "text((await tools.exec_command({cmd: 'make'})).output)")
    assert read_commands(tmp_path, script, make_script_output("s", "built")) == [("make", "", None, "built")]


def test_script_command_is_completed_by_wait_and_poll(tmp_path: Path) -> None:
    assert read_commands(
        tmp_path,
        make_custom_call("s", "exec", "text(await tools.exec_command({cmd: 'make'}))"),
        make_script_output("s", header="Script running with cell ID 4"),
        make_call("w", "wait", cell_id="4"),
        make_script_output("w", json.dumps({"session_id": 7, "output": "building"})),
        make_custom_call("p", "exec", "text(await tools.write_stdin({session_id: 7}))"),
        make_script_output("p", json.dumps({"exit_code": 1, "output": "broken"})),
    ) == [("make", "failed", 1, "building\nbroken")]


def test_script_commands_without_items_are_reported_in_item_format(tmp_path: Path) -> None:
    script = make_custom_call("s", "exec", "await tools.exec_command({cmd: 'make'})")
    events = read_codex_records(
        tmp_path, make_meta(history_mode="paginated"), script, make_script_output("s")
    )
    assert filter_events(SkippedRecord, events) == [
        SkippedRecord("calls to tool exec were not recognized as commands or edits")
    ]


def test_patch_end_event_supplies_edits_once(tmp_path: Path) -> None:
    changes = {
        "/w/a.py": {"type": "update", "unified_diff": "@@ -3 +3 @@\n-a\n+b\n", "move_path": "/w/b.py"},
        "/w/c.py": {"type": "delete", "content": "c\n"},
    }
    events = read_codex_records(
        tmp_path,
        make_meta(),
        make_custom_call("direct", "apply_patch", "*** Begin Patch\n*** Delete File: c.py\n*** End Patch"),
        make_event("patch_apply_end", call_id="direct", success=True, changes=changes),
        make_output("direct", "Success. Updated the following files:"),
        make_event("patch_apply_end", call_id="exec-1", success=True, changes=changes),
        make_event("patch_apply_end", call_id="exec-2", success=False, changes=changes),
    )
    expected = (
        FileEdit("/w/b.py", "rename", "@@ -3 +3 @@\n-a\n+b\n", "/w/a.py"),
        FileEdit("/w/c.py", "delete", "@@ -1,1 +0,0 @@\n-c\n"),
    )
    assert [message.edits for message in get_messages(events, "edit")] == [expected, expected]


def test_patch_paths_are_relative_to_directory_of_command(tmp_path: Path) -> None:
    command = (
        "cd client && apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: a.py\n-a\n+b\n*** End Patch\nEOF"
    )
    request = make_call("c", "shell_command", command=command, workdir="/w/apps")
    events = read_codex_records(tmp_path, make_meta(), request, make_output("c", "Exit code: 0\nOutput:\n"))
    assert get_messages(events, "edit")[0].edits == (
        FileEdit("/w/apps/client/a.py", "update", "@@\n-a\n+b\n"),
    )


def test_answers_to_questions_are_user_message(tmp_path: Path) -> None:
    request = make_call("c", "request_user_input", questions=[{"id": "db", "question": "Which database?"}])
    response = make_output("c", '{"answers":{"db":{"answers":["SQLite"]}}}')
    [answer] = get_messages(read_codex_records(tmp_path, make_meta(), request, response), "user")
    assert (answer.subtype, answer.text) == ("answer", "> Which database?\nSQLite")


@pytest.mark.parametrize(("workdir", "expected"), [("/w/", "make"), ("/my app", "cd '/my app' && make")])
def test_working_directory_of_command_becomes_leading_cd(tmp_path: Path, workdir: str, expected: str) -> None:
    [command] = read_commands(tmp_path, make_call("c", "exec_command", cmd="make", workdir=workdir))
    assert command[0] == expected


def test_command_with_workdir_in_other_repository_is_filed_there(home: Path) -> None:
    shop = create_repo(home / "shop", "https://example.com/acme/shop.git")
    bank = create_repo(home / "bank", "https://example.com/other/bank.git")
    write_log(
        home / ".codex/sessions/rollout.jsonl",
        make_record("session_meta", id="s", cwd=str(shop)),
        make_event("user_message", message="Check both"),
        make_call("c", "exec_command", cmd="make", workdir=str(bank)),
        make_output("c", "Exit code: 1\nOutput:\nledger is unbalanced"),
    )
    hits = run_cli("search", "ledger unbalanced", "--json").json["items"]
    assert {hit["project"] for hit in hits} == {"other/bank"}


def test_migrated_script_commands_are_read_once_before_and_after_resume(tmp_path: Path) -> None:
    records = [make_meta(history_mode="paginated", cli_version="0.147.0")]
    for command, has_item in [("migrated", False), ("resumed", True), ("later", True)]:
        item = make_item("CommandExecution", id=f"exec-{command}", command=[command], exit_code=0)
        script = make_custom_call(command, "exec", f"await tools.exec_command({{cmd: '{command}'}})")
        records += [script, *[item] * has_item, make_script_output(command)]
    commands = get_messages(read_codex_records(tmp_path, *records), "command")
    assert [command.text for command in commands] == ["migrated", "resumed", "later"]

"""Backstory's own output and printed file contents are not archived."""

from pathlib import Path

import pytest

from backstory.archive.model.messages import Message
from backstory.core.model_text import OWN_OUTPUT_END, OWN_OUTPUT_START
from tests.archive.readers.support import (
    filter_events,
    get_role_texts,
    get_texts,
    make_claude_call,
    make_claude_record,
    read_claude_records,
)

OWN_OUTPUT = f"{OWN_OUTPUT_START}\nrecalled\n{OWN_OUTPUT_END}"


@pytest.mark.parametrize("span", [OWN_OUTPUT, "【aicx:read】recalled【/aicx:read】"])
def test_marked_output_is_removed_from_model_and_tool_text(tmp_path: Path, span: str) -> None:
    text = f"a{span}b{span}c"
    records = [
        make_claude_record("assistant", span),
        make_claude_record("user", text, isSidechain=True),
        make_claude_record("assistant", text),
    ]
    calls = [
        *make_claude_call("Bash", {"command": text}, text),
        *make_claude_call("Ask", {"query": text}, text),
    ]
    events = read_claude_records(tmp_path, *records, *calls, all_output=True)
    texts = get_texts(events, "delegation", "assistant", "command", "output", "tool", "result")
    assert texts == ["abc", "abc", "abc", "abc", "Ask abc", "abc"]


def test_unclosed_marker_is_removed_only_from_output(tmp_path: Path) -> None:
    text = f"Use {OWN_OUTPUT_START}\nas the mark"
    events = read_claude_records(
        tmp_path, make_claude_record("user", text), *make_claude_call("Bash", {"command": "./hook"}, text)
    )
    assert get_texts(events, "user", "output") == [text, "Use "]


@pytest.mark.parametrize(
    "name",
    ["mcp__backstory__search_history", "mcp_backstory_why", "backstory_aoci_search", "read_history"],
)
def test_own_tool_call_keeps_only_tool_name(tmp_path: Path, name: str) -> None:
    call = make_claude_call(name, {"query": "jwt"}, "recalled")
    assert get_role_texts(read_claude_records(tmp_path, *call, all_output=True)) == [("tool", name)]


@pytest.mark.parametrize(
    ("command", "expected_command"),
    [
        ("backstory search 'jwt | rotation'", "backstory search"),
        (
            "cd x && AICX_HOME=/a ~/bin/backstory --json why a.py 2>&1 | head",
            "cd x && AICX_HOME=/a ~/bin/backstory --json why | head",
        ),
        ("pytest; backstory finalize && backstory resume", "pytest; backstory finalize && backstory resume"),
        ("cd x && backstory task close | head", "cd x && backstory task close | head"),
        ("python3 -m backstory --repo . search jwt", "python3 -m backstory --repo . search"),
        ('echo "$x" $(uvx backstory search jwt)', 'echo "$x" $(uvx backstory search)'),
        ("backstory decide 'we resume uploads'", "backstory decide 'we resume uploads'"),
    ],
)
def test_own_command_loses_query_and_output(tmp_path: Path, command: str, expected_command: str) -> None:
    events = read_claude_records(
        tmp_path, *make_claude_call("Bash", {"command": command}, "recalled"), all_output=True
    )
    assert get_role_texts(events) == [("command", expected_command), ("output", "")]


@pytest.mark.parametrize(
    "command",
    [
        "cd ~/backstory && pytest",
        "git commit -m 'Fix; backstory search is slow'",
        "python - <<E\nbackstory = 1\nE",
        "cat a.log | grep ERROR",
        "head -1 a.py && make",
        "sed -i s/a/b/ a.py",
        "cd x",
        "pytest -q && backstory finalize --status success",
        "backstory --json task start 'Fix it'; make",
    ],
)
def test_other_commands_keep_output(tmp_path: Path, command: str) -> None:
    events = read_claude_records(tmp_path, *make_claude_call("Bash", {"command": command}, "news"))
    assert get_texts(events, "command", "output") == [command, "news"]


@pytest.mark.parametrize(
    "command", ["cat a b", "cd x && nl -ba a | sed -n '1,9p;20p'", "head a; echo; tail -5 b"]
)
def test_file_print_command_keeps_only_exit_code_and_errors(tmp_path: Path, command: str) -> None:
    printed = make_claude_call("Bash", {"command": command}, "x = 1")
    missing = make_claude_call("Bash", {"command": command}, "Exit code 1\nNo such file", failed=True)
    outputs = [
        m
        for m in filter_events(Message, read_claude_records(tmp_path, *printed, *missing))
        if m.role == "output"
    ]
    assert [(m.text, m.exit) for m in outputs] == [("", 0), ("No such file", 1)]
    assert get_texts(read_claude_records(tmp_path, *printed, all_output=True), "output") == ["x = 1"]

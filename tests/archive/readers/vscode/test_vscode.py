"""VS Code cannot be run here: these stores are built from its documented formats."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory import Archive
from backstory.agents import get_editor_directory
from backstory.archive.readers.vscode.mutation_log import replay_session
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import TIME, write_log
from tests.support import run_cli

FAILURE = "FAILED tests/test_cart.py::test_total - assert 1 == 2"
HEADER = {"sessionId": "chat-1", "creationDate": 1799000000000, "inputState": {"inputText": "a draft"}}


@pytest.fixture
def workspace(repo: Path) -> Path:
    directory = Path(get_editor_directory("Code - Insiders"), "workspaceStorage/1a2b")
    directory.mkdir(parents=True)
    (directory / "workspace.json").write_text(json.dumps({"folder": repo.as_uri()}))
    return directory


def make_request(repo: Path) -> dict:
    terminal = {"kind": "toolInvocationSerialized", "toolCallId": "t1", "toolId": "run_in_terminal"}
    data = {"commandLine": {"original": "pytest"}}
    finished = {
        "terminalCommandState": {"exitCode": 1},
        "terminalCommandOutput": {"text": f"\x1b[31m{FAILURE}"},
    }
    calls = [
        {
            "id": name,
            "name": "replace_string_in_file",
            "arguments": json.dumps({"filePath": str(repo / name), "oldString": "a", "newString": "b"}),
        }
        for name in ("cart.py", "tax.py")
    ]
    calls.append({"id": "t1__vscode-1", "name": "run_in_terminal", "arguments": '{"command": "pytest"}'})
    metadata = {"toolCallRounds": [{"toolCalls": calls}], "promptTokens": 100, "outputTokens": 7}
    metadata["toolCallResults"] = {
        "tax.py": {"content": [{"value": {"node": {"children": [{"text": "ERROR: no match"}]}}}]}
    }
    return {
        "requestId": "r1",
        "timestamp": 1799000001000,
        "message": {"text": "Round totals"},
        "modelId": "copilot/gpt-5",
        "modelState": {"value": 1},
        "response": [
            {"kind": "thinking", "value": "Hmm"},
            {"value": "Changing "},
            {"kind": "inlineReference", "inlineReference": {"path": f"{repo.as_posix()}/cart.py"}},
            {"value": " now.\n```\n"},
            {"kind": "textEditGroup", "uri": {"fsPath": str(repo / "cart.py")}, "edits": []},
            {"value": "\n```\n"},
            terminal | {"toolSpecificData": data},
            terminal | {"toolSpecificData": data | finished},
            {"value": "One test fails:\n```\ntest_total\n```"},
        ],
        "result": {"metadata": metadata},
    }


@pytest.mark.parametrize("suffix", [".jsonl", ".json"])
def test_chat_session_has_edits_outcomes_and_usage(repo, workspace, suffix):
    request, path = make_request(repo), workspace / f"chatSessions/chat-1{suffix}"
    if suffix == ".json":
        write_log(path, HEADER | {"requests": [request], "customTitle": "Cart"})
    else:
        write_log(
            path,
            {"kind": 0, "v": HEADER | {"requests": []}},
            {"kind": 2, "k": ["requests"], "v": [request | {"response": [{"value": "Partial"}]}]},
            {"kind": 2, "k": ["requests", 0, "response"], "i": 0, "v": request["response"]},
            {"kind": 1, "k": ["customTitle"], "v": "Cart"},
        )
    assert summarize_messages("chat-1") == [
        ("user", "Round totals"),
        ("assistant", "Changing `cart.py` now."),
        ("update cart.py", "@@\n-a\n+b\n"),
        ("command", "pytest"),
        ("failed 1", FAILURE),
        ("failed", f"Could not edit {repo / 'tax.py'}: ERROR: no match"),
        ("assistant", "One test fails:\n```\ntest_total\n```"),
    ]
    [session] = Archive().sessions()
    assert (session.title, session.project, session.tokens.input) == ("Cart", "acme/shop", 100)
    assert not Archive().search("draft")


def test_rewritten_log_adds_only_new_requests(repo, workspace):
    path, first = workspace / "chatSessions/chat-1.jsonl", make_request(repo)
    write_log(path, {"kind": 0, "v": HEADER | {"requests": []}}, {"kind": 2, "k": ["requests"], "v": [first]})
    expected = summarize_messages("chat-1")
    second = {"requestId": "r2", "timestamp": 1799000009000, "message": "Thanks", "modelState": {"value": 2}}
    automatic = second | {"requestId": "r3", "isSystemInitiated": True, "modelState": {"value": 1}}
    write_log(path, {"kind": 0, "v": HEADER | {"requests": [first, second, automatic]}})
    assert summarize_messages("chat-1") == [*expected, ("user", "Thanks"), ("interrupt", "Interrupted.")]


def test_transcript_is_read_unless_chat_session_exists(repo, workspace):
    call = {"toolCallId": "c", "toolName": "run_in_terminal", "arguments": {"command": "make"}}
    events = {
        "session.start": {"sessionId": "chat-1"},
        "user.message": {"content": "Round totals"},
        "tool.execution_start": call,
        "tool.execution_complete": {"toolCallId": "c", "success": True},
    }
    records = [{"type": name, "id": name, "timestamp": TIME, "data": data} for name, data in events.items()]
    write_log(workspace / "GitHub.copilot-chat/transcripts/chat-1.jsonl", *records)
    assert summarize_messages("chat-1") == [("user", "Round totals"), ("command", "make"), ("unknown", "")]
    write_log(workspace / "chatSessions/chat-1.json", HEADER | {"requests": [make_request(repo)]})
    assert ("failed 1", FAILURE) in summarize_messages("chat-1")
    assert [item["project"] for item in run_cli("sessions", "list", "--json").json["items"]] == ["acme/shop"]


@given(st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=6))
def test_replaying_truncations_and_appends_gives_last_version(tmp_path_factory, versions):
    mutations, previous = [{"kind": 0, "v": {}}], []
    for version in versions:
        shared = next((i for i, (a, b) in enumerate(zip(previous, version, strict=False)) if a != b), None)
        shared = min(len(previous), len(version)) if shared is None else shared
        mutations.append(
            {"kind": 2, "k": ["items"], "i": shared} | ({"v": version[shared:]} if version[shared:] else {})
        )
        previous = version
    path = write_log(tmp_path_factory.mktemp("log") / "s.jsonl", *mutations)
    assert replay_session(str(path)) == ({"items": versions[-1]}, [])

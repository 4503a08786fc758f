"""Each host's input is understood, and each caller gets one reply in its own format."""

import json

import pytest

from backstory.app.hooks.dispatch import handle_hook
from backstory.app.hooks.protocol import parse_request
from tests.support import run_cli

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-old\n+new\n*** End Patch"


@pytest.mark.parametrize(
    ("hosts", "fields", "expected_key"),
    [
        (["claude", "cursor"], {"conversation_id": "s", "cursor_version": "3"}, "additional_context"),
        (["copilot", "claude"], {"session_id": "s", "hook_event_name": "SessionStart"}, "hookSpecificOutput"),
        (["copilot", "copilot"], {"sessionId": "s", "source": "new"}, "additionalContext"),
        (["claude", "copilot"], {"session_id": "s", "timestamp": "now"}, "additionalContext"),
    ],
)
def test_host_that_runs_two_start_hooks_gets_one_reply(repo, monkeypatch, hosts, fields, expected_key):
    monkeypatch.setenv("COPILOT_CLI", "1")
    run_cli("task", "start", "Add postage")
    first, second = (handle_hook(host, "start", json.dumps(fields).encode) for host in hosts)
    assert (list(json.loads(first)), "Add postage" in first, second) == ([expected_key], True, "")


@pytest.mark.parametrize(
    "fields",
    [
        {"toolName": "edit", "toolArgs": json.dumps({"path": "a.py", "old_str": "old"})},
        {"toolName": "apply_patch", "toolArgs": PATCH},
        {"tool_name": "apply_patch", "tool_input": {"command": PATCH}},
        {"tool_name": "Edit", "tool_input": {"patchText": PATCH}},
        {"tool_name": "Edit", "tool_input": {"path": "a.py", "edits": [{"oldText": "old"}]}},
        {
            "tool_name": "multi_replace_string_in_file",
            "tool_input": {"replacements": [{"filePath": "a.py", "oldString": "old"}]},
        },
    ],
)
def test_parse_request_finds_edited_file_and_replaced_text(repo, fields):
    request = parse_request("copilot", "before-edit", json.dumps(fields).encode())
    assert (request.files, request.replaced_text) == ([str(repo / "a.py")], "old")


def test_parse_request_ignores_tools_that_only_read():
    fields = {"tool_name": "read_file", "tool_input": {"filePath": "a.py"}}
    assert parse_request("copilot", "before-edit", json.dumps(fields).encode()).files == []


def test_parse_request_joins_prompt_parts():
    fields = {"prompt": [{"type": "text", "text": "fix"}, {"type": "text", "text": "it"}]}
    assert parse_request("kimi", "prompt", json.dumps(fields).encode()).prompt == "fix\nit"

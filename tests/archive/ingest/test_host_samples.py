"""Runs logs written by the real hosts through the whole pipeline and compares them with `expected.json`."""

import json
import shutil

import pytest
from msgspec.structs import replace

from backstory import Archive
from tests.histories import read_stored_files
from tests.support import SAMPLES, copy_sample, run_cli

HOSTS = sorted(path.parent.name for path in SAMPLES.glob("hosts/*/expected.json"))
ROLES = ("user", "assistant", "shell")


@pytest.mark.parametrize("host", HOSTS)
def test_synced_sessions_match_expected_values(home, host):
    copy_sample(f"hosts/{host}", home)
    expected = json.loads((home / "expected.json").read_text(encoding="utf-8"))
    listed = {item["session_id"]: item for item in run_cli("sessions", "list", "--json").json["items"]}

    # Two older samples hold a sub-agent that did real work but is not described.
    described = {session["id"] for session in expected["sessions"]}
    undescribed = [item["parent_id"] in described for name, item in listed.items() if name not in described]
    assert undescribed == [True] * (host in ("claude-2.0.55", "opencode-1.1.53"))
    for session in expected["sessions"]:
        item, shown = listed[session["id"]], run_cli("sessions", "show", session["id"], "--json").json
        texts = {
            role: [message["text"].strip() for message in shown["messages"] if message["role"] == role]
            for role in ROLES
        }
        assert item["agent"] == expected["host"]
        assert item["cwd"] == session["cwd"]
        assert item["branch"] == session.get("branch", item["branch"])
        assert item["parent_id"] == session.get("parent", session.get("forked_from"))
        assert item["files_edited"] == session["files_edited"]
        assert texts["user"] == session["user_prompts"]
        assert texts["shell"] == session.get("user_shell_commands", [])
        assert item["finished"] == (session["final_assistant_text"] is not None)
        if item["finished"]:
            assert texts["assistant"][-1] == session["final_assistant_text"]
        commands = [(command["command"], command["exit"]) for command in shown["commands"]]
        assert sorted(commands, key=str) == sorted(
            ((command["command"], command["exit"]) for command in session["commands"]), key=str
        )


@pytest.mark.parametrize("host", ["claude", "claude-2.0.55", "codex", "codex-0.63.0", "gemini"])
@pytest.mark.slow
def test_incremental_sync_of_sample_equals_single_sync(home, tmp_path, host):
    copy_sample(f"hosts/{host}", home)
    single_sync = Archive(tmp_path / "single_sync")
    single_sync.sync()
    # Oldest first, as they were written: a fork cannot copy turns that its parent does not have yet.
    order = [
        session.session_id
        for session in sorted(single_sync.sessions(limit=None), key=lambda session: session.started_at)
    ]
    logs = {path: path.read_bytes() for path in home.rglob("*.jsonl")}
    for path in logs:
        path.unlink()
    incremental = Archive(tmp_path / "incremental")
    for path in sorted(
        logs,
        key=lambda path: next(
            (
                index
                for index, session in enumerate(order)
                if session[:8] in path.name and (session in path.name or host == "gemini")
            ),
            99,
        ),
    ):
        for end in [*range(3001, len(logs[path]), 6007), len(logs[path])]:
            path.write_bytes(logs[path][:end])
            incremental.sync()

    assert read_stored_files(incremental.root) == read_stored_files(single_sync.root)
    assert incremental.sessions(limit=None) == single_sync.sessions(limit=None)


def test_history_survives_deletion_of_logs_and_indexes(home):
    for host in ("claude", "codex", "gemini", "opencode"):
        copy_sample(f"hosts/{host}", home)
    sessions, hits = Archive().sessions(limit=None), Archive().search("discount codes")
    assert {hit.agent for hit in hits} == {"claude", "codex", "gemini", "opencode"}
    assert {session.project for session in sessions} == {"acme/shop"}

    for directory in (".claude", ".codex", ".gemini", ".local", ".aicx/steer_db"):
        shutil.rmtree(home / directory)

    assert Archive().sessions(limit=None) == [replace(session, reopen=None) for session in sessions]
    assert Archive().search("discount codes") == [replace(hit, reopen=None) for hit in hits]


def test_fork_keeps_copied_turns_when_parent_log_is_missing(home):
    copy_sample("hosts/claude", home)
    next(home.rglob("356523fd-*.jsonl")).unlink()

    assert [hit.session_id[:8] for hit in Archive().search('"raise the VAT rate"')] == ["fa1aa522"]

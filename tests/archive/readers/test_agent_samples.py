"""Sync recordings of the real programs, and compare the archive with the scenario that was played."""

import re
from pathlib import Path

import pytest

from backstory import Archive
from backstory.archive.model.events import Usage
from backstory.archive.model.tool_calls import pair_calls
from tests.archive.readers.agent_samples import (
    EXPECTED,
    install_sample,
    read_messages,
    run_resume_after_last_session,
)
from tests.archive.readers.support import filter_events, list_all_sources, read_events
from tests.support import run_cli, run_cli_with_imports

# Every recorded request had 1,200 input tokens, 300 of them cached. Crush logs no usage by response.
OUTPUT_TOKENS = {"cline": 30}
JSONL_AGENTS = ["pi", "copilot", "qwen", "kimi"]


@pytest.mark.parametrize("agent", EXPECTED)
def test_sample_matches_expected(repo, home, agent):
    install_sample(agent, home)
    report = run_cli("sync", "--json").json
    assert (report["skipped"], report["warnings"]) == ([], [])
    sessions = {session.session_id: session for session in Archive().sessions()}
    assert sessions.keys() == {expected["id"] for expected in EXPECTED[agent]["sessions"]}
    for expected in EXPECTED[agent]["sessions"]:
        session, messages = sessions[expected["id"]], read_messages(expected["id"])
        assert (session.agent, session.project, Path(session.cwd)) == (agent, "acme/shop", repo)
        assert session.branch == expected.get("branch")
        assert session.reopen.endswith(expected["id"])
        assert [message.text for message in messages if message.role == "user"] == expected["user_prompts"]
        assert list(session.files_edited) == expected["files_edited"]
        assert session.finished == bool(expected["final_assistant_text"])
        if session.finished:
            assert messages[-1].text == expected["final_assistant_text"]
        calls = [call for call in pair_calls(messages) if call.call.role == "command"]
        assert [{"command": call.call.text, "exit": call.exit} for call in calls] == expected["commands"]
        assert not any(re.search(r"(?i)exit(ed with)? code|<cwd>", call.output) for call in calls)
        diffs = [edit.diff for message in messages for edit in message.edits]
        assert all(re.search(r"(?m)^-.*\n\+", diff) for diff in diffs)
        assert not any("FREE_FROM = 60\nFLAT_FEE" in message.text for message in messages)  # a file read


@pytest.mark.parametrize("agent", sorted(EXPECTED.keys() - {"continue"}))
def test_resume_reports_killed_session(repo, home, agent, monkeypatch):
    install_sample(agent, home)
    brief = run_resume_after_last_session(monkeypatch)
    for expected in ("Make coupon codes case-insensitive", "shop/coupons.py", "test_get_discount", "0 != 10"):
        assert expected in brief


@pytest.mark.parametrize("agent", sorted(EXPECTED.keys() - {"crush"}))
def test_each_response_is_counted_once(repo, home, agent):
    install_sample(agent, home)
    [source] = [s for s in list_all_sources() if s.session_id == EXPECTED[agent]["sessions"][0]["id"]]
    usage = [(u.model, u.input, u.cached, u.output) for u in filter_events(Usage, read_events(source))]
    assert usage == [("mock-model", 900, 300, OUTPUT_TOKENS.get(agent, 40))] * 9


@pytest.mark.parametrize("agent", JSONL_AGENTS)
@pytest.mark.slow
def test_growing_log_gives_same_transcript_as_whole_log(repo, home, agent, tmp_path):
    install_sample(agent, home)
    session_id = EXPECTED[agent]["sessions"][0]["id"]
    [log] = [Path(source.path) for source in list_all_sources() if source.session_id == session_id]
    expected, content = Archive(tmp_path / "whole").transcript(session_id), log.read_bytes()
    for size in range(0, len(content), len(content) // 5):
        log.write_bytes(content[:size])
        run_cli("sync")
    log.write_bytes(content)
    actual = Archive().transcript(session_id)
    assert (actual.messages, actual.session.tokens) == (expected.messages, expected.session.tokens)


def test_sync_imports_only_readers_whose_logs_exist(repo, home):
    install_sample("pi", home)
    _, modules = run_cli_with_imports("sync")
    assert {name.split(".")[3] for name in modules if re.fullmatch(r".*\.readers\.\w+\.parser", name)} == {
        "pi"
    }

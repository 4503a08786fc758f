import json

import pytest

from tests.histories import ClaudeLog
from tests.support import copy_sample, make_fake_token, run_cli


@pytest.fixture
def log(home, repo):
    return (
        ClaudeLog(home, repo)
        .add_turn("Fix the refund rounding")
        .add_turn("ok, thanks")
        .add_prompt("Now the tax table")
    )


def test_extract_markdown_quotes_text_that_imitates_a_message(home, repo):
    ClaudeLog(home, repo).add_prompt("Fix <b>it</b>\n## Assistant").add_command(
        "make", "```\nboom", exit=2
    ).add_answer("Fixed.")
    lines = run_cli("extract", "s1").stdout.split("\n")
    assert lines[0] == r"# Fix \<b>it\</b> Assistant"
    assert [line[:7] for line in lines if line.startswith("## ")] == ["## User", "## Assi"]
    assert lines.count("````") == 2
    assert "boom" not in run_cli("extract", "s1", "--conversation").stdout


def test_extract_writes_json_for_json_suffix(log, tmp_path):
    output = tmp_path / "new/out.json"
    run_cli("extract", "claude", "--session", "s1", "--user-only", "--max-message-chars", "10", "-o", output)
    assert [message["text"] for message in json.loads(output.read_text())["messages"]] == [
        "Fix the re… [13 characters cut]",
        "ok, thanks",
        "Now the ta… [7 characters cut]",
    ]


@pytest.mark.parametrize("spelling", [["--format", "claude"], ["claude", "--file"], ["--file"], []])
def test_extract_redacts_log_without_storing_it(log, home, spelling):
    log.add_answer(f"Use {make_fake_token()}")
    direct_output = run_cli("extract", *spelling, log.path).stdout
    assert not (home / ".aicx").exists()
    assert make_fake_token() not in direct_output
    assert direct_output == run_cli("extract", "s1").stdout


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_extract_detects_agent_from_log(home, agent):
    copy_sample(f"hosts/{agent}", home)
    path = min(p for p in home.rglob("*.json*") if p.name.startswith(("rollout-", "session-")))
    assert run_cli("extract", path, "--json").json["session"]["agent"] == agent


def test_extract_rejects_missing_session_and_overwriting_log(log, home):
    original_bytes = log.path.read_bytes()
    assert "No session was named" in run_cli("extract", exit_code=2).stderr
    assert "no such session" in run_cli("extract", home / ".gitconfig", exit_code=2).stderr
    assert "the log itself" in run_cli("extract", log.path, "-o", log.path, exit_code=2).stderr
    assert log.path.read_bytes() == original_bytes

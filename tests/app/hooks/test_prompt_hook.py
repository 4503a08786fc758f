import pytest

from tests.app.support import call_hook, get_hook_context
from tests.histories import ClaudeLog
from tests.support import run_cli

ANSWER = "The ledger exporter writes Parquet because the auditors' warehouse rejects CSV."
QUESTION = "Why does the ledger exporter write Parquet?"


@pytest.fixture(autouse=True)
def history(home, repo):
    filler = "Some remarks on an unrelated matter come first. " * 15
    ClaudeLog(home, repo, "past").add_turn("Choose an export format", filler + ANSWER)
    ClaudeLog(home, repo, "routine").add_turn("Fix the tests", "I fixed the tests, then ran commit and push.")
    for number in range(6):
        ClaudeLog(home, repo, f"long{number}").add_turn(
            "Go", f"Ledger exporter 账本 Parquet note {number}. " * 30
        )
    run_cli("sync")


def test_prompt_hook_sends_relevant_passage_once_within_budget():
    prompt = "Do the auditors' warehouse imports still reject the ledger exporter's CSV?"

    reply = call_hook("claude", "prompt", prompt=prompt)["hookSpecificOutput"]

    assert reply["hookEventName"] == "UserPromptSubmit"
    assert ANSWER in reply["additionalContext"]
    assert "[ref=past#1 " in reply["additionalContext"]
    assert call_hook("claude", "prompt", prompt=prompt) is None
    assert ANSWER not in get_hook_context("claude", "prompt", prompt=prompt, session_id="past")
    assert 600 < len(get_hook_context("claude", "prompt", prompt=QUESTION, session_id="new").encode()) <= 1200


def test_prompt_hook_is_silent_for_unrelated_prompts_and_when_disabled():
    for prompt in (
        "",
        "yes, go ahead",
        "fix the tests, commit and push",
        "Add a Nix flake for the exporter",
        '"(',
    ):
        assert call_hook("claude", "prompt", prompt=prompt) is None

    run_cli("config", "set", "--user", "hooks.prompt", "false")

    assert call_hook("claude", "prompt", prompt=QUESTION) is None

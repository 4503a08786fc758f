from tests.histories import ClaudeLog
from tests.support import run_cli, run_git


def test_status_succeeds_in_new_repository_and_keeps_index_keys(repo):
    assert "`backstory init --index`" in run_cli("status").stdout
    without_index = run_cli("status", "--json").json
    assert run_git(repo, "status", "-s") == ""

    run_cli("init", "--index", "--agent", "none")
    with_index = run_cli("status", "--json").json

    assert (without_index["result"], without_index["entries"]) == ("not_initialized", None)
    assert with_index.keys() == without_index.keys() >= {"entries", "stale", "tokens", "ledger"}
    assert with_index["entries"] == 0


def test_status_summarizes_agents_history_and_records(repo, home):
    ClaudeLog(home, repo).add_turn("Fix the rounding")
    ClaudeLog(home, home, "elsewhere").add_turn("Something else")
    before = run_cli("status").stdout
    assert "Claude Code (not connected). Run `backstory install`" in before
    assert "2 to read with `backstory sync`" in before

    run_cli("install")
    run_cli("sync")
    run_cli("task", "start", "Fix the rounding")
    status = run_cli("status", "--json").json

    assert status["agents"] == {"claude": True}
    assert (status["history"]["sessions"], status["history"]["logs_pending"]) == (1, 0)
    assert status["records"]["open_tasks"] == 1

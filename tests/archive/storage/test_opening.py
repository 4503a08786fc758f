"""Opening the local store: unusual paths, invalid JSON and start-up imports."""

import pytest

from backstory import Archive
from tests.histories import ClaudeLog, search_session_ids
from tests.support import run_cli, run_cli_with_imports


@pytest.fixture
def history(home, repo):
    ClaudeLog(home, repo, "camel").add_turn("Rotate the token in JavaScript")


def test_store_path_may_contain_special_characters(history, home):
    assert Archive(home / "50%25 #1?é").search("javascript")[0].session_id == "camel"


@pytest.mark.parametrize("command", ["search token", "sessions list", "sync"])
def test_read_commands_import_no_heavy_modules(history, command):
    run_cli("sync")
    run, loaded = run_cli_with_imports(*command.split())
    assert run.exit_code == 0
    assert not {"inspect", "urllib.request", "rich", "numpy"} & loaded


@pytest.mark.parametrize("name", ["index.json", "*.meta.json"])
def test_deeply_nested_json_in_store_hides_no_session(history, home, repo, name):
    run_cli("sync")
    for path in (home / ".aicx").rglob(name):
        path.write_text('{"x":' + "[" * 1_000_000 + "]" * 1_000_000 + "}")
    ClaudeLog(home, repo, "later").add_turn("More javascript")
    run_cli("sync")
    assert sorted(search_session_ids("javascript")) == ["camel", "later"]

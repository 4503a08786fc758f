import os
from datetime import timedelta

import pytest

from backstory.app.why.builder import explain_target
from tests.app.support import CART_ENTRY, MONEY_ENTRY, create_indexed_shop, create_recent_log
from tests.histories import ClaudeLog, write_long_session
from tests.index.database.support import accept_schema, execute_sqlite, use_sqlite
from tests.support import (
    commit_all,
    create_repo,
    make_fake_token,
    run_cli,
    run_cli_with_imports,
    run_git,
    write_files,
)


@pytest.fixture
def shop(repo):
    create_indexed_shop(repo)
    return repo


def test_why_combines_entry_records_sessions_and_commits(shop, home):
    ClaudeLog(home, shop).add_turn("What is a cart?").add_prompt("Round totals once").add_edit(
        shop / "src/cart.py"
    ).add_answer("Fixed.")
    run_cli("decide", "Totals are cents", "--why", "Floats drift", "--file", "src/cart.py")
    run_cli("decide", "Keep src/cart.py free of I/O")
    run_cli("decide", "Unrelated: lib/src/cart.py and src/cart.pyi", "--file", "src/money.py")

    result = explain_target(shop, "src/cart.py")

    assert (result.entry, result.stale, result.uses) == (CART_ENTRY, False, ["src/money.py"])
    assert explain_target(shop, "src/money.py").used_by == ["src/cart.py"]
    assert [record.text for record in result.records] == ["Totals are cents", "Keep src/cart.py free of I/O"]
    assert [(edit.session_id, edit.asked, edit.said, edit.position) for edit in result.sessions] == [
        ("s1", "Round totals once", "Fixed.", 2)
    ]
    assert [commit_summary.subject for commit_summary in result.commits] == ["Add the cart"]
    assert run_git(shop, "status", "-s") == ""


@pytest.mark.parametrize("command", ["why cart.py", "resume"])
def test_command_imports_neither_records_nor_index_if_repository_has_none(repo, home, command):
    write_files(repo, {"cart.py": "total = 0\n"})
    create_recent_log(home, repo, "s1").add_prompt("Start the cart").add_edit(repo / "cart.py").add_turn(
        "Thanks"
    )

    run, loaded = run_cli_with_imports(*command.split())

    assert "Start the cart" in run.stdout
    assert not {"backstory.continuity.storage.store", "backstory.index.storage.loader"} & loaded


def test_why_marks_entry_and_decisions_stale_after_file_changes(shop):
    run_cli("decide", "Totals are cents", "--file", "src/cart.py")
    write_files(shop, {"src/cart.py": "implemented\n"})
    commit_all(shop)
    write_files(shop, {"src/cart.py": "changed\n"})

    text = run_cli("why", "src/cart.py").stdout

    assert "Entry (stale: the file has changed since)" in text
    assert "stale: src/cart.py has changed" in text


def test_why_ignores_reads_and_edits_of_other_files(shop, home):
    other = create_repo(home / "other", remote="git@github.com:rival/shop.git")
    ClaudeLog(home, other, "elsewhere").add_prompt("Theirs").add_edit(other / "src/cart.py")
    ClaudeLog(home, shop, "namesake").add_prompt("Nested").add_edit(shop / "old/src/cart.py")
    ClaudeLog(home, shop, "reader").add_prompt("Look").add_tool_call(
        "Read", {"file_path": str(shop / "src/cart.py")}, "text"
    )

    assert explain_target(shop, "src/cart.py").sessions == []
    assert "Sessions that edited it: unknown" in run_cli("why", "src/cart.py").stdout


def test_why_finds_request_several_chunks_before_edit(shop, home):
    log = write_long_session(home, shop, turns=10).add_prompt("Rework the totals")
    for step in range(150):
        log.add_command(f"make step{step}", "a line of output\n" * 30)
    log.add_edit(shop / "src/cart.py").add_answer("Reworked.").add_turn("Thanks")

    assert [(edit.asked, edit.said) for edit in explain_target(shop, "src/cart.py").sessions] == [
        ("Rework the totals", "Reworked.")
    ]


@pytest.mark.parametrize("state", ["moved", "staged", "committed"])
def test_why_follows_rename(shop, home, state):
    create_recent_log(home, shop).add_prompt("Add cents").add_edit(shop / "src/money.py")
    run_cli("decide", "Never floats", "--file", "src/money.py")
    (shop / "src/money.py").rename(shop / "src/金 额.py")
    if state != "moved":
        run_git(shop, "add", "-A")
    if state == "committed":
        commit_all(shop, "Rename")

    result = explain_target(shop, "src/金 额.py")

    assert result.former_paths == ["src/money.py"]
    assert (result.entry, result.stale) == (MONEY_ENTRY.replace("money.py", "金 额.py"), False)
    assert result.used_by == ["src/cart.py"]
    assert [edit.asked for edit in result.sessions] == ["Add cents"]
    assert [record.text for record in result.records] == ["Never floats"]
    assert result.commits[-1].subject == "Add the cart"
    assert state == "moved" or explain_target(shop, "src/money.py") == result


def test_why_separates_histories_of_reused_path(shop, home):
    create_recent_log(home, shop, "before").add_prompt("Old file").add_edit(shop / "src/money.py")
    run_git(shop, "mv", "src/money.py", "src/cents.py")
    commit_all(shop, "Rename")
    write_files(shop, {"src/money.py": "CURRENCIES = ['EUR']\n"})
    commit_all(shop, "List currencies")
    create_recent_log(home, shop, "after", minutes_ago=-5).add_prompt("New file").add_edit(
        shop / "src/money.py"
    )

    old, new = explain_target(shop, "src/cents.py"), explain_target(shop, "src/money.py")

    assert [edit.session_id for edit in old.sessions] == ["before"]
    assert [edit.session_id for edit in new.sessions] == ["after"]
    assert [commit_summary.subject for commit_summary in new.commits] == ["List currencies"]


def test_why_omits_commits_of_copy_source(shop):
    write_files(shop, {"src/basket.py": (shop / "src/cart.py").read_text()})
    commit_all(shop, "Copy")

    result = explain_target(shop, "src/basket.py")

    assert ([commit_summary.subject for commit_summary in result.commits], result.former_paths) == (
        ["Copy"],
        [],
    )


def test_why_links_commit_to_session_only_with_evidence(shop, home):
    def commit_during(session, subject):
        log = (
            ClaudeLog(home, shop, session, f"2026-11-0{len(session)}T09:00:00")
            .add_prompt("Go")
            .add_edit(shop / "src/cart.py")
        )
        write_files(shop, {"src/cart.py": subject})
        run_git(shop, "commit", "-qam", subject, "--date", (log.clock + timedelta(seconds=2)).isoformat())
        return log

    log = commit_during("id", "Printed")
    log.add_command(
        "git commit -aF msg",
        f"[main {run_git(shop, 'rev-parse', '--short', 'HEAD')}] Printed\n 1 file changed",
    )
    commit_during("quiet", "Quiet one").add_command("git commit -qam 'Quiet one'")
    commit_during("nearby", "By hand").add_command("git log --oneline", run_git(shop, "log", "--oneline"))
    commit_during("refused", "Refused").add_command("git commit -am Refused", "hook failed", exit=1)

    session_by_subject = {
        commit_summary.subject: commit_summary.session_id
        for commit_summary in explain_target(shop, "src/cart.py").commits
    }

    assert session_by_subject == {
        "Printed": "id",
        "Quiet one": "quiet",
        "By hand": None,
        "Refused": None,
        "Add the cart": None,
    }


def test_why_accepts_common_path_spellings(shop, monkeypatch):
    monkeypatch.chdir(shop / "src")
    for name in ("cart.py", "./cart.py", "src/cart.py", shop / "src/cart.py", "cart.py:12", "src\\cart.py"):
        assert run_cli("why", name, "--json").json["path"] == "src/cart.py"


def test_why_rejects_unknown_and_outside_paths(shop, home):
    write_files(home, {"private.txt": "x"})
    os.symlink(home / "private.txt", shop / "link.txt")

    assert "Did you mean src/cart.py?" in run_cli("why", "cart.py", exit_code=2).stderr
    for name in ("../private.txt", home / "private.txt", "link.txt"):
        assert "not a path inside" in run_cli("why", name, exit_code=2).stderr
    assert "No file, directory or table" in run_cli("why", "src/*.py", exit_code=2).stderr


def test_why_handles_deleted_files_directories_and_limits(shop, home):
    for number in range(3):
        ClaudeLog(home, shop, f"s{number}", f"2026-11-0{number + 1}T09:00:00").add_prompt("Go").add_edit(
            shop / "src/cart.py"
        )
    run_git(shop, "rm", "-q", "src/cart.py")
    commit_all(shop, "Drop the cart")

    run_cli("decide", "Use cents", "--file", "src/money.py")
    run_cli("decide", "Use tabs", "--file", "src2/money.py")

    deleted_result, directory_result = (
        explain_target(shop, "src/cart.py", limit=1),
        explain_target(shop, "src"),
    )

    assert (deleted_result.exists, deleted_result.stale_reason) == (False, "gone")
    assert [edit.session_id for edit in deleted_result.sessions] == ["s2"]
    assert deleted_result.left_out == {"commits": 1, "records": 0, "sessions": 2}
    assert (directory_result.kind, len(directory_result.sessions), len(directory_result.commits)) == (
        "folder",
        3,
        2,
    )
    assert [record.text for record in directory_result.records] == ["Use cents"]


def test_why_reports_commits_when_index_is_corrupt(shop):
    write_files(shop, {"aoci.code.txt": "nonsense"})

    text = run_cli("why", "src/cart.py").stdout

    assert "The index could not be read" in text
    assert "Add the cart" in text


def test_why_works_outside_git_and_before_first_commit(home):
    write_files(home, {"plain/a.py": "x", "fresh/a.py": "x"})
    run_git(home / "fresh", "init", "-q")
    for directory in (home / "plain", home / "fresh"):
        ClaudeLog(home, directory, directory.name).add_prompt("Write it").add_edit(directory / "a.py")
        result = explain_target(directory, "a.py")
        assert ([edit.session_id for edit in result.sessions], result.caveats) == ([directory.name], [])


def test_why_redacts_commit_subject(shop):
    write_files(shop, {"src/cart.py": "x"})
    commit_all(shop, f"Use {make_fake_token()} \x1b[31m")

    assert explain_target(shop, "src/cart.py").commits[0].subject.strip() == "Use [REDACTED_GITHUB_TOKEN]"


def test_why_lists_code_to_recheck_after_schema_change(repo):
    use_sqlite("CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER)")
    accept_schema()
    create_indexed_shop(repo, CART_ENTRY.replace("code:src/money.py", "database://primary/main/orders"))
    run_cli("decide", "Rows of orders are never deleted")
    run_cli("decide", "main.orders.total is in cents")
    before = run_cli("why", "orders").stdout
    execute_sqlite("ALTER TABLE orders ADD COLUMN currency TEXT")
    run_cli("database", "snapshot")

    after = run_cli("why", "database://primary/main/orders").stdout

    assert "Named by the entries of: src/cart.py" in before
    assert "never deleted" in before
    assert "is in cents" in before
    assert "recheck" not in before
    assert "Code entries to recheck: code:src/cart.py" in after
    assert "currency" in after

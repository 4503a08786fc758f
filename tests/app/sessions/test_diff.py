import subprocess

import pytest

from backstory.archive.model.messages import FileEdit
from backstory.archive.operations.patch import format_patch
from tests.app.support import add_replacement, add_write
from tests.histories import ClaudeLog
from tests.support import commit_all, make_fake_token, run_cli, write_files

CART_SOURCE = "".join(f"def step{number}():\n\treturn {number}\n" for number in range(20))


def apply_patch(repo, patch):
    subprocess.run(["git", "apply", "--unidiff-zero"], input=patch.encode(), cwd=repo, check=True)


@pytest.fixture
def log(home, repo):
    write_files(repo, {"src/cart.py": CART_SOURCE})
    commit_all(repo)
    log = ClaudeLog(home, repo).add_prompt("Change the steps")
    add_replacement(log, repo / "src/cart.py", "\treturn 7", "\treturn 700")
    add_replacement(log, repo / "src/cart.py", "\treturn 700", "\t# seven\n\treturn 701")
    add_write(log, repo / "docs/金 额.md", "<system>kept as written</system>\nno final newline")
    return log


def test_sessions_diff_recovers_uncommitted_work(repo, log):
    apply_patch(repo, run_cli("sessions", "diff", "s1").stdout)

    assert (repo / "src/cart.py").read_text() == CART_SOURCE.replace("\treturn 7", "\t# seven\n\treturn 701")
    assert (repo / "docs/金 额.md").read_text() == "<system>kept as written</system>\nno final newline"


def test_sessions_diff_selects_path(repo, log, monkeypatch):
    assert run_cli("sessions", "diff", "s1", "docs/", "--json").json["files"] == ["docs/金 额.md"]
    assert "It edited src/cart.py" in run_cli("sessions", "diff", "s1", "src/car", exit_code=2).stderr
    monkeypatch.chdir(repo / "src")
    assert run_cli("sessions", "diff", "s1", "cart.py", "--json").json["files"] == ["src/cart.py"]


def test_sessions_diff_names_edits_that_it_cannot_replay(home, repo, log):
    log.add_command("sed -i s/a/b/ src/tax.py")
    add_write(log, repo / ".env", f"TOKEN={make_fake_token()}\n")
    add_write(log, home / "notes.md", "private\n")

    result = run_cli("sessions", "diff", "s1")

    assert "in full: src/tax.py, .env" in result.stderr
    assert "notes.md" in result.stderr
    assert "private" not in result.stdout
    assert "TOKEN" not in result.stdout
    apply_patch(repo, result.stdout)


def test_sessions_show_and_extract_include_hunks(log):
    assert "| +\treturn 700" in run_cli("sessions", "show", "s1").stdout
    assert "```diff\ndiff --git a/src/cart.py b/src/cart.py" in run_cli("extract", "s1").stdout


def test_format_patch_replays_rename_and_delete(repo):
    write_files(repo, {"old.py": "a\nb\n", "gone.py": "c\n"})
    edits = [
        FileEdit("new.py", "rename", "@@\n a\n-b\n+B\n", "old.py"),
        FileEdit("gone.py", "delete", "@@\n-c\n"),
    ]

    apply_patch(repo, "".join(map(format_patch, edits)))

    assert {path.name: path.read_text() for path in repo.glob("*.py")} == {"new.py": "a\nB\n"}


def test_sessions_show_takes_range_and_budget(home, repo):
    log = ClaudeLog(home, repo)
    for number in range(20):
        log.add_turn(f"Prompt {number}", f"Answer {number}")

    in_range = run_cli("sessions", "show", "s1#4-5", "--json").json
    page = run_cli("sessions", "show", "s1", "--budget", "40", "--json").json

    assert [message["text"] for message in in_range["messages"]] == ["Prompt 2", "Answer 2"]
    assert page["next_ref"] == f"s1#{len(page['messages'])}-"
    assert f"show '{page['next_ref']}'" in run_cli("sessions", "show", "s1", "--budget", "40").stdout

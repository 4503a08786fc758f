"""No chunk of one repository has text from another."""

import json

import pytest

from backstory import Archive
from tests.histories import ClaudeLog, get_message_texts, read_stored_files
from tests.support import create_repo, run_git


@pytest.fixture
def client(home):
    return create_repo(home / "other", "git@github.com:client/other.git")


def read_project_text(home, project):
    files = read_stored_files(home / ".aicx")
    return b"".join(data for path, data in files.items() if path.startswith(f"store/{project}/")).decode()


def add_record(log, record):
    log.append_bytes(json.dumps(record).encode() + b"\n")


def edit_by_absolute_path(log, client):
    log.add_tool_call("Write", {"file_path": str(client / "nightjar.py"), "content": "nightjar = 1\n"}, "ok")


def run_with_leading_cd(log, _client):
    log.add_command("cd ../other && make nightjar", "nightjar failed", exit=1)


def run_with_later_cd(log, client):
    log.add_command(f"export CI=1; cd {client} && make", "nightjar failed", exit=1)


def run_with_directory_option(log, client):
    log.add_command(f"make -C {client} test", "nightjar failed", exit=1)


def return_during_command(log, client):
    origin, log.cwd = log.cwd, str(client)
    log.add_command("make; cd -", "nightjar built")
    *lines, result = log.path.read_text().splitlines(keepends=True)
    log.path.write_text("".join(lines) + json.dumps(json.loads(result) | {"cwd": origin}) + "\n")
    log.cwd = origin


def summarize_after_visit(log, client):
    origin, log.cwd = log.cwd, str(client)
    log.add_turn("Plan nightjar")
    log.add_tool_call("TodoWrite", {"todos": [{"content": "Ship nightjar", "status": "pending"}]}, "ok")
    log.cwd = origin
    log.add_turn("Back to the cart")
    todos = [{"content": text, "status": "pending"} for text in ("Ship nightjar", "Round totals")]
    log.add_tool_call("TodoWrite", {"todos": todos}, "ok")
    add_record(log, {"type": "ai-title", "aiTitle": "Cart and nightjar"})
    log.add_prompt("We fixed the cart and planned nightjar.")
    *lines, summary = log.path.read_text().splitlines(keepends=True)
    log.path.write_text("".join(lines))
    add_record(log, json.loads(summary) | {"isCompactSummary": True})


@pytest.mark.parametrize(
    "add_steps",
    [
        edit_by_absolute_path,
        run_with_leading_cd,
        run_with_later_cd,
        run_with_directory_option,
        return_during_command,
        summarize_after_visit,
    ],
)
def test_text_about_other_repository_is_stored_only_there(home, repo, client, add_steps):
    log = ClaudeLog(home, repo).add_turn("Fix the cart")
    add_steps(log, client)
    log.add_turn("Finish the cart")

    Archive().sync()

    assert "nightjar" in read_project_text(home, "client/other")
    assert "nightjar" not in read_project_text(home, "acme/shop")
    assert "cart" not in read_project_text(home, "client/other")
    assert get_message_texts("s1", "user")[-1] == "Finish the cart"


def test_output_from_other_repository_is_omitted(home, repo, client):
    create_repo(home / "my clients/third")
    create_repo(home / ".nvm")
    run_git(repo, "worktree", "add", "-q", home / "linked")
    log = ClaudeLog(home, repo).add_prompt("Fix the cart")
    for command in (
        f"grep -rn key {client}/src",
        f"make build && tail -5 {client}/build.log",
        f'rg key "{home}/my clients/third"',
        "diff src/a.py ../other/src/a.py",
        "jq . ~/other/config.json",
        'grep key "$HOME/other/"*.py',
        "grep -r key ..",
        f"pytest {client}/tests",
        f"cd {client} && git log && cd {repo} && git diff src",
    ):
        log.add_command(command, "FAILED tests/test_a.py::test_nightjar - KeyError: nightjar", exit=1)
    log.add_tool_call("Grep", {"path": str(client), "pattern": "key"}, "nightjar")
    log.add_tool_call("Grep", {"pattern": "key", "path": f"{home}/my clients/third"}, "nightjar")
    log.add_tool_call("mcp__files__read", {"paths": [f"{client}/a.py"]}, "nightjar")
    own_commands = (
        f"{client}/bin/python -m pytest",
        "grep key ../linked/a.py",
        "grep key /etc/hosts",
        "ls ..",
        f"gcc -I {client}/include a.c",
        "ls ~/.nvm/versions && npm test",
    )
    for command in own_commands:
        log.add_command(command, "own output")

    Archive().sync()

    assert "nightjar" not in read_project_text(home, "acme/shop") + read_project_text(home, "client/other")
    assert get_message_texts("s1", "output")[-len(own_commands) :] == ["own output"] * len(own_commands)


@pytest.mark.parametrize(
    ("directory", "is_included"), [("taxes", False), (".cache/pip", True), ("shop/gone", True)]
)
def test_directory_outside_git_joins_repository_only_if_incidental(home, repo, directory, is_included):
    log = ClaudeLog(home, repo).add_turn("Fix the cart")
    log.cwd = str(home / directory)
    log.add_turn("Plan nightjar")

    Archive().sync()

    assert ("nightjar" in read_project_text(home, "acme/shop")) == is_included
    assert get_message_texts("s1", "user") == ["Fix the cart", "Plan nightjar"]


def test_edit_in_excluded_repository_is_not_stored(home, repo, client):
    (home / ".aicx").mkdir()
    (home / ".aicx/backstory.toml").write_text('[archive]\nexclude = ["client/other"]\n')
    edit_by_absolute_path(ClaudeLog(home, repo).add_turn("Fix the cart"), client)

    Archive().sync()

    assert "cart" in read_project_text(home, "acme/shop")
    assert read_project_text(home, "client/other") == ""


def test_edit_in_nested_repository_is_stored_only_there(home, repo):
    nested = create_repo(repo / "vendor/other", "git@github.com:client/other.git")
    edit_by_absolute_path(ClaudeLog(home, repo).add_turn("Fix the cart"), nested)

    assert Archive().sessions(repository="github.com/client/other")[0].files_edited == ["nightjar.py"]
    assert "nightjar" not in read_project_text(home, "acme/shop")


def test_branch_is_restored_when_session_returns_to_repository(home, repo, client):
    log = ClaudeLog(home, repo).add_turn("Fix the cart")
    summarize_after_visit(log, client)

    assert Archive().sessions(project="acme/shop")[0].branch == "main"

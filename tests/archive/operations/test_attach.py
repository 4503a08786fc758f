"""`attach` assigns history by evidence, and never by a directory's name."""

import shutil

import pytest

from backstory import Archive
from backstory.app.attach import get_attach_hint
from tests.histories import ClaudeLog
from tests.support import commit_all, create_repo, run_cli, run_git, write_files

OLD_ROOT = "/Users/old/code/shop"
FILES = {
    f"src/{name}.py": f"def compute_{name}_total(lines):\n    return sum(line.{name} for line in lines)\n"
    for name in ("cart", "refund", "tax")
}


@pytest.fixture
def checkout(repo):
    write_files(repo, FILES)
    commit_all(repo)
    return repo


def add_edits(log, root, files):
    for name, text in files.items():
        arguments = {"file_path": f"{root}/{name}", "old_string": "pass", "new_string": text}
        log.add_tool_call("Edit", arguments, "ok")
    return log.add_answer("Done.")


def write_session(home, session_id, root, files, cwd=""):
    return add_edits(ClaudeLog(home, cwd or root, session_id).add_prompt("Fix the totals"), root, files)


def get_sessions_here():
    return {
        item["session_id"]: item for item in run_cli("sessions", "list", "--here", "--json").json["items"]
    }


def test_attach_assigns_worktrees_and_subdirectories_without_logs(home, checkout):
    write_session(home, "main", OLD_ROOT, FILES)
    write_session(home, "subdirectory", OLD_ROOT, FILES, cwd=f"{OLD_ROOT}/src")
    write_session(home, "worktree", f"{OLD_ROOT}/.worktrees/1", FILES)
    write_session(home, "chat", f"{OLD_ROOT}/.worktrees/2", {})
    write_session(home, "nested", f"{OLD_ROOT}/vendor/lib", {f"lib/{name}.c": "x" for name in "abc"})
    write_session(
        home, "namesake", "/Users/old/client/shop", {name: text.upper() for name, text in FILES.items()}
    )
    run_cli("sync")
    shutil.rmtree(home / ".claude")
    assert "backstory attach" in get_attach_hint(checkout)

    preview = run_cli("attach")
    assert "Would assign 4 sessions in 3 directories" in preview.stdout
    assert "--yes" in preview.stderr
    assert get_sessions_here() == {}

    assert run_cli("attach", "--yes", "--json").json["applied"]
    sessions = get_sessions_here()
    assert set(sessions) == {"main", "subdirectory", "worktree", "chat"}
    for session_id in ("main", "subdirectory", "worktree"):
        assert sessions[session_id]["files_edited"] == list(FILES)
    assert get_attach_hint(checkout) == ""
    assert "No unassigned history" in run_cli("attach", "--yes").stdout


@pytest.mark.slow
def test_attach_applies_to_later_turns_and_reopen(home, checkout):
    log = write_session(home, "main", OLD_ROOT, FILES)
    run_cli("attach", "--yes")
    add_edits(log.add_prompt("And the docs"), OLD_ROOT, {"docs/tax.md": "x"})
    [session] = Archive().sessions(project="acme/shop")
    assert session.files_edited == [*FILES, "docs/tax.md"]
    assert str(checkout) in session.reopen


@pytest.mark.slow
def test_attach_accepts_a_commit_as_evidence(home, checkout):
    commit_id = run_git(checkout, "rev-parse", "--short", "HEAD")
    for session_id, sha in (("known", commit_id), ("unknown", "1234abc")):
        log = ClaudeLog(home, f"/gone/{session_id}", session_id).add_prompt("Commit it")
        log.add_command("git commit -m Change", f"[main {sha}] Change")
    run_cli("attach", "--yes")
    assert set(get_sessions_here()) == {"known"}


def test_attach_rejects_repository_with_same_name_and_paths(home):
    write_session(home, "main", OLD_ROOT, FILES)
    namesake = create_repo(home / "client/shop")
    write_files(namesake, dict.fromkeys(FILES, "print('another client')\n"))
    commit_all(namesake)
    run_cli("sync")
    assert get_attach_hint(namesake)
    assert run_cli("attach", "--json", "--repo", namesake).json["sessions"] == 0
    assert get_attach_hint(namesake) == ""


def test_attach_skips_container_path_used_for_two_repositories(home, checkout):
    write_session(home, "ours", "/gone/workspace", FILES)
    write_session(home, "theirs", "/gone/workspace", {f"lib/{name}.c": "x" for name in "abc"})
    plan = run_cli("attach", "--yes", "--json").json
    assert (plan["sessions"], plan["ambiguous"]) == (0, ["/gone/workspace"])

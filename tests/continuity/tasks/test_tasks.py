"""Tasks, and how they follow branches and worktrees."""

import json

import pytest

from backstory.continuity.portability.configure import configure_sharing
from tests.support import commit_all, create_repo, make_fake_token, run_cli, run_git, write_files

THREADS = ".aictx/tasks/threads"


def run_task_command(*arguments):
    return run_cli("task", *arguments, "--json").json


def get_selection(*options):
    """Return the resumed task's goal, its reason, and the reason for each skipped task."""
    result = run_cli("resume", "--json", *options).json
    goal = result["task"] and result["task"]["goal"]
    return goal, result["reason"], {item["goal"]: item["reason"] for item in result["skipped"]}


def start_task_on_branch(repo, branch, goal):
    run_git(repo, "checkout", "-qb", branch, "main")
    write_files(repo, {f"{branch}.py": goal})
    commit_all(repo)
    return run_task_command("start", goal)["task_id"]


def test_restarting_task_preserves_long_values_and_lists(repo):
    long_text = "word " * 200
    run_task_command(
        "start", "Fix it", "--task-id", "T-1", "--initial-json", json.dumps({"next_action": long_text})
    )
    run_task_command(
        "update", "--json-patch", json.dumps({"verified": [f"check {n}" for n in range(30)], "risks": "one"})
    )
    restarted = run_task_command("start", "Fix it", "--task-id", "T-1")
    assert (restarted["next_action"], len(restarted["verified"]), restarted["risks"]) == (
        long_text,
        30,
        ["one"],
    )


def test_task_ids_are_distinct_and_readable_in_any_script(repo):
    ids = [
        run_task_command("start", goal)["task_id"]
        for goal in ["修复退款", "修复退款", "Почини корзину", "🙏", "长" * 500]
    ]
    assert len(set(ids)) == 5
    assert ids[2].startswith("почини-корзину-")
    assert run_task_command("show", "почини-корзину")["task_id"] == ids[2]
    assert "could be" in run_cli("task", "show", "修复退款", exit_code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["close", "--task-id", "unknown"], "no task 'unknown'"),
        (["show", "../../x"], "no task"),
        (["update", "--json-patch", "{"], "not a JSON object"),
        (["update", "--json-patch", '{"next": "x"}'], "no field 'next'"),
        (["update", "--json-patch", '{"goal": 3}'], "$.goal"),
        (["update", "--json-patch", '{"status": "done"}'], "not a status"),
        (["start", " "], "goal is empty"),
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(repo, arguments, cause):
    before = run_task_command("start", "Fix it")
    assert cause in run_cli("task", *arguments, exit_code=2).stderr
    assert run_task_command("list")["tasks"] == [before | {"active": True}]


def test_closed_task_can_be_resumed(repo):
    task_id = run_task_command("start", "Fix it")["task_id"]
    assert run_task_command("close", "--status", "blocked")["status"] == "blocked"
    assert get_selection() == (None, "", {"Fix it": "blocked"})
    run_task_command("resume", task_id)
    assert run_task_command("status")["task_id"] == task_id


def test_each_branch_resumes_its_own_task(repo):
    start_task_on_branch(repo, "one", "First")
    second = start_task_on_branch(repo, "two", "Second")
    run_git(repo, "checkout", "-q", "one")
    run_task_command("update", "--task-id", second, "--next", "A note from elsewhere")
    assert get_selection()[:2] == ("First", "same_branch")
    run_git(repo, "checkout", "-q", "main")
    assert get_selection() == (
        None,
        "",
        {"First": "branch_mismatch_unmerged", "Second": "branch_mismatch_unmerged"},
    )
    assert "it is on two, not merged here" in run_cli("resume").stdout


@pytest.mark.parametrize("merge_option", ["--no-ff", "--squash"])
@pytest.mark.parametrize("keep_branch", [True, False])
def test_task_of_merged_branch_is_resumed(repo, merge_option, keep_branch):
    configure_sharing(repo, True)
    commit_all(repo)
    start_task_on_branch(repo, "one", "First")
    assert run_task_command("update", "--next", "More")["git_context"]["dirty"] is False
    commit_all(repo)
    run_git(repo, "checkout", "-q", "main")
    run_git(repo, "merge", merge_option, "one")
    commit_all(repo)
    if not keep_branch:
        run_git(repo, "branch", "-D", "one")
    assert get_selection()[:2] == ("First", "branch_changed_but_merged")


def test_task_with_uncommitted_work_is_skipped_until_merged(repo):
    run_git(repo, "checkout", "-qb", "one")
    write_files(repo, {"a.py": ""})
    run_task_command("start", "First")
    run_git(repo, "checkout", "-q", "main")
    assert get_selection()[2] == {"First": "dirty_branch_mismatch"}
    run_git(repo, "checkout", "-q", "one")
    commit_all(repo)
    run_git(repo, "checkout", "-q", "main")
    assert get_selection()[2] == {"First": "branch_mismatch_unmerged"}
    run_git(repo, "merge", "one")
    run_git(repo, "branch", "-d", "one")
    assert get_selection()[0] == "First"


def test_backstory_files_do_not_make_worktree_dirty(repo):
    configure_sharing(repo, True)
    write_files(repo, {"aoci.code.txt": "", ".aoci/baseline.json": ""})
    assert run_task_command("start", "First")["git_context"]["changed_files"] == []


def test_task_without_git_context_is_resumed_only_from_pointer(repo):
    write_files(repo, {f"{THREADS}/old.json": '{"goal": "Old", "status": "odd"}'})
    assert get_selection() == (None, "", {"Old": "missing_git_context_thread_fallback"})
    write_files(repo, {".aictx/tasks/active.json": '{"active_task_id": "old"}'})
    assert get_selection() == ("Old", "no_git_context", {})
    assert "its branch was not recorded" in run_cli("resume").stdout


@pytest.mark.parametrize("portable", [False, True])
def test_worktrees_have_separate_tasks_and_removal_loses_no_records(repo, home, portable):
    configure_sharing(repo, portable)
    commit_all(repo)
    run_task_command("start", "In main")
    commit_all(repo)
    linked = home / "linked"
    run_git(repo, "worktree", "add", "-qb", "side", linked)
    assert get_selection("--repo", linked)[0] is None
    run_task_command("start", "In linked", "--repo", linked)
    run_cli("decide", "Decided in linked", "--repo", linked)
    run_cli("note", "cart", "Noted in linked", "--repo", linked)
    assert (get_selection()[0], get_selection("--repo", linked)[0]) == ("In main", "In linked")
    assert run_git(repo, "status", "--porcelain") == ""
    assert bool(run_git(linked, "status", "--porcelain")) is portable

    run_git(repo, "worktree", "remove", "--force", linked)
    for text in ["In linked", "Decided in linked", "Noted in linked"]:
        assert text in run_cli("resume").stdout


def test_manual_edit_of_view_is_imported(repo):
    run_task_command(
        "start", "Fix it", "--task-id", "a", "--next", "Old step", "--json-patch", '{"risks": ["x", "y"]}'
    )
    path = repo / THREADS / "a.json"
    view = json.loads(path.read_text()) | {"next_action": "Edited", "risks": ["y"], "ticket": 7}
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(view, indent=1).replace("\n", "\r\n").encode())
    assert run_task_command("show", "a")["next_action"] == "Edited"
    run_task_command("update", "--hypothesis", "Later")
    assert json.loads(path.read_text())["ticket"] == 7
    path.unlink()
    shown_task = run_task_command("show", "a")
    assert (shown_task["next_action"], shown_task["risks"], shown_task["concurrent"]) == ("Edited", ["y"], {})


def test_aictx_rewrite_adds_new_values_without_truncating(repo):
    long_text, checks = "word " * 100, [f"check {n}" for n in range(20)]
    run_task_command(
        "start",
        "Fix it",
        "--task-id",
        "a",
        "--next",
        long_text,
        "--json-patch",
        json.dumps({"verified": checks}),
    )
    rewritten = {
        "goal": "Fix it",
        "next_action": long_text[:240].strip(),
        "verified": checks[:12],
        "risks": ["New"],
    }
    write_files(repo, {f"{THREADS}/a.json": json.dumps(rewritten)})
    shown_task = run_task_command("show", "a")
    assert (shown_task["next_action"], shown_task["verified"], shown_task["risks"]) == (
        long_text,
        checks,
        ["New"],
    )


def test_update_rejects_newer_task_format(repo):
    write_files(repo, {f"{THREADS}/a.json": '{"version": 2, "goal": "From the future"}'})
    assert "Upgrade" in run_cli("task", "update", "--task-id", "a", "--next", "x", exit_code=2).stderr
    assert [path.name for path in (repo / THREADS).iterdir()] == ["a.json"]


def test_outdated_view_in_other_worktree_does_not_reopen_task(repo, home):
    configure_sharing(repo, True)
    write_files(repo, {f"{THREADS}/a.json": '{"goal": "Old", "status": "in_progress"}'})
    commit_all(repo)
    run_git(repo, "worktree", "add", "-qb", "side", home / "linked")
    write_files(home / "linked", {f"{THREADS}/a.json": '{"goal": "Old", "status": "resolved"}'})
    assert run_task_command("show", "a", "--repo", home / "linked")["status"] == "resolved"


def test_task_started_before_first_commit_is_resumed_after_commit(home, monkeypatch):
    (repo := home / "new").mkdir()
    monkeypatch.chdir(repo)
    run_git(repo, "init", "-q", "-b", "main")
    write_files(repo, {"a.py": "a"})
    run_task_command("start", "Begin")
    commit_all(repo)
    run_git(repo, "checkout", "-qb", "next")
    assert get_selection() == ("Begin", "branch_changed_but_merged", {})


@pytest.mark.parametrize("command", ["rebase main", "rebase --apply main", "bisect start fix fix~4"])
def test_task_is_resumed_during_rebase_and_bisect(repo, command):
    start_task_on_branch(repo, "fix", "Fix it")
    for branch in ("main", "fix", "fix", "fix"):
        run_git(repo, "checkout", "-q", branch)
        write_files(repo, {"fix.py": branch})
        commit_all(repo)
    run_git(repo, *command.split(), check=False)
    assert run_git(repo, "branch", "--show-current") == ""
    assert get_selection() == ("Fix it", "same_branch", {})
    assert run_task_command("update", "--next", "Resolve it")["git_context"]["branch"] == "fix"


def test_task_follows_branch_rename(repo):
    start_task_on_branch(repo, "fix", "Fix it")
    write_files(repo, {"fix.py": "uncommitted"})
    run_task_command("update", "--next", "Commit")
    run_git(repo, "branch", "-m", "better")
    run_git(repo, "branch", "-m", "bugs/best")
    assert get_selection() == ("Fix it", "same_branch", {})


def test_task_is_resumed_when_branch_name_contains_secret(repo):
    run_git(repo, "checkout", "-qb", f"revoke-{make_fake_token()}")
    write_files(repo, {f"{make_fake_token()}.txt": "x"})
    run_task_command("start", "Revoke it")
    run_cli("decide", "Delete it", "--file", f"{make_fake_token()}.txt")
    assert get_selection() == ("Revoke it", "same_branch", {})
    assert "stale" not in run_cli("resume").stdout
    assert make_fake_token() not in (repo / ".aictx/tasks/active.json").read_text()


def test_detached_worktrees_have_separate_tasks(repo, home):
    for name in ("one", "two"):
        run_git(repo, "worktree", "add", "-q", "--detach", home / name)
    run_task_command("start", "Work in one", "--repo", home / "one")
    assert get_selection("--repo", home / "one") == ("Work in one", "same_branch", {})
    for other in (home / "two", repo):
        assert get_selection("--repo", other) == (None, "", {"Work in one": "branch_in_other_worktree"})
    run_git(repo, "worktree", "remove", home / "one")
    assert get_selection()[0] == "Work in one"


def test_submodule_shares_records_with_its_worktrees(repo, home):
    run_git(
        repo, "-c", "protocol.file.allow=always", "submodule", "add", create_repo(home / "library"), "lib"
    )
    run_git(repo / "lib", "worktree", "add", "-qb", "side", home / "side")
    run_cli("decide", "From the submodule", "--repo", repo / "lib")
    run_cli("decide", "From its worktree", "--repo", home / "side")
    for root in (repo / "lib", home / "side"):
        assert len(run_cli("resume", "--json", "--repo", root).json["records"]) == 2
    assert run_cli("resume").stdout == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_patch_and_view_accept_windows_encodings(repo, encoding):
    run_task_command("start", "Fix it", "--task-id", "t")
    (repo / "patch.json").write_text('{"next_action": "Café"}\r\n', encoding)
    assert run_task_command("update", "--from-file", "patch.json")["next_action"] == "Café"
    view = repo / THREADS / "t.json"
    view.write_text(view.read_text("utf-8").replace("Café", "Thé"), encoding)
    assert run_task_command("show", "t")["next_action"] == "Thé"


def test_cached_summaries_follow_edits_deletions_and_forget(repo):
    view = {"goal": "Old zqxjkv", "status": "resolved"}
    write_files(repo, {f"{THREADS}/t{number}.json": json.dumps(view) for number in range(210)})
    listing = run_cli("task", "list").stdout
    [cache] = (repo / ".git/backstory-task-cache").iterdir()
    assert run_cli("task", "list").stdout == listing
    assert len(run_cli("task", "list", "--json").json["tasks"]) == 210
    write_files(repo, {f"{THREADS}/t0.json": '{"goal": "Reopened", "status": "paused"}'})
    (repo / THREADS / "t1.json").unlink()
    assert get_selection()[2] == {"Reopened": "paused"}
    assert run_cli("task", "list").stdout.count("zqxjkv") == 208
    assert [record["id"] for record in run_cli("search", "Reopened", "--json").json["records"]] == ["t0"]
    assert len(run_cli("task", "list", "--json").json["tasks"]) == 209
    run_cli("forget", "--match", "zqxjkv", "--yes")
    assert not cache.parent.exists()
    assert "zqxjkv" not in run_cli("task", "list").stdout

"""Concurrent changes in clones, merged by Git with and without the merge driver."""

import json
import random
import time

import pytest

from backstory.continuity.portability.configure import configure_sharing
from backstory.continuity.records.queries import list_timeline
from backstory.continuity.tasks.commands import list_tasks
from backstory.setup import merge_driver
from tests.support import commit_all, copy_sample, run_cli, run_git, write_files

VIEW = ".aictx/tasks/threads/shared.json"
DECISIONS = ".aictx/continuity/decisions.jsonl"
with_and_without_driver = pytest.mark.parametrize("driver", [True, False], ids=["driver", "repair"])


def make_clones(repo, count, driver):
    configure_sharing(repo, True)
    run_cli("task", "start", "Shared", "--task-id", "shared", "--next", "Begin")
    commit_all(repo)
    clones = [repo.with_name(f"clone {number}") for number in range(count)]
    for clone in clones:
        run_git(repo, "clone", "-q", repo, clone)
        run_git(clone, "config", "core.editor", "true")
        if driver:
            merge_driver.register_driver(clone)
    return clones


def pull(clone, other, *, driver, rebase=False):
    run_git(clone, "pull", "--rebase" if rebase else "--no-rebase", other, "main", check=driver)
    while run_git(clone, "ls-files", "--unmerged"):
        run_cli("resume", "--repo", clone)
        run_cli("repair", "--repo", clone)
        assert run_git(clone, "ls-files", "--unmerged") == ""
        run_git(clone, "rebase" if rebase else "merge", "--continue", check=False)
    assert run_git(clone, "status", "--porcelain", "--branch").startswith("## main")
    assert run_git(clone, "status", "--porcelain") == ""


def update_shared_task(clone, *options):
    run_cli("task", "update", "--task-id", "shared", *options, "--repo", clone)


def get_shared_task(clone):
    return run_cli("task", "show", "shared", "--json", "--repo", clone).json


@with_and_without_driver
def test_concurrent_values_are_shown_until_overwritten(repo, driver):
    first_clone, second_clone = make_clones(repo, 2, driver)
    update_shared_task(first_clone, "--next", "Overwritten")
    update_shared_task(first_clone, "--next", "From one")
    update_shared_task(second_clone, "--next", "From two", "--hypothesis", "Only two has one")
    commit_all(first_clone)
    commit_all(second_clone)
    pull(first_clone, second_clone, driver=driver)
    task = get_shared_task(first_clone)
    assert (task["next_action"], task["concurrent"]) == ("From one", {"next_action": ["From two"]})
    assert json.loads((first_clone / VIEW).read_text())["current_hypothesis"] == "Only two has one"
    assert "From two" in run_cli("resume", "--repo", first_clone).stdout
    update_shared_task(first_clone, "--next", "Agreed")
    assert get_shared_task(first_clone)["concurrent"] == {}


@with_and_without_driver
def test_merge_keeps_side_written_by_aictx(repo, driver):
    copy_sample("aictx/7.0.1", repo)
    first_clone, second_clone = make_clones(repo, 2, driver)
    name = "fix-cart-total-rounding"
    run_cli(
        "task",
        "update",
        "--task-id",
        name,
        "--next",
        "Ours",
        "--hypothesis",
        "Our idea",
        "--repo",
        first_clone,
    )
    path = second_clone / f".aictx/tasks/threads/{name}.json"
    view = json.loads(path.read_text()) | {"next_action": "Theirs", "verified": ["By aictx"]}
    path.write_text(json.dumps(view, indent=2, sort_keys=True) + "\n")
    commit_all(first_clone)
    commit_all(second_clone)
    pull(first_clone, second_clone, driver=driver)
    task = run_cli("task", "show", name, "--json", "--repo", first_clone).json
    assert {task["next_action"], *task["concurrent"]["next_action"]} == {"Ours", "Theirs"}
    assert (task["current_hypothesis"], task["verified"]) == ("Our idea", ["By aictx"])


def test_unresolved_conflict_is_read_as_both_sides(repo):
    first_clone, second_clone = make_clones(repo, 2, driver=False)
    for clone in (first_clone, second_clone):
        update_shared_task(clone, "--next", f"Step of {clone.name}")
        run_cli("note", "cart", f"Note of {clone.name}", "--repo", clone)
        commit_all(clone)
    run_git(first_clone, "pull", "--no-rebase", second_clone, "main", check=False)
    assert "<<<<<<<" in (first_clone / VIEW).read_text()
    commit_all(first_clone)
    for _ in range(2):
        brief = run_cli("resume", "--repo", first_clone).stdout
        assert all(f"{label} of clone {number}" in brief for label in ("Step", "Note") for number in (0, 1))
        run_cli("repair", "--repo", first_clone)
    run_cli("portability", "status", "--strict", "--repo", first_clone)


def test_concurrent_compactions_lose_no_rows(repo):
    def build_log(*names):
        return {DECISIONS: "".join(json.dumps({"decision": name}) + "\n" for name in names)}

    write_files(repo, build_log("x", "a", "b", "c", "x"))
    first_clone, second_clone = make_clones(repo, 2, driver=False)
    write_files(second_clone, build_log("a", "b", "c", "x"))
    run_cli("portability", "compact", "--apply", "--repo", first_clone)
    commit_all(first_clone)
    commit_all(second_clone)
    pull(first_clone, second_clone, driver=False)
    assert {item.text for item in list_timeline(first_clone) if item.kind == "decision"} == set("abcx")


def test_missing_driver_leaves_conflict_markers(repo, monkeypatch):
    first_clone, second_clone = make_clones(repo, 2, driver=False)
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(repo / "uninstalled python"))
        merge_driver.register_driver(first_clone)
    assert not merge_driver.is_registered(first_clone)
    for clone in (first_clone, second_clone):
        update_shared_task(clone, "--next", clone.name)
        commit_all(clone)
    run_git(first_clone, "pull", "--no-rebase", second_clone, "main", check=False)
    assert "<<<<<<< ours" in (first_clone / VIEW).read_text()


def test_unregister_restores_git_config(repo):
    before = (repo / ".git/config").read_bytes()
    assert merge_driver.register_driver(repo)
    assert not merge_driver.register_driver(repo)
    assert merge_driver.unregister_driver(repo)
    assert (repo / ".git/config").read_bytes() == before
    assert not (repo / ".git/info/attributes").exists()


def apply_random_change(clone, rng, name):
    """Run a random command, and return whether it recorded `name`."""
    failures = run_cli("failure", "list", "--json", "--repo", clone).json["items"]
    patch = json.dumps({"verified": [name], rng.choice(["next_action", "current_hypothesis"]): name})
    status = rng.choice(["success", "failure"])
    adding_commands = [
        ["task", "update", "--task-id", "shared", "--json-patch", patch],
        ["task", "close", "--task-id", "shared", "--status", "paused", "--json-patch", patch],
        ["task", "start", name],
        ["decide", name],
        ["note", "cart", name],
        [
            "finalize",
            "--status",
            status,
            "--summary",
            name,
            "--error",
            "Boom",
            "--files-edited",
            "src/cart/a.py",
        ],
    ]
    other_commands = [["portability", "compact", "--apply"], ["task", "resume", "shared"]]
    other_commands += [["failure", "resolve", item["id"]] for item in failures]
    command = rng.choice(adding_commands + other_commands)
    run_cli(*command, "--repo", clone)
    return command in adding_commands


@with_and_without_driver
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 7))])
def test_three_clones_converge_without_data_loss(repo, monkeypatch, seed, driver):
    rng, clones, written = random.Random(seed), make_clones(repo, 3, driver), set()
    skews, clock = {clone: rng.randint(-(10**5), 10**5) * 10**9 for clone in clones}, time.time_ns
    for step in range(14 if seed else 6):
        clone, other = rng.sample(clones, 2)
        monkeypatch.setattr(time, "time_ns", lambda skew=skews[clone]: clock() + skew)
        for name in (f"change {step}.{number}" for number in range(3)):
            if apply_random_change(clone, rng, name):
                written.add(name)
        commit_all(clone)
        if rng.random() < 0.6:
            pull(clone, other, driver=driver, rebase=rng.random() < 0.5)

    # Each clone merges the same three heads in its own order, so that only the fold makes them agree.
    for clone in clones:
        run_git(repo, "clone", "-q", "--bare", clone, f"{clone}.git")
    states = []
    for clone in clones:
        for other in rng.sample(clones, 3):
            pull(clone, f"{other}.git", driver=driver)
        run_cli("portability", "compact", "--apply", "--repo", clone)
        run_cli("portability", "status", "--strict", "--repo", clone)
        states.append((list_tasks(clone), list_timeline(clone, 1000)))
    assert states[0] == states[1] == states[2]
    stored_texts = {item.text.removeprefix("cart: ") for item in states[0][1]} | set(
        get_shared_task(clones[0])["verified"]
    )
    assert written <= stored_texts

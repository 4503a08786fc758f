"""Branches merged as a forge merges them: in a bare repository, with no merge driver or attributes."""

import random

import pytest

from backstory.continuity.portability.configure import configure_sharing
from backstory.continuity.records.queries import list_timeline
from tests.support import commit_all, run_cli, run_git


def build_commands(text, decision_id):
    finalize = ["finalize", "--summary", text, "--files-edited", "src/cart/a.py", "--status"]
    return [
        ["decide", text],
        ["note", "payments", text],
        ["failure", "add", text],
        ["task", "start", text],
        ["task", "update", "--task-id", "shared", "--dead-end", text],
        [*finalize, "success"],
        [*finalize, "failure", "--error", "Timeout"],
        ["records", "confirm", decision_id],
    ]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 9))])
def test_branches_with_records_of_any_kind_merge_without_conflict(repo, home, seed):
    rng, expected_texts = random.Random(seed), set()
    configure_sharing(repo, True)
    run_cli("task", "start", "Shared", "--task-id", "shared")
    decision_id = run_cli("decide", "Base", "--json").json["id"]
    commit_all(repo)
    base = run_git(repo, "rev-parse", "HEAD")
    branches = ["one", rng.choice(["two", "main"]) if seed else "two"]
    for branch in branches:
        run_git(repo, "checkout", "-qB", branch, base)
        for index in rng.choices(range(8), k=8) if seed else range(8):
            text = f"{branch} {rng.random()}"
            command = build_commands(text, decision_id)[index]
            run_cli(*command)
            expected_texts |= {text} & set(command)
        commit_all(repo)

    run_git(repo, "checkout", "-q", "main")
    run_git(home, "clone", "-q", "--bare", repo, "forge.git")
    tree = run_git(home / "forge.git", "merge-tree", "--write-tree", *branches)
    merge_commit = run_git(home / "forge.git", "commit-tree", tree, "-m", "Merge")
    run_git(home / "forge.git", "update-ref", "refs/heads/main", merge_commit)
    run_git(home, "clone", "-q", "-b", "main", "forge.git", merged := home / "merged")

    def get_texts():
        task = run_cli("task", "show", "shared", "--json", "--repo", merged).json
        texts = {record.text.removeprefix("payments: ") for record in list_timeline(merged)}
        return texts | {item["hypothesis"] for item in task["discarded_hypotheses"]}

    texts = get_texts()
    assert expected_texts <= texts
    run_cli("portability", "status", "--strict", "--repo", merged)
    assert run_cli("portability", "compact", "--apply", "--json", "--repo", merged).json["fragments_folded"]
    assert get_texts() == texts
    assert all(
        path.name.startswith("reviews.") for path in merged.glob(".aictx/continuity/fragments/*.jsonl")
    )

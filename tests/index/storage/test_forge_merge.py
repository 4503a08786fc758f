"""Merges as a forge performs them: `git merge-tree` in a bare clone, with no merge driver."""

import json
import random
from itertools import combinations

import pytest

from backstory import Repository
from backstory.index.storage.loader import load_entry_lines
from tests.index.support import answer_batch, call_tool, get_drift, make_entry_line, store_entry
from tests.support import commit_all, run_cli, run_git, write_files

DIRECTORIES = ["", "api", "api/v1", "lib", "web"]
FILE_NAMES = ["a.py", "b.py", "z.py"]


def create_base(repo, indexed_paths):
    paths = [f"{directory}/{name}".lstrip("/") for directory in DIRECTORIES for name in FILE_NAMES]
    write_files(repo, {path: f"{path}\n" for path in paths})
    run_cli("scan")
    maintain_paths(repo, [path for path in paths if path in indexed_paths or not indexed_paths], "Base")
    commit_all(repo)


def maintain_paths(repo, paths, function):
    offer = call_tool(repo, "maintain", object_refs=paths)
    if offer["candidates"] or offer["orphan_remove_candidates"]:
        arguments = answer_batch(offer, lambda path: make_entry_line(path, function))
        assert call_tool(repo, "update_entry", **arguments)["status"] == "applied"


def commit_branch(repo, name, files):
    """Write `files`, deleting those given as None, and update their entries."""
    run_git(repo, "checkout", "-q", "-b", name, "main")
    for path, text in files.items():
        if text is None:
            (repo / path).unlink()
        else:
            write_files(repo, {path: text})
    write_files(repo, {f"tests/test_{name}.py": f"{name}\n"})
    maintain_paths(repo, [], f"By {name}")
    commit_all(repo)
    return load_entry_lines(repo)


def clone_bare(repo):
    run_git(repo.parent, "clone", "-q", "--bare", repo, "forge.git")
    return repo.parent / "forge.git"


def merge_on_forge(forge, ours, theirs):
    """Return the merged tree's id. `run_git` fails on a conflict."""
    return run_git(forge, "merge-tree", "--write-tree", ours, theirs)


def check_out_tree(repo, forge, tree):
    write_files(repo, {".git/objects/info/alternates": f"{forge / 'objects'}\n"})
    run_git(repo, "read-tree", "--reset", "-u", tree)


def make_random_changes(generator, directory, name):
    files = {}
    for file_name in FILE_NAMES:
        path = f"{directory}/{file_name}".lstrip("/")
        operation = generator.choice(["keep", "edit", "delete", "rename"])
        if operation != "keep":
            files[path] = f"{name} {path}\n" if operation == "edit" else None
        if operation == "rename":
            files[f"{path}x"] = f"{path}\n"
    for file_name in generator.sample(
        ["0.py", "m.py", "zz.py", f"../{name}/new.py"], generator.randint(1, 3)
    ):
        path = file_name[3:] if file_name.startswith("..") else f"{directory}/{file_name}".lstrip("/")
        files[path] = f"{name} {path}\n"
    return files


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 10))]
)
def test_random_branches_in_different_directories_merge_and_verify(repo, seed):
    generator = random.Random(seed)
    indexed_directories = generator.sample(DIRECTORIES, 2) if seed % 2 else []
    create_base(
        repo, {f"{path}/{name}".lstrip("/") for path in indexed_directories for name in FILE_NAMES[1:]}
    )
    base_lines = load_entry_lines(repo)
    branches = {
        (name := f"b{number}"): commit_branch(repo, name, make_random_changes(generator, directory, name))
        for number, directory in enumerate(DIRECTORIES)
    }
    forge = clone_bare(repo)
    trees = {pair: merge_on_forge(forge, *pair) for pair in combinations(branches, 2)}
    for pair in generator.sample(sorted(trees), 3):
        check_out_tree(repo, forge, trees[pair])
        ours, theirs = (branches[name].items() for name in pair)
        assert load_entry_lines(repo).items() == (ours & theirs) | ((ours | theirs) - base_lines.items())
        run_cli("check", "--changed", "main")
        assert not get_drift(repo).keys() & {"stale", "unbaselined", "orphan"}


def test_changes_to_adjacent_entries_merge_after_reformat(repo):
    create_base(repo, ())
    baseline = json.loads((repo / ".aoci/baseline.json").read_text())
    baseline["files"] = dict(sorted(baseline["files"].items()))
    volume_lines = [
        line for line in (repo / "aoci.code.txt").read_text().splitlines() if line[:4] not in ("", "=== ")
    ]
    write_files(
        repo,
        {".aoci/baseline.json": json.dumps(baseline, indent=2), "aoci.code.txt": "\n".join(volume_lines)},
    )
    run_cli("scan", "--reformat")
    commit_all(repo)
    changes = [{"lib/a.py": "1\n"}, {"lib/b.py": None}, {"lib/z.py": "2\n"}, {"lib/zz.py": "3\n"}]
    for number, files in enumerate(changes):
        commit_branch(repo, f"b{number}", files)
    forge = clone_bare(repo)
    for pair in combinations(range(len(changes)), 2):
        check_out_tree(repo, forge, merge_on_forge(forge, *(f"b{number}" for number in pair)))
        run_cli("check")


def test_branches_that_confirm_the_same_content_merge_and_verify(repo):
    create_base(repo, ())
    for name, other_path in (("ann", "api/a.py"), ("bob", "web/a.py")):
        run_git(repo, "checkout", "-q", "-b", name, "main")
        write_files(repo, {"lib/a.py": "the same fix\n"})
        run_cli("update-entry", "--path", "lib/a.py", "--confirm")
        store_entry(repo, other_path, function=f"By {name}")
        commit_all(repo)
    forge = clone_bare(repo)
    check_out_tree(repo, forge, merge_on_forge(forge, "ann", "bob"))
    assert Repository(repo).verify().ok

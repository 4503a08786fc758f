"""`check --changed` on a branch of a repository whose index has unrelated drift."""

import pytest

from tests.index.support import create_indexed_repo, make_entry_line, replace_in_file, store_entry
from tests.support import commit_all, run_cli, run_git, write_files


@pytest.fixture
def branch(repo):
    create_indexed_repo(repo)
    write_files(repo, {"unindexed.py": "1\n", "web/page.tsx": "stale before the branch\n"})
    commit_all(repo)
    run_git(repo, "checkout", "-q", "-b", "feature")
    return repo


def get_changed_drift(revision, *options):
    result = run_cli("check", "--changed", revision, "--json", *options, exit_code=None)
    drift = {name: paths for name, paths in result.json["governance"]["code_drift"].items() if paths}
    assert result.exit_code == bool(drift)
    return drift


def test_check_changed_reports_only_files_that_the_branch_touched(branch):
    assert get_changed_drift("main") == {}
    run_cli("check", exit_code=1)
    write_files(branch, {"store/stock.py": "changed\n", "new.py": "new\n"})
    (branch / "README.md").unlink()
    commit_all(branch)
    write_files(branch, {"untracked.py": "2\n"})
    assert get_changed_drift("main") == {
        "missing": ["new.py"],
        "stale": ["store/stock.py"],
        "orphan": ["README.md"],
    }
    store_entry(branch, "store/stock.py")
    store_entry(branch, "new.py")
    run_cli("remove-entry", "--path", "README.md")
    assert get_changed_drift("main") == {}


def test_check_changed_ignores_later_commits_on_the_base_branch(branch):
    run_git(branch, "checkout", "-q", "main")
    write_files(branch, {"unindexed.py": "2\n"})
    commit_all(branch)
    run_git(branch, "checkout", "-q", "feature")
    assert get_changed_drift("main") == {}


def test_check_changed_reports_manually_edited_entry(branch):
    replace_in_file(
        branch / "aoci.code.txt", make_entry_line("stock.py"), make_entry_line("stock.py", "Edited")
    )
    assert get_changed_drift("HEAD") == {"stale": ["store/stock.py"]}


def test_check_changed_works_in_shallow_clone(branch, home):
    write_files(branch, {"store/stock.py": "changed\n"})
    commit_all(branch)
    run_git(home, "clone", "-q", "--depth=1", "--no-single-branch", branch.as_uri(), "ci")
    assert get_changed_drift("origin/main", "--repo", home / "ci") == {"stale": ["store/stock.py"]}


def test_check_changed_rejects_unknown_revision(branch):
    for revision in ("nowhere", "--output=x", ""):
        assert "not a commit" in run_cli("check", f"--changed={revision}", exit_code=2).stderr

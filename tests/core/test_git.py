import os
import sys

import pytest

from backstory.core.git import find_checkout
from tests.support import commit_all, run_git, write_files


def test_repository_in_home_contains_only_tracked_directories(home):
    write_files(home, {"dotfiles/vimrc": "set number\n", "notes/todo.md": "todo\n"})
    run_git(home, "init")
    run_git(home, "add", "dotfiles")
    assert find_checkout(home).root == find_checkout(home / "dotfiles").root == home
    assert find_checkout(home / "notes") is None


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require valid Unicode file names")
def test_find_checkout_follows_worktree_of_non_utf8_repository(repo, home):
    write_files(repo, {"app.py": "pass\n"})
    commit_all(repo)
    main_root = repo.rename(home / os.fsdecode(b"caf\xe9"))
    run_git(main_root, "worktree", "add", "--quiet", home / "linked")
    checkout = find_checkout(home / "linked")
    assert (checkout.main_root, checkout.get_branch()) == (main_root, "linked")

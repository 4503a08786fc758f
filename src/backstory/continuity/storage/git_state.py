"""Git state beyond HEAD: the working branch, its former names, other branches and worktrees."""

import re
from contextlib import suppress
from pathlib import Path

from backstory.continuity.storage import layout
from backstory.core.files import read_text
from backstory.core.git import Checkout, GitError, read_git_text, run_git
from backstory.core.timestamps import format_timestamp

DETACHED = "(detached)"

# A rebase or bisection detaches HEAD and records the original branch in one of these files.
_DETACHED_BRANCH_FILES = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")
_REFLOG_RENAME_PATTERN = r"> (\d+) [+-]\d+\tBranch: renamed refs/heads/(\S+) to "


def get_working_branch(checkout: Checkout) -> str:
    if branch := checkout.get_branch():
        return branch
    candidates = (
        _read_optional_text(checkout.git_dir / name).strip().removeprefix("refs/heads/")
        for name in _DETACHED_BRANCH_FILES
    )
    return next(
        (
            candidate
            for candidate in candidates
            if not re.fullmatch("|detached HEAD|[0-9a-f]{40,}", candidate)
        ),
        DETACHED,
    )


def is_default_branch(checkout: Checkout, branch: str) -> bool:
    """Return whether `branch` is `origin`'s default branch or, if that is unknown, `main` or `master`."""
    remote_head = _read_optional_text(checkout.common_dir / "refs/remotes/origin/HEAD").strip()
    default_branch = remote_head.removeprefix("ref: refs/remotes/origin/")
    return branch == default_branch if default_branch else branch in ("main", "master")


def get_head_commit(root: Path) -> str:
    """Return "" before the first commit, or if Git is unavailable."""
    with suppress(GitError):
        return read_git_text(root, "rev-parse", "--verify", "-q", "HEAD", allowed_codes=(0, 1))
    return ""


def get_user_name(root: Path) -> str:
    with suppress(GitError):
        return read_git_text(root, "config", "user.name", allowed_codes=(0, 1))
    return ""


def get_former_branch_names(checkout: Checkout) -> dict[str, str]:
    """Map each former name of the working branch to the time of its rename."""
    reflog = _read_optional_text(checkout.common_dir / "logs/refs/heads" / get_working_branch(checkout))
    return {
        name: format_timestamp(int(seconds)) for seconds, name in re.findall(_REFLOG_RENAME_PATTERN, reflog)
    }


def get_main_worktree(checkout: Checkout) -> Path:
    """Return the main worktree of a linked worktree, or the Git directory of a bare repository."""
    if checkout.main_root != checkout.root:
        return checkout.main_root
    config_path = str(checkout.common_dir / "config")  # a submodule names its worktree here
    worktree_path = read_git_text(
        checkout.root, "config", "--file", config_path, "core.worktree", allowed_codes=(0, 1)
    )
    return (checkout.common_dir / worktree_path).resolve()


def list_other_worktrees(checkout: Checkout) -> list[Path]:
    lines = read_git_text(checkout.root, "worktree", "list", "--porcelain").split("\n")
    roots = [Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")]
    return [root for root in roots if root != checkout.root]


def has_sharing_branch(checkout: Checkout) -> bool:
    object_format = f"%(objectname):{layout.RECORDS_DIRECTORY}/{layout.POLICY}"
    object_names = run_git(checkout.root, "for-each-ref", f"--format={object_format}", "refs/heads")
    return b'"enabled": true' in run_git(checkout.root, "cat-file", "--batch", stdin=object_names)


def _read_optional_text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""

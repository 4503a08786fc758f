"""Locate a Git checkout without a subprocess, and run Git commands in it."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import NamedTuple

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text

# Git sets these for hooks and merge drivers. They would redirect our commands to another repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_SUCCESS_OR_FATAL = (0, 128)  # Git exits with 128 for a repository that `safe.directory` does not allow


class GitError(BackstoryError):
    pass


class Checkout(NamedTuple):
    """A worktree. `git_dir` is private to it; `common_dir` is shared by all worktrees of the repository."""

    root: Path
    git_dir: Path
    common_dir: Path

    @property
    def main_root(self) -> Path:
        """The main worktree, or `root` in a bare repository or a submodule."""
        return self.common_dir.parent if self.common_dir.name == ".git" else self.root

    def get_branch(self) -> str | None:
        """Return the current branch, or None if HEAD is detached."""
        head = read_text(self.git_dir / "HEAD").strip()
        if head == "ref: refs/heads/.invalid":  # reftable storage keeps the real HEAD elsewhere
            return (
                read_git_text(self.root, "branch", "--show-current", allowed_codes=_SUCCESS_OR_FATAL) or None
            )
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None


def find_checkout(start: Path | str) -> Checkout | None:
    """Return the worktree that contains `start`. The path `start` need not exist.

    A repository at or above the home directory contains only the parts of the home that it tracks.
    """
    start = Path(os.path.realpath(start))
    for root in (start, *start.parents):
        git_dir = root / ".git"
        if os.path.isfile(git_dir):
            git_dir = _resolve_pointer_file(git_dir)
        if os.path.isfile(git_dir / "HEAD"):
            if _is_untracked_in_home(root, start):
                return None
            commondir_file = git_dir / "commondir"
            common_dir = _resolve_pointer_file(commondir_file) if commondir_file.is_file() else git_dir
            return Checkout(root, git_dir, common_dir)
    return None


def _resolve_pointer_file(path: Path) -> Path:
    target = os.fsdecode(path.read_bytes().removeprefix(BOM_UTF8).removeprefix(b"gitdir:").strip())
    return (path.parent / target).resolve()


def _is_untracked_in_home(root: Path, start: Path) -> bool:
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if start == root or not home.is_relative_to(root) or not start.is_relative_to(home):
        return False
    return not run_git(
        root, "--literal-pathspecs", "ls-files", "--", str(start), allowed_codes=_SUCCESS_OR_FATAL
    )


def find_project_root(start: Path | str) -> Path:
    """Return the enclosing worktree, else the nearest parent with `.aictx` or `.aoci`, else `start`."""
    start = Path(start).resolve()
    if not start.is_dir():
        raise BackstoryError(f"{start} is not a directory.", "Pass the path of an existing directory.")
    if checkout := find_checkout(start):
        return checkout.root
    for directory in (start, *start.parents):
        # ~/.aictx contains aictx's user settings and is not a project marker.
        if directory != Path.home() and any((directory / name).is_dir() for name in (".aictx", ".aoci")):
            return directory
    return start


def run_git(root: Path, *arguments: str, stdin: bytes = b"", allowed_codes: tuple[int, ...] = (0,)) -> bytes:
    """Run Git and return its stdout. Raise `GitError` for an exit status outside `allowed_codes`."""
    import subprocess  # Imported lazily to keep hook start-up fast.

    environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
    # A partial clone would fetch missing objects. Git before 2.44 honours only the second variable.
    environment |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    try:
        process = subprocess.run(command, input=stdin, capture_output=True, env=environment)
    except FileNotFoundError:
        raise GitError("Git is not on the PATH.", "Install Git.") from None
    if process.returncode not in allowed_codes:
        raise GitError(
            f"`git {' '.join(arguments)}` failed: {process.stderr.decode(errors='replace').strip()}"
        )
    return process.stdout


def read_git_text(root: Path, *arguments: str, allowed_codes: tuple[int, ...] = (0,)) -> str:
    return run_git(root, *arguments, allowed_codes=allowed_codes).decode(errors="replace").strip()


def read_git_paths(root: Path, *arguments: str) -> list[str]:
    """Return the NUL-terminated records printed by a Git command run with `-z`."""
    return os.fsdecode(run_git(root, *arguments)).split("\0")[:-1]

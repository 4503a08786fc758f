"""Which files Git shows as changed. Paths are relative to the index root."""

from pathlib import Path

from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, read_git_paths, read_git_text
from backstory.index.formats.paths import BASELINE_FILE

NO_FETCH_OPTIONS = ("-c", "protocol.allow=never")  # a partial clone would fetch missing objects

_NAME_OPTIONS = ("--name-only", "-z", "--relative", "--no-renames")
_LOG_COMMAND = ("log", "--no-show-signature", "--no-follow")
_MAX_LOCAL_COMMITS = 50


def resolve_commit(root: Path, revision: str = "HEAD") -> str:
    """Return the id of the commit that `revision` names, or "" if there is none."""
    if not find_checkout(root):
        return ""
    arguments = ("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    return read_git_text(root, *arguments, allowed_codes=(0, 1, 128))


def find_branch_point(root: Path, revision: str) -> str:
    """Return the merge base of `revision` and HEAD; `revision` itself if a shallow clone lacks it."""
    commit = resolve_commit(root, revision)
    if not commit:
        raise BackstoryError(f"Revision {revision!r} is not a commit in {root}.", "Fetch it first.")
    return read_git_text(root, "merge-base", commit, "HEAD", allowed_codes=(0, 1)) or commit


def list_changed_paths(root: Path, commit: str) -> set[str]:
    """Return the tracked paths that differ between `commit` and the worktree, deleted ones included."""
    return set(read_git_paths(root, *NO_FETCH_OPTIONS, "diff", *_NAME_OPTIONS, commit, "--"))


def list_recent_paths(root: Path) -> set[str] | None:
    """Return the paths of uncommitted changes, and of unpushed commits newer than the baseline's last one.

    Return None if there is no commit to compare with.
    """
    if not resolve_commit(root):
        return None
    paths = list_changed_paths(root, "HEAD")
    paths.update(read_git_paths(root, "ls-files", "-z", "--others", "--exclude-standard"))
    local_log = (*NO_FETCH_OPTIONS, *_LOG_COMMAND, f"-{_MAX_LOCAL_COMMITS}", "HEAD", "--not", "--remotes")
    baseline_commit = read_git_text(root, *local_log, "-1", "--format=%H", "--", BASELINE_FILE)
    return paths.union(
        read_git_paths(root, *local_log, *baseline_commit.split(), "--format=", *_NAME_OPTIONS, "--")
    )

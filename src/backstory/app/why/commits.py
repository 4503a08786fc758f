"""Read a path's commits and renames from Git."""

import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from backstory.app.why.git_changes import GitCommit, get_shallow_boundary, parse_git_time
from backstory.app.why.results import CommitSummary
from backstory.core.git import GitError, read_git_paths, read_git_text, run_git
from backstory.core.redaction import sanitize_text

_LOG_ARGUMENTS = ("--literal-pathspecs", "log", "--no-show-signature", "--encoding=UTF-8")
_MAX_RENAMES = 20

SHALLOW_CAVEAT = (
    "The clone is shallow, so what came before its oldest commit is unknown (git fetch --unshallow)."
)


class PathHistory(Struct):
    commits: list[tuple[GitCommit, str]] = []  # each with the path in it, the latest first
    former_paths: dict[str, str] = {}  # each earlier path and the time of its rename; empty if uncommitted
    since: str = ""  # when another file was renamed away from the current path
    is_truncated: bool = False  # by the boundary of a shallow clone
    follows_renames: bool = True


def summarize_commit(commit: GitCommit, path: str) -> CommitSummary:
    return CommitSummary(
        id=commit.id,
        timestamp=_format_timestamp(commit.authored_at),
        author=sanitize_text(commit.author),
        subject=sanitize_text(commit.subject),
        path=path,
    )


def has_commits(root: Path) -> bool:
    return bool(read_git_text(root, "rev-parse", "--quiet", "--verify", "HEAD", allowed_codes=(0, 1)))


def resolve_current_path(root: Path, path: str) -> str:
    """Follow the renames of `path` if it no longer exists."""
    for _ in range(_MAX_RENAMES):
        if os.path.lexists(root / path):
            break
        renames = _get_staged_renames(root)
        if path not in renames and (
            last_commit := read_git_text(root, *_LOG_ARGUMENTS, "-1", "--format=%H", "--", path)
        ):
            renames = _get_commit_renames(root, last_commit)
        if path not in renames:
            break
        path = renames[path]
    return path


def read_path_history(root: Path, path: str, *, is_directory: bool) -> PathHistory:
    history = PathHistory()
    try:
        _follow_log(root, path, history, is_directory)
    except GitError:
        if is_directory:
            raise
        # Detecting a rename reads old blobs, which a partial clone lacks.
        history.follows_renames = False
        _follow_log(root, path, history, is_directory)
    if not (history.commits or history.is_truncated or is_directory) and (
        old_path := _find_uncommitted_rename(root, path)
    ):
        history.former_paths[old_path] = ""
        _follow_log(root, old_path, history, is_directory)
    history.former_paths.pop(path, None)
    return history


def _follow_log(root: Path, path: str, history: PathHistory, is_directory: bool) -> None:
    options = [] if is_directory or not history.follows_renames else ["--follow", "--name-status"]
    output = run_git(
        root, *_LOG_ARGUMENTS, "-z", "--format=%x00%x00%H%x00%at%x00%ct%x00%aN%x00%s.", *options, "--", path
    )
    fields = iter(output.split(b"\0"))
    boundary = get_shallow_boundary(root)
    for commit, change in _parse_log_entries(fields, path):
        committed_at, commit_path = _format_timestamp(commit.committed_at), change[-1]
        if commit.id in boundary:
            history.is_truncated = True
            break
        if change[0] == "D" and commit_path in _get_commit_renames(root, commit.id):
            history.since = committed_at if commit_path == path else ""
            break
        history.commits.append((commit, commit_path))
        if change[0].startswith("R"):
            history.former_paths.setdefault(change[1], committed_at)
        elif change[0].startswith("C"):  # `--follow` would continue with the source of the copy
            break


def _parse_log_entries(fields: Iterator[bytes], path: str) -> Iterator[tuple[GitCommit, list[str]]]:
    """Yield each commit with its status and paths. An empty field starts an entry."""
    for field in fields:
        if not field:
            continue
        authored_at, committed_at, author, subject = (next(fields).decode(errors="replace") for _ in range(4))
        change = [os.fsdecode(name) for name in iter(lambda: next(fields, b""), b"")] or ["", path]
        times = map(parse_git_time, (authored_at, committed_at))
        commit = GitCommit(field.decode(), next(times), next(times), author, subject[:-1])
        yield commit, [change[0].strip(), *change[1:]]


def _find_uncommitted_rename(root: Path, path: str) -> str | None:
    """Return the source of a staged rename, or the only deleted file with the same content."""
    if staged := [old_path for old_path, new_path in _get_staged_renames(root).items() if new_path == path]:
        return staged[0]
    if not (root / path).is_file() or not (root / path).stat().st_size:
        return None
    blob_id = read_git_text(root, "hash-object", "--", path)
    rows = read_git_paths(root, "diff-index", "-z", "--diff-filter=D", "HEAD")
    identical_paths = [name for row, name in zip(rows[::2], rows[1::2], strict=True) if blob_id in row]
    return identical_paths[0] if len(identical_paths) == 1 else None


def _get_staged_renames(root: Path) -> dict[str, str]:
    return _get_renames(root, "diff-index", "--cached", "HEAD")


def _get_commit_renames(root: Path, commit: str) -> dict[str, str]:
    return _get_renames(root, "diff-tree", "-r", "--no-commit-id", commit)


def _get_renames(root: Path, command: str, *arguments: str) -> dict[str, str]:
    fields = read_git_paths(root, command, "-z", "-M", "--diff-filter=R", "--name-status", *arguments)
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _format_timestamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%SZ}"

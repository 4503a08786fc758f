"""Evidence that sessions worked on a repository: its commits, its pull requests and its files' content."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from backstory.archive.model.messages import Message
from backstory.archive.model.remotes import parse_remote
from backstory.archive.model.repository_identity import RepositoryIdentity
from backstory.core.git import read_git_paths, read_git_text

_COMMIT_PREFIX_CHARS = 7
_MIN_DISTINCTIVE_LINE_CHARS = 20
_MIN_MATCHING_LINES = 2
_MAX_COMPARED_FILE_BYTES = 2_000_000
_MIN_MATCH_SHARE = 0.3
_MIN_COMMIT_SHARE = 0.2  # one abbreviated id among many can match by chance
_MIN_CONTRADICTING_COUNT = 3
_MIN_FILE_SCORE = 2
_MIN_FILE_SCORE_DESPITE_COMMITS = 8  # projects from one template share a few files


class SessionActivity:
    """What one session did in one directory."""

    def __init__(self) -> None:
        self.commit_ids: set[str] = set()
        self.pull_requests: set[str] = set()
        self.lines_by_path: dict[
            str, set[str]
        ] = {}  # by absolute path; lines that the file had after an edit
        self.created_paths: set[str] = set()

    def merge(self, other: SessionActivity) -> None:
        self.commit_ids |= other.commit_ids
        self.pull_requests |= other.pull_requests
        self.created_paths |= other.created_paths
        for path, lines in other.lines_by_path.items():
            self.lines_by_path.setdefault(path, set()).update(lines)

    def add_message(self, message: Message, worktree: str) -> None:
        self.commit_ids.update(commit.sha for commit in message.commits)
        self.pull_requests.update(message.pull_requests)
        if message.role != "edit":
            return
        for path in message.files:
            self.lines_by_path.setdefault(to_absolute_path(path, worktree), set())
        for edit in message.edits:
            path = to_absolute_path(edit.path, worktree)
            lines = (line[1:].strip() for line in edit.diff.split("\n") if line.startswith(("+", " ")))
            self.lines_by_path.setdefault(path, set()).update(
                line for line in lines if len(line) >= _MIN_DISTINCTIVE_LINE_CHARS
            )
            if edit.operation != "update":
                self.created_paths.add(path)


class Evidence(Struct, kw_only=True):
    commits: int = 0  # made in the directory
    matching_commits: int = 0  # of those, in this repository
    pull_requests: int = 0
    matching_pull_requests: int = 0  # on this repository's remote
    files: int = 0  # edited in the directory, except new files that this repository lacks
    matching_contents: int = 0  # of those, with the edited lines in this repository's file
    matching_paths: int = 0  # of the rest, with no lines to compare, but tracked here below a subdirectory
    foreign_files: int = 0  # edited or created outside this repository's directory structure

    @property
    def file_score(self) -> int:
        """Zero if too few of the edited files match."""
        has_enough = self.matching_contents + self.matching_paths >= _MIN_MATCH_SHARE * self.files
        return 2 * self.matching_contents + self.matching_paths if has_enough else 0

    @property
    def is_sufficient(self) -> bool:
        if self.matching_commits >= max(_MIN_COMMIT_SHARE * self.commits, 1) or self.matching_commits > 1:
            return not self.contradicts_files
        if self.matching_pull_requests:
            return 2 * self.matching_pull_requests >= self.pull_requests and not self.contradicts_files
        has_foreign_history = self.commits >= _MIN_CONTRADICTING_COUNT or self.pull_requests
        return self.file_score >= (
            _MIN_FILE_SCORE_DESPITE_COMMITS if has_foreign_history else _MIN_FILE_SCORE
        )

    @property
    def contradicts_files(self) -> bool:
        """Whether the sessions edited several files, and none is this repository's."""
        has_match = self.matching_contents or self.matching_paths
        return self.foreign_files >= _MIN_CONTRADICTING_COUNT and not has_match


class RepositoryFacts:
    def __init__(self, identity: RepositoryIdentity) -> None:
        self._root, self._repositories = Path(identity.root), identity.repositories
        self._file_lines: dict[str, set[str]] = {}

    @cached_property
    def tracked_paths(self) -> set[str]:
        return set(read_git_paths(self._root, "ls-files", "-z"))

    @cached_property
    def tracked_directories(self) -> set[str]:
        return {path[: match.start()] for path in self.tracked_paths for match in re.finditer("/", path)}

    @cached_property
    def _commit_ids(self) -> dict[str, str]:
        """By prefix. Asking Git for an unknown id would make a partial clone fetch it."""
        commit_ids = read_git_text(self._root, "rev-list", "--all", "--reflog").split()
        return {commit_id[:_COMMIT_PREFIX_CHARS]: commit_id for commit_id in commit_ids}

    def evaluate(self, activities: Iterable[SessionActivity], worktree: str) -> Evidence:
        """Compare `activities` with this repository, taking `worktree` as their repository root."""
        total = SessionActivity()
        for activity in activities:
            total.merge(activity)
        commit_ids, pull_requests = total.commit_ids, total.pull_requests
        lines_by_path = {
            path.removeprefix(f"{worktree}/"): lines
            for path, lines in total.lines_by_path.items()
            if path.startswith(f"{worktree}/")
        }
        tracked = {name: lines for name, lines in lines_by_path.items() if name in self.tracked_paths}
        return Evidence(
            commits=len(commit_ids),
            matching_commits=sum(map(self._has_commit, commit_ids)),
            pull_requests=len(pull_requests),
            matching_pull_requests=sum(map(self._has_pull_request, pull_requests)),
            files=sum(
                name in tracked or f"{worktree}/{name}" not in total.created_paths for name in lines_by_path
            ),
            foreign_files=sum(not self._fits_structure(name) for name in lines_by_path),
            matching_contents=sum(self._has_lines(name, lines) for name, lines in tracked.items()),
            matching_paths=sum(
                "/" in name and len(lines) < _MIN_MATCHING_LINES for name, lines in tracked.items()
            ),
        )

    def _fits_structure(self, name: str) -> bool:
        """Return whether `name` is in or just below a nested directory of this repository.

        Such a file may be on a branch that was never merged.
        """
        parent = name.rpartition("/")[0]
        return any(
            "/" in path and path in self.tracked_directories for path in (parent, parent.rpartition("/")[0])
        )

    def _has_commit(self, commit_id: str) -> bool:
        return self._commit_ids.get(commit_id[:_COMMIT_PREFIX_CHARS], "").startswith(commit_id)

    def _has_pull_request(self, url: str) -> bool:
        remote = parse_remote(re.sub(r"(?:/-)?/(?:pulls?|merge_requests|pull-?requests?)/\d+.*", "", url))
        return remote is not None and remote.repository in self._repositories

    def _has_lines(self, name: str, lines: set[str]) -> bool:
        if name not in self._file_lines:
            path = self._root / name
            is_readable = path.is_file() and path.stat().st_size <= _MAX_COMPARED_FILE_BYTES
            text = path.read_bytes().decode(errors="replace") if is_readable else ""
            self._file_lines[name] = set(map(str.strip, text.split("\n")))
        return len(lines & self._file_lines[name]) >= max(_MIN_MATCHING_LINES, _MIN_MATCH_SHARE * len(lines))


def to_absolute_path(path: str, worktree: str) -> str:
    """Join as text, with forward slashes, because the path may come from another operating system."""
    path = path.replace("\\", "/")
    return path if re.match(r"/|[A-Za-z]:/", path) else f"{worktree.replace('\\', '/').rstrip('/')}/{path}"

"""Tell the change that implements a decision from the later changes that may outdate it."""

import re
from contextlib import suppress
from datetime import datetime

from backstory.continuity.records.model import Decision
from backstory.continuity.records.staleness import hash_files
from backstory.continuity.records.state import RecordState
from backstory.core.git import GitError, read_git_text

_MAX_IMPLEMENTATION_DELAY_SECONDS = 7 * 24 * 3600


class ImplementationDetector:
    """A decision is implemented by the edits that its own session finalized, or else by the first commit to
    a file within a week, including the edits before that commit.
    """

    def __init__(self, state: RecordState) -> None:
        self._state, self._root = state, state.store.root
        self._outdated_before: dict[str, str] = {}  # by path; saves Git calls for the older decisions
        self._git_outputs: dict[tuple[str, ...], str] = {}

    def is_implementation(self, decision: Decision, path: str) -> bool:
        """Return whether `path` has had no change since `decision` other than the one that implements it."""
        session_id = decision.author_session
        finalized_hashes = self._state.finalized_hashes.get(session_id) if session_id else None
        if finalized_hashes and finalized_hashes.issuperset(hash_files(self._root, [path])):
            return True
        if decision.timestamp < self._outdated_before.get(path, ""):
            return False
        with suppress(GitError, OSError, ValueError):
            deadline = (
                datetime.fromisoformat(decision.timestamp).timestamp() + _MAX_IMPLEMENTATION_DELAY_SECONDS
            )
            author_times = self._get_author_times(decision, path)
            if len(author_times) > 1:
                self._outdated_before[path] = decision.timestamp
                return False
            if author_times:
                return author_times[0] <= deadline and not self._run_git("status", "--porcelain", "--", path)
            # Git cannot tell the first change to an untracked file from a later one.
            is_recent = (self._root / path).stat().st_mtime <= deadline
            return is_recent and bool(self._run_git("ls-files", "--", path))
        return False

    def _get_author_times(self, decision: Decision, path: str) -> list[int]:
        """Return the times of up to two commits to `path` since `decision`."""
        # The time limit survives a rebase or squash; `base_commit` excludes commits of the same second.
        excluded = (
            [f"^{decision.base_commit}"] if re.fullmatch("[0-9a-f]{40,64}", decision.base_commit) else []
        )
        if decision.base_commit and decision.base_commit == self._run_git("rev-parse", "HEAD"):
            return []
        options = ["-n2", "--format=%at", f"--since={decision.timestamp}", "--ignore-missing"]
        return list(map(int, self._run_git("log", *options, "HEAD", *excluded, "--", path).split()))

    def _run_git(self, *arguments: str) -> str:
        if arguments not in self._git_outputs:
            self._git_outputs[arguments] = read_git_text(self._root, "--literal-pathspecs", *arguments)
        return self._git_outputs[arguments]

"""The cost of a commit or a range: what the sessions that wrote it used to produce it."""

from collections import defaultdict
from pathlib import Path
from typing import Unpack

from msgspec import structs

from backstory.app.base_archive import BaseArchive
from backstory.app.scoped_archive import ScopedArchive
from backstory.app.usage.report import Dimension, UsageReport, summarize_usage
from backstory.app.why.attribution import attribute_commit
from backstory.app.why.git_changes import GitCommit, get_shallow_boundary, list_commits, read_changed_lines
from backstory.app.why.revisions import resolve_revisions
from backstory.app.why.stored_edits import EditFinder
from backstory.archive.model.filters import FilterOptions, to_epoch_seconds
from backstory.archive.search.views import NotFoundError
from backstory.core.errors import BackstoryError

_MAX_ANCESTORS_CHECKED = 5


class CommitUsageReport(UsageReport):
    commit_count: int
    unattributed_commits: list[str]  # no archived session wrote these, so their cost is unknown


def summarize_commit_usage(
    archive: BaseArchive,
    root: Path,
    revision: str,
    by: Dimension = "session",
    **filters: Unpack[FilterOptions],
) -> CommitUsageReport:
    """Count each writing session's responses from its previous commit until this one, each only once."""
    commits = resolve_revisions(root, revision)
    if commits is None:
        raise BackstoryError(f"{revision!r} is not a commit or a range in {root}.")
    archive.sessions(limit=1)  # syncs, if `archive` does so
    scoped_archive = ScopedArchive(root)
    finder = EditFinder(scoped_archive)
    ancestors = (
        list_commits(root, "--no-merges", f"-{_MAX_ANCESTORS_CHECKED + 1}", commits[-1].id) if commits else []
    )
    writers = {commit: _find_writers(finder, commit) for commit in {*commits, *ancestors}}
    periods: dict[str, list[range]] = defaultdict(list)
    for session_id, agent in {writer for commit in commits for writer in writers[commit]}:
        written = [commit for commit in writers if (session_id, agent) in writers[commit]]
        boundaries = [*map(_get_time, written), *_list_logged_commit_times(scoped_archive, session_id, agent)]
        for end in (_get_time(commit) for commit in written if commit in commits):
            start = max((time for time in boundaries if time < end), default=0)
            periods[session_id].append(range(start + 1, end + 1))

    def is_included(session_id: str, seconds: int) -> bool:
        return any(seconds in period for period in periods.get(session_id, ()))

    report = summarize_usage(archive, by, is_included, **filters)
    unattributed = [commit.id for commit in commits if not writers[commit]]
    return CommitUsageReport(
        **structs.asdict(report), commit_count=len(commits), unattributed_commits=unattributed
    )


def _find_writers(finder: EditFinder, commit: GitCommit) -> set[tuple[str, str]]:
    """Return the id and agent of each session that wrote `commit`. A sub-agent gives its parent."""
    root = finder.archive.repository_root
    if commit.id in get_shallow_boundary(root):
        return set()
    links, _ = attribute_commit(finder, commit, read_changed_lines(root, commit.id)[1])
    return {
        (session.parent_id if session.parent_id and not session.forked else session.session_id, session.agent)
        for session in (link.edit.session for link in links)
    }


def _list_logged_commit_times(archive: ScopedArchive, session_id: str, agent: str) -> list[int]:
    """Include commits on other branches, and those that were later rewritten."""
    try:
        messages = archive.transcript(session_id, agent=agent).messages
    except NotFoundError:  # only its sub-agent is archived
        return []
    return [to_epoch_seconds(message.time) for message in messages if message.commits]


def _get_time(commit: GitCommit) -> int:
    return int(commit.authored_at.timestamp())

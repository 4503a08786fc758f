"""Explain a commit, or a range of commits."""

import re
from pathlib import Path

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.why import commits
from backstory.app.why.attribution import SessionLink, attribute_commit
from backstory.app.why.edit_context import describe_edit
from backstory.app.why.git_changes import (
    GitCommit,
    get_shallow_boundary,
    list_commits,
    read_changed_lines,
    resolve_commit,
)
from backstory.app.why.memory import add_path_records, catch_read_errors
from backstory.app.why.results import WhyResult
from backstory.app.why.stored_edits import EditFinder
from backstory.core.errors import BackstoryError

_MAX_RANGE_COMMITS = 200


def resolve_revisions(root: Path, target: str) -> list[GitCommit] | None:
    """Return the commit, or the non-merge commits of `A..B`, newest first. None if it names neither."""
    if not (match := re.fullmatch(r"(\S*?)(\.\.\.?)(\S*)", target)):
        commit_id = resolve_commit(root, target)
        return list_commits(root, "-1", commit_id) if commit_id else None
    start, end = (resolve_commit(root, name or "HEAD") for name in (match[1], match[3]))
    if not (start and end and (match[1] or match[3])):
        return None
    revisions = list_commits(root, "--no-merges", f"-{_MAX_RANGE_COMMITS + 1}", f"{start}{match[2]}{end}")
    if len(revisions) > _MAX_RANGE_COMMITS:
        raise BackstoryError(f"{target} has more than {_MAX_RANGE_COMMITS} commits.", "Give a shorter range.")
    return revisions


def add_revision_history(
    archive: ScopedArchive, result: WhyResult, revisions: list[GitCommit], limit: int
) -> None:
    root, finder = archive.repository_root, EditFinder(archive)
    boundary = get_shallow_boundary(root)
    links_by_session: dict[str, list[SessionLink]] = {}
    changed_paths: list[str] = []
    for commit in revisions:
        summary = commits.summarize_commit(commit, "")
        result.commits.append(summary)
        if commit.id in boundary:
            result.caveats.append(commits.SHALLOW_CAVEAT)
            continue
        with catch_read_errors(result.caveats, f"Commit {commit.id[:8]}"):
            paths, changed_lines = read_changed_lines(root, commit.id)
            changed_paths += paths
            links, creation = attribute_commit(finder, commit, changed_lines)
            summary.session_id = creation.session.name if creation else None
            summary.written_by = [link.edit.session.name for link in links]
            for link in links:
                evidence = f"in {commit.id[:8]}, {link.evidence}" if result.kind == "range" else link.evidence
                links_by_session.setdefault(link.edit.session.name, []).append(
                    link._replace(evidence=evidence)
                )
    ranked = list(links_by_session.values())
    if result.kind == "range":
        ranked.sort(key=lambda links: sum(len(link.lines) for link in links), reverse=True)
    result.left_out["sessions"] = len(ranked[limit:])
    for links in ranked[:limit]:
        link = max(links, key=lambda link: len(link.lines))
        result.sessions.append(describe_edit(archive, link.edit, link.lines, link.evidence))
    add_path_records(root, result, list(dict.fromkeys(changed_paths)), limit)

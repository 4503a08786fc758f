"""Explain lines of a file, for `why` and `blame`."""

import sys
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.synced_archive import open_synced_archive
from backstory.app.why import commits
from backstory.app.why.attribution import NEIGHBOR_LINE_COUNT, SessionLink, attribute_lines
from backstory.app.why.edit_context import describe_edit, describe_edit_in
from backstory.app.why.git_changes import BlamedLine, blame_lines, get_shallow_boundary
from backstory.app.why.memory import catch_read_errors
from backstory.app.why.results import BlameResult, BlameRun, LineRange, SessionEdit, WhyResult
from backstory.app.why.stored_edits import EditFinder
from backstory.app.why.targets import parse_path_target
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, read_git_text
from backstory.core.redaction import sanitize_text
from backstory.core.secret_files import is_secret_file

_MAX_FILE_BYTES = 5_000_000


def read_source_lines(root: Path, path: str) -> list[str]:
    file = root / path
    if not file.is_file():
        raise BackstoryError(f"{path} is not a file in the working tree.")
    if (byte_count := file.stat().st_size) > _MAX_FILE_BYTES:
        raise BackstoryError(f"{path} has {byte_count:,} bytes; the maximum is {_MAX_FILE_BYTES:,}.")
    data = file.read_bytes()
    if b"\0" in data:
        raise BackstoryError(f"{path} is a binary file, so it has no lines.")
    return data.decode(errors="replace").removesuffix("\n").split("\n") if data else []


def add_line_history(archive: ScopedArchive, result: WhyResult, line_range: LineRange, limit: int) -> None:
    """Add the commits that last changed the lines and the sessions that wrote them."""
    lines, links = _trace_lines(archive, line_range, result.caveats)
    line_commits = {line.commit: line.paths[0] for line in lines if line.commit}
    summaries = [commits.summarize_commit(commit, path) for commit, path in line_commits.items()]
    summaries.sort(key=lambda summary: summary.timestamp, reverse=True)
    boundary = get_shallow_boundary(archive.repository_root)
    summaries = [summary for summary in summaries if summary.id not in boundary]
    numbers_by_session: dict[str, list[int]] = defaultdict(list)
    for number, link in sorted(links.items()):
        numbers_by_session[link.edit.session.name].append(number)
    for summary in summaries:
        numbers = [line.number for line in lines if line.commit and line.commit.id == summary.id]
        names = (links[number].edit.session.name for number in numbers if number in links)
        summary.written_by = list(dict.fromkeys(names))
    result.commits, result.left_out["commits"] = summaries[:limit], len(summaries[limit:])
    ranked = sorted(numbers_by_session.values(), key=len, reverse=True)
    result.left_out["sessions"] = len(ranked[limit:])
    for numbers in ranked[:limit]:
        main_link = _merge_links([links[number] for number in numbers])
        share = f" ({len(numbers)} of {len(lines)} lines)" if len(lines) > 1 else ""
        result.sessions.append(
            describe_edit(archive, main_link.edit, main_link.lines, main_link.evidence + share)
        )
    if any(line.commit is None for line in lines):
        result.caveats.append("Some of these lines are not committed." if summaries else "Not committed yet.")


def blame_file(root: Path, target: str, *, sync: bool = True, directory: Path | None = None) -> BlameResult:
    """Return each run of lines in `target`, a path with an optional line range, with its origin."""
    parsed = parse_path_target(root, directory or root, target)
    path = parsed.paths[0]
    if parsed.symbol:
        raise BackstoryError(f"{target} names a symbol.", "Give PATH or PATH:FIRST-LAST.")
    if is_secret_file(path):
        raise BackstoryError(f"{path} is a file of secrets, so its lines are not printed.")
    archive, sync_warning = open_synced_archive(root, sync=sync)
    result = BlameResult(path=path, runs=[], caveats=[sync_warning] if sync_warning else [])
    lines, links = _trace_lines(archive, LineRange(path, *(parsed.lines or (1, sys.maxsize))), result.caveats)
    origins = _describe_links(archive, links)
    boundary = get_shallow_boundary(root)

    def get_run_key(line: BlamedLine) -> object:
        origin: SessionEdit | None = origins.get(line.number)
        return line.commit, origin and (origin.session_id, origin.position)

    for _, group in groupby(lines, get_run_key):
        run_lines = list(group)
        first_line, commit = run_lines[0], run_lines[0].commit
        run = BlameRun(
            start=first_line.number,
            end=run_lines[-1].number,
            lines=sanitize_text("\n".join(line.text.rstrip("\r") for line in run_lines)).split("\n"),
            commit=commit.id if commit and commit.id not in boundary else None,
            is_uncommitted=commit is None,
            session=origins.get(first_line.number),
        )
        result.runs.append(run)
    return result


def _describe_links(archive: ScopedArchive, links: dict[int, SessionLink]) -> dict[int, SessionEdit]:
    """Read each session once, however many of its edits the file has."""
    origins: dict[int, SessionEdit] = {}
    by_session = sorted(links.items(), key=lambda item: item[1].edit.session.name)
    for name, items in groupby(by_session, lambda item: item[1].edit.session.name):
        session_links = dict(items)
        messages = archive.transcript(
            name, agent=next(iter(session_links.values())).edit.session.agent
        ).messages
        keys = {(link.edit, link.evidence) for link in session_links.values()}
        described = {key: describe_edit_in(messages, 0, key[0], (), key[1]) for key in keys}
        origins |= {number: described[link.edit, link.evidence] for number, link in session_links.items()}
    return origins


def _trace_lines(
    archive: ScopedArchive, line_range: LineRange, caveats: list[str]
) -> tuple[list[BlamedLine], dict[int, SessionLink]]:
    root, (path, first, last) = archive.repository_root, line_range
    texts = read_source_lines(root, path)
    if first > len(texts):
        if first > 1:
            raise BackstoryError(f"{path} has {len(texts)} lines, so it has no line {first}.")
        return [], {}
    start, end = max(1, first - NEIGHBOR_LINE_COUNT), min(len(texts), last + NEIGHBOR_LINE_COUNT)
    is_tracked = find_checkout(root) and commits.has_commits(root) and _is_tracked(root, path)
    boundary, finder = get_shallow_boundary(root), EditFinder(archive)
    selected: dict[int, BlamedLine] = {}
    links: dict[int, SessionLink] = {}
    # A line whose last commit matches no edit may only have been formatted there, so it is blamed again.
    for is_direct in (True, False):
        if is_tracked:
            lines = blame_lines(root, path, start, end, ignore_whitespace=not is_direct)
        else:
            lines = [BlamedLine(number, texts[number - 1], None, (path,)) for number in range(start, end + 1)]
        pending = {
            line.number: line for line in lines if first <= line.number <= last and line.number not in links
        }
        selected |= pending
        with catch_read_errors(caveats, "The archive"):
            known_lines = [line for line in lines if not (line.commit and line.commit.id in boundary)]
            links |= attribute_lines(finder, known_lines, pending, is_direct=is_direct)
        if len(links) == len(selected):
            break
    if any(line.commit and line.commit.id in boundary for line in selected.values()):
        caveats.append(commits.SHALLOW_CAVEAT)
    return list(selected.values()), links


def _is_tracked(root: Path, path: str) -> bool:
    return bool(read_git_text(root, "--literal-pathspecs", "ls-files", "--", path))


def _merge_links(links: list[SessionLink]) -> SessionLink:
    """Return the link with the most lines, extended to the lines of all `links`."""
    edits = [link.edit for link in links]
    main_link = links[edits.index(Counter(edits).most_common(1)[0][0])]
    return main_link._replace(lines=[line for link in links for line in link.lines])

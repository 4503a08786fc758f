"""Link lines and commits to the sessions that wrote them, by the content of stored edits."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.why.git_changes import BlamedLine, ChangedLine, GitCommit
from backstory.app.why.stored_edits import (
    MIN_LINE_CHARS,
    ChunkListing,
    EditFinder,
    Period,
    StoredEdit,
    get_file_name,
    load_messages,
    normalize_line,
)
from backstory.archive.model.messages import FileEdit
from backstory.archive.model.tool_calls import ToolCall, pair_calls
from backstory.archive.search.views import ArchiveView

_MAX_CLOCK_SKEW = timedelta(seconds=5)
_MAX_COMMIT_DURATION = timedelta(minutes=10)  # hooks run between the command and the commit
_MAX_TURN_DURATION = timedelta(hours=6)
_RECENT_PERIOD = timedelta(days=7)
_BRANCH_PERIOD = timedelta(days=60)  # a squashed branch
_MIN_COMMIT_SHARE = 0.15  # of its changed lines, unless the edit came just before it
_MAX_COMMIT_DELAY = timedelta(hours=1)
_MIN_SESSION_SHARE = 0.1  # of the main session's lines
_MAX_COMMIT_LINES = 20_000

NEIGHBOR_LINE_COUNT = 4
# The matching characters around a line that count as evidence, for a recent edit and for any older one.
_MIN_RECENT_CHARS, _MIN_OLD_CHARS = 16, 40


class SessionLink(NamedTuple):
    edit: StoredEdit
    evidence: str
    lines: list[str]  # those of the target that the session wrote


def attribute_commit(
    finder: EditFinder, commit: GitCommit, changed_lines: Sequence[ChangedLine]
) -> tuple[list[SessionLink], StoredEdit | None]:
    """Return the sessions that wrote `commit`, the main one first, and the command that created it."""
    lines = [
        line for line in dict.fromkeys(changed_lines) if len(normalize_line(line.text)) >= MIN_LINE_CHARS
    ]
    lines = lines[:_MAX_COMMIT_LINES]
    authors = _match_changed_lines(finder, commit, lines, _RECENT_PERIOD)
    creation = find_commit_creation(finder.archive, commit)
    if not creation and len(authors) < len(lines) / 2:
        authors = _match_changed_lines(finder, commit, lines, _BRANCH_PERIOD)
    lines_by_session: dict[str, list[ChangedLine]] = defaultdict(list)
    for line, edit in authors.items():
        lines_by_session[edit.session.name].append(line)
    creator = creation.session.name if creation else None
    top_count = max(map(len, lines_by_session.values()), default=0)
    just_before = Period(commit.authored_at - _MAX_COMMIT_DELAY, commit.authored_at + _MAX_CLOCK_SKEW)
    links = []
    for name, session_lines in lines_by_session.items():
        is_recent = any(just_before.contains(authors[line].timestamp) for line in session_lines)
        min_count = 1 if is_recent or name == creator else _MIN_COMMIT_SHARE * len(lines)
        if len(session_lines) >= max(min_count, _MIN_SESSION_SHARE * top_count):
            main_edit = Counter(authors[line] for line in session_lines).most_common(1)[0][0]
            evidence = f"its edits match {len(session_lines)} of the {len(lines)} changed lines"
            evidence += ", and it created the commit" if name == creator else ""
            links.append(SessionLink(main_edit, evidence, [line.text for line in session_lines]))
    # Having created the commit doubles a session's weight.
    links.sort(key=lambda link: len(link.lines) * (1 + (link.edit.session.name == creator)), reverse=True)
    if creation and not links:
        links = [SessionLink(creation, "it created the commit", [line.text for line in lines])]
    return links, creation


def _match_changed_lines(
    finder: EditFinder, commit: GitCommit, lines: Sequence[ChangedLine], lookback: timedelta
) -> dict[ChangedLine, StoredEdit]:
    """Return the latest edit before `commit` that made each change."""
    paths = {path for line in lines for path in line.paths}
    edits_by_name: dict[str, list[StoredEdit]] = defaultdict(list)
    for edit in (
        finder.find_edits(paths, commit.authored_at - lookback, _get_end_time(commit)) if paths else ()
    ):
        edits_by_name[get_file_name(edit.edit.path)].insert(0, edit)
    edits_by_file = {
        file_paths: [
            edit
            for path in file_paths
            for edit in edits_by_name[get_file_name(path)]
            if edit.edit.path in file_paths or finder.is_same_file(edit.edit.path, path)
        ]
        for file_paths in {line.paths for line in lines}
    }
    authors = {}
    for line in lines:
        normalized = normalize_line(line.text)
        for edit in edits_by_file[line.paths]:
            if edit.adds_line(line.text) if line.is_added else normalized in edit.removed_lines:
                authors[line] = edit
                break
    return authors


def attribute_lines(
    finder: EditFinder, lines: Sequence[BlamedLine], numbers: Collection[int], *, is_direct: bool
) -> dict[int, SessionLink]:
    """Link the lines with `numbers`; the other `lines` are their neighbours.

    With `is_direct`, look only for the edit just before a line's commit, even if it only moved the line.
    Otherwise look for the edit that first wrote the text, however long before.
    """
    lines_by_commit: dict[GitCommit | None, dict[int, BlamedLine]] = defaultdict(dict)
    for line in lines:
        lines_by_commit[line.commit][line.number] = line
    links: dict[int, SessionLink] = {}
    for commit, commit_lines in lines_by_commit.items():
        pending = [number for number in commit_lines if number in numbers]
        paths = {path for line in commit_lines.values() for path in line.paths}
        until = _get_end_time(commit) if commit else None
        since = (commit.authored_at if commit else datetime.now(UTC)) - _RECENT_PERIOD
        passes = [(since, _MIN_RECENT_CHARS)] + ([] if is_direct else [(None, _MIN_OLD_CHARS)])
        for start, min_chars in passes:
            edits = finder.find_edits(paths, start, until) if pending else []
            edits = [
                edit for edit in edits if any(finder.is_same_file(edit.edit.path, path) for path in paths)
            ]
            for number in pending:
                link = match_line(number, commit_lines, edits, min_chars)
                if link := link or (_match_moved_line(commit_lines[number], edits) if is_direct else None):
                    links[number] = link
            pending = [number for number in pending if number not in links]
        if pending and commit and not is_direct and (edit := _find_unrecorded_edit(finder, commit, paths)):
            evidence = "it changed the file just before the commit, and the content was not recorded"
            links |= {number: SessionLink(edit, evidence, [commit_lines[number].text]) for number in pending}
    return links


def _match_moved_line(line: BlamedLine, edits: Sequence[StoredEdit]) -> SessionLink | None:
    if len(normalize_line(line.text)) < _MIN_RECENT_CHARS:
        return None
    edit = next((edit for edit in reversed(edits) if edit.moves_line(line.text)), None)
    return SessionLink(edit, "its edit moved or indented this text", [line.text]) if edit else None


def match_line(
    number: int, lines: Mapping[int, BlamedLine], edits: Sequence[StoredEdit], min_chars: int
) -> SessionLink | None:
    """Choose the edit that wrote line `number` and the most of its neighbours; of equals, the latest."""
    numbers = range(number - NEIGHBOR_LINE_COUNT, number + NEIGHBOR_LINE_COUNT + 1)
    nearby_lines = [lines[other] for other in numbers if other in lines]
    distinctive = [line for line in nearby_lines if len(normalize_line(line.text)) >= MIN_LINE_CHARS]
    if not distinctive:
        return None
    # A brace or a blank line goes with the nearest distinctive line.
    anchor = min(distinctive, key=lambda line: abs(line.number - number))
    matches = [
        (edit, [line.text for line in distinctive if edit.adds_line(line.text)])
        for edit in reversed(edits)
        if edit.adds_line(anchor.text)
    ]
    if not matches:
        return None
    edit, texts = max(matches, key=lambda match: len(match[1]))
    is_whole_change = min_chars == _MIN_RECENT_CHARS and len(texts) == len(distinctive)
    if not is_whole_change and sum(len(normalize_line(text)) for text in texts) < min_chars:
        return None
    return SessionLink(edit, "its edit wrote this text", [lines[number].text])


def _find_unrecorded_edit(finder: EditFinder, commit: GitCommit, paths: set[str]) -> StoredEdit | None:
    """Return an edit without a diff, as from `sed -i`, if only one session made any just before `commit`."""
    edits = finder.find_edits(
        paths, commit.authored_at - _MAX_COMMIT_DELAY, commit.authored_at + _MAX_CLOCK_SKEW
    )
    edits = [edit for edit in edits if edit.edit.path in paths and not edit.edit.diff]
    return edits[-1] if len({edit.session.name for edit in edits}) == 1 else None


def find_commit_creation(archive: ScopedArchive, commit: GitCommit) -> StoredEdit | None:
    """Return the command that created `commit`, if exactly one session's log shows it."""
    until = commit.authored_at + _MAX_COMMIT_DURATION
    period = Period(commit.authored_at - _MAX_COMMIT_DURATION, until)

    def read(view: ArchiveView) -> dict[str, StoredEdit]:
        return {  # by id, so that copies on several machines count once
            session.session_id: StoredEdit(session, start + call.index, call.call.time, FileEdit(""))
            for session, chunk, start in ChunkListing(view).iter_chunks(period, lambda _: True)
            for call in pair_calls(load_messages(view, chunk.path))
            if call.call.role != "tool" and _creates_commit(call, commit)
        }

    since = commit.authored_at - _MAX_TURN_DURATION  # a passage can have the time at which its turn began
    creations = archive.query(read, since=since.isoformat(), until=until.isoformat(), include_automated=True)
    return creations.popitem()[1] if creations and len(creations) == 1 else None


def _creates_commit(call: ToolCall, commit: GitCommit) -> bool:
    """Match the id that Git printed, or else the subject and time: `-q` prints no id, a rebase changes it."""
    command = call.call.text
    if not re.search(r"(?s)\bgit\b.*\bcommit\b", command):
        return False
    printed_ids = [printed.sha for result in call.results for printed in result.commits]
    printed_ids += re.findall(r"(?m)^\[.* ([0-9a-f]{7,})\] ", call.output)  # chunk format 1 has no `commits`
    if commit.id.startswith(tuple(printed_ids)):
        return True
    if not (commit.subject and call.call.time and (printed_ids or call.outcome in ("passed", ""))):
        return False
    elapsed = commit.authored_at - datetime.fromisoformat(call.call.time)
    has_subject = re.search(rf"""["'\s]{re.escape(commit.subject)}(["'\s]|$)""", command) is not None
    return has_subject and -_MAX_CLOCK_SKEW <= elapsed <= _MAX_COMMIT_DURATION


def _get_end_time(commit: GitCommit) -> datetime:
    return max(commit.authored_at, commit.committed_at) + _MAX_CLOCK_SKEW

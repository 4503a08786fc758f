"""Render the three artifacts. The output is deterministic for given sources."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

from backstory.app.artifacts.authorship import TimelineAuthor
from backstory.app.repository_paths import is_repository_path
from backstory.app.scoped_archive import ScopedArchive
from backstory.archive.model.results import Session
from backstory.archive.operations.export import escape_markdown
from backstory.archive.operations.intents.command import Intent
from backstory.archive.storage.tombstones import Tombstones, hash_name
from backstory.continuity.records import queries
from backstory.continuity.records.recalled import RecalledRecord
from backstory.core.config import get_store_root
from backstory.core.git import find_checkout, read_git_text
from backstory.core.model_text import format_list
from backstory.core.redaction import sanitize_text
from backstory.core.text import format_count, truncate_line

_MAX_TIMELINE_RECORDS = 100_000
_MAX_INTENTS = 500
_SESSION_PREFIX_CHARS = 13
_CLOSED_STATUSES = ("resolved", "abandoned", "superseded")
_TIMELINE_ENTRY_PATTERN = r"- (\d{4}-\d\d-\d\d) \d\d:\d\d .* <!-- (\w+) (\w+) -->"


class ArtifactSources:
    """One repository's sessions, intents and records, newest first."""

    def __init__(self, archive: ScopedArchive) -> None:
        root = self.root = archive.repository_root
        self.is_git_repository = find_checkout(root) is not None
        self.sessions = [
            session for session in archive.sessions(limit=None) if session.forked or not session.parent_id
        ]
        self.intents = archive.intents(limit=_MAX_INTENTS)
        self.records = queries.list_timeline(root, _MAX_TIMELINE_RECORDS)

    def get_open_records(self, kind: str) -> list[RecalledRecord]:
        return [
            record for record in self.records if record.kind == kind and record.status not in _CLOSED_STATUSES
        ]

    def get_intents(self, kind: str) -> list[Intent]:
        return [intent for intent in self.intents if intent.kind == kind]


def render_summary(sources: ArtifactSources) -> str:
    """Render SUMMARY.md, in at most 120 lines."""
    agent_counts = Counter(session.agent for session in sources.sessions)
    edit_counts = Counter(
        name for session in sources.sessions[:50] for name in _get_repository_files(session)
    )
    decisions = chain(
        map(_format_record, sources.get_open_records("decision")),
        map(_format_intent, sources.get_intents("decision")),
    )
    sections = {
        "Open tasks": map(_format_record, sources.get_open_records("task")),
        "Last handoff": map(_format_record, sources.get_open_records("handoff")[:1]),
        "Decisions": decisions,
        "Notes": map(_format_record, sources.get_open_records("note")),
        "Recent outcomes": map(_format_intent, sources.get_intents("outcome")),
        "Most edited lately": (
            f"{escape_markdown(name)} ({format_count(session_count, 'session')})"
            for name, session_count in edit_counts.most_common()
        ),
        "Recent PRs (default branch)": _iter_pull_requests(sources.root) if sources.is_git_repository else (),
    }
    lines = ["# Summary"]
    if sources.sessions:
        by_agent = ", ".join(
            f"{escape_markdown(agent)} {session_count}" for agent, session_count in agent_counts.most_common()
        )
        last_date = sources.sessions[0].updated_at[:10]
        lines += [
            "",
            f"{format_count(len(sources.sessions), 'session')} ({by_agent}), the last on {last_date}.",
        ]
    for heading, items in sections.items():
        lines += _render_section(f"## {heading}", islice(items, 12))
    return _render_page(lines)


def render_timeline(sources: ArtifactSources, existing_text: str, author: TimelineAuthor) -> str:
    """Render TIMELINE.md. Other authors' entries in `existing_text` are kept; `author`'s are rebuilt."""
    tombstones = Tombstones(get_store_root())
    entries = {
        match[2]: match[0]
        for match in re.finditer(_TIMELINE_ENTRY_PATTERN, existing_text)
        if match[3] not in author.all_hashes and not tombstones.contains_phrase(match[0].replace("\\", ""))
    }
    events = [
        (session.started_at, f"{session.agent}/{session.session_id}", _format_session(session))
        for session in sources.sessions
    ]
    events += [
        (record.timestamp, record.id, f"{record.kind.capitalize()}: {_format_record(record, dated=False)}")
        for record in sources.records
    ]
    for timestamp, event_id, text in events:
        key, minute = _get_timeline_key(event_id), timestamp[:16].replace("T", " ")
        if timestamp and not entries.get(key, "").startswith(f"- {minute} {text} <!--"):
            entries[key] = f"- {minute} {text} <!-- {key} {author.current_hash} -->"
    lines = ["# Timeline"]
    for month, group in groupby(sorted(entries.values(), reverse=True), lambda line: line[2:9]):
        lines += ["", f"## {month}", "", *group]
    return _render_page(lines)


def get_session_references(agent: str, session_id: str) -> set[str]:
    """Return the tokens by which the artifacts refer to a session."""
    return {_get_timeline_key(f"{agent}/{session_id}"), session_id[:_SESSION_PREFIX_CHARS]}


def _get_timeline_key(event_id: str) -> str:
    return hash_name(event_id)[:10]


def render_triage(sources: ArtifactSources) -> str:
    lines = ["# Triage"]
    items = sorted(_iter_open_items(sources), key=lambda item: item[:2])
    for area, group in groupby(items, lambda item: item[0]):
        lines += _render_section(
            f"## {escape_markdown(area)}", (f"**P{priority}** {text}" for _, priority, text in group)
        )
    return _render_page(lines, "Nothing is known to be unfinished.")


def _iter_open_items(sources: ArtifactSources) -> Iterator[tuple[str, int, str]]:
    """Yield the directory, priority and text of each open item."""
    for record in sources.get_open_records("failure"):
        yield _get_main_directory(record.files), 0, f"Failing: {_format_record(record)}"
    for record in sources.get_open_records("task"):
        label = record.status.replace("_", " ").capitalize()
        yield (
            _get_main_directory(record.files),
            0 if record.status == "blocked" else 1,
            f"{label}: {_format_record(record)}",
        )
    for record in sources.get_open_records("handoff")[:1]:
        for step in record.next_steps:
            yield (
                _get_main_directory(record.files),
                1,
                f"Next step of the last handoff: {_escape_text(step)} ({record.id})",
            )
    for record in sources.get_open_records("decision"):
        if record.stale:
            yield (
                _get_main_directory(record.files),
                2,
                f"Check, since {_escape_text(format_list(record.stale, 2))}: {_format_record(record)}",
            )
    files_by_session = {session.session_id: _get_repository_files(session) for session in sources.sessions}
    for intent in (intent for intent in sources.intents if intent.open):
        priority, label = (1, "Asked and not answered") if intent.kind == "intent" else (2, "Left open")
        yield (
            _get_main_directory(files_by_session.get(intent.session_id, [])),
            priority,
            f"{label}: {_format_intent(intent)}",
        )


def _get_main_directory(files: list[str]) -> str:
    directory_counts = Counter(name.partition("/")[0] for name in files if "/" in name)
    return directory_counts.most_common(1)[0][0] if directory_counts else "General"


def _get_repository_files(session: Session) -> list[str]:
    """Return the edited files inside the repository. Other paths would reveal this machine's layout."""
    return list(filter(is_repository_path, session.files_edited))


def _format_session(session: Session) -> str:
    edited = (
        f" Edited {_escape_text(format_list(files, 4))}." if (files := _get_repository_files(session)) else ""
    )
    return f"{escape_markdown(session.agent)}: {_escape_text(session.title)}{' —' if edited else ''}{edited}"


def _format_record(record: RecalledRecord, *, dated: bool = True) -> str:
    why = record.why if record.kind == "decision" else ""
    parts = {"Why": why, "Next": "; ".join(record.next_steps), "Files": format_list(record.files, 3)}
    source = [
        record.timestamp[:10] if dated else record.status if record.status in _CLOSED_STATUSES else "",
        record.id,
    ]
    details = [f"{label}: {_escape_text(text)}" for label, text in parts.items() if text]
    origin = escape_markdown(", ".join(filter(None, source)))
    return f"{' — '.join([_escape_text(record.text), *details])} ({origin})"


def _format_intent(intent: Intent) -> str:
    origin = escape_markdown(f"{intent.agent} session {intent.session_id[:_SESSION_PREFIX_CHARS]}")
    return f"{_escape_text(intent.summary)} ({intent.date}, {origin})"


def _iter_pull_requests(root: Path) -> Iterator[str]:
    """Yield pull requests, parsed from the commit messages that forges generate for merges and squashes."""
    ref_names = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master", "HEAD")
    tips = (
        read_git_text(root, "rev-parse", "--verify", "-q", name, allowed_codes=(0, 1)) for name in ref_names
    )
    tip = next(filter(None, tips), "")
    log = (
        read_git_text(root, "log", "--first-parent", "-200", "-z", "--format=%cs %B", tip, "--")
        if tip
        else ""
    )
    for commit in log.split("\0"):
        subject, *body = [line for line in sanitize_text(commit[11:]).split("\n") if line.strip()] or [""]
        if merge_match := re.match(r"Merge pull request (#\d+)", subject):
            yield f"{_escape_text(body[0] if body else subject)} ({merge_match[1]}, {commit[:10]})"
        elif re.search(r"\(#\d+\)$", subject) or (body and body[-1].startswith("See merge request ")):
            yield f"{_escape_text(subject)} ({commit[:10]})"


def _escape_text(text: str) -> str:
    if os.sep in text:
        text = text.replace(os.path.expanduser("~"), "~")
    return escape_markdown(truncate_line(text, 200))


def _render_section(heading: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return ["", heading, "", *lines] if lines else []


def _render_page(lines: list[str], empty_text: str = "Nothing is recorded yet.") -> str:
    return "\n".join(lines if lines[1:] else [*lines, "", empty_text])

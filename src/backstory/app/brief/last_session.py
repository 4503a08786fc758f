"""The automatic handoff: the state of the last session in this repository, derived from its log."""

import os
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import islice
from typing import Literal, NamedTuple

from backstory.app.brief.budget import BriefSection
from backstory.app.brief.session_format import iter_session_lines
from backstory.app.brief.session_summary import SessionState
from backstory.app.scoped_archive import ScopedArchive
from backstory.app.session_processes import get_caller_session_id, get_session_owner
from backstory.archive.model.results import Session
from backstory.continuity.storage import git_state
from backstory.core.files import read_text
from backstory.core.git import Checkout, find_checkout
from backstory.core.model_text import format_paths, quote_text
from backstory.core.text import format_count

SessionStatus = Literal["unfinished", "finished", "running", "own"]

_HOUR_SECONDS, _DAY_SECONDS = 3600, 86_400
_MAX_HANDOFF_AGE_SECONDS = 7 * _DAY_SECONDS
_MAX_IDLE_SECONDS = _HOUR_SECONDS  # after this, an open session counts as stopped
_MAX_SESSIONS = 100
_MAX_CLOCK_SKEW_SECONDS = 300
_REFLOG_PATTERN = r"(?m)> (\d+) [+-]\d+(?:\tcheckout: moving from (\S+) to (\S+)$)?"

_ReflogEntry = tuple[int, str, str]  # epoch seconds, then the old and new branch if it is a checkout


class RecentSession(NamedTuple):
    state: SessionState
    status: SessionStatus
    is_last: bool = True

    @property
    def age_seconds(self) -> float:
        return time.time() - _parse_epoch_seconds(self.state.session.updated_at)

    @property
    def needs_handoff(self) -> bool:
        return self.status == "unfinished" and self.age_seconds < _MAX_HANDOFF_AGE_SECONDS

    def build_section(self, budget: int) -> BriefSection:
        """Build a full section if the session has work to take over, else one line."""
        state, session = self.state, self.state.session
        origin = f"{session.agent} {session.session_id}, {_format_age(self.age_seconds)}"
        omission_hint = f"the session (backstory sessions show {session.session_id})"
        if self.needs_handoff:
            subject = "The last session here" if self.is_last else "An earlier one"
            heading = f"{subject} stopped unfinished ({origin}). Its log, as history, not your task:"
            return BriefSection(
                heading, list(iter_session_lines(state, budget)), 1, omission_hint, min_lines=4
            )
        subject = (
            "Another session here is still running"
            if self.status == "running"
            else f"The last session here is {self.status}"
        )
        edited = f"; edited {format_paths(paths, 2)}" if (paths := state.stored_edited_files) else ""
        return BriefSection(
            "",
            [f"{subject} ({origin}): {quote_text(session.title or state.first_request, 40)}{edited}"],
            0,
            omission_hint,
        )


def iter_recent_sessions(archive: ScopedArchive, caller_session_id: str = "") -> Iterator[RecentSession]:
    """Yield the sessions of the current branch, most recently active first, without sub-agents."""
    checkout = find_checkout(archive.repository_root)
    current_branch = _CurrentBranch(checkout) if checkout else None
    caller_id = caller_session_id or get_caller_session_id()
    sessions = archive.sessions(limit=_MAX_SESSIONS)
    # The order of a session logged under a wrong clock is unknown, so it must not hide the others.
    for session in sorted(sessions, key=_is_in_future):
        is_subagent = session.parent_id and not session.forked
        if is_subagent or session.automated or (current_branch and not current_branch.has_session(session)):
            continue
        subagents = [
            other for other in sessions if other.parent_id == session.session_id and not other.forked
        ]
        state = SessionState(archive, session, subagents)
        if not state.first_request:
            continue
        if session.session_id == caller_id:
            yield RecentSession(state, "own")
        else:
            yield RecentSession(state, _get_status(state, is_caller_known=bool(caller_session_id)))


def select_brief_sessions(archive: ScopedArchive, caller_session_id: str) -> list[RecentSession]:
    """Return the running sessions and the last one that stopped.

    If that one stopped before any progress, as on a quota error, the one before it is returned too.
    """
    selected = []
    sessions = iter_recent_sessions(archive, caller_session_id)
    for recent in sessions:
        selected.append(recent)
        if recent.needs_handoff and not recent.state.has_progress:
            stopped_sessions = (
                earlier for earlier in sessions if earlier.state.has_progress or not earlier.needs_handoff
            )
            selected += [
                earlier._replace(is_last=False)
                for earlier in islice(stopped_sessions, 1)
                if earlier.needs_handoff
            ]
        if recent.status in ("finished", "unfinished"):
            break
    return selected


def _get_status(state: SessionState, *, is_caller_known: bool) -> SessionStatus:
    session = state.session
    if state.stop_reason:  # the host process may still be running, out of quota or waiting for the user
        return "unfinished"
    if session.finished:
        return "finished"
    if time.time() - _parse_epoch_seconds(session.updated_at) > _MAX_IDLE_SECONDS:
        return "unfinished"
    owner = get_session_owner(session.agent, session.session_id)
    if owner == "other":
        return "running"
    return (
        "own" if not is_caller_known and (owner == "reader" or state.is_calling_backstory) else "unfinished"
    )


def _is_in_future(session: Session) -> bool:
    return _parse_epoch_seconds(session.updated_at) > time.time() + _MAX_CLOCK_SKEW_SECONDS


class _CurrentBranch:
    """Matches sessions to the checked-out branch. Each directory and reflog is read only once."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._name = checkout, git_state.get_working_branch(checkout)
        self._find_checkout = cache(lambda cwd: find_checkout(cwd) if os.path.isdir(cwd) else None)
        self._read_reflog = cache(_read_reflog)

    @cached_property
    def _former_names(self) -> dict[str, str]:
        return git_state.get_former_branch_names(self._checkout)

    def has_session(self, session: Session) -> bool:
        checkout = self._find_checkout(session.cwd)
        if self._name == git_state.DETACHED:
            return checkout is None or checkout.root == self._checkout.root
        branch = None if session.branch == "HEAD" else session.branch
        if checkout and checkout.common_dir == self._checkout.common_dir:
            branch = _find_final_branch(session, self._read_reflog(checkout)) or branch
        if checkout and not branch:
            branch = checkout.get_branch()
        if branch is None or branch == self._name:
            return True
        return session.started_at < self._former_names.get(branch, "")


def _read_reflog(checkout: Checkout) -> list[_ReflogEntry]:
    path = checkout.git_dir / "logs" / "HEAD"
    matches = re.findall(_REFLOG_PATTERN, read_text(path)) if path.is_file() else []
    return [(int(entry_time), old_branch, new_branch) for entry_time, old_branch, new_branch in matches]


def _find_final_branch(session: Session, entries: list[_ReflogEntry]) -> str | None:
    """Find the session's last branch in the reflog: some hosts record it only at the start, or never."""
    start, end = _parse_epoch_seconds(session.started_at), _parse_epoch_seconds(session.updated_at)
    if checked_out := [
        new_branch for entry_time, _, new_branch in entries if new_branch and start < entry_time <= end
    ]:
        return checked_out[-1]
    if session.branch or not entries or entries[0][0] > start:
        return None
    return next(
        (old_branch for entry_time, old_branch, _ in entries if old_branch and entry_time > end), None
    )


def _parse_epoch_seconds(timestamp: str) -> float:
    try:
        parsed = datetime.fromisoformat(timestamp)
    except ValueError:  # a log without timestamps
        return 0
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _format_age(seconds: float) -> str:
    for unit, unit_seconds in (("day", _DAY_SECONDS), ("hour", _HOUR_SECONDS), ("minute", 60)):
        if seconds >= unit_seconds:
            return f"{format_count(int(seconds // unit_seconds), unit)} ago"
    return "just now"

"""One session: a page of its transcript, and its outline."""

from bisect import bisect_left
from typing import NamedTuple

from msgspec import structs

from backstory.app.browsing import list_child_sessions
from backstory.archive.model.results import Transcript
from backstory.web.request_context import RequestContext
from backstory.web.steps import MAX_RESULT_DISTANCE, build_steps

_PAGE_MESSAGES = 50
_LEADING_MESSAGES = 10  # shown before the target message
_NO_TARGET = -1


class FindResult(NamedTuple):
    positions: list[int]  # of the messages that contain the text
    current: int  # an index into `positions`


def render_session(context: RequestContext) -> str:
    """One page of a transcript around `at`. The script requests further pages by `start` and `stop`."""
    target_index = context.get_int("at", 0) if context.get_text("at") else _NO_TARGET
    matches = _find_messages(context, target_index)
    if matches and matches.positions:
        target_index = matches.positions[matches.current]
    start = context.get_int("start", max(0, target_index - _LEADING_MESSAGES))
    stop = context.get_int("stop", start + _PAGE_MESSAGES, minimum=start, maximum=start + _PAGE_MESSAGES)
    fetch_start = max(0, start - MAX_RESULT_DISTANCE)
    transcript = _read_transcript(context, fetch_start, stop + MAX_RESULT_DISTANCE - fetch_start)
    session = transcript.session
    url, previous_stop = context.build_session_url(session), min(start, session.messages)
    previous_start = max(0, previous_stop - _PAGE_MESSAGES)
    return context.render(
        "session",
        session=session,
        parent=session.parent_id and structs.replace(session, session_id=session.parent_id),
        children=list_child_sessions(context.archive, session.session_id),
        sync_warning=context.archive.sync_warning,
        steps=build_steps(transcript, start, stop, target_index),
        matches=matches,
        url=url,
        repository=context.find_repository_name(session.repository),
        earlier_url=previous_stop and f"{url}&start={previous_start}&stop={previous_stop}",
        later_url=stop < session.messages and f"{url}&start={stop}",
        # Calls from here on can still receive their results.
        tail_start=max(0, session.messages - MAX_RESULT_DISTANCE),
    )


def render_outline(context: RequestContext) -> str:
    """The requests of a session. It reads every chunk, so the script fetches it only on demand."""
    transcript = _read_transcript(context)
    turns = [
        (position, message)
        for position, message in enumerate(transcript.messages)
        if message.role in ("user", "delegation") or message.subtype == "approved"
    ]
    return context.render("outline", turns=turns, session=transcript.session)


def _read_transcript(context: RequestContext, start: int = 0, limit: int | None = None) -> Transcript:
    session_id, agent = context.get_text("id"), context.get_text("agent")
    return context.archive.transcript(session_id, start=start, limit=limit, agent=agent)


def _find_messages(context: RequestContext, start_index: int) -> FindResult | None:
    """Find the `find` parameter in the whole session. The current match is the first from `start_index`."""
    text = context.get_text("find").casefold()
    if not text.strip():
        return None
    positions = [
        position
        for position, message in enumerate(_read_transcript(context).messages)
        if any(text in part.casefold() for part in (message.text, *(edit.diff for edit in message.edits)))
    ]
    return FindResult(positions, bisect_left(positions, start_index) % (len(positions) or 1))

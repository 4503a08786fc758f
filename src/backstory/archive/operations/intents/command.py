"""List requests, decisions, open tasks and outcomes, each with its source."""

from collections.abc import Iterator
from typing import get_args

from msgspec import Struct

from backstory.archive.model.chunks import compute_stable_id, get_absolute_path
from backstory.archive.model.filters import FRAME_KINDS, to_epoch_seconds
from backstory.archive.model.local_time import format_local_date
from backstory.archive.model.messages import Message
from backstory.archive.model.results import Session, SortOrder
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.operations.intents.rules import IntentKind, find_intents
from backstory.archive.search.views import LocalView
from backstory.core.errors import BackstoryError
from backstory.core.text import truncate_line

_MAX_SUMMARY_CHARS = 240


class Intent(Struct, kw_only=True):
    kind: IntentKind
    summary: str
    context: str  # the request that it answers
    evidence: list[str]  # the files that an outcome changed, or that were edited after a decision
    open: bool  # a task, or a request that got no answer
    confidence: int
    project: str
    agent: str
    date: str
    timestamp: str
    session_id: str
    count: int = 1  # number of collapsed records
    source_chunk: str
    origin: str = ""  # "approved" (a plan), "answer", "refusal" or "approval"; empty for other messages


class IntentQuery(Struct, kw_only=True, frozen=True):
    kind: str = ""
    unresolved: bool = False
    min_confidence: int = 1
    collapse_session: bool = False
    sort: SortOrder = "newest"
    limit: int | None = 10


def list_intents(view: LocalView, query: IntentQuery) -> list[Intent]:
    if query.kind not in ("", *get_args(IntentKind)):
        raise BackstoryError(
            f"There is no kind {query.kind!r}.", f"Use one of {', '.join(get_args(IntentKind))}."
        )
    intents: list[Intent] = []
    for session in view.list_sessions(None):  # most recently active first, which allows an early exit
        if (
            query.sort == "newest"
            and len(intents) == query.limit
            and session.updated_at < intents[-1].timestamp
        ):
            break
        session_intents = [
            intent
            for intent in _iter_session_intents(view, session, query.kind)
            if intent.confidence >= query.min_confidence and (intent.open or not query.unresolved)
        ]
        intents += _collapse_intents(session_intents, whole_session=query.collapse_session)
        if query.limit:
            intents = _sort_intents(intents, query.sort)[: query.limit]
    return _sort_intents(intents, query.sort)


def _sort_intents(intents: list[Intent], order: SortOrder) -> list[Intent]:
    def get_sort_key(intent: Intent) -> tuple[int, str]:
        return intent.confidence if order == "score" else 0, intent.timestamp

    return sorted(intents, key=get_sort_key, reverse=order != "oldest")


def _collapse_intents(session_intents: list[Intent], *, whole_session: bool) -> list[Intent]:
    """Keep the latest of each repeated record or, with `whole_session`, of the session."""
    groups: dict[tuple[str, ...], list[Intent]] = {}
    for intent in session_intents:
        groups.setdefault(() if whole_session else (intent.kind, intent.summary), []).append(intent)
    for group in groups.values():
        group[-1].count = len(group)
    return [group[-1] for group in groups.values()]


def _iter_session_intents(view: LocalView, session: Session, kind: str) -> Iterator[Intent]:
    """Read the whole session, because its end determines which items are still open."""
    scope, roles = view.scope, FRAME_KINDS.get(view.filters.frame_kind)
    messages, sources = _load_conversation(view, session)
    is_subagent = session.parent_id and not session.forked  # the parent session reports the outcome
    for finding in find_intents(messages, finished=session.finished, kind=kind):
        message, chunk_summary = messages[finding.message_index], sources[finding.message_index]
        time = to_epoch_seconds(message.time)
        if (is_subagent and finding.kind != "decision") or (roles and message.role not in roles):
            continue
        if not (scope.since or 0) <= time <= (time if scope.until is None else scope.until):
            continue
        if not view.matches_chunk(chunk_summary):
            continue
        yield Intent(
            kind=finding.kind,
            summary=truncate_line(finding.text, _MAX_SUMMARY_CHARS),
            context=truncate_line(finding.context, _MAX_SUMMARY_CHARS),
            evidence=finding.evidence,
            open=finding.open,
            confidence=finding.confidence,
            project=chunk_summary.meta.project,
            agent=session.agent,
            date=format_local_date(message.time),
            timestamp=message.time,
            session_id=session.session_id,
            origin="" if message.subtype in ("goal", "command") else message.subtype,
            source_chunk=get_absolute_path(view.root, chunk_summary.path),
        )


def _load_conversation(view: LocalView, session: Session) -> tuple[list[Message], list[ChunkSummary]]:
    """Return the session's messages and, for each, the summary of its chunk."""
    summary = view.get_session_summary(compute_stable_id(session.agent, session.session_id))
    messages: dict[tuple[str, ...], tuple[Message, ChunkSummary]] = {}
    for part in summary.chunks if summary else ():
        chunk, chunk_summary = (
            view.load_chunk(part.path),
            view.get_chunk_summary(compute_stable_id(part.path)),
        )
        if chunk and chunk_summary:
            # aicx repeats two messages at the start of the next chunk.
            for message in chunk.get_visible_messages():
                messages.setdefault(
                    (message.time, message.key, message.role, message.text), (message, chunk_summary)
                )
    return [pair[0] for pair in messages.values()], [pair[1] for pair in messages.values()]

"""Reads the messages that a ref names, up to a token budget."""

import re
import sys
from itertools import takewhile

from msgspec import Struct, field

from backstory.app.base_archive import BaseArchive
from backstory.app.bounded_text import BoundedText
from backstory.app.search_format import format_message
from backstory.app.search_request import DEFAULT_BUDGET_TOKENS, check_positive
from backstory.archive.model.results import Transcript
from backstory.core.errors import BackstoryError

_REF_PATTERN = (
    r"(?s)(?:ref=)?(?P<name>.*?)"
    r"(?:#(?P<start>-?\d{1,9})(?:\+(?P<offset>\d{1,12}))?(?P<range>-(?P<end>\d{1,9})?)?)?"
)
_CONTEXT_MESSAGES = 3  # Before the message that a ref names
_CONTEXT_FRACTION = 0.25  # Of the budget
_MIN_MESSAGE_BYTES = 10
_MIN_PAGE_BYTES = 60


class MessageRef(Struct):
    """`NAME`, `NAME#N`, `NAME#A-B` or `NAME#A-`. `A+OFFSET` skips characters of message A."""

    name: str
    start: int = 0  # Counts from the end if negative
    offset: int = 0
    end: int | None = None  # Inclusive
    has_context: bool = False  # It names one message, which is shown with its neighbours


class MessagePage(Transcript):
    texts: list[str] = field(default_factory=list)  # Formatted; only a message longer than a page is split
    next_ref: str | None = None


def parse_ref(text: str) -> MessageRef:
    match = re.fullmatch(_REF_PATTERN, text.strip())
    assert match  # `name` matches any text
    start, end = int(match["start"] or 0), int(match["end"]) if match["end"] else None
    if end is not None and not 0 <= start <= end:
        raise BackstoryError(f"The range {start}-{end} is invalid.", "Write it as ID#FIRST-LAST, from 0.")
    has_context = bool(match["start"]) and start >= 0 and not (match["range"] or match["offset"])
    return MessageRef(match["name"], start, int(match["offset"] or 0), end, has_context)


def is_chunk_reference(name: str) -> bool:
    return bool(re.search(r"[/\\|]|\.md$|^chunk:", name))


def read_messages(
    archive: BaseArchive,
    ref: str,
    budget: int | None = None,
    *,
    max_lines: int = sys.maxsize,
    agent: str = "",
) -> MessagePage:
    """Without `budget`, a session or a range is read whole, and a single message gets the default budget."""
    check_positive("budget", budget)
    target = parse_ref(ref)
    budget = budget or (DEFAULT_BUDGET_TOKENS if target.has_context else None)
    max_bytes = max(budget * 3, _MIN_PAGE_BYTES) if budget else sys.maxsize
    start = max(0, target.start - _CONTEXT_MESSAGES) if target.has_context else target.start
    limit = min(max_lines, max_bytes // _MIN_MESSAGE_BYTES) + _CONTEXT_MESSAGES
    limit = limit if target.end is None else min(limit, target.end + 1 - start)
    transcript = archive.transcript(target.name, start=start, limit=limit, agent=agent)
    message_count = transcript.session.messages
    if target.start >= message_count:
        raise BackstoryError(f"The session has no message {target.start}; its last is {message_count - 1}.")
    page = MessagePage(transcript.session, transcript.messages, transcript.start)
    texts = [format_message(position, message) for position, message in enumerate(page.messages, page.start)]
    while target.has_context and page.start < target.start and texts:
        context_count = target.start - page.start
        context = BoundedText(int(max_bytes * _CONTEXT_FRACTION), int(max_lines * _CONTEXT_FRACTION))
        if all(map(context.try_add, texts[:context_count])) and _is_within_limits(
            texts[: context_count + 1], max_bytes, max_lines
        ):
            break
        page.start, page.messages, texts = page.start + 1, page.messages[1:], texts[1:]
    _fill_page(page, texts, target, BoundedText(max_bytes, max_lines))
    return page


def _is_within_limits(texts: list[str], max_bytes: int, max_lines: int) -> bool:
    return all(map(BoundedText(max_bytes, max_lines).try_add, texts))


def _fill_page(page: MessagePage, texts: list[str], target: MessageRef, buffer: BoundedText) -> None:
    # The continuation of a split message is prefixed like any further line.
    continuation_prefix = "| " if target.offset else ""
    texts[:1] = [continuation_prefix + text[target.offset :] for text in texts[:1]]
    page.texts = list(takewhile(buffer.try_add, texts))
    next_position = str(page.start + len(page.texts))
    last_position = min(page.session.messages - 1, sys.maxsize if target.end is None else target.end)
    is_complete = page.start + len(page.texts) > last_position or not texts
    if texts and not page.texts:
        page.texts = [buffer.get_fitting_prefix(texts[0])]
        next_position += f"+{target.offset + len(page.texts[0]) - len(continuation_prefix)}"
    page.messages = page.messages[: len(page.texts)]
    if not is_complete:
        page.next_ref = f"{target.name}#{next_position}-{'' if target.end is None else target.end}"

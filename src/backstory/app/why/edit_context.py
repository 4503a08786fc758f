"""Read the conversation around an edit: the request, the user's corrections and the agent's explanation."""

import re
from collections.abc import Iterable, Sequence

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.user_messages import get_request_text, is_confirmation, is_correction, is_request
from backstory.app.why.results import SessionEdit
from backstory.app.why.stored_edits import StoredEdit
from backstory.archive.model.messages import Message
from backstory.core.stop_words import STOP_WORDS
from backstory.core.text import truncate_line

_MAX_TEXT_CHARS = 400
_LEAD_CHARS = 110
_MAX_CORRECTIONS = 3
_MAX_MATCHED_LINES = 200
_LOOKBACK_MESSAGE_COUNTS = (60, 300, 2000)
_LOOKAHEAD_MESSAGE_COUNT = 200
_MAX_INTRODUCTION_DISTANCE = 2
_MIN_PROSE_BYTES = 25
_LIST_ITEM_PATTERN = r"\n(?=\s*(?:[-*|]|\d+\.) )"
_IDENTIFIER_WEIGHT = 3
MIN_MENTION_SCORE = 3  # one compound identifier, or three words


def describe_edit(
    archive: ScopedArchive, edit: StoredEdit, lines: Sequence[str] = (), evidence: str = ""
) -> SessionEdit:
    """With `lines`, quote the parts of the conversation that mention them."""
    session = edit.session
    for message_count in _LOOKBACK_MESSAGE_COUNTS:
        start = max(0, edit.position - message_count)
        edit_index = edit.position - start
        limit = edit_index + _LOOKAHEAD_MESSAGE_COUNT
        messages = archive.transcript(session.name, start=start, limit=limit, agent=session.agent).messages
        if start == 0 or _find_request(messages[:edit_index], is_session_start=False) is not None:
            break
    return describe_edit_in(messages, start, edit, lines, evidence)


def describe_edit_in(
    messages: Sequence[Message], start: int, edit: StoredEdit, lines: Sequence[str], evidence: str
) -> SessionEdit:
    """`messages` are those of the edit's session from position `start` on."""
    session, edit_index = edit.session, edit.position - start
    terms = extract_terms("\n".join(lines[:_MAX_MATCHED_LINES]))
    request_index = _find_request(messages[:edit_index], is_session_start=start == 0)
    later_requests = (index for index in range(edit_index, len(messages)) if is_request(messages[index]))
    turn = range(0 if request_index is None else request_index + 1, next(later_requests, len(messages)))
    request = Message("user", "", "") if request_index is None else messages[request_index]
    correction_indexes = [index for index in turn if is_correction(messages, index)]
    correction_indexes.sort(key=lambda index: (index > edit_index, abs(index - edit_index)))
    return SessionEdit(
        session_id=session.session_id,
        agent=session.agent,
        title=session.title,
        timestamp=edit.timestamp,
        path=edit.edit.path,
        position=edit.position if request_index is None else start + request_index,
        asked=_excerpt_request(get_request_text(request), terms),
        said=truncate_line(_find_explanation(messages, turn, edit_index, terms), _MAX_TEXT_CHARS),
        reopen=session.reopen,
        machine=session.machine,
        parent_id=None if session.forked else session.parent_id,
        is_plan=request.role == "plan",
        corrections=[
            truncate_line(messages[index].text, _MAX_TEXT_CHARS)
            for index in correction_indexes[:_MAX_CORRECTIONS]
        ],
        edit_position=edit.position,
        evidence=evidence,
    )


def extract_terms(text: str) -> dict[str, int]:
    """Return the weight of each compound identifier and each word in `text`, in lower case."""
    terms: dict[str, int] = {}
    for identifier in set(re.findall(r"\w{3,80}", text)):
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+", identifier)
        terms |= {
            word.lower().removesuffix("s"): 1
            for word in words
            if len(word) > 2 and word.lower() not in STOP_WORDS
        }
        if len(words) > 1:
            terms[identifier.lower()] = _IDENTIFIER_WEIGHT
    return terms


def score_mention(text: str, terms: dict[str, int]) -> int:
    return sum(terms.get(term, 0) for term in extract_terms(text))


def _find_request(messages: Sequence[Message], *, is_session_start: bool) -> int | None:
    """Return the index of the last request that is neither a confirmation nor a correction."""
    indexes = [index for index, message in enumerate(messages) if is_request(message)]
    for index in reversed(indexes):
        if not is_confirmation(messages[index].text) and not is_correction(messages, index):
            return index
    return indexes[0] if indexes and is_session_start else None


def _excerpt_request(text: str, terms: dict[str, int]) -> str:
    paragraph = _find_best_paragraph([text], terms) if len(text) > _MAX_TEXT_CHARS else ""
    if paragraph and text.find(paragraph) > _LEAD_CHARS:
        text = f"{truncate_line(text, _LEAD_CHARS)} {paragraph}"
    return truncate_line(text, _MAX_TEXT_CHARS)


def _find_explanation(
    messages: Sequence[Message], turn: range, edit_index: int, terms: dict[str, int]
) -> str:
    """Prefer a paragraph that mentions the lines, then the edit's introduction, then the turn's answer."""
    indexes = [index for index in turn if messages[index].role == "assistant"]
    if paragraph := _find_best_paragraph((messages[index].text for index in indexes), terms):
        return paragraph
    introductions = [index for index in indexes if 0 < edit_index - index <= _MAX_INTRODUCTION_DISTANCE]
    answers = [index for index in indexes if index > edit_index and messages[index].final]
    return next((messages[index].text for index in (introductions[-1:] if terms else []) + answers), "")


def _find_best_paragraph(texts: Iterable[str], terms: dict[str, int]) -> str:
    """Only prose is considered: a code block repeats the lines without explaining them."""
    if not terms:
        return ""
    prose = "\n\n".join(re.sub(r"(?s)```.*?(?:```|$)", "\n\n", text) for text in texts)
    paragraphs = [
        part.strip()
        for paragraph in re.split(r"\n\s*\n", prose)
        for part in (
            re.split(_LIST_ITEM_PATTERN, paragraph) if len(paragraph) > _MAX_TEXT_CHARS else [paragraph]
        )
    ]
    scored = [
        (score_mention(part[:_MAX_TEXT_CHARS], terms), part) for part in paragraphs if _is_sentence(part)
    ]
    score, paragraph = max(scored, key=lambda pair: pair[0], default=(0, ""))
    return paragraph if score >= MIN_MENTION_SCORE else ""


def _is_sentence(text: str) -> bool:
    """A heading or a list item that only names code explains nothing."""
    return len(re.sub(r"`[^`]*`|[\W_]", "", text).encode()) >= _MIN_PROSE_BYTES

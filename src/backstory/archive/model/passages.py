"""A passage is the unit of search: about one paragraph of one message, or of one edit's diff."""

from collections.abc import Sequence

from msgspec import Struct

from backstory.archive.model.messages import Message

# A message role, or one of the last three. Indexes store the position in this tuple, so only append to it.
PASSAGE_TYPES = (
    *("user", "delegation", "assistant", "reasoning", "summary", "plan", "command", "shell", "output"),
    *("edit", "tool", "result", "interrupt", "checklist", "title", "narration"),
)
TYPE_CODES = {name: code for code, name in enumerate(PASSAGE_TYPES)}
MAX_PASSAGE_CHARS = 900

_MAX_NARRATION_CHARS = 150  # A short message inside a turn mostly announces the next tool call
_MAX_DIFF_CHARS = 32_000  # Per file. The rest of a larger diff is usually generated
_SEPARATORS = ("\n#", "\n@@", "\n\n", "\n", ". ", " ")  # In order of preference


class Passage(Struct, gc=False):
    position: int  # Of its message, among the chunk's visible messages
    message: Message
    type: str
    text: str


def split_passages(messages: Sequence[Message], title: str = "") -> list[Passage]:
    """Return the passages of a chunk in order, then its title. A chunk with messages has at least one."""
    passages = [
        Passage(position, message, _get_type(message), text)
        for position, message in enumerate(messages)
        for text in _split_message(message)
        if text.strip()
    ]
    if messages and not passages:
        passages.append(Passage(0, messages[0], messages[0].role, ""))
    if messages and title:
        passages.append(Passage(0, messages[0], "title", title))
    return passages


def _get_type(message: Message) -> str:
    if message.role == "assistant" and not message.final and len(message.text) < _MAX_NARRATION_CHARS:
        return "narration"
    return "checklist" if message.role == "plan" and not message.subtype else message.role


def _split_message(message: Message) -> list[str]:
    if message.edits:
        return [
            f"{edit.path}\n{text}".rstrip()
            for edit in message.edits
            for text in _split_text(edit.diff[:_MAX_DIFF_CHARS])
        ]
    text = message.text
    for commit in message.commits:
        if commit.sha not in message.text:  # it was in the part of the output that was cut
            text += f"\n{commit.sha}"
    return _split_text(text) if len(text) > MAX_PASSAGE_CHARS else [text]


def _split_text(text: str) -> list[str]:
    pieces, start = [], 0
    while (remaining_chars := len(text) - start) > MAX_PASSAGE_CHARS:
        # Where two passages suffice, neither is left much shorter than the other.
        low = start + min(remaining_chars // 2, MAX_PASSAGE_CHARS) // 2
        high = start + min(remaining_chars * 3 // 4, MAX_PASSAGE_CHARS)
        for separator in _SEPARATORS:
            if end := text.rfind(separator, low, high) + 1:
                break
        pieces.append(text[start : end or high])
        start = end or high
    return [*pieces, text[start:]]

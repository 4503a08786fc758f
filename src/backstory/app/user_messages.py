"""Classify what the user said: a request, a bare confirmation or a correction."""

import re
from collections.abc import Sequence

from backstory.archive.model.messages import Message
from backstory.core.stop_words import STOP_WORDS

_MAX_SHORT_PROMPT_BYTES = 20  # in any language, as in "yes, go ahead"
_MAX_CONFIRMATION_CHARS = 120
_MAX_REPLY_WORD_BYTES = 12  # as in "weiter" or "继续"
_CONFIRMATION_WORDS = frozenset(
    [
        "yes",
        "yeah",
        "yep",
        "yup",
        "ok",
        "okay",
        "sure",
        "please",
        "thanks",
        "thank",
        "great",
        "good",
        "fine",
        "perfect",
        "cool",
        "nice",
        "sounds",
        "looks",
        "lgtm",
        "go",
        "ahead",
        "proceed",
        "continue",
        "carry",
        "keep",
        "going",
        "do",
        "let",
        "lets",
        "s",
        "try",
        "again",
        "next",
        "option",
        "fix",
        "implement",
        "apply",
        "make",
        "change",
        "changes",
        "makes",
        "sense",
        "right",
        "agree",
        "agreed",
        "both",
        "all",
        "now",
        "sorry",
    ]
)
_MID_TURN_SUBTYPES = ("refusal", "approval", "answer")
_CORRECTION_PATTERN = (
    r"(?i)(?:no|nope|wait|stop|actually)\b[,.! ]|(?:please )?(?:don['’]?t|do not|never|always|undo|revert)\b"
    r"|不要|不对|别"
)


def is_request(message: Message) -> bool:
    """Return whether `message` sets the agent's task: a prompt, a delegated task or an approved plan."""
    if message.role == "plan":
        return message.subtype == "approved"
    is_prompt = message.role in ("user", "delegation") and message.subtype not in _MID_TURN_SUBTYPES
    return is_prompt and bool(message.text.strip())


def is_confirmation(text: str) -> bool:
    """Return whether `text` only lets the agent go on, as "yes, proceed" does."""
    if len(text) > _MAX_CONFIRMATION_CHARS:
        return False
    words = re.findall(r"[^\W\d_]+", text.lower())
    is_brief_reply = len(words) == 1 and len(words[0].encode()) <= _MAX_REPLY_WORD_BYTES
    is_command = text.startswith("/")
    return not is_command and (is_brief_reply or _CONFIRMATION_WORDS.issuperset(set(words) - STOP_WORDS))


def is_short_prompt(text: str) -> bool:
    """Return whether `text` is too short to say what the work is without the prompt before it."""
    return len(text.strip().encode()) <= _MAX_SHORT_PROMPT_BYTES or is_confirmation(text)


def is_correction(messages: Sequence[Message], index: int) -> bool:
    """Return whether the user steered the agent in `messages[index]`."""
    message = messages[index]
    if message.role != "user" or not message.text.strip():
        return False
    if message.subtype in _MID_TURN_SUBTYPES:
        return True
    if index == 0 or is_confirmation(message.text) or message.text.rstrip().endswith(("?", "？")):
        return False
    return messages[index - 1].role == "interrupt" or re.match(_CORRECTION_PATTERN, message.text) is not None


def get_request_text(message: Message) -> str:
    """Return the text of a request, without the heading markup of a plan."""
    return re.sub(r"(?m)^#+ +(.*?)[.:]?$", r"\1:", message.text) if message.role == "plan" else message.text

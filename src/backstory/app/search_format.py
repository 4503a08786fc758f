"""Formats recalled text for a model or a terminal, each piece with its speaker."""

from backstory.archive.model.chunks import get_speaker_prefix
from backstory.archive.model.messages import Message
from backstory.archive.model.results import SearchHit
from backstory.core.model_text import collapse_whitespace, quote_lines


def format_passage(hit: SearchHit) -> str:
    origin = collapse_whitespace(f"[ref={hit.ref} {hit.agent} {hit.date}] {hit.role}:")
    return f"{origin} {quote_lines(hit.text)}"


def format_message(position: int, message: Message) -> str:
    """Every line after the first is prefixed, so that a message cannot imitate the start of another."""
    diffs = [f"--- {edit.path}\n{edit.diff.rstrip()}" for edit in message.edits if edit.diff]
    return quote_lines("\n".join([f"#{position} {get_speaker_prefix(message)}{message.text}", *diffs]))

"""Redacts every text of a sequence of messages in one scan."""

from collections.abc import Iterator, Mapping
from itertools import chain

from msgspec.structs import replace

from backstory.archive.model.chunks import FREE_TEXT_FIELDS, Chunk
from backstory.archive.model.messages import Message
from backstory.core.session_redaction import SessionRedactor
from backstory.core.text import strip_control_characters


def redact_messages(
    redactor: SessionRedactor, messages: list[Message], open_commands: Mapping[str, str]
) -> list[Message]:
    """Copy only the messages that change. `open_commands` has the preceding commands, by call id."""
    commands_by_call = dict(open_commands)
    texts_by_message = list(map(Message.get_texts, messages))
    commands: list[str] = []  # for each text, the command that printed it
    for message, texts in zip(messages, texts_by_message, strict=True):
        if message.role in ("command", "shell"):
            commands_by_call[message.call] = message.text
        commands.append(commands_by_call.get(message.call, "") if message.role == "output" else "")
        commands += [""] * (len(texts) - 1)
    all_texts = list(map(strip_control_characters, chain.from_iterable(texts_by_message)))
    redacted_texts = redactor.redact_all(all_texts, commands)
    results, end = [], 0
    for message, texts in zip(messages, texts_by_message, strict=True):
        start, end = end, end + len(texts)
        new_texts = redacted_texts[start:end]
        results.append(message if new_texts == texts else _replace_texts(message, iter(new_texts)))
    return results


def _replace_texts(message: Message, texts: Iterator[str]) -> Message:
    return message.map_texts(lambda _: next(texts))


def redact_chunk(redactor: SessionRedactor, chunk: Chunk) -> Chunk:
    """Return a copy that has passed the rules, and lacks every value that `redactor` has caught."""
    messages = redact_messages(redactor, chunk.messages, {})
    texts = redactor.redact_all([getattr(chunk.meta, name) for name in FREE_TEXT_FIELDS])
    meta = replace(chunk.meta, **dict(zip(FREE_TEXT_FIELDS, texts, strict=True)))
    return replace(chunk, meta=meta, messages=messages)

"""Compares a log that is read from its start with the turns already stored for its session."""

from collections.abc import Iterable

from backstory.archive.model.chunks import Chunk
from backstory.archive.model.events import Event, Rewind, TurnEnd, Usage
from backstory.archive.model.messages import Message
from backstory.archive.storage.tombstones import is_placeholder

_CONVERSATION_ROLES = ("user", "assistant", "delegation")


class ConversationIndex:
    """Tells whether some messages include a given prompt or answer."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._texts: dict[str, list[str]] = {}  # by key and by time
        for message in messages:
            if message.role in (*_CONVERSATION_ROLES, "plan"):
                for position in filter(None, (message.key, message.time[:19])):
                    self._texts.setdefault(position, []).append(message.text)

    def contains(self, message: Message, *, compare_text: bool) -> bool:
        texts = [*self._texts.get(message.key, ()), *self._texts.get(message.time[:19], ())]
        if not compare_text or is_placeholder(message) or "[REDACTED_" in message.text:
            return bool(texts)
        return any(message.text.strip() in text or "[REDACTED_" in text for text in texts)

    def contains_text(self, text: str) -> bool:
        return any(text.strip() in known for texts in self._texts.values() for known in texts)


class ArchivedTurns:
    def __init__(self, chunks: list[Chunk]) -> None:
        self._chunks = chunks
        self._messages = [message for chunk in chunks for message in chunk.messages]
        self._ids = {_get_message_id(message) for message in self._messages}
        self._visible_keys = {m.key for m in self._messages if not m.hidden or is_placeholder(m)}
        self.last_time = max((message.time for message in self._messages), default="")
        self._has_new_message = False

    def has_turns_missing_from(self, log_messages: list[Message]) -> bool:
        """Whether the log lacks a stored turn, as a truncated, rotated or older copy does."""
        index = ConversationIndex(log_messages)
        times = [message.time[:19] for message in log_messages if message.time]
        first_time, last_time = min(times, default=""), max(times, default="")
        for message in self._messages:
            if message.hidden or message.role not in _CONVERSATION_ROLES:
                continue
            # A newer reader may drop host markup that was stored as a prompt, so compare prompts by time.
            is_expected = message.role == "assistant" or not first_time <= message.time[:19] <= last_time
            if is_expected and not index.contains(message, compare_text=False):
                return True
        return False

    def is_contradicted_by(self, log_messages: list[Message]) -> bool:
        """Whether the log has other turns for the period that is stored, so that it was rewritten."""
        index = ConversationIndex(self._messages)
        first_time = min((message.time[:19] for message in self._messages), default="")
        is_comparable = all(map(has_comparable_text, self._chunks))
        return any(
            first_time < message.time[:19] < self.last_time[:19]
            and not index.contains(message, compare_text=is_comparable)
            for message in log_messages
            if message.role == "assistant" or (is_comparable and message.role == "user")
        )

    def is_new(self, event: Event) -> bool:
        """Whether `event` follows the stored turns. Call it for each event, in order."""
        if type(event) is Message:
            is_earlier = bool(event.time) and event.time[:19] < self.last_time[:19]
            self._has_new_message = not is_earlier and _get_message_id(event) not in self._ids
            if self._has_new_message:
                self._visible_keys.add(event.key)
            return self._has_new_message
        if type(event) is Usage:
            return event.time > self.last_time if event.time else self._has_new_message
        if type(event) is Rewind:
            return event.key in self._visible_keys
        return self._has_new_message or type(event) is not TurnEnd


def find_superseded_messages(old_chunk: Chunk, new_index: ConversationIndex) -> list[Message]:
    """Return the prompts and answers of `old_chunk` that the new chunks lack."""
    if old_chunk.meta.prompts_only:  # its keys and times differ from the transcript's
        return [message for message in old_chunk.messages if not new_index.contains_text(message.text)]
    compare_text = has_comparable_text(old_chunk)
    return [
        message
        for message in old_chunk.messages
        if message.role in _CONVERSATION_ROLES
        and not is_placeholder(message)
        and not new_index.contains(message, compare_text=compare_text)
    ]


def has_comparable_text(chunk: Chunk) -> bool:
    """Whether today's readers would give the same text. Those of format 1 kept host markup in it."""
    return not chunk.meta.original_format


def _get_message_id(message: Message) -> tuple[str, str, str]:
    return message.key or message.text, message.role, message.call

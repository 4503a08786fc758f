"""The events that a log reader produces."""

from msgspec import Struct

from backstory.archive.model.messages import Message


class LogSource(Struct, kw_only=True):
    """One session in a log, as identified from the log's header."""

    agent: str
    session_id: str
    path: str
    version: str = ""  # if one file holds many sessions: changes whenever this session does
    rank: int = 0  # among copies of one session, the one with the highest rank is read
    cwd: str = ""
    cwd_sha256: str = ""  # set if the host recorded only a hash of the working directory
    remote: str = ""
    started_at: str = ""
    parent_id: str = ""
    forked: bool = False  # the parent is the session it was forked from, rather than its delegator
    first_key: str = ""  # the key of its first message; sessions that share it share copied history
    is_fallback: bool = False  # holds only prompts; read it only if no other log has supplied the session


class ContextChange(Struct, gc=False):
    """Applies to the messages that follow. An empty field is unchanged."""

    cwd: str = ""
    branch: str = ""
    model: str = ""
    title: str = ""
    automated: bool | None = None  # no person drives the session; the last value holds for all of it


class Usage(Struct, gc=False):
    """Tokens to add. Events with the same `response_id` and `model` are parts of one response."""

    input: int = 0  # excludes `cached` and `cache_write`
    cached: int = 0
    output: int = 0
    key: str = ""  # of the record that reported it, so that a fork's copy is not counted again
    cache_write: int = 0
    cache_write_1h: int = 0  # the part of `cache_write` with a one-hour lifetime, which costs more
    model: str = ""
    time: str = ""
    response_id: str = ""


class TurnEnd(Struct, gc=False):
    """The agent finished its turn. Used for hosts that report this only after the last message."""


class Rewind(Struct, gc=False):
    """The first message with `key` and all later messages were undone."""

    key: str


class SkippedRecord(Struct, gc=False):
    """A record that could not be used. `offset` is its byte position, where the log has one."""

    reason: str
    offset: int | None = None


class Checkpoint(Struct, gc=False):
    """Resuming from `state` produces exactly the events that follow this one.

    Events after the last checkpoint are stored too, but are read again next time and may then differ.
    `state` is stored as it is, so it holds no text that has not been redacted.
    """

    state: bytes
    offset: int = 0  # bytes of the file processed so far, for progress reporting


Event = Message | ContextChange | Usage | TurnEnd | Rewind | SkippedRecord | Checkpoint


class RewrittenError(Exception):
    """The part of the log before the checkpoint has changed, so it must be read from its start."""

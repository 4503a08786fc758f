"""The result that a job sends to the process that holds the writer lock."""

from msgspec import Struct

from backstory.archive.indexing.documents import IndexDocument
from backstory.archive.model.reports import SkippedInput


class JobUpdate(Struct, kw_only=True):
    """Chunk files that are already on disk and are still to be indexed."""

    written: list[IndexDocument] = []
    removed: list[str] = []
    session_key: int = 0
    cursor: bytes | None = None
    offset: int = 0  # bytes of the log, or chunks of the job, that are done
    reached_end: bool = False
    was_restarted: bool = False  # the log was read from its start
    lacks_stored_turns: bool = False  # the log is truncated, or is an older copy
    has_rewind: bool = False
    failure: str | None = None
    skips: list[SkippedInput] = []

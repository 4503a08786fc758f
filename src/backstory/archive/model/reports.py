"""Results of a sync and of a status query."""

from msgspec import Struct

NO_CONVERSATION = "holds no conversation"  # not an error: hosts also log sessions that were never used
FORGOTTEN_SESSION = "it was forgotten"
EXCLUDED_PROJECT = "its project is excluded"


class SkippedInput(Struct):
    path: str
    reason: str
    count: int = 1
    offset: int | None = None  # of the first such record, in bytes


class SyncReport(Struct, kw_only=True):
    logs_found: int = 0
    logs_read: int = 0
    sessions: int = 0  # that gained or changed a chunk
    chunks_written: int = 0
    skipped: list[SkippedInput] = []
    pending: int = 0  # changed logs that are still to be read
    indexing: bool = False  # stored chunks are still to be indexed
    busy: bool = False  # another process is writing
    error: str | None = None  # why a sync before a read could not run
    warnings: list[str] = []  # settings that have no effect
    paths: list[str] = []  # of the chunks written

    @property
    def sync_warning(self) -> str | None:
        """A sentence for the user if results may be out of date, else None."""
        if self.error:
            return f"New logs could not be stored: {self.error}"
        if not (self.pending or self.indexing):
            return None
        cause = (
            f"{self.pending:,} changed logs are not read yet"
            if self.pending
            else "The index is not complete yet"
        )
        return f"{cause}; " + ("another process is syncing." if self.busy else "`backstory sync` catches up.")


class LogDirectory(Struct):
    agent: str
    path: str
    logs: int
    bytes: int


class ProjectDiskUsage(Struct):
    project: str
    sessions: int
    chunks: int
    bytes: int


class ArchiveStatus(Struct, kw_only=True):
    root: str
    sources: list[LogDirectory]
    logs_found: int
    logs_read: int = 0
    pending: int
    skipped: list[SkippedInput] = []
    empty: list[SkippedInput] = []  # logs without a conversation
    projects: list[ProjectDiskUsage] = []
    warnings: list[str] = []  # settings that have no effect
    problems: list[str] = []  # `Archive.rebuild` repairs each of these

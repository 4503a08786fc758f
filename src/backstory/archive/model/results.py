"""Request and result types of the archive."""

from typing import Literal

from msgspec import Struct

from backstory.archive.model.filters import Filters
from backstory.archive.model.messages import Message
from backstory.archive.model.tool_calls import pair_calls

TEAM_PATH_PREFIX = "team:"  # Prefix of a chunk path on the team cluster


class TokenCounts(Struct):
    input: int = 0
    cached: int = 0
    output: int = 0


class Session(Struct, kw_only=True):
    session_id: str
    agent: str
    project: str
    repository: str
    cwd: str
    branch: str | None  # the last one recorded
    model: str | None
    title: str
    started_at: str
    updated_at: str
    parent_id: str | None
    forked: bool  # A fork of its parent, not a sub-agent
    finished: bool  # the agent ended its last turn
    messages: int
    files_edited: list[str]
    tokens: TokenCounts
    reopen: str | None  # The command that resumes the session in its host
    machine: str | None = None  # Source machine, for team history
    automated: bool = False  # Started by a program, such as an approval reviewer

    @property
    def name(self) -> str:
        """The identifier that `Archive.transcript` accepts."""
        return format_session_name(self.session_id, self.machine)


def format_session_name(session_id: str, machine: str | None) -> str:
    return f"{session_id}@{machine}" if machine else session_id


class TranscriptCommand(Struct):
    command: str
    exit: int | None  # None if it never finished
    output: str
    time: str
    failed: bool = False  # not every exit status above 0 is a failure, as with grep


class Transcript(Struct):
    session: Session
    messages: list[Message]
    start: int = 0  # Session position of the first message

    def commands(self) -> list[TranscriptCommand]:
        """The model's shell commands, each with its outcome."""
        return [
            TranscriptCommand(
                call.call.text,
                call.exit,
                call.output,
                call.call.time,
                any(result.failed for result in call.results),
            )
            for call in pair_calls(self.messages)
            if call.call.role == "command"
        ]


class SearchHit(Struct, kw_only=True):
    """A passage of a chunk."""

    session_id: str
    project: str
    agent: str
    kind: str
    date: str  # Local
    timestamp: str  # UTC
    path: str
    score: float  # 0 to 100
    snippet: str
    highlights: list[tuple[int, int]]  # character ranges of the snippet
    role: str  # Of the passage's message, or "title"
    position: int  # of that message in the session
    title: str
    cwd: str
    reopen: str | None
    run_id: str | None = None
    prompt_id: str | None = None
    machine: str | None = None  # Source machine, for team history
    ref: str = ""  # `SESSION#POSITION`
    text: str = ""  # The whole passage
    text_highlights: list[tuple[int, int]] = []
    matched_terms: list[str] = []  # The query's terms that `text` contains
    coverage: float = 0.0  # Their fraction of all the query's terms, weighted by IDF


class ChunkText(Struct, kw_only=True):
    path: str
    relative_path: str
    project: str
    date: str
    kind: str
    agent: str
    session_id: str
    bytes: int
    content: str
    truncated: bool
    machine: str | None = None


class SearchResults(Struct):
    items: list[SearchHit]
    method: Literal["lexical", "hybrid"] = "lexical"
    embedded: float | None = None  # For a hybrid search, the fraction of passages that have vectors
    lag: str | None = None  # Why the results may be incomplete
    partial: bool = False  # Part of the team cluster did not respond
    next_offset: int | None = None  # With a budget, the offset of the first passage that did not fit


SortOrder = Literal["score", "newest", "oldest"]


class SearchRequest(Struct, kw_only=True):
    query: str
    filters: Filters
    budget: int | None = None  # Tokens. If set, return the best passages of any sessions until it is full
    limit: int = 10  # Sessions, or passages if `budget` is set
    per_session: int = 1  # Passages; ignored if `budget` is set
    offset: int = 0  # Number of leading sessions or passages to skip
    sort: SortOrder = "score"
    semantic: bool | None = None  # None: if there are vectors
    prefix_match: bool = False  # Treat the last word as a prefix
    caller_session_id: str = ""  # This session's current turn is excluded
    excluded_session_id: str = ""

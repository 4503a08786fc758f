"""The result types of `why`. All their text is redacted."""

from typing import Literal, NamedTuple

from msgspec import Struct

from backstory.continuity.records.recalled import RecalledRecord
from backstory.index.lookup.table_results import TableReport


class LineRange(NamedTuple):
    path: str
    first: int
    last: int


class SessionEdit(Struct, kw_only=True):
    """A session's change to the target, and the conversation around it."""

    session_id: str
    agent: str
    title: str
    timestamp: str
    path: str  # the file's name at the time
    position: int  # of the request that led to the edit, in the session
    asked: str  # empty if the request is not in the archive
    said: str  # what the agent said about the change
    reopen: str | None
    machine: str | None = None  # the machine that pushed it to the team's cluster
    parent_id: str | None = None  # the session that delegated the work to this one
    is_plan: bool = False  # `asked` is from a plan that the user approved
    corrections: list[str] = []  # the user's refusals, answers and corrections in that turn
    edit_position: int | None = None
    evidence: str = ""  # why the session is linked to a line or a commit


class CommitSummary(Struct, kw_only=True):
    id: str
    timestamp: str
    author: str
    subject: str
    path: str  # the file's name in this commit
    session_id: str | None = None  # None unless a session's log shows it creating this commit
    written_by: list[str] = []  # for a commit or a range: the sessions that wrote it, the main one first


class WhyResult(Struct, kw_only=True):
    kind: Literal["file", "folder", "table", "lines", "commit", "range"]
    path: str  # the current path, a table's reference, or a revision
    lines: tuple[int, int] | None = None  # the first and the last
    symbol: str | None = None
    exists: bool = True
    former_paths: list[str] = []  # the latest first
    entry: str | None = None
    stale: bool = False
    stale_reason: str = ""
    uses: list[str] = []
    used_by: list[str] = []
    records: list[RecalledRecord] = []  # open records first
    sessions: list[SessionEdit] = []  # for a path the latest first, otherwise the main one first
    commits: list[CommitSummary] = []
    table: TableReport | None = None
    left_out: dict[str, int] = {}  # how many more `records`, `sessions` and `commits` there are
    caveats: list[str] = []  # each part that could not be read in full, and why


class BlameRun(Struct, kw_only=True):
    """Consecutive lines with the same commit and the same request."""

    start: int
    end: int
    lines: list[str]
    commit: str | None  # None if uncommitted or unknown
    is_uncommitted: bool
    session: SessionEdit | None


class BlameResult(Struct, kw_only=True):
    path: str
    runs: list[BlameRun]
    caveats: list[str] = []

"""What `locate` and `map` return."""

from msgspec import Struct


class Symbol(Struct, frozen=True):
    name: str
    kind: str
    line: int

    def __str__(self) -> str:
        return f"{self.name}:{self.line}"


class FileHit(Struct):
    """A file that matters for a task. Scores compare only within one answer."""

    path: str
    score: float
    symbols: list[Symbol] = []  # those that match the task, best first
    entry: str | None = None  # the file's line in the index
    stale: bool = False  # the entry may no longer describe the file


class RelevantFile(Struct):
    path: str
    symbols: list[Symbol]
    tests: list[str]


class MapStatus(Struct):
    index_available: bool
    files_indexed: int
    symbols_indexed: int
    files_pending: int  # new, changed or gone since the last refresh
    cache: str
    warnings: list[str]


class MapRefresh(Struct):
    mode: str  # "full" or "incremental"
    files_indexed: int
    symbols_indexed: int
    files_read: int
    warnings: list[str]

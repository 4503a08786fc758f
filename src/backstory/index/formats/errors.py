"""Index errors. MCP clients see `code` in brackets."""

from backstory.core.errors import BackstoryError


class InvalidIndexError(BackstoryError):
    code = "index_invalid"


class IndexConfigError(BackstoryError):
    code = "config_invalid"
    exit_code = 3


class UnsafePathError(BackstoryError):
    code = "path_unsafe"


class WriteConflictError(BackstoryError):
    code = "write_conflict"


class CursorError(BackstoryError):
    def __init__(self, code: str, cause: str) -> None:
        super().__init__(cause, "Start again without a cursor.")
        self.code = code

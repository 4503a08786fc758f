"""Distinguishes corrupt derived data, which a rebuild repairs, from every other error."""

import sqlite3
from collections.abc import Iterator

from backstory.core.context_decorator import define_context_decorator

_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)


class CorruptIndexError(Exception):
    pass


@define_context_decorator
def detect_corruption() -> Iterator[None]:
    """Wrap a call that reads index files, for which tantivy raises a plain `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise CorruptIndexError(str(error)) from error


def is_corruption_error(error: BaseException) -> bool:
    if isinstance(error, sqlite3.DatabaseError):
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        return primary_code in _CORRUPTION_CODES or "no such table" in str(error)
    if isinstance(error, FileNotFoundError):
        return "steer_db" in str(error.filename)
    # PyO3 does not export the exception that a panic in tantivy raises.
    return isinstance(error, CorruptIndexError) or type(error).__name__ == "PanicException"

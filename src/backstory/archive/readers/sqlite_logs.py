"""Open an agent's SQLite database without changing it, and read its values in bounded memory."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import msgspec

from backstory.archive.readers.jsonl import read_record
from backstory.core.files import build_sqlite_uri


@contextmanager
def open_database(path: str, agent_name: str) -> Iterator[sqlite3.Connection]:
    """Yield a read-only snapshot. A database error becomes a `ValueError` that names `agent_name`."""
    # Reading through the write-ahead log creates a file beside it, which a read-only directory forbids.
    is_immutable = not os.access(os.path.dirname(path), os.W_OK) and not os.path.exists(path + "-wal")
    uri = build_sqlite_uri(path, f"mode=ro&immutable={int(is_immutable)}")
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=2)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        raise ValueError(f"cannot read the {agent_name} database ({error})") from None


def list_tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def select_records(
    connection: sqlite3.Connection,
    table: str,
    columns: Sequence[str],
    key: str | None = None,
    *,
    key_column: str = "session_id",
) -> list[bytes]:
    """Return the rows whose `key_column` is `key`, or all rows, as JSON objects in insertion order.

    A table or column that this version of the host lacks is omitted.
    """
    existing_columns = {
        name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,))
    }
    if not (names := [name for name in columns if name in existing_columns]):
        return []
    condition, values = ("", ()) if key is None else (f"WHERE {key_column} = ?", (key,))
    rows = connection.execute(f"SELECT {', '.join(names)} FROM {table} {condition} ORDER BY rowid", values)
    return [msgspec.json.encode(dict(zip(names, row, strict=True))) for row in rows]


def read_json_column(connection: sqlite3.Connection, table: str, column: str, rowid: int) -> bytes:
    """Return one JSON value, truncated like an oversized line of a log."""
    with connection.blobopen(table, column, rowid, readonly=True) as blob:
        return read_record(blob.read)

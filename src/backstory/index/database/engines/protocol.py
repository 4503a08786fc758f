"""The engine protocol, its errors, and socket helpers."""

import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from threading import Event, Timer
from typing import Any, Protocol

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.index.database.model import EVIDENCE_VERSION, CaseSemantics, SchemaDetail, TableEvidence
from backstory.index.database.sources import DatabaseSource
from backstory.index.formats.table_refs import build_table_ref

Rows = Sequence[tuple[Any, ...]]
Query = Callable[[str], Rows]


class SchemaCatalog(Struct):
    server_version: str
    case_semantics: CaseSemantics
    tables: list[TableEvidence]
    details: list[SchemaDetail]


class DatabaseEngine(Protocol):
    def read_catalog(self, source: DatabaseSource, location: str) -> SchemaCatalog:
        """Read catalogs alone, in one read-only transaction, with a fixed number of queries."""


class FailureReason(Enum):
    """Replacements for driver error messages, which can quote parts of the DSN."""

    INVALID_DSN = (
        "its DSN cannot be read",
        "Write it as SCHEME://USER:PASSWORD@HOST:PORT/DATABASE, percent-encoded.",
    )
    OTHER_DATABASE = (
        "its DSN names another database than the source does",
        "Use the same database name in both.",
    )
    UNREACHABLE = "the server cannot be reached", "Check that it runs, and the DSN's host and port."
    TLS = (
        "no trusted TLS connection could be made",
        "Check the DSN's TLS mode, its host and the certificates.",
    )
    LOGIN = "the server refused the login", "Check the DSN's user and password, and where it may log in from."
    NO_DATABASE = "the server has no such database", "Check the source's database name."
    PRIVILEGES = "the user lacks a privilege", "Let it connect to the database and read the catalogs."
    CONNECT_TIMEOUT = (
        "connecting timed out",
        "Check the DSN's host and port, or increase connect_timeout_seconds.",
    )
    QUERY_TIMEOUT = (
        "reading the catalogs timed out",
        "Wait for any migration, or increase query_timeout_seconds.",
    )
    BUSY = "the server is not accepting new connections", "Try again."
    CONNECTION_LOST = "the connection was lost", "Try again."
    SCHEMA_CHANGED = (
        "the schema changed while it was being read",
        "Try again when the migration has finished.",
    )


class SourceError(BackstoryError):
    """A source could not be read."""

    @classmethod
    def from_reason(cls, reason: FailureReason) -> SourceError:
        return cls(*reason.value)


def create_table_evidence(source: DatabaseSource, namespace: str, name: str) -> TableEvidence:
    return TableEvidence(
        version=EVIDENCE_VERSION,
        object_ref=build_table_ref(source.source_id, namespace, name),
        engine=source.engine,
        source_id=source.source_id,
        database=source.database or source.path,
        namespace=namespace,
        name=name,
        kind="base_table",
        columns=[],
        unique_constraints=[],
        foreign_keys=[],
        checks=[],
        indexes=[],
    )


def open_socket(address: str | tuple[str, int], timeout_seconds: int) -> socket.socket:
    """Connect to a Unix socket's path, or to a host and port."""
    try:
        if isinstance(address, tuple):
            return socket.create_connection(address, timeout_seconds)
        if not hasattr(socket, "AF_UNIX"):
            raise SourceError("this system has no Unix sockets", "Use a host and port in the DSN.")
        with socket.socket(socket.AF_UNIX) as unix_socket:
            unix_socket.settimeout(timeout_seconds)
            unix_socket.connect(address)
            return unix_socket.dup()
    except TimeoutError:
        raise SourceError.from_reason(FailureReason.CONNECT_TIMEOUT) from None
    except OSError, ValueError:
        raise SourceError.from_reason(FailureReason.UNREACHABLE) from None


@contextmanager
def socket_timeout(descriptor: int, timeout_seconds: float, reason: FailureReason) -> Iterator[None]:
    """Shut the socket down after `timeout_seconds`. Server-side timeouts fail if the server hangs."""
    expired = Event()
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:

        def shut_down() -> None:
            expired.set()
            with suppress(OSError):
                duplicate.shutdown(socket.SHUT_RDWR)

        timer = Timer(timeout_seconds, shut_down)
        timer.start()
        try:
            yield
        except Exception:
            if expired.is_set():
                raise SourceError.from_reason(reason) from None
            raise
        finally:
            timer.cancel()
            timer.join()

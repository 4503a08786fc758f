"""PostgreSQL 12 and later, through psycopg."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from select import select

import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from backstory.index.database.engines.pg_catalog import (
    PgCatalogReader,
    PgDialect,
    RowHandlers,
    translate_sqlstate,
)
from backstory.index.database.engines.pg_properties import get_property_queries
from backstory.index.database.engines.pg_queries import BEGIN
from backstory.index.database.engines.protocol import (
    FailureReason,
    Rows,
    SchemaCatalog,
    SourceError,
    socket_timeout,
)
from backstory.index.database.model import Partition, normalize_text
from backstory.index.database.sources import DatabaseSource

_MIN_SERVER_VERSION = 120000
_DIALECT = PgDialect(
    origin="CASE WHEN a.attgenerated <> '' THEN 'g' ELSE a.attidentity END",
    visible="NULL",
)
_PARTITION_PARENTS_QUERY = """
SELECT p.partrelid, p.partstrat::text, pg_catalog.pg_get_partkeydef(p.partrelid)
FROM pg_catalog.pg_partitioned_table p WHERE p.partrelid {tables}"""
_PARTITION_CHILDREN_QUERY = """
SELECT c.oid, i.inhparent, pg_catalog.pg_get_expr(c.relpartbound, 0, true)
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_inherits i ON i.inhrelid = c.oid
WHERE c.relpartbound IS NOT NULL"""
_METHODS = {"h": "hash", "l": "list", "r": "range"}
# libpq reports a failed connection with a message only, without an error code.
_CONNECT_FAILURES = {
    r"timeout expired|timed out": FailureReason.CONNECT_TIMEOUT,
    r"authentication failed|no password supplied|pg_hba": FailureReason.LOGIN,
    r"role .* (not exist|not permitted)": FailureReason.LOGIN,
    r"database .* does not exist": FailureReason.NO_DATABASE,
    r"permission denied for database": FailureReason.PRIVILEGES,
    r"too many|starting up|shutting down|slots are reserved": FailureReason.BUSY,
    r"SSL|certificate": FailureReason.TLS,
    r"server closed the connection": FailureReason.CONNECTION_LOST,
    r"FATAL": FailureReason.LOGIN,
}


def read_catalog(source: DatabaseSource, location: str) -> SchemaCatalog:
    timeout_seconds = source.query_timeout_seconds
    with closing(_open_connection(source, location)) as connection:
        if connection.info.server_version < _MIN_SERVER_VERSION:
            raise SourceError("the server is older than PostgreSQL 12", "Point the DSN at a newer one.")
        with socket_timeout(connection.fileno(), timeout_seconds + 1, FailureReason.QUERY_TIMEOUT):
            try:
                connection.execute(f"{BEGIN.format(timeout_seconds)}; SET LOCAL jit = off")
                reader = PgCatalogReader(partial(_run_batch, connection), source, _DIALECT)
                version = connection.info.parameter_status("server_version") or ""
                catalog = reader.read(version, _get_handlers(reader, connection.info.server_version))
                connection.execute("ROLLBACK")
            except psycopg.Error as error:
                raise translate_sqlstate(error.sqlstate or "08") from None
    return catalog


def _open_connection(source: DatabaseSource, dsn: str) -> psycopg.Connection:
    try:
        if conninfo_to_dict(dsn).get("dbname", source.database) != source.database:
            raise SourceError.from_reason(FailureReason.OTHER_DATABASE)
        timeout_seconds = source.connect_timeout_seconds
        dsn = make_conninfo(
            dsn, dbname=source.database, connect_timeout=timeout_seconds, client_encoding="UTF8"
        )
        return psycopg.connect(dsn, autocommit=True, fallback_application_name="backstory")
    except psycopg.OperationalError as error:
        reasons = (reason for pattern, reason in _CONNECT_FAILURES.items() if re.search(pattern, str(error)))
        raise SourceError.from_reason(next(reasons, FailureReason.UNREACHABLE)) from None
    except psycopg.Error, ValueError:
        raise SourceError.from_reason(FailureReason.INVALID_DSN) from None


def _run_batch(connection: psycopg.Connection, statements: list[str]) -> Iterator[Rows]:
    """Send all `statements` and yield each result on arrival. A cursor would wait for the last one."""
    pg_connection = connection.pgconn
    pg_connection.send_query(";".join(statements).encode())
    while True:
        while (unsent := pg_connection.flush()) or pg_connection.is_busy():
            select([pg_connection.socket], [pg_connection.socket] * unsent, [])
            pg_connection.consume_input()
        if (result := pg_connection.get_result()) is None:
            return
        if result.status != psycopg.pq.ExecStatus.TUPLES_OK:
            raise psycopg.errors.error_from_result(result)
        loader = Transformer(connection)
        loader.set_pgresult(result)
        yield loader.load_rows(0, result.ntuples, tuple)


def _get_handlers(reader: PgCatalogReader, server_version: int) -> RowHandlers:
    return {
        **{
            sql: partial(reader.add_members, kind)
            for sql, kind in get_property_queries(server_version).items()
        },
        _PARTITION_PARENTS_QUERY: partial(_add_partition_parents, reader),
        _PARTITION_CHILDREN_QUERY: partial(_add_partition_children, reader),
    }


def _add_partition_parents(reader: PgCatalogReader, rows: Rows) -> None:
    for oid, strategy, key in rows:
        reader.tables[oid].partition = Partition(True, _METHODS[strategy], normalize_text(key))


def _add_partition_children(reader: PgCatalogReader, rows: Rows) -> None:
    for child_oid, parent_oid, bound in rows:
        if child := reader.tables.get(child_oid):
            child.partition = child.partition or Partition(False)
            child.partition.parent_object, child.partition.bound = (
                reader.get_ref(parent_oid),
                normalize_text(bound),
            )
        if (parent := reader.tables.get(parent_oid)) and parent.partition:
            parent.partition.child_objects.append(reader.get_ref(child_oid))

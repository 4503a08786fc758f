"""openGauss 6.0.5, through py-opengauss. Only plain row-store tables are understood."""

import os
import shlex
import socket
import ssl
from functools import partial
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec
from py_opengauss import driver, exceptions
from py_opengauss.python.socket import SocketFactory

from backstory.index.database.engines import pg_catalog
from backstory.index.database.engines.pg_queries import BEGIN
from backstory.index.database.engines.protocol import (
    FailureReason,
    Query,
    Rows,
    SchemaCatalog,
    SourceError,
    open_socket,
    socket_timeout,
)
from backstory.index.database.sources import DatabaseSource

_SUPPORTED_VERSION = "6.0.5"
_SYSTEM_NAMESPACES = """cstore pkg_service dbe_perf snapshot blockchain db4ai dbe_pldebugger dbe_pldeveloper
    sqladvisor coverage dbe_sql_util"""
_DIALECT = pg_catalog.PgDialect(
    origin="(SELECT 'g'::text FROM pg_catalog.pg_attrdef d "
    "WHERE d.adrelid = a.attrelid AND d.adnum = a.attnum AND d.adgencol = 's')",
    visible="COALESCE(i.indisvisible, true)",
    system_namespaces=frozenset(_SYSTEM_NAMESPACES.split()),
)
_UNSUPPORTED = {
    "is a view": "c.relkind IN ('v', 'm')",
    "is a foreign or MOT table": "c.relkind = 'f'",
    "is partitioned": "c.relkind <> 'r' OR c.parttype <> 'n'",
    "is temporary or unlogged": "c.relpersistence <> 'p'",
    "uses inheritance": "EXISTS (SELECT 1 FROM pg_catalog.pg_inherits i "
    "WHERE c.oid IN (i.inhrelid, i.inhparent))",
    "is a column-store table": "pg_catalog.array_to_string(c.reloptions, ',') ~* 'orientation=(?!row)'",
    "is a ustore table": "pg_catalog.array_to_string(c.reloptions, ',') ~* 'storage_type=ustore'",
    "is a blockchain table": "n.nspblockchain",
    "has a deferrable or unvalidated constraint": "EXISTS (SELECT 1 FROM pg_catalog.pg_constraint k "
    "WHERE k.conrelid = c.oid AND (k.condeferrable OR NOT k.convalidated))",
}
_UNSUPPORTED_FEATURES_QUERY = f"""
SELECT c.oid, {", ".join(f"({test})" for test in _UNSUPPORTED.values())}
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid {{relations}} ORDER BY 1"""


class _OpenGaussDsn(msgspec.Struct, forbid_unknown_fields=True):
    host: str
    port: int
    dbname: str
    user: str
    password: str
    sslmode: str
    sslrootcert: str | None = None
    sslcert: str | None = None
    sslkey: str | None = None
    connect_timeout: str = ""
    application_name: str = ""


class _VerifyingSocketFactory(SocketFactory):  # type: ignore[misc]
    """Supplies our socket to the driver, whose own TLS verifies neither certificate nor host name."""

    def __init__(self, server_socket: socket.socket, address: _OpenGaussDsn) -> None:
        super().__init__(None, None)
        self.server_socket = server_socket
        self.address = address

    def __call__(self, timeout: float | None = None) -> socket.socket:
        self.server_socket.settimeout(None)
        return self.server_socket

    def secure(self, plain: socket.socket) -> ssl.SSLSocket:
        context = ssl.create_default_context(cafile=self.address.sslrootcert)  # TLS 1.2 or later
        if self.address.sslcert:
            context.load_cert_chain(self.address.sslcert, self.address.sslkey)
        return context.wrap_socket(plain, server_hostname=self.address.host)


def read_catalog(source: DatabaseSource, location: str) -> SchemaCatalog:
    address = _parse_dsn(location)
    if address.dbname != source.database:
        raise SourceError.from_reason(FailureReason.OTHER_DATABASE)
    is_unix_socket = address.host.startswith("/")
    target = f"{address.host}/.s.PGSQL.{address.port}" if is_unix_socket else (address.host, address.port)
    with (
        open_socket(target, source.connect_timeout_seconds) as server_socket,
        server_socket.dup() as timeout_socket,
    ):
        with socket_timeout(
            timeout_socket.fileno(), source.connect_timeout_seconds, FailureReason.CONNECT_TIMEOUT
        ):
            connection = _log_in(server_socket, address)
        try:
            with socket_timeout(
                timeout_socket.fileno(), source.query_timeout_seconds + 1, FailureReason.QUERY_TIMEOUT
            ):
                return _read_catalog(connection, source)
        except exceptions.Error as error:
            raise pg_catalog.translate_sqlstate(error.code or "08") from None
        finally:
            connection.pq.socket.close()


def _parse_dsn(dsn: str) -> _OpenGaussDsn:
    """Parse `dsn`. `PG*` variables and password files are ignored."""
    try:
        address = msgspec.convert(_parse_dsn_fields(dsn), _OpenGaussDsn, strict=False)
    except ValueError, msgspec.ValidationError:
        raise SourceError(
            "its DSN cannot be read",
            "It must state host, port, dbname, user, password and sslmode, and may add sslrootcert, sslcert "
            "and sslkey.",
        ) from None
    if address.sslmode != "verify-full" and not (address.sslmode == "disable" and _is_local(address.host)):
        raise SourceError(
            "its DSN needs sslmode=verify-full",
            "The only other mode is disable, on a Unix socket or a numeric loopback address.",
        )
    if not all(
        os.path.isabs(path) for path in (address.sslrootcert, address.sslcert, address.sslkey) if path
    ):
        raise SourceError("its DSN names a certificate by a relative path", "Give the absolute path.")
    return address


def _parse_dsn_fields(dsn: str) -> dict[str, str]:
    if not dsn.startswith(("opengauss://", "postgres://", "postgresql://")):
        fields = dict(word.split("=", 1) for word in shlex.split(dsn))
    else:
        url = urlsplit(dsn)
        url_fields = {
            "host": url.hostname,
            "user": url.username,
            "password": url.password,
            "dbname": url.path[1:],
        }
        fields = {key: unquote(value or "") for key, value in url_fields.items()} | {
            "port": str(url.port or "")
        }
        fields |= parse_qsl(url.query)
    return {key: value for key, value in fields.items() if value}


def _is_local(host: str) -> bool:
    try:
        return host.startswith("/") or ip_address(host).is_loopback
    except ValueError:
        return False


def _log_in(server_socket: socket.socket, address: _OpenGaussDsn) -> Any:
    connector = driver.default.host(
        host=address.host,
        port=address.port,
        database=address.dbname,
        user=address.user,
        password=address.password,
        sslmode="disable" if address.sslmode == "disable" else "require",
        settings={"client_encoding": "UTF8"},
    )
    connector.socket_factory_sequence = lambda: [_VerifyingSocketFactory(server_socket, address)]
    connection = connector()
    try:
        connection.connect()
    except Exception:  # the driver also raises plain ones, for a login method that it does not know
        attempts = getattr(connection, "failures", ())
        code = str(attempts[0].error.code) if attempts else ""
        if attempts and address.sslmode != "disable" and not isinstance(attempts[0].socket, ssl.SSLSocket):
            raise SourceError.from_reason(FailureReason.TLS) from None
        raise (
            pg_catalog.translate_sqlstate(code)
            if code[:1].isdigit()
            else SourceError.from_reason(FailureReason.LOGIN)
        ) from None
    return connection


def _read_catalog(connection: Any, source: DatabaseSource) -> SchemaCatalog:
    def query(sql: str) -> Rows:
        return list(connection.prepare(sql)())

    connection.execute(BEGIN.format(source.query_timeout_seconds))
    _check_server(query)
    reader = pg_catalog.PgCatalogReader(partial(map, query), source, _DIALECT)
    catalog = reader.read(_SUPPORTED_VERSION, {_UNSUPPORTED_FEATURES_QUERY: partial(_check_tables, reader)})
    connection.execute("ROLLBACK")
    return catalog


def _check_server(query: Query) -> None:
    fix = f"Use openGauss {_SUPPORTED_VERSION}, centralised, with a database in A or PG mode."
    try:
        [(product, version, deployment, mode)] = query(
            "SELECT pg_catalog.version(), pg_catalog.opengauss_version(), pg_catalog.gs_deployment(), "
            "d.datcompatibility::text FROM pg_catalog.pg_database d "
            "WHERE d.datname = pg_catalog.current_database()"
        )
    except exceptions.UndefinedFunctionError:
        raise SourceError("the server is not openGauss", "Declare the source with its own engine.") from None
    if "mogdb" in product.lower() or "gaussdb" in product.lower():
        raise SourceError("the server is MogDB or GaussDB", fix)
    if (version, deployment) != (_SUPPORTED_VERSION, "OpenSourceCentralized") or mode not in ("A", "PG"):
        raise SourceError(f"the server is openGauss {version}, {deployment}, in {mode} mode", fix)


def _check_tables(reader: pg_catalog.PgCatalogReader, rows: Rows) -> None:
    for oid, *flags in rows:
        for reason, is_set in zip(_UNSUPPORTED, flags, strict=True):
            if is_set:
                cause = f"{reader.relations[oid].name!r} {reason}, which is not supported on openGauss"
                raise SourceError(cause, "Add it to the source's exclude_tables.")

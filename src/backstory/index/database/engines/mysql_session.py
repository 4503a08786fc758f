"""A read-only session on MySQL or MariaDB, through PyMySQL."""

import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pymysql

from backstory.index.database.engines.protocol import (
    FailureReason,
    Query,
    Rows,
    SourceError,
    open_socket,
    socket_timeout,
)
from backstory.index.database.sources import DatabaseSource

_DEFAULT_PORT = 3306
# The form that Go programs take: user:password@tcp(host:port)/database?options
_GO_DSN = re.compile(r"(?:([^:]*)(?::(.*))?@)?(?:(tcp|unix)\(([^()]*)\))?/([^/?]*)(?:\?(.*))?", re.DOTALL)
_TLS_MODES = {
    **dict.fromkeys(("disabled", "disable", "false"), "off"),
    **dict.fromkeys(("preferred", "prefer"), "preferred"),
    **dict.fromkeys(("required", "require", "skip-verify"), "required"),
    "verify-ca": "verify-ca",
    **dict.fromkeys(("verify-identity", "verify-full", "true"), "verify-identity"),
}
_FAILURES_BY_CODE = {
    **dict.fromkeys((1045, 1130, 1698, 1862, 3118, 4151), FailureReason.LOGIN),
    **dict.fromkeys((1044, 1142, 1143, 1227), FailureReason.PRIVILEGES),
    **dict.fromkeys((1205, 1969, 3024), FailureReason.QUERY_TIMEOUT),
    **dict.fromkeys((0, 1053, 1317, 1927, 2003, 2006, 2013), FailureReason.CONNECTION_LOST),
    **dict.fromkeys((2026, 3159), FailureReason.TLS),
    **dict.fromkeys((1040, 1203, 1226), FailureReason.BUSY),
    1049: FailureReason.NO_DATABASE,
}


class _MysqlDsn(NamedTuple):
    target: str | tuple[str, int]
    user: str
    password: str
    database: str
    options: dict[str, str]


@contextmanager
def open_session(source: DatabaseSource, dsn: str) -> Iterator[Query]:
    address = _parse_dsn(dsn)
    if address.database not in ("", source.database):
        raise SourceError.from_reason(FailureReason.OTHER_DATABASE)
    connection = _build_connection(source, address)

    def query(sql: str) -> Rows:
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return cursor.fetchall()

    with (
        open_socket(address.target, source.connect_timeout_seconds) as server_socket,
        server_socket.dup() as timeout_socket,
    ):
        try:
            with socket_timeout(
                timeout_socket.fileno(), source.connect_timeout_seconds, FailureReason.CONNECT_TIMEOUT
            ):
                connection.connect(server_socket)
            with (
                closing(connection),
                socket_timeout(
                    timeout_socket.fileno(), source.query_timeout_seconds, FailureReason.QUERY_TIMEOUT
                ),
            ):
                query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                query("START TRANSACTION READ ONLY")
                yield query
                query("ROLLBACK")
        except pymysql.Error as error:
            raise _translate_error(error) from None
        except RuntimeError:  # the login method needs a package that PyMySQL only suggests
            cause = "its login method needs a package that is not installed"
            raise SourceError(cause, f"Install Backstory with the extra [{source.engine}].") from None


def _parse_dsn(dsn: str) -> _MysqlDsn:
    try:
        if re.match(r"(mysql|mariadb)(\+\w+)?://", dsn) and "@tcp(" not in dsn:
            url = urlsplit(dsn)
            options = _parse_options(url.query)
            if "@" in url.path + url.query + url.fragment:  # the password was not percent-encoded
                raise ValueError
            socket_path = options.get("unix-socket") or options.get("socket")
            user, password, database = (
                unquote(part or "") for part in (url.username, url.password, url.path[1:])
            )
            return _MysqlDsn(
                socket_path or (url.hostname or "localhost", url.port or _DEFAULT_PORT),
                user,
                password,
                database,
                options,
            )
        if not (match := _GO_DSN.fullmatch(dsn.removeprefix("mysql://"))) or (match[2] or "").startswith(
            "//"
        ):
            raise ValueError
        user, password, network, location, database, query_string = match.groups("")
        url = urlsplit(f"//{location}")
        target = location if network == "unix" else (url.hostname or "127.0.0.1", url.port or _DEFAULT_PORT)
        return _MysqlDsn(target, user, password, unquote(database), _parse_options(query_string))
    except ValueError:
        raise SourceError.from_reason(FailureReason.INVALID_DSN) from None


def _parse_options(query: str) -> dict[str, str]:
    return {
        key.lower().replace("_", "-").replace("sslmode", "ssl-mode"): value for key, value in parse_qsl(query)
    }


def _build_connection(
    source: DatabaseSource, address: _MysqlDsn
) -> pymysql.Connection[pymysql.cursors.Cursor]:
    mode = _get_tls_mode(address.options)
    return pymysql.Connection(
        host=address.target[0] if isinstance(address.target, tuple) else None,
        user=address.user,
        password=address.password.encode(errors="surrogateescape"),  # as text it would be sent in Latin-1
        database=source.database,
        charset="utf8mb4",
        ssl_disabled=mode == "off",
        ssl=None if mode in ("off", "preferred") else _build_tls_context(mode, address.options),
        defer_connect=True,
    )


def _get_tls_mode(options: dict[str, str]) -> str:
    default = (
        "verify-identity" if "ssl-ca" in options else "required" if "ssl-cert" in options else "preferred"
    )
    requested_mode = options.get("ssl-mode") or options.get("tls") or options.get("ssl") or default
    mode = _TLS_MODES.get(requested_mode.lower().replace("_", "-"))
    # Ignoring a TLS option would make the connection less secure than requested.
    known_options = {"ssl-mode", "tls", "ssl", "ssl-ca", "ssl-cert", "ssl-key"}
    if mode is None or any("ssl" in key or "tls" in key for key in options.keys() - known_options):
        raise SourceError("its DSN has an unknown TLS option", "Use ssl-mode, ssl-ca, ssl-cert and ssl-key.")
    return mode


def _build_tls_context(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ssl-ca"))
        if "ssl-cert" in options:
            context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
    except OSError:
        raise SourceError.from_reason(FailureReason.TLS) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # the certificates that MySQL makes would fail it
    context.check_hostname = mode == "verify-identity"
    if mode == "required" and "ssl-ca" not in options:
        context.verify_mode = ssl.CERT_NONE
    return context


def _translate_error(error: pymysql.Error) -> SourceError:
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return SourceError.from_reason(FailureReason.TLS)
    code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
    if reason := _FAILURES_BY_CODE.get(code):
        return SourceError.from_reason(reason)
    return SourceError(f"the server answered with error {code}", "See the server's error reference.")

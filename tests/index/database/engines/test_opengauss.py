"""No openGauss server is packaged, so these tests use PostgreSQL behind a proxy with openGauss's login."""

import hmac
import os
import shutil
import socket
import ssl
import struct
import subprocess
from hashlib import pbkdf2_hmac, sha256
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.index.database import proxy
from tests.index.database.servers import PASSWORD
from tests.index.database.support import (
    DSN_VARIABLE,
    declare_source,
    index_by_name,
    load_details,
    snapshot_tables,
)
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("repo", "driver")

TLS_REQUEST, PROTOCOL = 80877103, 196659
# PostgreSQL reads `row.name` as `name(row)`, so functions supply the columns that only openGauss has.
SHIMS = {
    "opengauss_version() RETURNS text": "'6.0.5'",
    "gs_deployment() RETURNS text": "'OpenSourceCentralized'",
    "datcompatibility(pg_database) RETURNS name": "'A'::name",
    "parttype(pg_class) RETURNS text": "CASE $1.relname WHEN 'split' THEN 'p' ELSE 'n' END",
    "nspblockchain(pg_namespace) RETURNS bool": "$1.nspname = 'ledger'",
    "indisvisible(pg_index) RETURNS bool": "true",
    "adgencol(pg_attrdef) RETURNS text": "attgenerated::text FROM pg_attribute "
    "WHERE attrelid = $1.adrelid AND attnum = $1.adnum",
}


@pytest.fixture
def driver(require):
    require(find_spec("py_opengauss"), "py-opengauss")


class FakeOpenGauss:
    def __init__(self, postgres, sql: str = "", shims: dict[str, str] | None = None) -> None:
        shim = "CREATE FUNCTION pg_catalog.{} LANGUAGE sql AS $$ SELECT {} $$;"
        self.postgres = postgres
        self.database = postgres.create_database(
            "".join(shim.format(*item) for item in (shims or SHIMS).items()) + sql
        )
        self.tls: ssl.SSLContext | None = None
        self.disconnect_marker: bytes | None = None
        declare_source("--engine", "opengauss", "--database-name", self.database)

    def read(self, function=snapshot_tables, **fields):
        with proxy.serve_once(self.serve) as port:
            dsn = {"host": "127.0.0.1", "port": port, "dbname": self.database, "user": "reader"}
            dsn |= {"password": PASSWORD, "sslmode": "disable"} | fields
            os.environ[DSN_VARIABLE] = " ".join(f"{key}='{value}'" for key, value in dsn.items())
            return function()

    def get_error(self, **fields) -> str:
        return self.read(lambda: run_cli("database", "snapshot", exit_code=2).stderr, **fields)

    def serve(self, client: socket.socket) -> None:
        startup = client.recv(4096)
        if startup[4:] == struct.pack("!i", TLS_REQUEST):
            client.sendall(b"S" if self.tls else b"N")
            if not self.tls:
                return
            client = self.tls.wrap_socket(client, server_side=True)
            startup = client.recv(4096)
        assert startup[4:8] == struct.pack("!i", PROTOCOL)
        with client, socket.socket(socket.AF_UNIX) as server:
            if not authenticate_client(client):
                client.sendall(encode_message(b"E", b"SFATAL\0C28P01\0MInvalid username/password\0\0"))
                return
            server.connect(f"{self.postgres.directory}/.s.PGSQL.{self.postgres.port}")
            server.sendall(startup[:4] + struct.pack("!hh", 3, 0) + startup[8:])
            proxy.forward_traffic(client, server, self.disconnect_marker)


def encode_message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!i", len(body) + 4) + body


def authenticate_client(client: socket.socket) -> bool:
    salt, token, rounds = os.urandom(32), os.urandom(4), 2048
    client.sendall(encode_message(b"R", struct.pack("!ii72si", 10, 2, (salt + token).hex().encode(), rounds)))
    key = hmac.digest(pbkdf2_hmac("sha1", PASSWORD.encode(), salt, rounds, 32), b"Client Key", "sha256")
    signature = hmac.digest(sha256(key).digest(), token, "sha256")
    proof = bytes(signature_byte ^ key_byte for signature_byte, key_byte in zip(signature, key, strict=True))
    return client.recv(4096) == encode_message(b"p", proof.hex().encode() + b"\0")


def create_certificate(name: str, subject: str) -> Path:
    path = Path.home() / f"{name}.pem"
    options = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -addext"
    command = ["openssl", *options.split(), f"subjectAltName={subject}", "-keyout", path, "-out", path]
    subprocess.run(command, check=True, capture_output=True)
    return path


@pytest.mark.parametrize(
    ("dsn", "complaint"),
    [
        ("opengauss://u:p@127.0.0.1:{}/shop", "must state"),
        ("opengauss://u@127.0.0.1:{}/shop?sslmode=disable", "must state"),
        ("host=127.0.0.1 port={} user=u password=p sslmode=disable", "must state"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=disable&passfile=x", "must state"),
        ("opengauss://u:p@localhost:{}/shop?sslmode=disable", "needs sslmode=verify-full"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=prefer", "needs sslmode=verify-full"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=require", "needs sslmode=verify-full"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=verify-ca", "needs sslmode=verify-full"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=verify-full&sslrootcert=ca.pem", "relative path"),
        ("opengauss://u:p@127.0.0.1:{}/other?sslmode=disable", "another database"),
        ("opengauss://u:p@127.0.0.1:{}/shop?sslmode=disable", "cannot be reached"),
    ],
)
def test_snapshot_rejects_invalid_dsn(dsn, complaint, monkeypatch):
    declare_source("--engine", "opengauss", "--database-name", "shop")
    for name, value in {"PGPASSWORD": "p", "PGSSLMODE": "disable", "PGDATABASE": "shop"}.items():
        monkeypatch.setenv(name, value)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(DSN_VARIABLE, dsn.format(closed.getsockname()[1]))
        assert complaint in run_cli("database", "snapshot", exit_code=2).stderr


@pytest.mark.slow
def test_snapshot_reads_tables_after_sha256_login(postgres):
    fake_server = FakeOpenGauss(
        postgres,
        """CREATE TABLE "订单" (id serial, n int CHECK (n > 0), twice int GENERATED ALWAYS AS (n * 2) STORED,
            PRIMARY KEY (n, id));
        CREATE INDEX odd ON "订单" (abs(n), id DESC) WHERE n > 1; COMMENT ON TABLE "订单" IS 'Orders';
        CREATE SCHEMA dbe_perf; CREATE TABLE dbe_perf.own (id int)""",
    )
    declare_source(
        "--engine", "opengauss", "--database-name", fake_server.database, "--include-namespace", "*"
    )

    [table] = fake_server.read().values()

    assert (table["engine"], table["name"], table["primary_key"]["columns"]) == (
        "opengauss",
        "订单",
        ["n", "id"],
    )
    assert (table["columns"][0]["serial"], table["columns"][2]["generation_expression"]) == (True, "(n * 2)")
    assert index_by_name(table["indexes"])["odd"] == {
        "name": "odd",
        "unique": False,
        "visible": True,
        "method": "btree",
        "elements": [
            {"position": 1, "expression": "abs(n)"},
            {"position": 2, "column": "id", "descending": True},
        ],
        "predicate": "n > 1",
    }
    assert load_details()["comment", "订单"]["text"] == "Orders"
    assert "refused the login" in fake_server.get_error(password="wrong")
    fake_server.disconnect_marker = b"pg_trigger"
    assert "connection was lost" in fake_server.get_error()


@pytest.mark.slow
def test_verify_full_checks_certificate_and_host_name(postgres, require):
    require(shutil.which("openssl"), "openssl")
    fake_server = FakeOpenGauss(postgres, "CREATE TABLE t (id int)")
    valid_certificate, wrong_host_certificate = (
        create_certificate("right", "IP:127.0.0.1"),
        create_certificate("misnamed", "DNS:db.invalid"),
    )
    assert "TLS" in fake_server.get_error(sslmode="verify-full", sslrootcert=valid_certificate)

    fake_server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    fake_server.tls.load_cert_chain(valid_certificate)
    assert list(fake_server.read(sslmode="verify-full", sslrootcert=valid_certificate)) == ["t"]
    assert "refused the login" in fake_server.get_error(
        sslmode="verify-full", sslrootcert=valid_certificate, password="wrong"
    )
    assert "TLS" in fake_server.get_error(sslmode="verify-full")

    fake_server.tls.load_cert_chain(wrong_host_certificate)
    assert "TLS" in fake_server.get_error(sslmode="verify-full", sslrootcert=wrong_host_certificate)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shims", "complaint"),
    [
        (SHIMS | {"opengauss_version() RETURNS text": "'5.0.1'"}, "is openGauss 5.0.1"),
        (SHIMS | {"gs_deployment() RETURNS text": "'Distribute'"}, "Distribute"),
        (SHIMS | {"datcompatibility(pg_database) RETURNS name": "'B'::name"}, "in B mode"),
        ({"unrelated() RETURNS int": "1"}, "not openGauss"),
    ],
)
def test_snapshot_rejects_unsupported_server(postgres, shims, complaint):
    assert complaint in FakeOpenGauss(postgres, shims=shims).get_error()


@pytest.mark.slow
def test_snapshot_rejects_unsupported_tables(postgres):
    reasons = {
        "seen": "is a view",
        "split": "is partitioned",
        "quick": "is temporary or unlogged",
        "heir": "uses inheritance",
        "late": "has a deferrable",
        "columns": "is a column-store table",
        "undo": "is a ustore table",
        "chain": "is a blockchain table",
    }
    fake_server = FakeOpenGauss(
        postgres,
        """CREATE TABLE plain (id int); CREATE VIEW seen AS SELECT 1; CREATE TABLE split (id int);
        CREATE UNLOGGED TABLE quick (id int); CREATE TABLE base (); CREATE TABLE heir () INHERITS (base);
        CREATE TABLE late (id int UNIQUE DEFERRABLE); CREATE TABLE columns (); CREATE TABLE undo ();
        CREATE SCHEMA ledger AUTHORIZATION reader; CREATE TABLE ledger.chain ();
        UPDATE pg_class SET reloptions = CASE relname WHEN 'columns' THEN '{orientation=column}'::text[]
            WHEN 'undo' THEN '{orientation=row,storage_type=USTORE}' ELSE '{orientation=row}' END
        WHERE relname IN ('plain', 'columns', 'undo')""",
    )
    source = (
        "--engine",
        "opengauss",
        "--database-name",
        fake_server.database,
        "--include-namespace",
        "ledger",
    )
    for name, reason in reasons.items():
        declare_source(*source, "--include-table", name)
        assert f"'{name}' {reason}" in fake_server.get_error()
    declare_source(*source, "--include-table", "plain")
    assert list(fake_server.read()) == ["plain"]

"""Behaviour that is common to all server engines."""

import json
import os
import re
import socket
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.index.database import proxy
from tests.index.database.servers import PASSWORD
from tests.index.database.support import (
    DSN_VARIABLE,
    EVIDENCE_DIRECTORY,
    accept_schema,
    declare_source,
    index_by_name,
    read_all_files,
    snapshot_tables,
    use_server,
)
from tests.support import run_cli

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("repo")]

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, note varchar(40))"


def adapt_quotes(server, sql: str) -> str:
    return sql if server.engine == "postgresql" else sql.replace('"', "`")


def disable_tls(server, dsn: str) -> str:
    return f"{dsn}?sslmode=disable" + "&gssencmode=disable" * (server.engine == "postgresql")


def get_snapshot_error(dsn: str) -> str:
    """Assert that a snapshot with `dsn` fails without changing or leaking anything. Return stderr."""
    before = (EVIDENCE_DIRECTORY / "snapshot.json").read_bytes()
    os.environ[DSN_VARIABLE] = dsn
    run = run_cli("database", "snapshot", "--json", exit_code=2)
    assert (EVIDENCE_DIRECTORY / "snapshot.json").read_bytes() == before
    assert not re.search(f"{PASSWORD[-12:]}|127.0.0.1|reader", run.stdout + run.stderr)
    return run.stderr


def test_snapshot_reads_quoted_names_and_composite_keys(server):
    sql = """
        CREATE TABLE "Order Lines" ("B" int, "a" int, "größe" int, PRIMARY KEY ("B", "a"),
            CONSTRAINT "One Size" UNIQUE ("größe", "a"));
        CREATE TABLE "order lines" (other int);
        CREATE TABLE "订单/it's 100%" (x int, "数量" int, CONSTRAINT "到" FOREIGN KEY ("数量", x)
            REFERENCES "Order Lines" ("B", "a") ON UPDATE CASCADE ON DELETE SET NULL)"""
    database = use_server(server, adapt_quotes(server, sql))
    base = f"database://primary/{'public' if server.engine == 'postgresql' else database}"

    tables = snapshot_tables()

    assert [column["name"] for column in tables["Order Lines"]["columns"]] == ["B", "a", "größe"]
    assert [column["name"] for column in tables["order lines"]["columns"]] == ["other"]
    assert tables["Order Lines"]["primary_key"]["columns"] == ["B", "a"]
    assert tables["Order Lines"]["unique_constraints"] == [{"name": "One Size", "columns": ["größe", "a"]}]
    assert tables["order lines"]["indexes"] == []
    assert tables["订单/it's 100%"]["object_ref"] == f"{base}/%E8%AE%A2%E5%8D%95%2Fit%27s%20100%25"
    assert tables["订单/it's 100%"]["foreign_keys"] == [
        {
            "name": "到",
            "columns": ["数量", "x"],
            "referenced_object": f"{base}/Order%20Lines",
            "referenced_columns": ["B", "a"],
            "update_action": "cascade",
            "delete_action": "set null",
        }
    ]


def test_verify_fails_after_migration_until_accepted(server):
    database = use_server(server, f"{ORDERS}; CREATE TABLE old (id int)")
    accept_schema()
    server.execute("INSERT INTO orders VALUES (1, 'a row')", database)
    run_cli("database", "verify")

    server.execute(
        "ALTER TABLE orders ADD total bigint; DROP TABLE old; CREATE TABLE fresh (id int)", database
    )

    report = run_cli("database", "verify", "--json", exit_code=1).json
    assert report["summary"] == {"unchanged": 0, "new": 1, "changed": 1, "removed": 1}
    assert report["items"][2]["changed_components"] == ["columns"]
    assert "+ total bigint" in accept_schema().stdout
    run_cli("database", "verify")


def test_snapshot_reads_only_catalogs_with_constant_query_count(server, home):
    logs = []
    for size in (1, 12):
        table_template = "; CREATE TABLE t{} (o int CHECK (o > 0), FOREIGN KEY (o) REFERENCES orders (id))"
        sql = (
            ORDERS
            + "".join(map(table_template.format, range(size)))
            + "; INSERT INTO orders VALUES (1, 'in-a-row')"
        )
        use_server(server, sql)
        logs.append(server.capture_statements(snapshot_tables))

    assert len(logs[0]) == len(logs[1])
    [begin] = [index for index, statement in enumerate(logs[1]) if statement.startswith("START TRANSACTION")]
    assert "READ ONLY" in logs[1][begin]
    assert {statement.split()[0] for statement in logs[1][:begin]} <= {"SET"}
    assert {statement.split()[0] for statement in logs[1][begin + 1 : -1]} <= {"SELECT", "SHOW", "SET"}
    assert logs[1][-1] == "ROLLBACK"
    sources = set(re.findall(r"(?:FROM|JOIN) (\w+)", " ".join(logs[1])))
    assert sources == {"pg_catalog" if server.engine == "postgresql" else "information_schema"}
    assert not re.search(f"in-a-row|{PASSWORD[-12:]}|127.0.0.1", read_all_files(home))


def test_snapshot_reports_empty_schema_as_present(server):
    use_server(server, "")
    assert snapshot_tables() == {}
    assert json.loads((EVIDENCE_DIRECTORY / "snapshot.json").read_bytes())["state"] == "present_empty"


def test_inspect_counts_tables_without_writing(server):
    use_server(server, f"{ORDERS}; CREATE TABLE skipped (id int)", "--exclude-table", "skip*")
    assert run_cli("database", "source", "inspect", "--json").json["visible_tables"] == 1
    assert not EVIDENCE_DIRECTORY.exists()


def test_snapshot_reads_foreign_key_to_unselected_table(server):
    sql = f"{ORDERS}; CREATE TABLE items (o int, CONSTRAINT k FOREIGN KEY (o) REFERENCES orders (id))"
    use_server(server, sql, "--include-table", "it?ms")
    [(name, table)] = snapshot_tables().items()
    assert (name, index_by_name(table["foreign_keys"])["k"]["referenced_columns"]) == ("items", ["id"])


def test_snapshot_reports_invalid_login_and_address(server):
    database = use_server(server, ORDERS)
    snapshot_tables()

    assert "refused the login" in get_snapshot_error(server.build_dsn(database, password=PASSWORD + "x"))
    assert "another database" in get_snapshot_error(server.build_dsn("other"))
    unencoded = server.build_dsn(database).replace(
        quote(PASSWORD, safe=""), PASSWORD.replace("@s", "@127.0.0.1:x")
    )
    assert "DSN" in get_snapshot_error(unencoded)
    assert "DSN cannot be read" in get_snapshot_error(
        f"redis://reader:{PASSWORD[-12:]}@127.0.0.1:{server.port}/{database}"
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "cannot be reached" in get_snapshot_error(
            server.build_dsn(database, port=closed.getsockname()[1])
        )
    declare_source("--engine", server.engine, "--database-name", "absent")
    assert re.search("no such database|lacks a privilege", get_snapshot_error(server.build_dsn("absent")))


def test_snapshot_reports_missing_privileges(server):
    database = use_server(server, f"{ORDERS}; CREATE TABLE hidden (id int)")
    snapshot_tables()
    if server.engine == "postgresql":
        server.execute("REVOKE ALL ON SCHEMA public FROM PUBLIC", database)
        assert "lacks a privilege on schema 'public'" in get_snapshot_error(server.build_dsn(database))
        server.execute(f"REVOKE CONNECT ON DATABASE {database} FROM PUBLIC")
    else:
        server.execute(
            f"GRANT SELECT ON orders TO reader; REVOKE REFERENCES ON {database}.* FROM reader", database
        )
        assert "would hide part of it" in get_snapshot_error(server.build_dsn(database))
        server.execute("REVOKE SELECT ON orders FROM reader", database)
    assert "lacks a privilege" in get_snapshot_error(server.build_dsn(database))


def test_snapshot_reports_lost_or_unresponsive_connection(server):
    database = use_server(server, ORDERS, "--connect-timeout", 2, "--query-timeout", 1)
    snapshot_tables()
    late_query_marker = b"pg_trigger" if server.engine == "postgresql" else b"TRIGGERS"
    for handler, message in [
        (proxy.build_failing_proxy(server.port, late_query_marker), "connection was lost"),
        (
            proxy.build_failing_proxy(server.port, late_query_marker, hang=True),
            "reading the catalogs timed out",
        ),
        (proxy.discard_input, "connecting timed out"),
    ]:
        with proxy.serve_once(handler) as port:
            assert message in get_snapshot_error(disable_tls(server, server.build_dsn(database, port=port)))


def test_snapshot_uses_dsn_from_credential_command(server, home):
    database = server.create_database(ORDERS)
    (home / "vault").write_text(server.build_dsn(database) + "\r\n")
    declare_source(
        "--engine", server.engine, "--database-name", database, "--credential-command", "cat vault"
    )
    assert list(snapshot_tables()) == ["orders"]
    assert "cat vault" not in read_all_files(Path())

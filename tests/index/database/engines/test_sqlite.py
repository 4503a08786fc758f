import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.index.database.engines.sqlite_ddl import parse_create_index, parse_create_table
from tests.index.database.support import (
    declare_source,
    execute_sqlite,
    index_by_name,
    load_details,
    snapshot_tables,
    use_sqlite,
)
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("repo")


def test_snapshot_reads_columns():
    use_sqlite(
        """CREATE TABLE "订单 (new)" (id INTEGER PRIMARY KEY AUTOINCREMENT, -- not CHECK (this), nor AS (that)
            "Check" VARCHAR(9) NOT NULL DEFAULT 'a, CHECK (b)', loose, price DECIMAL(8, 2) CHECK (price >= 0),
            [with tax] REAL GENERATED ALWAYS AS (CAST(price AS REAL) * 1.2) STORED, half AS (price / 2),
            CONSTRAINT "sane ""one" CHECK ("Check" IN (')', 'x')))"""
    )
    [table] = snapshot_tables().values()

    assert [list(column.values())[1:] for column in table["columns"]] == [
        ["id", "INTEGER", "integer", False, True],
        ["Check", "VARCHAR(9)", "text", False, "'a, CHECK (b)'"],
        ["loose", "", "blob", True],
        ["price", "DECIMAL(8, 2)", "numeric", True],
        ["with tax", "REAL", "real", True, "stored", "CAST(price AS REAL) * 1.2"],
        ["half", "", "blob", True, "virtual", "price / 2"],
    ]
    assert table["checks"] == [
        {"name": 'sane "one', "expression": "\"Check\" IN (')', 'x')"},
        {"name": "sqlite_check_0", "expression": "price >= 0"},
    ]


def test_snapshot_reads_keys_and_indexes():
    use_sqlite(
        """CREATE TABLE Lines (b TEXT, a TEXT, mail TEXT UNIQUE, PRIMARY KEY (a, b)) WITHOUT ROWID;
        CREATE TABLE notes (x, y, FOREIGN KEY (y, x) REFERENCES LINES ON DELETE CASCADE);
        CREATE UNIQUE INDEX live ON Lines (substr(mail, 1, 3) DESC, b) WHERE mail <> 'where'"""
    )
    tables = snapshot_tables()

    assert tables["Lines"]["primary_key"]["columns"] == ["a", "b"]
    assert [key["columns"] for key in tables["Lines"]["unique_constraints"]] == [["mail"]]
    assert index_by_name(tables["Lines"]["indexes"])["live"] == {
        "name": "live",
        "unique": True,
        "method": "btree",
        "elements": [
            {"position": 1, "expression": "substr(mail, 1, 3)", "descending": True},
            {"position": 2, "column": "b"},
        ],
        "predicate": "mail <> 'where'",
    }
    assert list(tables["notes"]["foreign_keys"][0].values()) == [
        *("sqlite_foreign_key_0", ["y", "x"], "database://primary/main/Lines", ["a", "b"]),
        *("no action", "cascade"),
    ]
    assert load_details()["table option", "Lines"]["text"] == "WITHOUT ROWID"


def test_snapshot_stores_views_triggers_and_virtual_tables_as_details():
    use_sqlite(
        """CREATE TABLE Orders (id); CREATE TABLE log (id); CREATE VIEW broken AS SELECT nope FROM orders;
        CREATE TRIGGER log AFTER INSERT ON orders BEGIN INSERT INTO log VALUES (1); END;
        CREATE VIRTUAL TABLE words USING fts5(body)"""
    )
    assert list(snapshot_tables()) == ["Orders", "log"]
    assert {
        key: [ref.split("/")[-1] for ref in detail.get("tables", [])]
        for key, detail in load_details().items()
    } == {
        ("trigger", "log"): ["Orders", "log"],
        ("view", "broken"): ["Orders"],
        ("virtual table", "words"): [],
    }


def test_snapshot_reads_schema_with_application_defined_functions():
    declare_source("--engine", "sqlite", "--path", "shop.db")
    with closing(sqlite3.connect("shop.db")) as application:
        application.create_collation("LOCALIZED", lambda left, right: 0)
        application.create_function("slug", 1, str, deterministic=True)
        application.executescript(
            """CREATE TABLE t (a TEXT COLLATE LOCALIZED UNIQUE, b AS (slug(a)),
                c AS (json_extract(a, '$.c')));
            CREATE INDEX i ON t (slug(a)); PRAGMA writable_schema = ON;
            INSERT INTO sqlite_master VALUES ('table', 'v', 'v', 0, 'CREATE VIRTUAL TABLE v USING vec0(x)')"""
        )
    assert [column["name"] for column in snapshot_tables()["t"]["columns"]] == ["a", "b", "c"]
    assert list(load_details()) == [("virtual table", "v")]


def test_snapshot_reads_wal_without_creating_files():
    use_sqlite("PRAGMA journal_mode = WAL; CREATE TABLE a (id)")
    assert list(snapshot_tables()) == ["a"]
    assert [path.name for path in Path().glob("shop.db*")] == ["shop.db"]

    with closing(sqlite3.connect("shop.db")) as application:
        application.execute("CREATE TABLE b (id)")
        assert list(snapshot_tables()) == ["a", "b"]


def test_snapshot_escapes_uri_characters_in_file_name():
    execute_sqlite("CREATE TABLE a (id)", "50% #1.db")
    declare_source("--engine", "sqlite", "--path", "50% #1.db")
    assert list(snapshot_tables()) == ["a"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(None, "does not exist"), (b"", "is empty"), (b"SQLite format 3\0" + b"\xff" * 999, "cannot read")],
    ids=["absent", "empty", "torn"],
)
def test_snapshot_rejects_invalid_file(content, complaint):
    declare_source("--engine", "sqlite", "--path", "shop.db")
    if content is not None:
        Path("shop.db").write_bytes(content)
    assert complaint in run_cli("database", "snapshot", exit_code=2).stderr
    assert Path("shop.db").exists() == (content is not None)


def test_snapshot_rejects_view_that_shadows_pragma():
    use_sqlite("CREATE TABLE a (id); CREATE VIEW pragma_table_xinfo AS SELECT 1 AS cid WHERE 0")
    assert "cannot read" in run_cli("database", "snapshot", exit_code=2).stderr


def test_snapshot_times_out_on_locked_file():
    use_sqlite("CREATE TABLE a (id)", "--connect-timeout", 1)
    with closing(sqlite3.connect("shop.db")) as migration:
        migration.execute("BEGIN EXCLUSIVE")
        assert "timed out" in run_cli("database", "snapshot", exit_code=2).stderr


@given(*[st.text("()',\"`[]-/* aé", max_size=12)] * 2)
def test_ddl_parser_ignores_syntax_in_quoted_text(name, value):
    column = '"' + name.replace('"', '""') + '"'
    condition = f"{column} <> '" + value.replace("'", "''") + "'"
    table = f"CREATE TABLE t ({column} CHECK ({condition}) /* ( */, g AS ({condition}))"
    index = f"CREATE INDEX i ON t ({condition} DESC, g) WHERE {condition}"
    execute_sqlite(f"{table}; {index}", ":memory:")

    syntax = parse_create_table(table)

    assert ([check.expression for check in syntax.checks], syntax.generation_expressions) == (
        [condition],
        {1: condition},
    )
    assert parse_create_index(index) == ([condition, "g"], condition)

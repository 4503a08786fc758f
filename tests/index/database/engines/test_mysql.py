"""MySQL and MariaDB."""

import os

import pytest

from tests.index.database.servers import PASSWORD, SERVER_NAMES
from tests.index.database.support import (
    DSN_VARIABLE,
    declare_source,
    index_by_name,
    load_details,
    snapshot_tables,
    use_server,
)
from tests.support import make_fake_token, run_cli

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("repo")]

FOREIGN_KEY_SCHEMA = """CREATE TABLE a (id int PRIMARY KEY);
    CREATE TABLE `b``s` (x int, y int, CONSTRAINT `k``1` FOREIGN KEY (x) REFERENCES a (id) ON DELETE CASCADE,
        CONSTRAINT k2 FOREIGN KEY (y) REFERENCES a (id) ON UPDATE SET NULL, z int CHECK (z < 9))"""


@pytest.fixture(params=[name for name in SERVER_NAMES if not name.startswith("postgresql")])
def server(request, start):
    return start(request.param)


def test_snapshot_reads_columns_and_indexes(server):
    use_server(
        server,
        """CREATE TABLE t (id bigint AUTO_INCREMENT PRIMARY KEY, mail varchar(80) NOT NULL DEFAULT '',
            word varchar(9) DEFAULT 'NULL', note text, at timestamp NULL DEFAULT CURRENT_TIMESTAMP,
            low varchar(80) AS (lower(mail)) STORED, size int AS (length(note)) VIRTUAL,
            KEY start (mail(10), at), FULLTEXT KEY words (note))""",
    )
    table = snapshot_tables()["t"]
    columns, indexes = index_by_name(table["columns"]), index_by_name(table["indexes"])

    assert [name for name, column in columns.items() if column.get("auto_increment")] == ["id"]
    defaults = {
        name: column["default_expression"]
        for name, column in columns.items()
        if "default_expression" in column
    }
    if server.engine == "mariadb":
        assert defaults == {"mail": "''", "word": "'NULL'", "at": "current_timestamp()"}
    else:
        assert defaults == {"mail": "", "word": "NULL", "at": "CURRENT_TIMESTAMP"}
    generated = {name: column["generated"] for name, column in columns.items() if "generated" in column}
    assert generated == {"low": "stored", "size": "virtual"}
    assert columns["low"]["generation_expression"] in ("lower(`mail`)", "lcase(`mail`)")
    assert indexes["start"] == {
        "name": "start",
        "unique": False,
        "visible": True,
        "method": "btree",
        "elements": [{"position": 1, "column": "mail", "prefix_length": 10}, {"position": 2, "column": "at"}],
    }
    assert (indexes["words"]["method"], indexes["PRIMARY"]["primary"]) == ("fulltext", True)


def test_snapshot_reads_expression_indexes(start):
    sql = "CREATE TABLE t (mail varchar(80), n int, UNIQUE KEY low ((lower(mail)), n DESC) INVISIBLE)"
    use_server(start("mysql-8.4"), sql)
    table = snapshot_tables()["t"]

    assert [column["name"] for column in table["columns"]] == ["mail", "n"]
    assert table["unique_constraints"] == []  # `n` alone is not unique
    assert table["indexes"] == [
        {
            "name": "low",
            "unique": True,
            "visible": False,
            "method": "btree",
            "elements": [
                {"position": 1, "expression": "lower(`mail`)"},
                {"position": 2, "column": "n", "descending": True},
            ],
        }
    ]


def test_snapshot_reads_check_constraints(server):
    use_server(server, "CREATE TABLE t (n int, CONSTRAINT up CHECK (n > 0)); CREATE TABLE u (n int)")
    tables = snapshot_tables()
    expected = {"mysql-5.7": [], "mariadb": ["`n` > 0"]}.get(server.name, ["(`n` > 0)"])
    assert tables["t"]["checks"] == [{"name": "up", "expression": clause} for clause in expected]
    assert tables["u"]["checks"] == []


def test_snapshot_reads_partitions(server):
    use_server(
        server,
        """CREATE TABLE log (yr int, shop int) PARTITION BY RANGE (yr)
            SUBPARTITION BY HASH (shop) SUBPARTITIONS 2
            (PARTITION old VALUES LESS THAN (2030), PARTITION later VALUES LESS THAN MAXVALUE);
        CREATE TABLE spread (id int) PARTITION BY HASH (id) PARTITIONS 2; CREATE TABLE plain (id int)""",
    )
    tables = snapshot_tables()

    assert tables["log"]["partition"]["method"] == "range"
    assert tables["log"]["partition"]["expression"].replace("`", "") == "yr SUBPARTITION BY HASH (shop)"
    assert tables["log"]["partition"]["definitions"] == [
        {"name": "old", "ordinal": 1, "description": "2030"},
        {"name": "later", "ordinal": 2, "description": "MAXVALUE"},
    ]
    assert [part["name"] for part in tables["spread"]["partition"]["definitions"]] == ["p0", "p1"]
    assert "partition" not in tables["plain"]


def test_snapshot_reads_details(server):
    database = use_server(
        server,
        f"""CREATE TABLE orders (total int COMMENT '以分计') COMMENT 'key {make_fake_token()}';
        CREATE VIEW big AS SELECT total FROM orders; CREATE PROCEDURE tally() SELECT 1;
        CREATE TRIGGER up BEFORE INSERT ON orders FOR EACH ROW SET NEW.total = 1""",
    )
    server.execute(f"GRANT SELECT, SHOW VIEW, TRIGGER, EXECUTE ON {database}.* TO reader")

    assert list(snapshot_tables()) == ["orders"]
    saved_details = load_details()
    assert saved_details["comment", "orders"]["text"].startswith("key [REDACTED")
    assert saved_details["comment", "orders.total"]["text"] == "以分计"
    assert saved_details["view", "big"]["tables"] == [f"database://primary/{database}/orders"]
    assert saved_details["trigger", "orders.up"]["text"] == "BEFORE INSERT SET NEW.total = 1"
    assert ("routine", "procedure tally") in saved_details


@pytest.mark.parametrize("grant", ["SELECT ON {}.*", "SELECT ON *.*", "ALL ON `{:.6}%`.*", "role"])
def test_snapshot_is_identical_for_any_database_wide_grant(server, grant):
    database = use_server(server, FOREIGN_KEY_SCHEMA)
    expected, user = snapshot_tables(), f"u{database}"
    server.add_user(user)
    if grant != "role" or server.name == "mysql-5.7":  # which has no roles
        server.execute(f"GRANT {grant.replace('role', 'INSERT ON {}.*').format(database)} TO {user}")
    else:
        role, to = f"r{database}", "FOR" if server.engine == "mariadb" else "TO"
        server.execute(f"CREATE ROLE {role}; GRANT SELECT ON {database}.* TO {role}; GRANT {role} TO {user}")
        server.execute(f"SET DEFAULT ROLE {role} {to} {user}")
    os.environ[DSN_VARIABLE] = server.build_dsn(database, user)

    assert snapshot_tables() == expected
    assert [key["delete_action"] for key in expected["b`s"]["foreign_keys"]][1] == "cascade"


def test_snapshot_rejects_grant_that_hides_columns(server):
    database = use_server(server, FOREIGN_KEY_SCHEMA)
    server.execute(f"GRANT DELETE ON {database}.* TO reader; REVOKE REFERENCES ON {database}.* FROM reader")
    assert "Grant it REFERENCES" in run_cli("database", "snapshot", exit_code=2).stderr


def test_snapshot_accepts_each_dsn_format(server):
    database = use_server(server, "CREATE TABLE t (id int)")
    for dsn in (
        f"reader:{PASSWORD}@tcp(127.0.0.1:{server.port})/{database}?parseTime=true&tls=false",
        f"reader:{PASSWORD}@unix({server.directory}/socket)/",
        f"{server.build_dsn(database)}?unix_socket={server.directory}/socket".replace("://", "+pymysql://"),
    ):
        os.environ[DSN_VARIABLE] = dsn
        assert list(snapshot_tables()) == ["t"]


def test_snapshot_enforces_requested_tls_mode(start):
    secure, plain = start("mysql-8.4"), start("mariadb")
    ca = secure.directory / "data/ca.pem"  # it made its own, with no host name in it
    for server, options, code in [
        (secure, "ssl-mode=REQUIRED", 0),
        (secure, f"ssl-mode=VERIFY_CA&ssl-ca={ca}", 0),
        (secure, f"ssl-ca={ca}", 2),
        (secure, "tls=true", 2),
        (secure, "ssl_verify_cert=true", 2),
        (plain, "ssl-mode=REQUIRED", 2),
    ]:
        database = use_server(server, "")
        os.environ[DSN_VARIABLE] = f"{server.build_dsn(database)}?{options}"
        assert ("TLS" in run_cli("database", "snapshot", exit_code=code).stderr) == bool(code)


def test_snapshot_names_actual_engine_on_mismatch(server):
    database = use_server(server, "")
    declare_source(
        "--engine", {"mysql": "mariadb", "mariadb": "mysql"}[server.engine], "--database-name", database
    )
    assert f"--engine {server.engine}" in run_cli("database", "snapshot", exit_code=2).stderr

"""Schema changes that the documented evidence hash does not cover."""

import shutil
from pathlib import Path

import pytest

from tests.index.database.support import accept_schema, use_server
from tests.support import commit_all, run_cli, run_git

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("repo")]

POSTGRESQL_SCHEMA = """CREATE TYPE state AS ENUM ('open'); CREATE TYPE tag AS ENUM ('new');
    CREATE DOMAIN cents AS int; CREATE TABLE shops (id int PRIMARY KEY);
    CREATE TABLE orders (shop int CONSTRAINT owner REFERENCES shops, state state, tags tag[], total cents,
        code text CONSTRAINT one_code UNIQUE, slot int4range,
        CONSTRAINT apart EXCLUDE USING gist (slot WITH &&));
    CREATE INDEX by_code ON orders (code)"""
POSTGRESQL_CHANGES = {
    "ALTER TYPE state ADD VALUE 'paid'": "+ 'open', 'paid'",
    "ALTER TYPE tag RENAME VALUE 'new' TO 'fresh'": "+ 'fresh'",
    "ALTER DOMAIN cents ADD CHECK (VALUE > 0)": "VALUE > 0",
    "ALTER TABLE orders ENABLE ROW LEVEL SECURITY": "ROW LEVEL SECURITY",
    "CREATE POLICY own ON orders FOR SELECT USING (shop = 1)": "FOR SELECT USING (shop = 1)",
    "ALTER POLICY own ON orders TO reader": "TO reader",
    "ALTER TABLE orders ALTER CONSTRAINT owner DEFERRABLE": "DEFERRABLE",
    "ALTER TABLE orders DROP CONSTRAINT one_code, ADD CONSTRAINT one_code UNIQUE NULLS NOT DISTINCT (code)": (
        "NULLS NOT DISTINCT"
    ),
    "ALTER TABLE orders DROP CONSTRAINT apart, ADD CONSTRAINT apart EXCLUDE USING gist (slot WITH =)": (
        "WITH ="
    ),
    "DROP INDEX by_code; CREATE INDEX by_code ON orders (code text_pattern_ops)": "text_pattern_ops",
    "DROP INDEX by_code; CREATE INDEX by_code ON orders (code DESC)": "code desc",
    'ALTER TABLE orders ALTER code TYPE text COLLATE "C"': "collation public.orders.code",
}
POSTGRESQL_18_CHANGES = {
    "ALTER TABLE orders ALTER CONSTRAINT owner NOT ENFORCED": "NOT ENFORCED",
    "ALTER TABLE orders ALTER CONSTRAINT owner ENFORCED": "- FOREIGN KEY",
}
MYSQL_SCHEMA = "CREATE TABLE orders (code varchar(9), at datetime, n int, CONSTRAINT up CHECK (n > 0))"
MYSQL_CHANGES = {
    "ALTER TABLE orders MODIFY code varchar(9) COLLATE utf8mb4_bin": "+ utf8mb4_bin",
    "ALTER TABLE orders CONVERT TO CHARACTER SET latin1": "+ latin1_swedish_ci",
    "ALTER TABLE orders MODIFY at datetime ON UPDATE CURRENT_TIMESTAMP": "on update",
    "ALTER TABLE orders ENGINE MyISAM": "MyISAM",
}
MYSQL_8_CHANGES = {
    "ALTER TABLE orders ALTER CHECK up NOT ENFORCED": "NOT ENFORCED",
    "ALTER TABLE orders ALTER n SET INVISIBLE": "invisible",
}


def get_verify_report(exit_code: int) -> dict:
    return run_cli("database", "verify", "--json", exit_code=exit_code).json


def test_verify_detects_property_change_without_changing_evidence_hash(server):
    if server.engine == "postgresql":
        schema, changes = POSTGRESQL_SCHEMA, POSTGRESQL_CHANGES
        changes = changes | (POSTGRESQL_18_CHANGES if server.name == "postgresql-18" else {})
    else:
        schema, changes = MYSQL_SCHEMA, MYSQL_CHANGES
        changes = changes | (MYSQL_8_CHANGES if server.name in ("mysql-8.4", "mysql-9") else {})
    database = use_server(server, schema)
    accept_schema()
    evidence_sha = get_verify_report(0)["source_snapshot_sha256"]
    for statement, expected_text in changes.items():
        server.execute(statement, database)
        report = get_verify_report(1)
        assert report["source_snapshot_sha256"] == evidence_sha, statement
        assert [item["changed_components"] for item in report["items"] if item["status"] == "changed"] == [
            ["properties"]
        ], statement
        assert expected_text in accept_schema().stdout, statement
        get_verify_report(0)


def test_verify_detects_validation_of_not_null_constraint(start):
    server = start("postgresql-18")
    database = use_server(
        server, "CREATE TABLE t (n int); ALTER TABLE t ADD CONSTRAINT k NOT NULL n NOT VALID"
    )
    accept_schema()
    server.execute("ALTER TABLE t VALIDATE CONSTRAINT k", database)
    assert "removed  constraint public.t.k" in run_cli("database", "verify", exit_code=1).stdout


def test_verify_detects_property_change_in_clone(postgres, repo, home):
    database = use_server(postgres, POSTGRESQL_SCHEMA)
    accept_schema()
    commit_all(repo)
    run_git(repo, "clone", ".", home / "clone")
    run_cli("database", "verify", "--repo", home / "clone")
    postgres.execute("ALTER TYPE state ADD VALUE 'paid'", database)
    assert (
        "orders (properties)" in run_cli("database", "verify", "--repo", home / "clone", exit_code=1).stdout
    )
    run_cli("database", "snapshot", "--repo", home / "clone")
    run_cli("database", "inventory", "--repo", home / "clone", exit_code=1)


def test_baseline_without_properties_stays_current_and_offers_acceptance(postgres):
    use_server(postgres, POSTGRESQL_SCHEMA)
    accept_schema()
    Path(".aoci/database-properties.txt").unlink()
    shutil.rmtree(".aoci/database")
    assert get_verify_report(0)["unaccepted_properties"] == 2
    assert "baseline accept" in run_cli("database", "snapshot").stdout
    accept_schema()
    assert get_verify_report(0)["unaccepted_properties"] == 0


def test_git_merges_property_changes_to_different_tables(postgres, repo):
    database = use_server(postgres, POSTGRESQL_SCHEMA)
    accept_schema()
    commit_all(repo)
    run_git(repo, "branch", "other")
    postgres.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", database)
    accept_schema()
    commit_all(repo)
    run_git(repo, "checkout", "other")
    postgres.execute("ALTER TABLE orders DISABLE ROW LEVEL SECURITY", database)
    postgres.execute("ALTER TABLE shops ENABLE ROW LEVEL SECURITY", database)
    accept_schema()
    commit_all(repo)
    run_git(repo, "merge", "--no-edit", "@{-1}")
    get_verify_report(1)
    postgres.execute("ALTER TABLE orders ENABLE ROW LEVEL SECURITY", database)
    get_verify_report(0)

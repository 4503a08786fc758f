"""Declaring a source, taking snapshots and accepting them."""

import json
import shutil
import sys
from hashlib import sha256
from pathlib import Path

import pytest

from tests.index.database.support import (
    EVIDENCE_DIRECTORY,
    accept_schema,
    declare_source,
    edit_source,
    execute_sqlite,
    read_all_files,
    snapshot_tables,
    use_sqlite,
)
from tests.support import commit_all, make_fake_token, run_cli, run_git

pytestmark = pytest.mark.usefixtures("repo")

BASELINE = Path(".aoci/database-baseline.json")
ORDERS = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total INT DEFAULT 0);"
COMPONENTS = [
    "columns",
    "primary_key",
    "unique_constraints",
    "foreign_keys",
    "checks",
    "indexes",
    "partition",
]


def compute_documented_hash(value: object) -> str:
    text = json.dumps(value, indent=2, ensure_ascii=False) + "\n"
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return sha256(text.encode()).hexdigest()


def test_hashes_match_documented_algorithm():
    use_sqlite("""CREATE TABLE "é" (id INTEGER PRIMARY KEY, "a\n  ""x"": <" TEXT DEFAULT '&\u2028,\n"')""")
    ref = "database://primary/main/%C3%A9"
    quoted_column = {"ordinal": 2, "name": 'a\n  "x": <', "native_type": "TEXT", "canonical_type": "text"}
    table = {"version": "database-evidence/v1", "object_ref": ref, "engine": "sqlite", "source_id": "primary"}
    table |= {"database": "shop.db", "namespace": "main", "name": "é", "kind": "base_table"}
    table["columns"] = [
        {
            "ordinal": 1,
            "name": "id",
            "native_type": "INTEGER",
            "canonical_type": "integer",
            "nullable": False,
        },
        quoted_column | {"nullable": True, "default_expression": "'&\u2028,\n\"'"},
    ]
    table["primary_key"] = {"name": "sqlite_primary_key", "columns": ["id"]}
    table |= {name: [] for name in COMPONENTS[2:6]}
    row = {"object_ref": ref, "table_evidence_sha256": compute_documented_hash(table)}
    row["component_hashes"] = {name: compute_documented_hash(table.get(name)) for name in COMPONENTS}
    selection = {"source_id": "primary", "engine": "sqlite", "database": "shop.db", "namespaces": ["main"]}
    selection |= {
        f"{action}_{target}": [] for target in ("namespaces", "tables") for action in ("include", "exclude")
    }
    selection["case_semantics"] = {"identifier_case": "preserve_ascii_case_insensitive"}
    version = {"evidence_version": "database-evidence/v1"}
    saved = [row | {"evidence_ref": f"primary/tables/{compute_documented_hash(table)}.json"}]
    sha = compute_documented_hash(
        {"version": "database-snapshot/v1", **version, **selection, "state": "present", "tables": saved}
    )

    accept_schema()

    source = selection | version | {"source_snapshot_sha256": sha, "tables": [row]}
    expected = compute_documented_hash({"version": "database-evidence-baseline/v1", "sources": [source]})
    assert sha256(BASELINE.read_bytes()).hexdigest() == expected
    # As AOCI-CODE hashes this key.
    assert row["component_hashes"]["primary_key"].startswith("72600e39cee054d3648366236e95614b")


def test_snapshot_prints_diff_before_accept_command():
    use_sqlite(ORDERS + "CREATE TABLE old (id); CREATE VIEW big AS SELECT 1")
    accept_schema()
    execute_sqlite(
        """ALTER TABLE orders RENAME total TO cents; CREATE INDEX by_cents ON orders (cents DESC);
        DROP TABLE old; CREATE TABLE "新" (id); DROP VIEW big; CREATE VIEW big AS SELECT 2"""
    )

    *lines, command = run_cli("database", "snapshot").stdout.splitlines()

    assert lines == [
        "new      database://primary/main/新",
        "removed  database://primary/main/old",
        "changed  database://primary/main/orders (columns, indexes)",
        "    - total INT default 0",
        "    + cents INT default 0",
        "    + index by_cents (cents desc)",
        "changed  view main.big",
        "    - CREATE VIEW big AS SELECT 1",
        "    + CREATE VIEW big AS SELECT 2",
        "Tables in primary: 1 new, 1 changed, 1 removed, 0 unchanged.",
        "If that is right, accept it:",
    ]
    assert run_cli("database", "inventory", exit_code=1).stdout.splitlines() == [*lines, command]
    run_cli(*command.split()[1:])
    assert (
        run_cli("database", "inventory").stdout
        == "Tables in primary: 0 new, 0 changed, 0 removed, 2 unchanged.\n"
    )


def test_accept_rejects_outdated_snapshot_hash():
    use_sqlite(ORDERS)
    assert (
        "database snapshot"
        in run_cli("database", "baseline", "accept", "--snapshot-sha", "0", exit_code=2).stderr
    )
    reviewed = run_cli("database", "snapshot", "--json").json["source_snapshot_sha256"]
    execute_sqlite("DROP TABLE orders")
    snapshot_tables()

    run_cli("database", "baseline", "accept", "--snapshot-sha", reviewed, exit_code=2)

    assert not BASELINE.exists()
    assert not Path("aoci.database.txt").exists()


def test_changed_selection_requires_new_snapshot():
    use_sqlite(ORDERS)
    accept_schema()
    edit_source(exclude_tables=["tmp_*"])
    assert "as it is declared" in run_cli("database", "inventory", exit_code=2).stderr
    assert run_cli("database", "verify", "--json", exit_code=1).json["source_identity_changed"]


def test_snapshot_and_verify_leave_git_status_clean(repo):
    use_sqlite(ORDERS)
    accept_schema()
    commit_all(repo)
    accept_schema()
    run_cli("database", "verify")
    assert run_git(repo, "status", "--porcelain") == ""
    assert run_git(repo, "ls-files", ".aoci/database*") == str(BASELINE)


def test_verify_in_clone_names_changed_components():
    use_sqlite(ORDERS)
    accept_schema()
    shutil.rmtree(".aoci/database")
    BASELINE.write_bytes(b"\xef\xbb\xbf" + BASELINE.read_bytes().replace(b"\n", b"\r\n"))
    run_cli("database", "verify")

    execute_sqlite("ALTER TABLE orders ADD note")
    assert "orders (columns)\nTables" in run_cli("database", "verify", exit_code=1).stdout


def test_accept_preserves_other_sources_and_unknown_keys():
    use_sqlite(ORDERS)
    edit_source(source_id="documents", engine="mongodb", database="docs", path="", later=1)
    other = {
        "source_id": "zoo",
        "engine": "mysql",
        "database": "z",
        "namespaces": [],
        "later": 2,
        "tables": [],
    }
    other |= {
        f"{action}_{target}": [] for target in ("namespaces", "tables") for action in ("include", "exclude")
    }
    other |= {"case_semantics": {"identifier_case": ""}, "evidence_version": "", "source_snapshot_sha256": ""}
    BASELINE.write_text(json.dumps({"version": "database-evidence-baseline/v1", "sources": [other]}))
    declare_source("--engine", "sqlite", "--path", "shop.db")
    assert "documents, primary" in run_cli("database", "snapshot", exit_code=2).stderr

    run_cli(*run_cli("database", "snapshot", "--source", "primary").stdout.splitlines()[-1].split()[1:])

    assert json.loads(BASELINE.read_bytes())["sources"][1] == other
    assert json.loads(Path(".aoci/config.json").read_bytes())["database_sources"][0]["later"] == 1
    assert run_cli("database", "source", "list").stdout.splitlines()[1] == "primary  sqlite  shop.db"


@pytest.mark.parametrize(
    "path", [BASELINE, EVIDENCE_DIRECTORY / "snapshot.json"], ids=["baseline", "snapshot"]
)
def test_snapshot_rejects_newer_format_without_changing_it(path):
    use_sqlite(ORDERS)
    accept_schema()
    newer = path.read_bytes().replace(b'/v1"', b'/v2"', 1)
    path.write_bytes(newer)
    assert "Upgrade" in run_cli("database", "snapshot", exit_code=2).stderr
    assert path.read_bytes() == newer


@pytest.mark.parametrize("files", ["snapshot.json", "tables/*.json"])
def test_accept_rejects_modified_evidence_until_new_snapshot(files):
    use_sqlite(ORDERS)
    sha = run_cli("database", "snapshot", "--json").json["source_snapshot_sha256"]
    [path] = EVIDENCE_DIRECTORY.glob(files)
    path.write_bytes(path.read_bytes().replace(b"orders", b"others"))
    assert (
        "database snapshot"
        in run_cli("database", "baseline", "accept", "--snapshot-sha", sha, exit_code=2).stderr
    )
    accept_schema()


def test_secret_is_hashed_but_not_stored_or_printed(home):
    sql = "CREATE TABLE t (a DEFAULT '{0}', api_key DEFAULT '{1}', c CHECK (c <> '{0}'))"
    secrets = make_fake_token(), make_fake_token(1)[4:]
    use_sqlite(sql.format(*secrets))
    output = accept_schema().stdout + run_cli("database", "evidence", "bundle", "--object", "t").stdout

    assert "REDACTED" in output
    assert not [secret for secret in secrets if secret in output + read_all_files(home)]
    execute_sqlite("DROP TABLE t;" + sql.format(make_fake_token(2), secrets[1]))
    run_cli("database", "verify", exit_code=1)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--engine postgresql", "needs a database name"),
        ("--engine sqlite --database-name shop", "takes a path"),
        ("--engine mysql --database-name shop --namespace other", "no namespace but"),
        ("--engine mysql --database-name shop --connect-timeout 301", "<= 300"),
        ("--engine mysql --database-name shop --source-id Primary", "lower-case"),
    ],
)
def test_source_add_rejects_invalid_declaration(options, complaint):
    assert complaint in declare_source(*options.split(), exit_code=2).stderr
    assert not Path(".aoci").exists()


def test_source_add_stores_defaults_and_requires_replace_flag():
    add = [
        "database",
        "source",
        "add",
        "--source-id",
        "my-db",
        "--engine",
        "postgresql",
        "--database-name",
        "a",
    ]
    run_cli("database", "snapshot", exit_code=3)
    run_cli(*add, "--disabled")

    assert json.loads(Path(".aoci/config.json").read_bytes())["database_sources"] == [
        {
            "source_id": "my-db",
            "engine": "postgresql",
            "database": "a",
            "namespaces": ["public"],
            "credential_env": "AOCI_DB_MY_DB_DSN",
            "connect_timeout_seconds": 10,
            "query_timeout_seconds": 30,
            "enabled": False,
        }
    ]
    assert "--replace" in run_cli(*add, exit_code=2).stderr
    assert "disabled" in run_cli("database", "snapshot", exit_code=2).stderr


def test_missing_driver_error_names_extra(monkeypatch):
    declare_source("--engine", "postgresql", "--database-name", "shop")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "backstory.index.database.engines.postgresql", raising=False)
    assert "[postgresql]" in run_cli("database", "snapshot", exit_code=2).stderr

"""Helpers for the database tests. Each runs in the current repository."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.index.database.servers import DatabaseServer
from tests.support import run_cli

EVIDENCE_DIRECTORY = Path(".aoci/database/evidence/primary")
DSN_VARIABLE = "AOCI_DB_PRIMARY_DSN"  # the `home` fixture clears it before each test


def declare_source(*options: object, exit_code: int = 0):
    return run_cli(
        "database", "source", "add", "--source-id", "primary", "--replace", *options, exit_code=exit_code
    )


def use_server(server: DatabaseServer, sql: str, *options: object) -> str:
    database = server.create_database(sql)
    declare_source("--engine", server.engine, "--database-name", database, *options)
    os.environ[DSN_VARIABLE] = server.build_dsn(database)
    return database


def use_sqlite(sql: str, *options: object) -> None:
    execute_sqlite(sql)
    declare_source("--engine", "sqlite", "--path", "shop.db", *options)


def execute_sqlite(sql: str, path: str | Path = "shop.db") -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


def accept_schema():
    sha = run_cli("database", "snapshot", "--json").json["source_snapshot_sha256"]
    return run_cli("database", "baseline", "accept", "--source", "primary", "--snapshot-sha", sha)


def snapshot_tables() -> dict[str, dict]:
    """Take a snapshot and return the saved evidence by table name."""
    run_cli("database", "snapshot", "--source", "primary")
    rows = json.loads((EVIDENCE_DIRECTORY / "snapshot.json").read_bytes())["tables"]
    tables = [json.loads((EVIDENCE_DIRECTORY.parent / row["evidence_ref"]).read_bytes()) for row in rows]
    return {table["name"]: table for table in tables}


def load_details() -> dict[tuple[str, str], dict]:
    saved = json.loads((EVIDENCE_DIRECTORY / "details.json").read_bytes())["details"]
    return {(detail["kind"], detail["name"]): detail for detail in saved}


def index_by_name(items: list[dict]) -> dict[str, dict]:
    return {item["name"]: item for item in items}


def edit_source(**changes: object) -> None:
    """Edit the declaration directly, as another user's commit would."""
    path = Path(".aoci/config.json")
    config = json.loads(path.read_bytes())
    config["database_sources"][0].update(changes)
    path.write_text(json.dumps(config))


def read_all_files(directory: Path) -> str:
    files = [path for path in directory.rglob("*") if path.is_file() and path.suffix != ".db"]
    return "".join(path.read_bytes().decode(errors="replace") for path in files)

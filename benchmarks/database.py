"""Time schema snapshots against `pg_dump --schema-only`, and count the queries that each server receives.

Run `.ci/install-databases` first. Times are those of whole processes, except the one from Python.
"""

import argparse
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from harness import BACKSTORY, format_duration, measure_seconds, print_table, run_command, use_scratch_home

sys.path.insert(0, str(Path(__file__).parent.parent))
from backstory.index.authoring import database_commands
from tests.index.database import servers

SNAPSHOT = [*BACKSTORY, "database", "snapshot"]


def generate_schema(table_count: int, key: str = "bigint") -> list[str]:
    """Ten columns, three keys, two more indexes and, on every fourth table, a check."""
    return [
        f"""CREATE TABLE t{table_index} (
            id {key} PRIMARY KEY, parent_id bigint, code varchar(40) NOT NULL,
            name_{table_index} varchar(200) NOT NULL,
            notes text, amount numeric(12, 2) NOT NULL DEFAULT {table_index}, quantity integer,
            state varchar(20) NOT NULL DEFAULT 'new', due date, created timestamp DEFAULT CURRENT_TIMESTAMP,
            UNIQUE (code), {"CHECK (quantity > 0)," if table_index % 4 == 0 else ""}
            FOREIGN KEY (parent_id) REFERENCES t{table_index // 2} (id));
        CREATE INDEX t{table_index}_parent ON t{table_index} (parent_id);
        CREATE INDEX t{table_index}_state ON t{table_index} (state, due);"""
        for table_index in range(table_count)
    ]


def add_source(home: Path, engine: str, *options: object) -> None:
    os.chdir(tempfile.mkdtemp(dir=home))
    run_command(["git", "init", "-q"])
    run_command(
        [*BACKSTORY, "database", "source", "add", "--source-id", "bench", "--engine", engine, *options]
    )


def create_database(server: servers.DatabaseServer, home: Path, table_count: int, key: str = "bigint") -> str:
    database, statements = server.create_database(), generate_schema(table_count, key)
    for start in range(0, table_count, 100):
        server.execute("".join(statements[start : start + 100]), database)
    if server.engine == "postgresql":
        server.execute("VACUUM ANALYZE", database)
    add_source(home, server.engine, "--database-name", database)
    os.environ["AOCI_DB_BENCH_DSN"] = server.build_dsn(database)
    return database


def delete_evidence() -> None:
    shutil.rmtree(".aoci/database/evidence", ignore_errors=True)


def measure_snapshots(repeat: int) -> list[float]:
    """Return the snapshot time with no evidence saved, then with all of it saved."""
    return [
        measure_seconds(lambda: run_command(SNAPSHOT), repeat, setup) for setup in (delete_evidence, None)
    ]


def take_snapshot_in_process() -> None:
    database_commands.take_snapshot(Path.cwd(), None)


def compare_with_pg_dump(server: servers.DatabaseServer, database: str, repeat: int) -> list[float]:
    """Time `pg_dump` and snapshots alternately, so that machine load affects both."""
    server.execute("GRANT pg_read_all_data TO reader")
    dump = [
        servers.find_executable(server.name).with_name("pg_dump"),
        "--schema-only",
        server.build_dsn(database),
    ]
    rounds = [
        (
            measure_seconds(lambda: run_command(dump), 1),
            *measure_snapshots(1),
            measure_seconds(take_snapshot_in_process, 1, delete_evidence),
        )
        for _ in range(repeat)
    ]
    return [sorted(times)[repeat // 2] for times in zip(*rounds, strict=True)]


def format_ratios(key: str, dump: float, *times: float) -> list[str]:
    return [key, format_duration(dump), *(f"{format_duration(time)} ({dump / time:.1f}x)" for time in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=2000)
    parser.add_argument("--repeat", type=int, default=7)
    parser.add_argument(
        "--server", action="append", choices=servers.SERVER_NAMES, help="default: all installed"
    )
    args = parser.parse_args()
    rows, comparison_rows = [], []
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        use_scratch_home(home)
        for name in args.server or filter(servers.find_executable, servers.SERVER_NAMES):
            with servers.run_server(name) as server:
                counts = []
                for table_count in (20, args.tables):
                    database = create_database(server, home, table_count)
                    counts.append(len(server.capture_statements(lambda: run_command(SNAPSHOT))))
                if name == "postgresql":
                    plain = compare_with_pg_dump(server, database, args.repeat)
                    times = plain[1:3]
                    serial = compare_with_pg_dump(
                        server, create_database(server, home, args.tables, "bigserial"), args.repeat
                    )
                    comparison_rows = [format_ratios("bigint", *plain), format_ratios("bigserial", *serial)]
                else:
                    times = measure_snapshots(args.repeat)
                rows.append([name, *counts, *map(format_duration, times)])
        add_source(home, "sqlite", "--path", "bench.db")
        with closing(sqlite3.connect("bench.db")) as connection:
            connection.executescript(f"BEGIN; {''.join(generate_schema(args.tables))} COMMIT")
        rows.append(["sqlite", "-", "-", *map(format_duration, measure_snapshots(args.repeat))])
        os.chdir("/")
    size = f"{args.tables:,} tables"
    print_table(
        ["Engine", "Queries, 20 tables", f"Queries, {size}", "First snapshot", "Later snapshot"], rows
    )
    print_table(
        [
            "PostgreSQL, with keys of",
            "pg_dump --schema-only",
            "First snapshot",
            "Later",
            "First, from Python",
        ],
        comparison_rows,
    )


if __name__ == "__main__":
    main()

"""Real database servers on loopback, each in a temporary directory. The benchmark uses them too."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from urllib.parse import quote

TOOLS_DIRECTORY = Path(os.environ.get("BACKSTORY_TOOLS") or Path.home() / ".cache/backstory-tools")
SERVER_NAMES = ("postgresql", "postgresql-18", "mysql-5.7", "mysql-8.4", "mysql-9", "mariadb")
# Contains every character that is reserved in a DSN.
PASSWORD = "pä:s@s/w#" + os.urandom(6).hex()
_IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


@dataclass
class DatabaseServer:
    name: str
    port: int
    directory: Path

    @property
    def engine(self) -> str:
        return self.name.partition("-")[0]

    def build_dsn(self, database: str, user: str = "reader", password: str = PASSWORD, port: int = 0) -> str:
        return f"{self.engine}://{user}:{quote(password, safe='')}@127.0.0.1:{port or self.port}/{database}"

    def connect(self, database: str = ""):
        """As the administrator."""
        if self.engine == "postgresql":
            import psycopg

            address = {"host": self.directory, "port": self.port, "dbname": database or "postgres"}
            return psycopg.connect(**address, user="postgres", autocommit=True)
        import pymysql

        return pymysql.connect(
            unix_socket=str(self.directory / "socket"),
            user="root",
            database=database or None,
            autocommit=True,
            ssl_disabled=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS,
        )

    def execute(self, sql: str, database: str = "") -> list[tuple]:
        with closing(self.connect(database)) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            while cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else []

    def create_database(self, sql: str = "", database: str = "") -> str:
        """A new database whose catalogs, but no rows, the user `reader` may read."""
        database = database or "db" + os.urandom(4).hex()
        self.execute(f"CREATE DATABASE {database}")
        if self.engine != "postgresql":
            self.execute(f"GRANT REFERENCES ON {database}.* TO reader")
        if sql:
            self.execute(sql, database)
        return database

    def capture_statements(self, function: Callable[[], object]) -> list[str]:
        """Return the statements that the server logs for `reader` while `function` runs."""
        if self.engine == "postgresql":
            log, line = self.directory / "log", r"LOG:  statement: (.*(?:\n\t.*)*)"
            on, off = (f"ALTER ROLE reader SET log_statement = '{level}'" for level in ("all", "none"))
        else:
            log, line = self.directory / "queries", r"\d Query\t(.*(?:\n .*)*)"
            on, off = f"SET GLOBAL general_log_file = '{log}', general_log = 1", "SET GLOBAL general_log = 0"
        self.execute(on)
        start = log.stat().st_size
        function()
        logged = log.read_bytes()[start:].decode()
        self.execute(off)
        return [part.strip() for sent in re.findall(line, logged) for part in sent.split(";")]

    def add_user(self, name: str) -> None:
        login = "PASSWORD" if self.engine == "postgresql" else "IDENTIFIED BY"
        self.execute(f"CREATE USER {name} {login} '{PASSWORD}'")


def find_executable(name: str) -> Path | None:
    """The server's executable, where `.ci/install-databases` puts it."""
    if name == "postgresql":
        candidates = [*glob("/usr/lib/postgresql/*/bin/postgres"), shutil.which("postgres")]
    elif name.startswith("postgresql"):
        candidates = [TOOLS_DIRECTORY / name / "bin/postgres"]
    elif name == "mariadb":
        candidates = [shutil.which("mariadbd"), "/usr/sbin/mariadbd"]
    else:
        candidates = [TOOLS_DIRECTORY / name / "bin/mysqld"]
    return next((Path(path) for path in candidates if path and os.path.exists(path)), None)


@contextmanager
def run_server(name: str) -> Iterator[DatabaseServer]:
    with ExitStack() as stack:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        # Socket paths must be short, and pytest's directory is accessible only to its owner.
        server = DatabaseServer(
            name, port, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="db")))
        )
        log = stack.enter_context((server.directory / "log").open("ab"))
        options = {
            "env": {"HOME": str(server.directory), "PATH": os.environ["PATH"]},
            "cwd": server.directory,
        }
        if server.engine == "postgresql" and _IS_ROOT:  # which it refuses to run as
            shutil.chown(server.directory, "nobody")
            options["user"] = "nobody"
        init_command, start = (
            _build_postgresql_commands(server)
            if server.engine == "postgresql"
            else _build_mysql_commands(server)
        )
        init_process = subprocess.run(init_command, capture_output=True, text=True, **options)
        assert init_process.returncode == 0, init_process.stdout + init_process.stderr
        process = stack.enter_context(subprocess.Popen(start, stdout=log, stderr=log, **options))
        stack.callback(
            process.send_signal, signal.SIGQUIT if server.engine == "postgresql" else signal.SIGKILL
        )
        _wait_until_ready(server, process)
        server.add_user("reader")
        yield server


def _build_postgresql_commands(server: DatabaseServer) -> tuple[list, list]:
    postgres, data = find_executable(server.name), server.directory / "data"
    init_command = "-U postgres -E UTF8 --locale=C --no-sync --auth-local=trust --auth-host=scram-sha-256"
    start = f"-p {server.port} -h 127.0.0.1 -F -c max_locks_per_transaction=512"
    return (
        [postgres.with_name("initdb"), "-D", data, *init_command.split()],
        [postgres, "-D", data, "-k", server.directory, *start.split()],
    )


def _build_mysql_commands(server: DatabaseServer) -> tuple[list, list]:
    mysqld = find_executable(server.name)
    common = ["--no-defaults", f"--datadir={server.directory}/data", f"--tmpdir={server.directory}"]
    common += [
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-flush-method=nosync",
        "--innodb-file-per-table=0",
    ]
    common += ["--user=root"] if _IS_ROOT else []
    start = [f"--port={server.port}", "--bind-address=127.0.0.1", f"--socket={server.directory}/socket"]
    start += ["--character-set-server=utf8mb4", "--skip-log-bin", "--loose-mysqlx=OFF", "--loose-sync-frm=0"]
    start += ["--performance-schema=0", "--secure-file-priv=" + str(server.directory)]
    if server.name == "mariadb":
        init_command = [
            "mariadb-install-db",
            *common,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
    else:
        init_command = [mysqld, *common, "--initialize-insecure"]
    return init_command, [mysqld, *common, *start]


def _wait_until_ready(server: DatabaseServer, process: subprocess.Popen) -> None:
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(Exception):
            server.connect().close()
            return
        time.sleep(0.05)
    raise RuntimeError(f"{server.name} did not start:\n{(server.directory / 'log').read_text()}")

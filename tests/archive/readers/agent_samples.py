"""Install the recordings in `samples/agents` as if they had been made in a test's repository."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

from backstory import Archive
from backstory.agents import AGENT_SPECS, get_agent_home
from tests.support import SAMPLES, run_cli

RECORDED_HOME = "/home/dev"
EXPECTED = {
    path.parent.name: json.loads(path.read_bytes()) for path in sorted(SAMPLES.glob("agents/*/expected.json"))
}


def install_sample(agent: str, home: Path) -> None:
    sample_directory = SAMPLES / "agents" / agent
    for source in sample_directory.rglob("*"):
        if not source.is_file() or source.name == "expected.json":
            continue
        relative_path = "~/" + source.relative_to(sample_directory).as_posix().replace("dot-", ".")
        target = Path(
            relative_path.replace(AGENT_SPECS[agent].default_home, get_agent_home(agent))
        ).expanduser()
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".db":
            target.write_bytes(source.read_bytes())
            _replace_in_database(target, home.as_posix())
        else:
            target.write_bytes(source.read_bytes().replace(RECORDED_HOME.encode(), home.as_posix().encode()))


def _replace_in_database(path: Path, home: str) -> None:
    query = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
               WHERE t.type = 'table' AND c.name IN ('parts', 'data', 'directory')"""
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DROP TRIGGER IF EXISTS update_messages_updated_at")
        for table, column in connection.execute(query).fetchall():
            connection.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (RECORDED_HOME, home)
            )


def run_resume_after_last_session(monkeypatch: pytest.MonkeyPatch) -> str:
    """Return the brief as it is one hour after the last session ended."""
    ended_at = max(session.updated_at for session in Archive().sessions())
    monkeypatch.setattr(time, "time", lambda: datetime.fromisoformat(ended_at).timestamp() + 3600)
    return run_cli("resume").stdout


def read_messages(session_id: str) -> list[Any]:
    return [message for message in Archive().transcript(session_id).messages if not message.hidden]


def summarize_messages(session_id: str) -> list[tuple[str, str]]:
    """Return the role and text of each message. An edit has its hunks, and a result its outcome."""
    rows = []
    for message in read_messages(session_id):
        if message.role == "edit":
            rows += [(f"{edit.operation} {edit.path}", edit.diff) for edit in message.edits]
        elif message.role in ("output", "result"):
            status = "" if message.exit is None else f" {message.exit}"
            rows.append((f"{message.outcome or 'unknown'}{status}", message.text))
        else:
            rows.append((message.role, message.text))
    return rows

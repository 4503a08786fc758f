"""Goose cannot be run here: this database is built from its documented format."""

import json
import sqlite3
from contextlib import closing

from backstory import Archive
from tests.archive.readers.agent_samples import summarize_messages

SCHEMA = """
    CREATE TABLE sessions (id, working_dir, name);
    CREATE TABLE messages (session_id, role, content_json, created_timestamp);
    CREATE TABLE usage_ledger (
        session_id, created_timestamp, model, input_tokens, output_tokens, cache_read_tokens
    );
"""


def make_call(name: str, arguments: dict, result: object) -> list[tuple[str, dict]]:
    request = {
        "type": "toolRequest",
        "id": name,
        "toolCall": {"value": {"name": name, "arguments": arguments}},
    }
    return [
        ("assistant", request),
        ("user", {"type": "toolResponse", "id": name, "toolResult": {"value": result}}),
    ]


def test_session_has_edits_outcomes_and_usage_and_grows(repo, home, monkeypatch):
    monkeypatch.setenv("GOOSE_PATH_ROOT", str(home / "goose"))
    (directory := home / "goose/data/sessions").mkdir(parents=True)
    output = [{"type": "text", "text": "1 failed"}]
    rows = [
        ("user", {"type": "text", "text": "Round totals"}),
        *make_call("edit", {"path": "cart.py", "before": "a", "after": "b"}, {"content": []}),
        *make_call("developer__text_editor", {"command": "write", "path": "tax.py", "file_text": "c\n"}, []),
        *make_call(
            "shell", {"command": "pytest"}, {"content": output, "structuredContent": {"exit_code": 1}}
        ),
        ("user", {"type": "text", "text": "Stop there"}),
    ]
    expected = [
        ("user", "Round totals"),
        ("update cart.py", "@@\n-a\n+b\n"),
        ("create tax.py", "@@ -0,0 +1,1 @@\n+c\n"),
        ("command", "pytest"),
        ("failed 1", "1 failed"),
        ("user", "Stop there"),
    ]
    with closing(sqlite3.connect(directory / "sessions.db", autocommit=True)) as connection:
        connection.executescript(f"PRAGMA journal_mode = WAL; {SCHEMA}")
        connection.execute("INSERT INTO sessions VALUES ('20270102_1', ?, 'Cart')", (str(repo),))
        connection.execute("INSERT INTO usage_ledger VALUES ('20270102_1', 1799000001, 'gpt-5', 100, 7, 30)")
        for index, (role, block) in enumerate(rows):
            values = (role, json.dumps([block]), 1799000000 + index)
            connection.execute("INSERT INTO messages VALUES ('20270102_1', ?, ?, ?)", values)
            if index == 3:
                assert summarize_messages("20270102_1") == expected[:2]
        assert summarize_messages("20270102_1") == expected
    [session] = Archive().sessions()
    assert (session.title, session.project) == ("Cart", "acme/shop")
    assert (session.tokens.input, session.tokens.cached, session.tokens.output) == (70, 30, 7)
    assert session.reopen.endswith("goose session --resume --session-id 20270102_1")

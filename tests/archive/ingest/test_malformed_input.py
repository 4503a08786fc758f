"""Malformed or unusual logs and stored files."""

import json
import os
import re
import sqlite3
import sys
from contextlib import closing

import pytest

from backstory import Archive
from tests.histories import (
    ClaudeLog,
    find_files_containing,
    read_stored_files,
    search_session_ids,
    write_long_session,
)
from tests.support import copy_sample, make_fake_token, run_cli, write_files


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_sync_reads_log_with_non_utf8_path(home, repo):
    log, invalid_name = ClaudeLog(home, repo).add_turn("zebra"), os.fsdecode(b"\xff")
    (log.path.parent / invalid_name).mkdir()
    log.path = log.path.rename(log.path.parent / invalid_name / f"{invalid_name}.jsonl")
    assert search_session_ids("zebra") == ["\ufffd"]

    log.add_turn("horse")

    assert search_session_ids("horse") == ["\ufffd"]
    assert run_cli("list", "--json").json["logs_read"] == 1


def test_sync_redacts_secret_in_session_id(home, repo):
    for seed in range(2):
        ClaudeLog(home, repo, make_fake_token(seed)).add_turn("zebra")

    session_ids = set(search_session_ids("zebra"))

    assert [session_id.partition("~")[0] for session_id in session_ids] == ["[REDACTED_GITHUB_TOKEN]"] * 2
    assert not any(make_fake_token()[4:12] in path for path in read_stored_files(home / ".aicx"))


def test_status_separates_empty_logs_from_unreadable_logs(home, repo):
    unused = ClaudeLog(home, repo, "unused").add_prompt("<command-name>/clear</command-name>")
    bare = ClaudeLog(home, repo, "bare").append_bytes(b'{"type":"file-history-snapshot"}\n')
    drifted = ClaudeLog(home, repo, "drifted").add_answer("words")
    drifted.path.write_text(drifted.path.read_text().replace('"type": "text"', '"type": "prose"'))

    assert "Skipped 2: holds no conversation" in run_cli("sync").stderr

    status = Archive().status()
    assert {skip.path for skip in status.empty} == {str(unused.path), str(bare.path)}
    assert [skip.path for skip in status.skipped] == [str(drifted.path)]
    unused.add_turn("used after all")
    assert [skip["path"] for skip in run_cli("list", "--json").json["empty"]] == [str(bare.path)]


def test_sync_rewrites_missing_sidecar(home, repo):
    write_long_session(home, repo)
    Archive().sync()
    before = read_stored_files(home / ".aicx")
    next((home / ".aicx").rglob("*_001.meta.json")).unlink()

    Archive().sync()

    assert read_stored_files(home / ".aicx") == before


def test_store_with_bom_and_crlf_reads_unchanged(home, repo):
    log = (
        ClaudeLog(home, repo)
        .add_prompt("go")
        .add_command("make", "broke\nbadly", 2)
        .add_edit(repo / "a.py")
        .add_answer("Mended.")
    )
    Archive().sync()
    log.path.unlink()
    Archive().sync()
    before = Archive().transcript("s1")
    for name, data in read_stored_files(home / ".aicx").items():
        (home / ".aicx" / name).write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))

    Archive().sync()

    assert Archive().transcript("s1") == before


def test_forget_before_removes_title_from_cursors(home, repo):
    title = json.dumps({"type": "ai-title", "aiTitle": "zebracorn"})
    ClaudeLog(home, repo).add_turn("one").append_bytes(f"{title}\n".encode()).add_turn("two")

    Archive().forget(before="2026-12-01")

    assert find_files_containing(home / ".aicx", "zebracorn") == []


def test_sync_hides_turns_that_opencode_deleted_after_undo(home):
    copy_sample("hosts/opencode", home)
    session = "ses_d28ab71d2ffeglhr1vYE9XEfCF"

    def get_prompts(**options):
        return [
            message.text
            for message in Archive().transcript(session, **options).messages
            if message.role == "user"
        ]

    first, *undone_prompts = get_prompts()
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as db:
        prompt_query = "SELECT time_created FROM message WHERE session_id = ?1 AND data ->> 'role' = 'user'"
        since = f"({prompt_query} ORDER BY 1 LIMIT 1 OFFSET 1)"
        db.execute(f"DELETE FROM message WHERE session_id = ?1 AND time_created >= {since}", [session])

    assert get_prompts() == [first]
    assert undone_prompts
    assert get_prompts(rewound=True) == undone_prompts


def append_secret(value, name=""):
    """Return the record with a secret appended to each string, except the host's ids and enum values."""
    if isinstance(value, dict):
        return {key: append_secret(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [append_secret(item, name) for item in value]
    is_text = isinstance(value, str) and not re.search(r"(?i)(id|type|role|timestamp|status|name)$", name)
    return f"{value} {make_fake_token()}" if is_text else value


@pytest.mark.parametrize("host", ["claude", "codex", "codex-0.63.0", "gemini"])
def test_sync_redacts_secret_in_every_log_field(home, host):
    copy_sample(f"hosts/{host}", home)
    for path in home.rglob("*.jsonl"):
        records = map(json.loads, path.read_bytes().splitlines())
        path.write_text("".join(json.dumps(append_secret(record)) + "\n" for record in records))

    assert search_session_ids("REDACTED_GITHUB_TOKEN")
    assert find_files_containing(home / ".aicx", make_fake_token()[4:]) == []


def test_sync_redacts_secret_in_name_value_tool_argument(home, repo):
    password = make_fake_token()[4:17]
    ClaudeLog(home, repo).add_tool_call("deploy", {"env": [{"name": "DB_PASSWORD", "value": password}]}, "ok")

    assert search_session_ids("DB_PASSWORD") == ["s1"]
    assert find_files_containing(home / ".aicx", password) == []


def test_sync_rejects_unknown_agent_in_extra_roots(home):
    write_files(home, {".aicx/backstory.toml": '[archive]\nextra_roots = { claud = ["/mnt"] }\n'})

    assert "'claud'" in run_cli("sync", exit_code=2).stderr


def test_sync_reads_database_session_whose_id_is_redacted(home):
    copy_sample("hosts/opencode", home)
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as db:
        for table, column in (("session", "id"), ("message", "session_id"), ("part", "session_id")):
            query = f"UPDATE {table} SET {column} = ? WHERE {column} = 'ses_d28ab71d2ffeglhr1vYE9XEfCF'"
            db.execute(query, [make_fake_token()])

    [session] = [session for session in Archive().sessions(limit=None) if "REDACTED" in session.session_id]

    assert (session.messages > 2, session.reopen) == (True, None)

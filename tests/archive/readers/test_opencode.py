import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.model.events import LogSource, Rewind, RewrittenError, SkippedRecord
from backstory.archive.model.messages import Message
from backstory.archive.readers.discovery import find_logs
from tests.archive.readers.support import (
    filter_events,
    get_texts,
    list_all_sources,
    read_events,
    split_at_last_checkpoint,
    without_checkpoints,
)
from tests.archive.readers.test_checkpoints import ALLOW_FUNCTION_FIXTURES
from tests.support import copy_sample

SESSION_ID = "ses_d28ab71d2ffeglhr1vYE9XEfCF"
FILE_STORAGE_SESSION_ID = "ses_d28a98962ffeuUn58stlHlUR73"


@pytest.fixture
def database(home: Path) -> Iterator[sqlite3.Connection]:
    """Held open as OpenCode holds it, so that every change stays in the write-ahead log."""
    copy_sample("hosts/opencode", home)
    with closing(
        sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)
    ) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


def get_session_source(session: str = SESSION_ID) -> LogSource:
    return next(source for source in list_all_sources() if source.session_id == session)


def replace_part(database: sqlite3.Connection, containing: str, data: dict[str, Any] | bytes) -> None:
    query = "SELECT id FROM part WHERE session_id = ? AND instr(data, ?) ORDER BY time_created"
    [part] = database.execute(query, [SESSION_ID, containing]).fetchone()
    update = "UPDATE part SET data = cast(? AS text), time_updated = time_updated + 1 WHERE id = ?"
    database.execute(update, [data if isinstance(data, bytes) else json.dumps(data), part])


@ALLOW_FUNCTION_FIXTURES
@given(data=st.data())
def test_incremental_database_reads_equal_full_read(
    database: sqlite3.Connection, data: st.DataObject
) -> None:
    for table in ("message", "part"):
        database.execute(f"CREATE TEMP TABLE IF NOT EXISTS all_{table} AS SELECT * FROM {table}")
    sessions = [
        key for (key,) in database.execute("SELECT id FROM session WHERE title NOT LIKE '%fork%' ORDER BY 1")
    ]
    session = data.draw(st.sampled_from(sessions))
    times = database.execute(
        "SELECT time_created FROM all_part WHERE session_id = ? ORDER BY 1", [session]
    ).fetchall()
    checkpointed_events, state, session_source = [], None, get_session_source(session)
    for (now,) in [*sorted(data.draw(st.lists(st.sampled_from(times), min_size=1, max_size=4))), times[-1]]:
        for table in ("message", "part"):
            database.execute(f"DELETE FROM {table} WHERE session_id = ?", [session])
            copy = f"INSERT INTO {table} SELECT * FROM all_{table} WHERE session_id = ? AND time_created <= ?"
            database.execute(copy, [session, now])
        unfinished = "json_set(data, '$.state.status', 'running') WHERE session_id = ? AND time_updated > ?"
        database.execute(f"UPDATE part SET data = {unfinished} AND instr(data, 'callID')", [session, now])
        events = read_events(session_source, state)
        assert checkpointed_events + without_checkpoints(events) == without_checkpoints(
            read_events(session_source)
        )
        new_events, state = split_at_last_checkpoint(events, state)
        checkpointed_events += new_events


def test_incremental_file_storage_reads_equal_full_read(home: Path) -> None:
    copy_sample("hosts/opencode-1.1.53", home)
    files = {
        p: p.read_bytes() for p in sorted(home.glob(f".local/**/message/{FILE_STORAGE_SESSION_ID}/*.json"))
    }
    for path in files:
        path.unlink()
    checkpointed_events, state, versions = [], None, set()
    for path, data in files.items():
        path.write_bytes(data)
        versions.add(get_session_source(FILE_STORAGE_SESSION_ID).version)
        events = read_events(get_session_source(FILE_STORAGE_SESSION_ID), state)
        assert checkpointed_events + without_checkpoints(events) == without_checkpoints(
            read_events(get_session_source(FILE_STORAGE_SESSION_ID))
        )
        new_events, state = split_at_last_checkpoint(events, state)
        checkpointed_events += new_events
    assert checkpointed_events
    assert len(versions) == len(files)


def test_write_ahead_log_change_updates_only_its_session_version(database: sqlite3.Connection) -> None:
    before, logs = {s.session_id: s.version for s in list_all_sources()}, list(find_logs({}))
    _, state = split_at_last_checkpoint(read_events(get_session_source()))
    assert list(find_logs({})) == logs
    replace_part(database, "VAT is now", {"type": "text", "text": "Changed"})
    assert list(find_logs({})) != logs
    assert [s.session_id for s in list_all_sources() if s.version != before[s.session_id]] == [SESSION_ID]
    assert get_texts(read_events(get_session_source(), state), "assistant") == ["Changed"]

    replace_part(database, "I will look", {"type": "text", "text": "Changed too"})
    with pytest.raises(RewrittenError):
        read_events(get_session_source(), state)


def test_undo_emits_rewind_and_redo_removes_it(database: sqlite3.Connection) -> None:
    all_events = read_events(get_session_source())
    query = "SELECT id FROM message WHERE session_id = ? AND data ->> 'role' = 'user' ORDER BY time_created"
    prompts = [message for message in filter_events(Message, all_events) if message.role == "user"]
    for (message,), prompt in zip(database.execute(query, [SESSION_ID]).fetchall(), prompts, strict=True):
        database.execute("UPDATE session SET revert = ?", [json.dumps({"messageID": message})])
        undone = read_events(get_session_source())
        assert filter_events(Rewind, undone) == [Rewind(prompt.key)]
        checkpointed_events, state = split_at_last_checkpoint(undone)
        assert prompt not in checkpointed_events
        database.execute("UPDATE session SET revert = NULL")
        assert checkpointed_events + without_checkpoints(
            read_events(get_session_source(), state)
        ) == without_checkpoints(all_events)


def test_malformed_part_skips_only_itself(database: sqlite3.Connection) -> None:
    replace_part(database, "I will look", b'{"type":"text","text":"\xff \\ud83d kept"}')
    replace_part(database, "The test fails", b'{"type":"te')
    replace_part(database, "Fixed: total", {"type": "hologram"})
    replace_part(database, "VAT is now", {"type": "text", "text": "start " + "word " * 2_500_000 + "end"})
    events = read_events(get_session_source())
    repaired_text, truncated_text = get_texts(events, "assistant")
    assert repaired_text == "\ufffd \ufffd kept"
    assert (truncated_text[:5], truncated_text[-3:], "bytes cut" in truncated_text) == ("start", "end", True)
    assert filter_events(SkippedRecord, events) == [
        SkippedRecord("broken record"),
        SkippedRecord("unknown record type hologram"),
    ]


def test_patch_edit_lists_files(database: sqlite3.Connection) -> None:
    state = {"status": "completed", "input": {"patchText": "*** Begin Patch\n*** Add File: new.py\n+x\n"}}
    replace_part(
        database, "VAT is now", {"type": "tool", "tool": "apply_patch", "callID": "c", "state": state}
    )
    assert filter_events(Message, read_events(get_session_source()))[-1].files == ("new.py",)


def test_fork_keeps_first_key_when_parent_is_deleted(database: sqlite3.Connection) -> None:
    first_key = get_session_source().first_key
    database.execute("DELETE FROM session WHERE id = ?", [SESSION_ID])
    assert [s.session_id for s in list_all_sources() if s.first_key == first_key] == [
        "ses_d28ab25daffeazCxK2oi7RNIrV"
    ]


def test_invalid_database_file_raises(home: Path) -> None:
    copy_sample("hosts/opencode", home)
    (home / ".local/share/opencode/opencode.db").write_bytes(b"words " * 1000)
    with pytest.raises(ValueError, match="cannot read the OpenCode database"):
        list_all_sources()


def test_ignored_part_is_not_user_message(database: sqlite3.Connection) -> None:
    prompts = get_texts(read_events(get_session_source()), "user")
    replace_part(
        database, prompts[0].strip('"')[:20], {"type": "text", "text": "Plugin status", "ignored": True}
    )
    assert get_texts(read_events(get_session_source()), "user") == prompts[1:]


def test_rejected_command_is_refused_and_feedback_is_user_message(database: sqlite3.Connection) -> None:
    error = "The user rejected permission to use this specific tool call with the following feedback: Keep it"
    state = {"status": "error", "input": {"command": "make reset"}, "error": error}
    replace_part(database, "VAT is now", {"type": "tool", "tool": "bash", "callID": "c", "state": state})
    output, feedback = filter_events(Message, read_events(get_session_source()))[-2:]
    assert (output.outcome, output.failed) == ("refused", False)
    assert (feedback.role, feedback.subtype, feedback.text) == ("user", "refusal", "Keep it")


def test_dedented_host_patch_is_not_used(database: sqlite3.Connection) -> None:
    arguments = {"filePath": "a.py", "oldString": "    a = 1", "newString": "    a = 2"}
    metadata = {"filediff": {"patch": "--- a.py\n+++ a.py\n@@ -7,1 +7,1 @@\n-a = 1\n+a = 2\n"}}
    state = {"status": "completed", "input": arguments, "metadata": metadata}
    replace_part(database, "VAT is now", {"type": "tool", "tool": "edit", "callID": "c", "state": state})
    [edit] = filter_events(Message, read_events(get_session_source()))[-1].edits
    assert edit.diff == "@@\n-    a = 1\n+    a = 2\n"

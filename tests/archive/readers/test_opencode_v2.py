"""Databases written by OpenCode 2.2.5: a new one, and the version 1 sample after an upgrade."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from backstory import Archive
from backstory.archive.model.events import Event, SkippedRecord
from backstory.archive.model.messages import Message
from tests.archive.readers.support import (
    filter_events,
    get_messages,
    get_role_texts,
    get_texts,
    list_all_sources,
    read_events,
    split_at_last_checkpoint,
    sum_tokens,
    without_checkpoints,
)
from tests.support import copy_sample, run_cli


def install_database(home: Path, name: str) -> Path:
    path = home / ".local/share/opencode/opencode.db"
    shutil.rmtree(path.parent, ignore_errors=True)
    path.parent.mkdir(parents=True)
    return Path(shutil.copy(Path(__file__).parent / "samples" / name, path))


def read_all_sessions() -> dict[str, list[Event]]:
    return {source.session_id: read_events(source) for source in list_all_sources()}


def test_session_sub_agent_and_fork_are_read(home: Path) -> None:
    install_database(home, "opencode-2.2.5.db")
    parent, sub_agent, fork = list_all_sources()
    assert (sub_agent.parent_id, sub_agent.forked) == (parent.session_id, False)
    assert (fork.parent_id, fork.forked, fork.first_key) == (parent.session_id, True, parent.first_key)
    assert get_texts(read_events(sub_agent), "delegation") == ["Count the files"]
    events = read_events(parent)
    assert not filter_events(SkippedRecord, events)
    assert get_texts(events, "user", "assistant") == ['"Fix the cart rounding"', "I will look.", "Fixed."]
    assert [(message.text, message.outcome, message.exit) for message in get_messages(events, "output")] == [
        ("FAIL: test_half_cent\n", "failed", 1),
        ("OK\n", "passed", 0),
    ]
    assert [(edit.path, edit.diff) for message in get_messages(events, "edit") for edit in message.edits] == [
        (
            "cart.py",
            "@@ -1,2 +1,2 @@\n def total(prices):\n"
            "-\treturn round(sum(prices))\n+\treturn round(sum(prices), 2)\n",
        ),
        ("NOTES.md", "@@ -0,0 +1,1 @@\n+Round half up.\n"),
    ]
    assert sum_tokens(events) == (7 * 1250, 7 * 300, 7 * 40)


def test_incremental_read_equals_full_read(home: Path) -> None:
    install_database(home, "opencode-2.2.5.db")
    fork = list_all_sources()[-1]
    events = read_events(fork)
    checkpointed_events, state = split_at_last_checkpoint(events)
    assert checkpointed_events
    assert checkpointed_events + without_checkpoints(read_events(fork, state)) == without_checkpoints(events)


def test_upgrade_keeps_each_conversation_and_adds_new_session(home: Path) -> None:
    copy_sample("hosts/opencode", home)
    before = {session_id: get_role_texts(events) for session_id, events in read_all_sessions().items()}
    install_database(home, "opencode-upgraded.db")
    after = read_all_sessions()
    assert {session_id: get_role_texts(after.pop(session_id)) for session_id in before} == before
    [events] = after.values()
    command = get_messages(events, "command")[0]
    outputs = [message for message in filter_events(Message, events)[2:] if message.call == command.call]
    assert [(output.outcome, output.exit) for output in outputs] == [("running", None), ("failed", 3)]


def test_sync_reports_sessions_in_table_of_newer_schema(home: Path) -> None:
    with closing(sqlite3.connect(install_database(home, "opencode-2.2.5.db"))) as connection:
        connection.executescript("CREATE TABLE session_v3 (id); INSERT INTO session_v3 VALUES ('new')")
    result = run_cli("sync")
    assert "table session_v3 have a newer schema" in result.stdout + result.stderr
    assert "table session_v3 have a newer schema" in str(Archive().status())
    assert "table:" not in run_cli("sessions", "list", "--json").stdout

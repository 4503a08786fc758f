"""An older, truncated or rotated copy of a log never replaces or hides archived turns."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from backstory import Archive
from tests.histories import ClaudeLog, get_message_texts, read_stored_files, search_session_ids
from tests.support import copy_sample, write_files


def write_session(home, repo, turn_count):
    log = ClaudeLog(home, repo)
    for index in range(turn_count):
        log.add_turn(f"prompt{index}", f"answer{index} " + "filler " * 700)
    return log


def keep_lines(log, start, stop):
    lines = log.path.read_bytes().splitlines(keepends=True)
    log.path.write_bytes(b"".join(lines[start:stop]))


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (0, 9), (0, 15), (2, None), (15, None), (4, 10), (0, 0)])
def test_sync_keeps_all_turns_when_log_is_truncated(home, repo, start, stop):
    log = write_session(home, repo, 8)
    Archive().sync()
    expected_files = read_stored_files(home / ".aicx")

    keep_lines(log, start, stop)
    Archive().sync()

    assert read_stored_files(home / ".aicx") == expected_files
    log.add_turn("prompt8")
    assert get_message_texts("s1", "user") == [f"prompt{index}" for index in range(9)]
    assert Archive().sessions()[0].tokens.output == 9 * 5


@pytest.mark.parametrize("seed", range(3))
def test_random_truncations_lose_and_repeat_no_turn(home, repo, seed):
    rng, log = random.Random(seed), write_session(home, repo, 2)
    for index in range(2, 8):
        Archive().sync(rescan=rng.random() < 0.3)
        line_count = log.path.read_bytes().count(b"\n")
        keep_lines(log, *sorted(rng.choices(range(line_count + 1), k=2)))
        log.add_turn(f"prompt{index}")

    assert get_message_texts("s1", "user") == [f"prompt{index}" for index in range(8)]


@pytest.mark.parametrize("is_synced_first", [False, True])
def test_sync_reads_newer_turns_when_older_copy_is_larger(home, repo, is_synced_first):
    log = write_session(home, repo, 2)
    backup_path = log.path.parent.with_name("backup") / log.path.name
    backup = log.path.read_bytes() + b'{"type":"file-history-snapshot"}\n' * 100
    log.add_turn("prompt2")
    if is_synced_first:
        Archive().sync()
    backup_path.parent.mkdir()
    backup_path.write_bytes(backup)

    assert get_message_texts("s1", "user") == ["prompt0", "prompt1", "prompt2"]
    log.add_turn("prompt3")
    assert get_message_texts("s1", "user") == ["prompt0", "prompt1", "prompt2", "prompt3"]


def test_truncated_log_continues_its_session_after_derived_data_is_deleted(home, repo):
    log = write_session(home, repo, 3)
    Archive().sync()
    keep_lines(log, 2, None)
    shutil.rmtree(home / ".aicx/steer_db")

    log.add_turn("prompt3")

    assert (
        search_session_ids("prompt0")
        == search_session_ids("prompt2")
        == search_session_ids("prompt3")
        == ["s1"]
    )


def test_reopen_command_is_omitted_once_log_is_deleted(home, repo):
    log = write_session(home, repo, 1)
    assert Archive().sessions()[0].reopen.endswith("claude --resume s1")

    log.path.unlink()
    Archive().sync()

    assert Archive().sessions()[0].reopen is None


def test_transcript_replaces_session_read_from_prompt_history(home, repo):
    entries = [
        {
            "display": text,
            "timestamp": 1_793_610_000_000 + index * 60_000,
            "project": str(repo),
            "sessionId": "s1",
        }
        for index, text in enumerate(["prompt0", "prompt1", "never sent"])
    ]
    write_files(home, {".claude/history.jsonl": "".join(json.dumps(entry) + "\n" for entry in entries)})
    assert get_message_texts("s1") == ["prompt0", "prompt1", "never sent"]

    ClaudeLog(home, repo).add_turn("prompt0", "answer0").add_turn("prompt1", "answer1")

    assert get_message_texts("s1") == ["prompt0", "answer0", "prompt1", "answer1"]
    assert "never sent" in get_message_texts("s1", rewound=True)


def test_restored_older_database_hides_no_turns(home):
    copy_sample("hosts/opencode", home)
    session_id = "ses_d28ab71d2ffeglhr1vYE9XEfCF"
    expected_prompts = get_message_texts(session_id, "user")
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db", isolation_level=None)) as db:
        query = "SELECT max(time_created) FROM message WHERE session_id = ? AND data ->> 'role' = 'user'"
        [(cutoff,)] = db.execute(query, [session_id])
        db.execute("DELETE FROM message WHERE session_id = ? AND time_created >= ?", [session_id, cutoff])
        db.execute("UPDATE session SET time_updated = ? WHERE id = ?", [cutoff - 1, session_id])

    assert get_message_texts(session_id, "user") == expected_prompts

"""Shared turns are stored once, in the session where they originated, in any order of reading the logs."""

import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Archive
from tests.histories import ClaudeLog, read_stored_files, search_session_ids


def get_session_tree(archive=None):
    """Return each session's parent id and prompts."""
    archive = archive or Archive()
    transcripts = [archive.transcript(session.session_id) for session in archive.sessions(limit=None)]
    return {
        transcript.session.session_id: (
            transcript.session.parent_id,
            [message.text for message in transcript.messages if message.role == "user"],
        )
        for transcript in transcripts
    }


def test_nested_fork_has_nearest_parent(home, repo):
    middle = ClaudeLog(home, repo, "z").add_turn("first").create_fork("m").add_turn("second")
    middle.create_fork("a").add_turn("third")
    middle.add_turn("the middle one goes on")

    assert get_session_tree() == {
        "z": (None, ["first"]),
        "m": ("z", ["second", "the middle one goes on"]),
        "a": ("m", ["third"]),
    }


def test_shared_turns_move_to_parent_when_its_log_appears_later(home, repo, tmp_path):
    parent = ClaudeLog(home, repo, "parent").add_turn("shared")
    parent.create_fork("fork").add_turn("own")
    shutil.move(parent.path, tmp_path / "away")
    assert get_session_tree() == {"fork": ("parent", ["shared", "own"])}

    shutil.move(tmp_path / "away", parent.path)
    Archive().sync()
    Archive(tmp_path / "single_sync").sync()

    assert read_stored_files(home / ".aicx") == read_stored_files(tmp_path / "single_sync")
    assert get_session_tree() == {"parent": (None, ["shared"]), "fork": ("parent", ["own"])}


def test_sync_with_timeout_reads_parent_before_fork(home, repo):
    parent = ClaudeLog(home, repo, "parent").add_turn("old")
    Archive().sync()
    fork = parent.add_turn("new").create_fork("fork").add_turn("own")

    Archive().sync(timeout_seconds=0, priority_logs=[str(fork.path)])

    assert get_session_tree() == {"parent": (None, ["old", "new"]), "fork": ("parent", ["own"])}


@pytest.mark.parametrize("synced_between", [False, True])
def test_fork_keeps_turns_that_parent_rewinds(home, repo, synced_between):
    parent = ClaudeLog(home, repo, "parent").add_turn("start")
    start = parent.last_key
    parent.add_turn("zebra").create_fork("fork").add_turn("own")
    if synced_between:
        Archive().sync()
    parent.last_key = start
    parent.add_turn("another road")

    assert search_session_ids("zebra") == ["fork"]
    assert get_session_tree() == {
        "parent": (None, ["start", "another road"]),
        "fork": ("parent", ["zebra", "own"]),
    }


@pytest.mark.slow
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sampled_from(["turn", "fork", "sync", "hurry"]), st.integers(0, 9)), max_size=14)
)
def test_random_forks_and_syncs_store_each_prompt_once(home, actions):
    for directory in (".claude", ".aicx"):
        shutil.rmtree(home / directory, ignore_errors=True)
    logs = [ClaudeLog(home, home, "root").add_turn("start")]
    expected = {"root": ["start"]}
    for index, (action, choice) in enumerate(actions):
        log = logs[choice % len(logs)]
        if action == "fork":
            logs.append(log := log.create_fork(f"{choice}-{index}"))
        if action in ("turn", "fork"):
            log.add_turn(f"prompt {index}")
            expected.setdefault(log.session_id, []).append(f"prompt {index}")
        else:
            Archive().sync(timeout_seconds=0 if action == "hurry" else None, priority_logs=[str(log.path)])

    assert {name: prompts for name, (_, prompts) in get_session_tree().items()} == expected


def test_sync_keeps_two_conversations_with_same_session_id(home, repo, tmp_path):
    first = ClaudeLog(home, repo).add_turn("zebra")
    first.path.parent.rename(first.path.parent.with_name("elsewhere"))
    Archive().sync()
    ClaudeLog(home, repo, start="2026-11-05T00:00:00").add_turn("a horse, at greater length")

    [hit] = Archive().search("horse")

    assert (search_session_ids("zebra"), hit.session_id[:3]) == (["s1"], "s1~")
    assert hit.reopen.endswith("claude --resume s1")
    assert get_session_tree() == get_session_tree(Archive(tmp_path / "single_sync"))


def test_sync_reads_logs_with_cyclic_parent_ids(home, repo):
    for session, parent in ("ab", "bc", "ca"):
        log = ClaudeLog(home, repo, session).add_turn(f"word of {session}")
        log.path.write_text(
            log.path.read_text().replace(f'"sessionId": "{session}"', f'"sessionId": "{parent}"')
        )

    assert Archive().sync().pending == 0
    assert sorted(search_session_ids("word")) == ["a", "b", "c"]

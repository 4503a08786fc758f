"""Syncs in real processes: kills, concurrent runs, a full disk and very long lines."""

import random
import subprocess
import sys
import time

import pytest

from backstory import Archive
from tests.histories import ClaudeLog, read_stored_files, write_long_session
from tests.support import BACKSTORY, copy_sample, extract_release

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process tools"),
]

# Kills itself at the nth file operation, which covers every boundary between two steps of a sync.
KILL_AT_STEP_SCRIPT = """
import os, sys
from backstory.cli.main import main
left = int(sys.argv[1])
def count(event, arguments):
    global left
    if event in ("open", "os.rename", "os.mkdir", "os.remove", "os.chmod") and ".aicx" in str(arguments[0]):
        left -= 1
        if not left:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main(["sync"])
"""
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def assert_equals_clean_sync(tmp_path):
    archive, clean = Archive(), Archive(tmp_path / f"clean{random.random()}")
    assert archive.sessions(limit=None) == clean.sessions(limit=None)
    assert read_stored_files(archive.root) == read_stored_files(clean.root)
    assert archive.query_local(lambda view: view.engine.count_matches(None, view.scope)) == clean.query_local(
        lambda view: view.engine.count_matches(None, view.scope)
    )


@pytest.fixture
def big_history(home, repo):
    """A history large enough for a sync to start worker processes."""
    for index in range(12):
        log = write_long_session(home, repo, f"s{index}", turns=60)
        log.add_tool_call("Read", {"file_path": "a"}, "x" * 1_500_000).add_turn("the end")


@pytest.mark.parametrize("grown", [False, True])
def test_sync_recovers_from_kill_at_every_file_operation(home, repo, tmp_path, monkeypatch, grown):
    for step in range(1, 500):
        monkeypatch.setenv("AICX_HOME", str(home / f".aicx{step}"))
        (home / ".claude/projects/any/long.jsonl").unlink(missing_ok=True)
        if grown:
            write_long_session(home, repo, turns=5)
            Archive().sync()
            (home / ".claude/projects/any/long.jsonl").unlink()
        write_long_session(home, repo, turns=20)
        if (
            subprocess.run(
                [sys.executable, "-c", KILL_AT_STEP_SCRIPT, str(step)], capture_output=True
            ).returncode
            == 0
        ):
            break
        assert_equals_clean_sync(tmp_path)
    assert 10 < step < 499


def test_migration_recovers_from_kills(home, tmp_path, monkeypatch):
    copy_sample("hosts/codex", home)
    expected = Archive(extract_release("0.1.0", tmp_path / "expected"))
    expected.sync()
    for step in range(5, 2000, 37):
        monkeypatch.setenv("AICX_HOME", str(extract_release("0.1.0", tmp_path / str(step))))
        if (
            subprocess.run(
                [sys.executable, "-c", KILL_AT_STEP_SCRIPT, str(step)], capture_output=True
            ).returncode
            == 0
        ):
            break
        assert Archive().sessions(limit=None) == expected.sessions(limit=None)
        assert read_stored_files(Archive().root) == read_stored_files(expected.root)
    assert 100 < step < 1900


def test_killed_parallel_sync_leaves_no_worker_and_loses_nothing(big_history, home, tmp_path):
    for delay in (0.15, 0.2, 0.25, 0.3, 0.4, 0.5):
        process = subprocess.Popen([*BACKSTORY, "sync"], stderr=subprocess.PIPE)
        time.sleep(delay)
        process.kill()
        process.communicate(timeout=30)  # workers share stderr, so this returns once they have all gone
    assert_equals_clean_sync(tmp_path)


def test_concurrent_syncs_and_searches_succeed(big_history, tmp_path):
    commands = [["sync"], ["search", "finished", "--json"]] * 4
    processes = [
        subprocess.Popen([*BACKSTORY, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        for command in commands
    ]
    for process in processes:
        _, errors = process.communicate(timeout=120)
        assert process.returncode == 0, errors
    assert_equals_clean_sync(tmp_path)


@pytest.mark.parametrize("kilobytes", [16, 100, 400, 1000, 1900])
def test_sync_reports_full_disk_and_recovers(big_history, home, tmp_path, kilobytes):
    (home / ".aicx").mkdir()
    script = f"""
        mount -t tmpfs -o size={kilobytes}k none .aicx || exit 77
        "$@" sync; echo "exit $?"; "$@" search finished >/dev/null; echo "search $?"
        mount -o remount,size=100m .aicx && "$@" sync && cp -a .aicx ../copy"""
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", *BACKSTORY], cwd=home, capture_output=True, text=True
    )
    if "exit" not in result.stdout:
        pytest.skip("cannot mount a small file system here")

    assert (result.returncode, result.stdout.split("\n")[0]) == (0, "exit 2"), result.stderr
    assert "search 10" not in result.stdout, result.stderr
    assert "could not be written" in result.stderr
    (home / ".aicx").rmdir()
    (tmp_path / "copy").rename(home / ".aicx")
    assert_equals_clean_sync(tmp_path)


def test_sync_reads_150_mb_line_in_bounded_memory(home, repo):
    log = ClaudeLog(home, repo).add_prompt("before").add_command("make", "HUGE", exit=1).add_turn("after")
    head, tail = log.path.read_bytes().split(b"HUGE")
    with log.path.open("wb") as file:
        file.writelines([head, b"firstword ", *[b"some output\\n" * 77_000] * 150, b" lastword", tail])

    kilobytes = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *BACKSTORY, "sync"]))

    assert kilobytes < 250_000
    transcript = Archive().transcript("s1")
    assert [message.text for message in transcript.messages if message.role == "user"] == ["before", "after"]
    output = transcript.commands()[0].output
    assert (output[:9], output[-8:]) == ("firstword", "lastword")

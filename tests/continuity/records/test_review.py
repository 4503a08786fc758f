"""Attribution, confirmation, retraction and staleness."""

import json
import os
import time

import pytest

from backstory.continuity.portability.configure import configure_sharing
from tests.support import commit_all, copy_sample, run_cli, run_git, write_files


def list_records(*options):
    return run_cli("records", "list", *options, "--json").json["items"]


def read_all_output():
    commands = [("resume", "--task", "cart"), ("search", "cart"), ("records", "list"), ("task", "list")]
    return "".join(run_cli(*command, "--json").stdout for command in commands)


@pytest.fixture
def records(repo, monkeypatch):
    monkeypatch.setenv("CODEX_THREAD_ID", "0199aa00-1111-7222-8333-444455556666")
    run_git(repo, "config", "user.name", "Test Author")
    run_cli("task", "start", "cart task-text", "--task-id", "t-1")
    run_cli("decide", "cart decision-text")
    run_cli("note", "cart", "note-text")
    run_cli(
        "finalize", "--status", "failure", "--summary", "cart handoff-text", "--error", "cart failure-text"
    )
    return {record["kind"]: record for record in list_records()}


def test_records_name_author_agent_and_session(records):
    origins = {
        (records[kind]["author"], records[kind]["agent"], records[kind]["session_id"])
        for kind in ("task", "decision", "note")
    }
    assert origins == {("Test Author", "codex", "0199aa00-1111-7222-8333-444455556666")}
    assert "by Test Author, agent codex" in run_cli("records", "list", "--kind", "note").stdout
    assert list_records(records["note"]["id"][:6]) == [records["note"]]


@pytest.mark.parametrize(
    "kind",
    [
        "task",
        "handoff",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("decision", "note", "failure")),
    ],
)
def test_retracted_text_is_absent_from_all_output_until_confirmed(records, kind):
    run_cli("records", "retract", records[kind]["id"])
    output = read_all_output()
    assert {name for name in records if f"{name}-text" not in output} == {kind}
    run_cli("records", "confirm", records[kind]["id"])
    assert [record["id"] for record in list_records("--kind", kind)] == [records[kind]["id"]]


def test_retract_changes_nothing_if_one_id_is_unknown(records):
    assert "no record 'abcdef'" in run_cli("records", "retract", "t-1", "abcdef", exit_code=2).stderr
    assert len(list_records()) == 5


def test_retract_covers_records_written_by_aictx(repo):
    copy_sample("aictx/7.0.1", repo)
    run_cli("records", "retract", *(record["id"] for record in list_records()))
    assert list_records() == []
    assert run_cli("resume").stdout == ""


def test_retracted_failure_is_listed_again_when_it_recurs(repo):
    run_cli("records", "retract", run_cli("failure", "add", "KeyError", "--json").json["id"])
    run_cli("failure", "add", "KeyError")
    assert [record["text"] for record in list_records()] == ["KeyError"]


def test_retraction_wins_over_concurrent_confirmation(repo):
    configure_sharing(repo, True)
    decision_id = run_cli("decide", "Use floats", "--json").json["id"]
    commit_all(repo)
    for action, repeat_count in (("retract", 1), ("confirm", 2)):
        run_git(repo, "checkout", "-qb", action, "main")
        for _ in range(repeat_count):
            run_cli("records", action, decision_id)
        commit_all(repo)
    run_git(repo, "merge", "--no-edit", "retract")
    assert list_records() == []


def test_decision_is_stale_only_after_the_change_that_implements_it(repo):
    def change_file(text):
        write_files(repo, {"a.py": text})
        return list_records()[0]["stale"]

    write_files(repo, {"a.py": "floats"})
    commit_all(repo)
    decision_id = run_cli("decide", "Use cents", "--file", "a.py", "--json").json["id"]
    assert change_file("cents") == []
    commit_all(repo)
    assert list_records()[0]["stale"] == []
    assert change_file("decimals") == ["a.py has changed"]
    commit_all(repo)
    assert list_records()[0]["stale"] == ["a.py has changed"]
    run_cli("records", "confirm", decision_id)
    assert list_records()[0]["stale"] == []
    assert change_file("fractions") == ["a.py has changed"]


def test_decision_is_not_stale_for_changes_that_its_session_finalized(repo, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "session-1")
    write_files(repo, {"a.py": "floats"})
    run_cli("decide", "Use cents", "--file", "a.py")
    for session_id, expected in (("session-1", []), ("session-2", ["a.py has changed"])):
        monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", session_id)
        write_files(repo, {"a.py": session_id})
        run_cli("finalize", "--status", "success", "--summary", "Done", "--files-edited", "a.py")
        assert list_records("--kind", "decision")[0]["stale"] == expected


def test_decision_is_stale_when_its_file_first_changes_weeks_later(repo):
    write_files(repo, {"a.py": "cents"})
    commit_all(repo)
    run_cli("decide", "Use cents", "--file", "a.py")
    write_files(repo, {"a.py": "floats"})
    os.utime(repo / "a.py", (later := time.time() + 30 * 24 * 3600, later))
    assert list_records()[0]["stale"] == ["a.py has changed"]


@pytest.mark.parametrize(("status", "is_resumed"), [("success", False), ("failure", True)])
def test_merged_task_is_not_resumed_after_successful_finalize(repo, status, is_resumed):
    run_git(repo, "checkout", "-qb", "fix")
    run_cli("task", "start", "Fix totals", "--task-id", "fix")
    write_files(repo, {"a.py": "fixed"})
    run_cli("finalize", "--status", status, "--summary", "Done", "--files-edited", "a.py")
    commit_all(repo)
    run_git(repo, "checkout", "-q", "main")
    assert len(run_cli("resume", "--json").json["skipped"]) == 1
    run_git(repo, "merge", "fix")
    brief = run_cli("resume", "--json").json
    assert (brief["task"] is not None, brief["skipped"]) == (is_resumed, [])
    run_cli("task", "resume", "fix")
    assert json.loads(run_cli("task", "status", "--json").stdout)["active"]

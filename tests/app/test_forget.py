"""`forget` in a repository's records, their copies and the generated artifacts."""

import gzip
import json

import pytest

from backstory.continuity.portability.configure import configure_sharing
from backstory.continuity.records.queries import list_timeline
from tests.histories import ClaudeLog, find_files_containing, search_session_ids
from tests.support import create_repo, run_cli, run_git, write_files

SESSION_ID = "356523fd-1111-4222-8333-444455556666"


def write_records(word):
    run_cli("task", "update", "--task-id", "kept", "--next", f"Ask {word}", "--dead-end", f"Call {word}")
    run_cli("task", "start", f"Buy {word}")
    run_cli("decide", "Keep quiet", "--why", f"Because of\n{word.upper()}")
    run_cli("note", "deals", f"About {word}")
    run_cli("finalize", "--status", "failure", "--summary", f"Met {word}", "--files-edited", "a.py")


def find_repository_files(repo, word):
    return [
        path
        for path in repo.rglob("*")
        if path.is_file() and word in f"{path.name} {path.read_text(errors='replace')}".lower()
    ]


@pytest.mark.parametrize("is_shared", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("selection", [("--match", "zqxjkv"), ("--session", SESSION_ID[:8])])
def test_forget_erases_records_copies_and_artifacts(home, repo, monkeypatch, selection, is_shared):
    configure_sharing(repo, is_shared)
    run_git(repo, "checkout", "-qb", "work")
    ClaudeLog(home, repo, SESSION_ID).add_turn("Plan the zqxjkv deal", "Decision: buy zqxjkv")
    run_cli("task", "start", "Other work", "--task-id", "kept", "--next", "First step")
    run_cli("decide", "Use cents")
    run_cli("note", "deals", "Deals close on Fridays")
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_CODE_SESSION_ID", SESSION_ID)
        write_records("zqxjkv")
    run_cli("artifacts")
    paths = find_repository_files(repo, "zqxjkv")
    assert {".ai-context", ".aictx"} <= {path.relative_to(repo).parts[0] for path in paths}

    assert "Would remove the text from" in run_cli("forget", *selection).stdout
    assert find_repository_files(repo, "zqxjkv") == paths
    result = run_cli("forget", *selection, "--yes", "--json").json

    assert find_repository_files(repo, "zqxjkv") == []
    assert result["still_in"] == []
    assert set(map(str, paths)) <= set(result["repository_files"])
    expected_texts = {"Other work", "Use cents", "deals: Deals close on Fridays"}
    assert {record.text for record in list_timeline(repo)} == expected_texts
    assert run_cli("task", "show", "kept", "--json").json["next_action"] == "First step"
    assert "Use cents" in (repo / ".ai-context/share/artifacts/SUMMARY.md").read_text()


@pytest.mark.slow
def test_forget_rewrites_archived_rows_and_reports_files_that_it_does_not_change(home, repo):
    other_repo = create_repo(home / "other")
    ClaudeLog(home, other_repo).add_turn("Plan the zqxjkv deal")
    run_cli("note", "deals", "About zqxjkv", "--repo", other_repo)
    write_files(
        repo, {".aictx/continuity/resume_capsule.md": "zqxjkv", ".aictx/archive/continuity/.keep": ""}
    )
    rows = "\n".join(json.dumps({"decision": text}) for text in ("Buy zqxjkv", "Use cents"))
    (repo / ".aictx/archive/continuity/decisions-2026.jsonl.gz").write_bytes(gzip.compress(rows.encode()))
    result = run_cli("forget", "--match", "zqxjkv", "--yes", "--json").json
    remaining_paths = find_repository_files(repo, "zqxjkv") + find_repository_files(other_repo, "zqxjkv")
    assert len(remaining_paths) == 3
    assert set(result["still_in"]) == set(map(str, remaining_paths))
    assert [record.text for record in list_timeline(repo)] == ["Use cents"]


def test_forget_before_keeps_records(home, repo, monkeypatch):
    ClaudeLog(home, repo, SESSION_ID).add_turn("Old work")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", SESSION_ID)
    run_cli("decide", "Use cents")
    assert run_cli("forget", "--before", "2100-01-01", "--yes", "--json").json["messages"] == 2
    assert len(list_timeline(repo)) == 1


def test_forget_advises_repeating_it_when_nothing_could_be_written(home, repo, monkeypatch):
    def fail_to_write(*_):
        raise OSError(28, "No space left on device")

    ClaudeLog(home, repo).add_turn("Plan the zqxjkv deal")
    with monkeypatch.context() as patch:
        patch.setattr("backstory.archive.operations.forget.command.add_tombstone", fail_to_write)
        error = run_cli("forget", "--match", "zqxjkv", "--yes", exit_code=2).stderr
    assert "repeat this `backstory forget`" in error
    assert search_session_ids("zqxjkv") == ["s1"]
    run_cli("forget", "--match", "zqxjkv", "--yes")
    assert find_files_containing(home / ".aicx", "zqxjkv") == []

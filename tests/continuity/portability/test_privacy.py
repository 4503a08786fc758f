"""Private records survive Git operations, and stay private until this clone's user shares them."""

import gzip
import io
import json
import shutil

import pytest

from backstory.continuity.portability.configure import configure_sharing
from backstory.continuity.records.queries import list_timeline
from backstory.continuity.storage.presence import may_have_records
from tests.histories import find_files_containing
from tests.support import SAMPLES, commit_all, make_fake_token, run_cli, run_git, write_files


def write_every_kind(label):
    run_cli("task", "start", f"{label} goal", "--task-id", label)
    run_cli("decide", f"{label} decision")
    run_cli("note", "cart", f"{label} note")
    run_cli(
        "finalize",
        "--status",
        "failure",
        "--summary",
        f"{label} summary",
        "--error",
        f"{label} error",
        "--files-edited",
        f"src/cart/{label}.py",
    )


def count_records(root, label):
    return sum(label in record.text for record in list_timeline(root))


def find_staged_files(root, text):
    run_git(root, "add", "-A")
    return run_git(root, "grep", "--cached", "-il", text, check=False).split()


@pytest.fixture
def clone(repo, home, monkeypatch):
    """A clone with private records that has just pulled a teammate's commit that enables sharing."""
    clone = home / "clone"
    run_git(home, "clone", "-q", repo, clone)
    configure_sharing(repo, True)
    run_cli("decide", "Teammate's decision")
    commit_all(repo)
    monkeypatch.chdir(clone)
    write_every_kind("earlier")
    run_git(clone, "pull", "-q")
    return clone


def test_records_stay_private_after_pull_enables_sharing(clone):
    assert find_staged_files(clone, "earlier") == []
    run_cli("init", "--agent", "none", "--yes")
    write_every_kind("later")
    assert "backstory portability share" in run_cli("decide", "later rule").stdout
    assert find_staged_files(clone, "earlier") == find_staged_files(clone, "later") == []
    assert [count_records(clone, label) for label in ("earlier", "later", "Teammate")] == [5, 6, 1]


def test_share_publishes_new_records_and_keeps_earlier_ones_private(clone):
    run_cli("portability", "share")
    [failure] = run_cli("failure", "list", "--json").json["items"]
    run_cli("failure", "resolve", failure["id"], "--how", "Fixed")
    run_cli("task", "update", "--task-id", "earlier", "--next", "Continue")
    run_cli("finalize", "--status", "success", "--summary", "Continued", "--files-edited", "a.py")
    write_every_kind("later")
    assert find_staged_files(clone, "earlier") == []
    assert len(find_staged_files(clone, "later")) == 7
    assert count_records(clone, "earlier") == 5
    assert run_cli("task", "show", "earlier", "--json").json["next_action"] == "Continue"


@pytest.mark.slow
def test_share_with_include_private_publishes_earlier_records(clone, home):
    run_cli("records", "retract", run_cli("decide", "earlier mistake", "--json").json["id"])
    run_cli("portability", "share", "--include-private")
    commit_all(clone)
    run_git(home, "clone", "-q", clone, home / "third")
    assert count_records(home / "third", "earlier") == 5


def test_records_are_read_and_restored_after_git_clean(repo):
    write_every_kind("earlier")
    run_git(repo, "clean", "-qxdf")
    assert count_records(repo, "earlier") == 5
    assert "earlier goal" in run_cli("resume").stdout
    assert may_have_records(repo)
    assert not (repo / ".aictx").exists()
    run_cli("decide", "later decision")
    assert (count_records(repo, "earlier"), count_records(repo, "later")) == (5, 1)
    assert "earlier decision" in (repo / ".aictx/continuity/decisions.jsonl").read_text()


def copy_private_aictx_records(root):
    """Leave records as aictx and version 0.1.0 do: ignored, with no guard and no backup."""
    shutil.copytree(SAMPLES / "aictx/7.0.1/dot-aictx", root / ".aictx")
    (root / ".aictx/continuity/portability.json").unlink()
    write_files(root, {".git/info/exclude": "/.aictx/\n"})


def test_hook_leaves_backup_of_large_row_to_next_command(repo, monkeypatch):
    texts = ["small " * 10, "large " * 20_000, "last " * 10]
    rows = [json.dumps({"decision": text, "timestamp": "2026-01-01T00:00:00Z"}) + "\n" for text in texts]
    write_files(repo, {".aictx/continuity/decisions.jsonl": "".join(rows), ".git/info/exclude": "/.aictx/\n"})
    backup = repo / ".git/backstory-records/continuity/decisions.jsonl"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"{}")))

    run_cli("hook", "claude", "stop")
    assert backup.read_text() == rows[0] + rows[2]
    run_cli("list")
    assert backup.read_text() == rows[0] + rows[2] + rows[1]


@pytest.mark.parametrize("arguments", [["list"], ["hook", "claude", "stop"]])
def test_any_command_protects_older_private_records_from_pull(repo, home, monkeypatch, arguments):
    clone = home / "clone"
    run_git(home, "clone", "-q", repo, clone)
    copy_private_aictx_records(clone)
    expected_texts = {record.text for record in list_timeline(clone)}
    configure_sharing(repo, True)
    run_cli("decide", "Teammate's decision")
    commit_all(repo)
    monkeypatch.chdir(clone)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"{}")))

    run_cli(*arguments)

    assert run_git(clone, "status", "--porcelain") == ""
    run_git(clone, "pull", "-q")
    assert run_git(clone, "status", "--porcelain") == ""
    assert {record.text for record in list_timeline(clone)} == expected_texts | {"Teammate's decision"}


def test_rows_that_aictx_writes_later_are_redacted_and_survive_git_clean(repo):
    copy_private_aictx_records(repo)
    run_cli("decide", "Keep cents")
    with (repo / ".aictx/continuity/decisions.jsonl").open("a") as log:
        log.write(json.dumps({"decision": f"Rotate {make_fake_token()}"}) + "\n")
    archive = repo / ".aictx/archive/continuity/decisions-2026-01-01.jsonl.gz"
    archive.parent.mkdir(parents=True)
    archive.write_bytes(gzip.compress(b'{"decision": "Archived rule"}\n'))
    expected = run_cli("records", "list", "--json").json
    assert count_records(repo, "Rotate") == count_records(repo, "Archived rule") == 1

    run_git(repo, "clean", "-qxdf")

    assert find_files_containing(repo, make_fake_token()) == []
    assert run_cli("records", "list", "--json").json == expected
    run_cli("decide", "later decision")
    assert run_cli("records", "list", "--json").json["items"][1:] == expected["items"]


def test_reading_leaves_records_that_git_does_not_ignore_visible(repo):
    copy_private_aictx_records(repo)
    (repo / ".git/info/exclude").unlink()

    run_cli("resume")

    assert run_git(repo, "status", "--porcelain") == "?? .aictx/"

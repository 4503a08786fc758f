import os
import shutil

import pytest

from tests.histories import ClaudeLog
from tests.support import commit_all, create_repo, run_cli, run_git, write_files

ARTIFACTS_DIRECTORY = ".ai-context/share/artifacts"


def read_page(repo, name):
    return (repo / ARTIFACTS_DIRECTORY / f"{name}.md").read_text(encoding="utf-8")


def list_untracked_artifacts(repo):
    return [
        name
        for name in run_git(repo, "ls-files", "-o", "--exclude-standard").split("\n")
        if "context" in name
    ]


@pytest.fixture
def log(home, repo):
    log = (
        ClaudeLog(home, repo)
        .add_prompt("Fix the refund rounding")
        .add_edit(repo / "shop/refund.py")
        .add_edit(home / "notes.md")
    )
    return log.add_answer("Refunds round half up.\n- [ ] document it")


def test_artifacts_include_only_current_repository(home, repo, log):
    ClaudeLog(home, create_repo(home / "other/shop"), "other").add_turn("Another client's plans")
    commit_all(repo, "Merge pull request #7 from acme/tax\n\nAdd the tax table")
    run_cli("decide", "Money is Decimal", "--why", "floats drift")
    run_cli("task", "start", "Ship refunds")
    run_cli("artifacts")

    summary, timeline, triage = (read_page(repo, name) for name in ("SUMMARY", "TIMELINE", "TRIAGE"))
    for text in (
        "Money is Decimal",
        "floats drift",
        "Ship refunds",
        "Refunds round half up",
        "tax table (#7",
    ):
        assert text in summary
    assert timeline.index("Money is Decimal") < timeline.index("Fix the refund rounding")
    assert "**P1** In progress: Ship refunds" in triage
    assert "## shop\n\n- **P2** Left open: document it (2026-11-02, claude session s1)" in triage
    assert "Another client" not in summary + timeline + triage
    assert "notes.md" not in summary + timeline
    assert "up to date" in run_cli("artifacts").stdout


@pytest.mark.parametrize(
    "rules", ["", ".ai-context/\n", f".ai-context/*\n!.ai-context/share/\n!{ARTIFACTS_DIRECTORY}/**\n"]
)
def test_artifacts_share_only_summary_and_timeline(repo, log, rules):
    write_files(
        repo, {".gitignore": rules, ".ai-context/local/a.md": "x", f"{ARTIFACTS_DIRECTORY}/prompts/b.md": "x"}
    )
    run_cli("artifacts")
    assert list_untracked_artifacts(repo) == [
        f"{ARTIFACTS_DIRECTORY}/SUMMARY.md",
        f"{ARTIFACTS_DIRECTORY}/TIMELINE.md",
    ]
    assert (repo / ".gitignore").read_text().startswith(rules)


def test_artifacts_keep_text_outside_managed_block(repo, log):
    path = repo / ARTIFACTS_DIRECTORY / "SUMMARY.md"
    write_files(repo, {f"{ARTIFACTS_DIRECTORY}/SUMMARY.md": "\ufeff# Ours\r\nAbove.\r\n"})
    run_cli("artifacts")
    path.write_bytes(path.read_bytes() + b"Below.\r\n")
    run_cli("decide", "<!-- backstory:end --> ![x](http://a)")
    run_cli("artifacts")
    data = path.read_bytes()
    assert data.startswith("\ufeff# Ours\r\nAbove.\r\n".encode())
    assert data.endswith(b"Below.\r\n")
    assert rb"\<!-- backstory:end --> !\[x\](http://a)" in data


def test_timeline_keeps_teammate_entries_and_drops_forgotten_session(home, repo, log):
    run_cli("artifacts")
    shutil.rmtree(home / ".aicx")
    log.path.unlink()
    run_git(repo, "config", "user.email", "second@example.com")
    ClaudeLog(home, repo, "s2").add_turn("Add the tax table")
    run_cli("artifacts")
    assert "Add the tax table" in read_page(repo, "TIMELINE")
    run_cli("forget", "--session", "s2", "--yes")
    run_cli("artifacts")
    assert "Add the tax table" not in read_page(repo, "TIMELINE")
    assert "Fix the refund rounding" in read_page(repo, "TIMELINE")


def test_artifacts_withhold_tracked_triage(repo, log):
    write_files(repo, {f"{ARTIFACTS_DIRECTORY}/TRIAGE.md": "Old.\n"})
    commit_all(repo)
    assert "git rm --cached" in run_cli("artifacts", exit_code=1).stdout
    assert read_page(repo, "TRIAGE") == "Old.\n"


def test_artifacts_dry_run_writes_nothing(repo, log):
    assert len(run_cli("artifacts", "--dry-run", "--json").json["changed"]) == 4
    assert [path.name for path in repo.iterdir()] == [".git"]


@pytest.mark.skipif(os.name == "nt", reason="needs a symbolic link")
def test_artifacts_reject_symlinked_directory(home, repo):
    (repo / ".ai-context").symlink_to(home)
    assert "symbolic link" in run_cli("artifacts", exit_code=2).stderr
    assert not (repo / ".gitignore").exists()


def test_artifacts_work_outside_git(home):
    run_cli("artifacts")
    assert "Nothing is recorded yet." in read_page(home, "SUMMARY")

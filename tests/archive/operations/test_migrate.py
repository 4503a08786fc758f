import json
import os
import shutil

import pytest

from backstory import Archive
from backstory.archive.model.repository_identity import identify_directory
from tests.histories import ClaudeLog, find_files_containing, search_session_ids
from tests.support import copy_sample, create_repo, make_fake_token, run_cli, write_files

LEGACY_MESSAGES = [
    "Why is the build slow?",
    "The asset step runs twice.\nOne run can go.",
    "Let's move the config to TOML.",
    "The loader now reads widgets.toml.",
    "Compare with rollout-2026-02-07T10-00-00-0199aa00-1111-7222-8333-444455556666.jsonl",
]


@pytest.fixture
def root(home):
    return home / ".aicx"


@pytest.fixture
def tree(home):
    copy_sample("aicx/legacy", home)
    return home / ".ai-contexters"


def snapshot_files(directory):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in directory.rglob("*")
        if path.is_file() and path.stat().st_size
    }


def get_all_message_texts():
    archive = Archive()
    sessions = reversed(archive.sessions(limit=None))
    return [
        message.text for session in sessions for message in archive.transcript(session.session_id).messages
    ]


def build_legacy_chunk(project, *lines, date="2026-03-01"):
    return f"[project: {project} | agent: claude | date: {date}]\n\n" + "".join(f"{line}\n" for line in lines)


def build_legacy_entry(session, message, cwd=None, second=0):
    time = f"2026-03-01T10:00:{second:02}Z"
    return {"timestamp": time, "session_id": session, "role": "user", "message": message, "cwd": cwd}


def test_legacy_store_is_searched_and_read_in_place(tree):
    before = snapshot_files(tree)
    run = run_cli("search", "asset step", "--json")
    [hit] = run.json["items"]
    assert "backstory migrate" in run.stderr
    assert hit["path"].startswith(str(tree))
    assert "One run can go." in run_cli("read", hit["path"]).stdout
    assert get_all_message_texts() == LEGACY_MESSAGES
    assert snapshot_files(tree) == before


def test_migration_keeps_each_message_once_after_legacy_store_is_deleted(tree, root):
    before = snapshot_files(tree)
    assert len(run_cli("migrate", "--json").json["items"]) == 3
    assert snapshot_files(tree) == before
    assert get_all_message_texts() == LEGACY_MESSAGES
    assert "migrate" not in run_cli("search", "asset").stderr
    totals = json.loads((root / "index.json").read_text())["projects"]["local/widgets"]["agents"]
    assert (totals["claude"]["total_entries"], totals["codex"]["dates"]) == (4, ["2026_0208"])
    manifest = json.loads((root / "migration/backstory-manifest.json").read_text())
    assert all((root / path).is_file() for item in manifest["items"] for path in item["paths"])

    shutil.rmtree(tree)
    shutil.rmtree(root / "steer_db")
    for phrase in LEGACY_MESSAGES:
        assert Archive().search(phrase)[0].path.startswith(str(root / "store/local/widgets"))


def test_dry_run_and_second_run_write_nothing(tree, home):
    before = snapshot_files(home)
    planned = run_cli("migrate", "--dry-run", "--json").json["items"]
    assert snapshot_files(home) == before
    assert not (home / ".aicx").exists()
    assert run_cli("migrate", "--json").json["items"] == planned
    before = snapshot_files(home)
    assert "Nothing to do" in run_cli("migrate").stdout
    assert snapshot_files(home) == before


def test_migrate_does_nothing_without_legacy_store(root):
    assert "Nothing to migrate" in run_cli("migrate").stdout
    assert not root.exists()
    assert "not a directory" in run_cli("migrate", "--legacy-root", "nowhere", exit_code=2).stderr


def test_secrets_are_redacted_in_place_and_when_converted(tree, root):
    name = "widgets/2026-03-01/100000_claude"
    write_files(
        tree,
        {
            f"{name}-001.md": build_legacy_chunk(
                "widgets", f"[10:00:00] user: deploy with {make_fake_token(1)}"
            )
        },
    )
    write_files(
        tree,
        {f"{name}-context.json": json.dumps([build_legacy_entry("a", f"deploy with\n{make_fake_token(1)}")])},
    )
    shown = [Archive().read(hit.path).content for hit in Archive().search("deploy")]
    run_cli("migrate")
    assert len(shown) == len(search_session_ids("deploy")) == 2
    assert make_fake_token(1) not in "".join(shown)
    assert find_files_containing(root, make_fake_token(1)) == []


def test_recorded_directory_resolves_repository_for_whole_project(home, repo):
    files = {
        "old/2026-03-01/100000_claude-context.json": json.dumps(
            [build_legacy_entry("a", "first words", str(repo))]
        ),
        "old/2026-03-02/100000_claude-001.md": build_legacy_chunk(
            "old", "[10:00:00] user: later words", date="2026-03-02"
        ),
    }
    write_files(home / ".ai-contexters", files)
    run_cli("migrate")
    hits = Archive().search("words", repository=identify_directory(repo).repositories)
    assert [hit.project for hit in hits] == ["acme/shop"] * 2


def test_bare_name_resolves_store_directory_but_not_identity(home, repo, root):
    ClaudeLog(home, repo).add_turn("hello")
    write_files(
        home / ".ai-contexters",
        {"Shop/2026-03-01/100000_claude-001.md": build_legacy_chunk("Shop", "[10:00:00] user: tulips")},
    )
    assert "store/acme/shop" in run_cli("migrate", "--dry-run").stdout
    assert "--place" in run_cli("migrate").stdout
    assert Archive().search("tulips")[0].project == "acme/shop"
    assert search_session_ids("tulips", repository=identify_directory(repo).repositories) == []

    other = create_repo(home / "client", remote="https://example.com/client/shop.git")
    assert "no project 'shoe'" in run_cli("migrate", "--place", f"shoe={other}", exit_code=2).stderr
    run_cli("migrate", "--place", f"Shop={other}")
    assert [
        hit.project for hit in Archive().search("tulips", repository=identify_directory(other).repositories)
    ] == ["client/shop"]
    assert len(find_files_containing(root / "store", "tulips")) == 1
    assert "Nothing to do" in run_cli("migrate", "--place", f"Shop={other}").stdout


def test_session_with_existing_log_is_not_duplicated(home, repo):
    ClaudeLog(home, repo, "a", start="2026-03-01T09:59:59").add_turn("tulips", "Planted.")
    entries = [build_legacy_entry("a", "tulips", str(repo)), build_legacy_entry("b", "roses", str(repo), 5)]
    write_files(home / ".ai-contexters", {"shop/2026-03-01/100000_claude-context.json": json.dumps(entries)})
    run_cli("migrate")
    run_cli("sync", "--full-rescan")
    assert (search_session_ids("tulips"), search_session_ids("roses")) == (["a"], ["b"])
    assert get_all_message_texts() == ["tulips", "Planted.", "roses"]


@pytest.mark.parametrize("migrated", [False, True])
def test_every_legacy_layout_and_encoding_is_read(home, migrated):
    quoted = "# p | claude | 2026-03-01\n\n### 2026-03-01 10:00:00 UTC | user\n> {}\n\n"
    files = {
        "contexts/p/claude/2026-03-01.md": quoted.format("earliest"),
        "p/2026-03-01/100000_claude-context.md": "\ufeff" + quoted.format("windows").replace("\n", "\r\n"),
        "p/2026-03-01/100000_claude-context.json": '[{"timestamp": "2026-',
        "file: a.jsonl/2026-03-01/100000_gemini-antigravity-001.md": build_legacy_chunk(
            "x", "[10:00:00] user: nameless"
        ),
        "memex/chunks/my_app_claude_2026-03-01_001.txt": build_legacy_chunk(
            "my_app", "[10:00:00] user: orphaned"
        ),
        "商店/2026-03-01/100000_codex-001.md": build_legacy_chunk("商店", "[10:00:00] user: 购物车"),
        "p/2026-03-01/110000_codex-001.md": "",
        "p/notes.md": "mine",
    }
    write_files(
        home / ".ai-contexters",
        {name: text for name, text in files.items() if os.name != "nt" or ":" not in name},
    )
    if migrated:
        assert run_cli("migrate", "--json").json["unrecognised"] == [str(home / ".ai-contexters/p/notes.md")]
    words = ("earliest", "windows", "orphaned", "购物车", *["nameless"] * (os.name != "nt"))
    projects = ["local/p", "local/p", "local/my_app", "local/商店", "non-repository-contexts"]
    assert [Archive().search(word)[0].project for word in words] == projects[: len(words)]


def test_legacy_copy_in_store_is_read_once(tree, root):
    shutil.copytree(tree, root / "legacy-store")
    assert get_all_message_texts() == LEGACY_MESSAGES
    shutil.rmtree(tree)
    assert get_all_message_texts() == LEGACY_MESSAGES
    run_cli("migrate")
    assert get_all_message_texts() == LEGACY_MESSAGES


@pytest.mark.skipif(os.name == "nt", reason="needs a symbolic link")
def test_migrate_accepts_symlinked_store(tree, root, tmp_path):
    (tmp_path / "disk/store").mkdir(parents=True)
    root.symlink_to(tmp_path / "disk/store")
    assert "One run" in Archive().read(Archive().search("asset")[0].path).content
    run_cli("migrate")
    assert get_all_message_texts() == LEGACY_MESSAGES


def test_migrate_accepts_custom_roots(tree, home, root):
    tree.rename(home / "old")
    run_cli("migrate", "--legacy-root", home / "old", "--store-root", home / "new", "--no-intent-schema")
    assert len(Archive(home / "new").sessions()) == 3
    assert not root.exists()

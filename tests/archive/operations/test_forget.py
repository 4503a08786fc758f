import io
import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from backstory import Archive
from backstory.archive.storage.phrase_hashes import contains_any_phrase, hash_phrase, normalize_phrase
from backstory.archive.storage.tombstones import TOMBSTONES_FILE, hash_message
from tests.histories import (
    ClaudeLog,
    find_files_containing,
    read_stored_files,
    search_session_ids,
    write_long_session,
)
from tests.support import copy_sample, create_repo, make_fake_token, run_cli


@pytest.fixture
def root(home):
    return home / ".aicx"


def run_forget(*arguments):
    return run_cli("forget", *arguments, "--yes", "--json").json


def get_message_texts(session):
    return [message.text for message in Archive().transcript(session).messages]


def assert_stays_forgotten(root, word):
    """`word` must be unusual: the index stores stems, and compresses prefixes shared between terms."""
    assert find_files_containing(root, word) == []
    for step in (
        Archive().sync,
        lambda: Archive().sync(rescan=True),
        lambda: shutil.rmtree(root / "steer_db"),
    ):
        step()
        assert search_session_ids(word) == []
        assert find_files_containing(root, word) == []


def test_forget_only_previews_without_yes(home, repo, root):
    ClaudeLog(home, repo).add_turn("the zqxjkv plan").add_turn("other things")
    run = run_cli("forget", "--match", "zqxjkv")
    assert "Would forget 1 message of 1 session in acme/shop" in run.stdout
    assert "the zqxjkv plan" in run.stdout
    assert "--yes" in run.stderr
    assert run_cli("forget", "--session", "s1", "--dry-run", "--yes", "--json").json["messages"] == 4
    assert search_session_ids("zqxjkv") == ["s1"]
    assert not (root / TOMBSTONES_FILE).exists()


@pytest.mark.parametrize(("answer", "expected_sessions"), [("y\n", []), ("\n", ["s1"]), ("", ["s1"])])
def test_forget_asks_for_confirmation_on_terminal(home, repo, monkeypatch, answer, expected_sessions):
    ClaudeLog(home, repo).add_turn("the zqxjkv plan")
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda _: True})(answer)
    monkeypatch.setattr(sys, "stdin", terminal)
    assert "[y/N]" in run_cli("forget", "--session", "s1").stderr
    assert search_session_ids("zqxjkv") == expected_sessions


def test_forgotten_session_stays_deleted_when_log_grows(home, repo, root):
    log = ClaudeLog(home, repo, "secret-1").add_turn("the zqxjkv plan")
    ClaudeLog(home, repo, "other").add_turn("the cart")
    run_cli("sync")
    assert any("steer_db" in path.parts for path in find_files_containing(root, "zqxjkv"))
    assert run_forget("--session", "secr")["sessions"][0]["whole"]
    log.add_turn("more on zqxjkv")
    assert_stays_forgotten(root, "zqxjkv")
    assert [session.session_id for session in Archive().sessions()] == ["other"]
    assert (
        json.loads((root / "index.json").read_text())["projects"]["acme/shop"]["agents"]["claude"][
            "total_entries"
        ]
        == 2
    )
    assert run_forget("--session", "secret-1")["sessions"] == []


def test_forget_session_includes_subagents(home, root):
    copy_sample("hosts/claude", home)
    subagent = next(
        session for session in Archive().sessions(limit=None) if session.parent_id and not session.forked
    )
    forgotten_ids = {item["session_id"] for item in run_forget("--session", subagent.parent_id)["sessions"]}
    assert {subagent.session_id, subagent.parent_id} <= forgotten_ids
    assert forgotten_ids.isdisjoint(session.session_id for session in Archive().sessions(limit=None))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_forget_session_leaves_other_sample_sessions_unchanged(home, root, agent):
    copy_sample(f"hosts/{agent}", home)
    sessions = Archive().sessions(limit=None)
    selected_id = next((session.parent_id for session in sessions if session.forked), sessions[0].session_id)
    before = {session.session_id: get_message_texts(session.session_id) for session in sessions}
    forgotten_ids = {item["session_id"] for item in run_forget("--session", selected_id)["sessions"]}
    run_cli("sync", "--full-rescan")
    after = {
        session.session_id: get_message_texts(session.session_id)
        for session in Archive().sessions(limit=None)
    }
    assert selected_id in forgotten_ids
    assert after == {
        name: message_texts for name, message_texts in before.items() if name not in forgotten_ids
    }


def test_forks_do_not_restore_forgotten_parent(home, repo, root):
    parent = ClaudeLog(home, repo, "parent").add_prompt("the zqxjkv plan")
    parent.add_tool_call("Read", {"file_path": "a.py"}, "zqxjkv = 1").add_answer("Read.")
    run_cli("sync")
    parent.create_fork("early").add_turn("an early branch")
    run_forget("--session", "parent")
    parent.create_fork("late").add_turn("a late branch")
    (root / "backstory.toml").write_text("[archive]\nkeep_all_output = true\n")
    assert_stays_forgotten(root, "zqxjkv")
    assert get_message_texts("early") == ["an early branch", "Done."]
    assert get_message_texts("late") == ["a late branch", "Done."]


@pytest.mark.parametrize("earlier_turn_count", [0, 1])
def test_fork_does_not_restore_goal_of_parent_forgotten_in_format_1(home, repo, root, earlier_turn_count):
    parent = ClaudeLog(home, repo, "parent")
    for _ in range(earlier_turn_count):
        parent.add_turn("Plan the release")
    parent.add_turn("<command-name>/goal</command-name><command-args>ship zqxjkv</command-args>")
    goal_hash = hash_message(Archive().transcript("parent").messages[-2])
    run_forget("--session", "parent")
    (root / TOMBSTONES_FILE).write_text((root / TOMBSTONES_FILE).read_text().replace(goal_hash, ""))
    own_command = "<command-message>x</command-message><command-name>/review</command-name>"
    parent.create_fork("fork").add_turn(own_command)

    assert_stays_forgotten(root, "zqxjkv")
    assert get_message_texts("fork") == ["/review", "Done."]


def test_forget_match_keeps_other_messages_of_session(home, repo, root):
    log = (
        ClaudeLog(home, repo)
        .add_turn("We buy Zqxjkv\n  Corp in May", "Noted.")
        .add_turn("Fix the cart", "Fixed.")
    )
    log.append_bytes(
        json.dumps({"type": "custom-title", "customTitle": "zqxjkv corp", "sessionId": "s1"}).encode() + b"\n"
    )
    log.add_edit(repo / "docs/zqxjkv corp.md")
    assert Archive().sessions()[0].title == "zqxjkv corp"
    assert run_forget("--match", "zqxjkv corp")["messages"] == 2
    log.add_turn("And the tax", "As with ZQXJKV CORP.").add_prompt("Thanks for that")
    assert_stays_forgotten(root, "zqxjkv")
    assert get_message_texts("s1") == ["Noted.", "Fix the cart", "Fixed.", "And the tax", "Thanks for that"]
    assert Archive().sessions()[0].title == "Fix the cart"


def test_incremental_sync_after_forget_equals_full_rescan(home, repo, root):
    log = write_long_session(home, repo, turns=14)
    run_forget("--match", "longx13 please")
    for number in range(3):
        log.add_turn(f"later {number}")
        run_cli("sync")
    incremental_chunks = read_stored_files(root)
    shutil.rmtree(root / "store")
    run_cli("sync", "--full-rescan")
    assert read_stored_files(root) == incremental_chunks


def test_forgotten_message_stays_deleted_when_its_text_changes(home, repo, root):
    log = ClaudeLog(home, repo).add_turn("the code is opensesame for zqxjkv").add_turn("Fix the cart")
    run_forget("--match", "opensesame")
    log.path.write_bytes(log.path.read_bytes().replace(b"opensesame", b"[REDACTED]"))
    assert_stays_forgotten(root, "zqxjkv")


def test_forget_match_covers_truncated_output(home, repo, root):
    ClaudeLog(home, repo).add_prompt("Run it").add_command(
        "make", "noise\n" * 500 + "zqxjkv\n" + "noise\n" * 500
    )
    run_forget("--match", "zqxjkv")
    (root / "backstory.toml").write_text("[archive]\nkeep_all_output = true\n")
    assert_stays_forgotten(root, "zqxjkv")


def test_forget_covers_superseded_turns_and_ignored_chunks(home, repo, root):
    log = ClaudeLog(home, repo).add_turn("first").add_turn("the zqxjkv plan")
    run_cli("sync")
    log.path.unlink()
    ClaudeLog(home, repo).add_turn("first").add_turn("something else entirely")
    (root / ".aicxignore").write_text("store/acme/\n")
    run_cli("sync")
    assert any("-c" in path.name for path in find_files_containing(root, "zqxjkv"))
    run_forget("--match", "zqxjkv")
    assert_stays_forgotten(root, "zqxjkv")


def test_forget_project_allows_new_sessions(home, repo, root):
    other = create_repo(home / "blog", remote="git@github.com:acme/blog.git")
    ClaudeLog(home, repo, "old").add_turn("the zqxjkv plan")
    mover = ClaudeLog(home, other, "mover").add_turn("the blog's theme")
    mover.cwd = str(repo)
    mover.add_turn("zqxjkv again")
    run_forget("--project", "ACME/shop")
    assert_stays_forgotten(root, "zqxjkv")
    assert not (root / "store/acme/shop").exists()
    assert list(json.loads((root / "index.json").read_text())["projects"]) == ["acme/blog"]
    assert get_message_texts("mover") == ["the blog's theme", "Done."]
    ClaudeLog(home, repo, "new").add_turn("a fresh start")
    assert search_session_ids("fresh") == ["new"]


def test_excluded_project_is_not_stored_when_session_changes_directory(home, repo, root):
    assert run_forget("--project", "shop", "--exclude")["excluded"] == ["shop"]
    ClaudeLog(home, repo, "new").add_turn("the zqxjkv plan")
    visitor = ClaudeLog(home, create_repo(home / "blog"), "visitor").add_turn("the blog's theme")
    visitor.cwd = str(repo)
    visitor.add_turn("zqxjkv again")
    assert_stays_forgotten(root, "zqxjkv")
    assert search_session_ids("theme") == ["visitor"]


def test_exclusion_setting_deletes_nothing(home, repo, root):
    ClaudeLog(home, repo).add_turn("the cart")
    ClaudeLog(home, home, "loose").add_turn("the zqxjkv plan")
    run_cli("sync")
    (root / "backstory.toml").write_text('[archive]\nexclude = ["shop"]\n')
    run_forget("--session", "loose")
    assert search_session_ids("cart") == ["s1"]


def test_before_removes_older_messages_only(home, repo, root):
    resumed = ClaudeLog(home, repo, "old", start="2026-01-05T09:00:00").add_turn("zqxjkv one")
    ClaudeLog(home, repo, "night", start="2026-02-28T23:59:58").add_turn("zqxjkv two", "after midnight")
    ClaudeLog(home, repo, "new", start="2026-03-01T09:00:00").add_turn("recent work")
    assert run_forget("--before", "2026-03-01")["messages"] == 3
    resumed.clock = resumed.clock.replace(month=6)
    resumed.add_turn("picked up again")
    assert_stays_forgotten(root, "zqxjkv")
    assert [get_message_texts(name)[0] for name in ("old", "night", "new")] == [
        "picked up again",
        "after midnight",
        "recent work",
    ]


def test_before_can_be_combined_with_project(home, repo):
    ClaudeLog(home, repo).add_turn("hello there")
    ClaudeLog(home, home, "loose").add_turn("hello there")
    run_forget("--before", "2027-01-01", "-p", "shop")
    assert search_session_ids("hello") == ["loose"]


def test_forget_rewrites_aicx_chunks_and_reports_its_caches(home, root):
    copy_sample("aicx/v0.11", home)
    [path] = root.glob("store/**/2026_0714_*_001.md")
    path.write_text(path.read_text() + "[09:00:05] user: And keep the logs.\n")
    (root / "steer_bm25").mkdir()
    (root / "steer_bm25/segment").write_bytes(b"\0")
    state = (root / "state.json").read_bytes()

    result = run_forget("--match", "resume after a crash")

    [card] = find_files_containing(root, "resume after a crash")
    assert result["still_in"] == [str(root / "steer_bm25"), str(card)]
    assert "canonical-projection-v1" in card.parts
    sidecar = json.loads(path.with_suffix(".meta.json").read_text())
    assert sidecar["content_sha256"] == sha256(path.read_bytes()).hexdigest()
    assert sidecar["claim_scope"] == "session_close"
    assert get_message_texts("7a1b2c3d")[0] == "And keep the logs."
    assert (root / "state.json").read_bytes() == state


def test_forget_removes_unredacted_secret_from_aicx_chunk(home, root):
    copy_sample("aicx/v0.6", home)
    [path] = root.glob("non-repository-contexts/**/*.md")
    path.write_text(path.read_text() + f"Use {make_fake_token()} to try.\n")
    assert len(run_forget("--match", make_fake_token())["sessions"]) == 1
    assert find_files_containing(root, make_fake_token()) == []


def test_forgotten_session_is_hidden_when_aicx_rewrites_it(home, root):
    copy_sample("aicx/v0.6", home)
    run_forget("--session", "3f2a9c1e")
    assert not (root / "store/Acme").exists()
    copy_sample("aicx/v0.6", home)
    assert search_session_ids("uploader") == []
    assert search_session_ids("429") != []


@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize(
    ("selection", "word", "files"),
    [
        (("--match", "config to TOML"), "move", 2),
        (("--session", "5e6f7a8b"), "asset", 2),
        (("--project", "widgets"), "asset", 5),
    ],
)
def test_forget_hides_and_reports_legacy_files_without_modifying_them(
    home, root, selection, word, files, migrated
):
    copy_sample("aicx/legacy", home)
    tree = {path: path.read_bytes() for path in (home / ".ai-contexters").rglob("*") if path.is_file()}
    if migrated:
        run_cli("migrate")
    assert search_session_ids(word)
    assert len(run_forget(*selection)["still_in"]) == files
    assert_stays_forgotten(root, word)
    run_cli("migrate")
    assert_stays_forgotten(root, word)
    assert {path: path.read_bytes() for path in tree} == tree


def test_forget_project_matches_legacy_bare_name(home):
    copy_sample("aicx/legacy", home)
    run_forget("--project", "acme/widgets")
    assert Archive().sessions() == []


def test_forget_session_removes_legacy_copy_without_id(home, repo):
    copy_sample("aicx/legacy", home)
    ClaudeLog(home, repo, start="2026-02-08T02:58:09").add_prompt("Let's move the config to TOML.")
    run_cli("migrate")
    run_forget("--session", "s1")
    assert search_session_ids("config") == []
    assert search_session_ids("loader") != []


@pytest.mark.parametrize(
    "step", ["purge.remove_chunk_files", "purge._remove_orphan_sidecars", "generations.publish_generation"]
)
def test_next_read_completes_interrupted_forget(home, repo, root, step):
    ClaudeLog(home, repo).add_turn("the zqxjkv plan")
    run_cli("sync")
    script = (
        "import os; from backstory.archive.indexing import generations\n"
        "from backstory.archive.ingest import purge; from backstory.cli.main import main\n"
        f"{step} = lambda *_: os._exit(9)\n"
        "main(['forget', '--session', 's1', '--yes'])"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert find_files_containing(root, "zqxjkv")
    assert search_session_ids("zqxjkv") == []
    assert find_files_containing(root, "zqxjkv") == []


def test_copied_store_works_in_new_home(home, repo, root, tmp_path, monkeypatch):
    log = ClaudeLog(home, repo).add_turn("the cart").add_turn("the zqxjkv plan")
    copy_sample("aicx/legacy", home)
    run_cli("migrate")
    run_forget("--match", "zqxjkv")
    sessions = Archive().sessions()
    sessions_without_logs = [replace(session, reopen=None) for session in sessions]
    new_home = tmp_path / "new machine"
    shutil.copytree(root, new_home / ".aicx", copy_function=shutil.copyfile)
    text = log.path.read_bytes()
    monkeypatch.chdir(new_home)
    os.rename(home, tmp_path / "unplugged")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(new_home))

    assert [replace(session, reopen=None) for session in Archive().sessions()] == sessions_without_logs
    assert "the cart" in Archive().read(Archive().search("cart")[0].path).content
    ClaudeLog(new_home, repo).append_bytes(text)
    assert_stays_forgotten(new_home / ".aicx", "zqxjkv")
    assert Archive().sessions() == sessions


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Nothing was selected"),
        (("--match", "ab"), "the minimum is 4"),
        (("--match", "hello", "-p", "shop"), "wherever it occurs"),
        (("--before", "soon"), "not a date"),
        (("--before", "", "-p", "shop"), "empty"),
        (("--session", "s"), "Several sessions"),
        (("--session", "nope"), "No session"),
        (("--session", "s1", "--exclude"), "needs a project"),
    ],
)
def test_forget_rejects_invalid_selection_and_removes_nothing(home, repo, arguments, cause):
    ClaudeLog(home, repo, "s1").add_turn("hello")
    ClaudeLog(home, repo, "s2").add_turn("hello")
    assert cause in run_cli("forget", *arguments, "--yes", exit_code=2).stderr
    assert len(search_session_ids("hello")) == 2


@pytest.mark.parametrize(("line", "cause"), [('{"format": 2}', "newer Backstory"), ('{"form', "line 2")])
def test_sync_fails_on_unreadable_tombstones(home, repo, root, line, cause):
    ClaudeLog(home, repo).add_turn("the zqxjkv plan")
    run_forget("--session", "s1")
    with (root / TOMBSTONES_FILE).open("a") as file:
        file.write(line)
    assert cause in run_cli("sync", "--full-rescan", exit_code=2).stderr
    assert find_files_containing(root, "zqxjkv") == []


@given(st.text("abAB é\n記", max_size=40), st.text("abAB é\n記", min_size=1, max_size=12))
def test_hashed_phrase_matches_exactly_where_phrase_occurs(text, phrase):
    if normalize_phrase(phrase):
        assert contains_any_phrase(text, [hash_phrase(phrase)]) == (
            normalize_phrase(phrase) in normalize_phrase(text)
        )
        assert contains_any_phrase(text + phrase.upper() + text, [hash_phrase(phrase)])


def test_forget_match_covers_hunks_and_extracted_fields(home, repo, root):
    log = ClaudeLog(home, repo).add_prompt("Fix the cart")
    log.add_tool_call("Write", {"file_path": str(repo / "a.py"), "content": "name = 'zqxjkv'\n"}, "ok")
    noise = "noise\n" * 500
    log.add_command("pytest", f"{noise}FAILED tests/a.py::test_zqxjkv - assert 1 == 2\n{noise}", exit=1)
    log.add_command("git commit -m Fix", "[zqxjkv 1234abc] Fix").add_answer("Fixed.")
    messages = Archive().transcript("s1").messages
    assert [edit.path for message in messages for edit in message.edits if "zqxjkv" in edit.diff] == ["a.py"]
    assert any("zqxjkv" in test.name for message in messages for test in message.failed_tests)
    assert run_forget("--match", "zqxjkv")["messages"] == 3
    assert_stays_forgotten(root, "zqxjkv")


def test_forget_session_reads_no_log(home, repo):
    log = ClaudeLog(home, repo, "kept").add_turn("the cart")
    ClaudeLog(home, repo, "secret").add_turn("the zqxjkv plan")
    run_cli("sync")
    status = log.path.stat()
    log.path.write_bytes(log.path.read_bytes().replace(b"the cart", b"the CART"))
    os.utime(log.path, ns=(status.st_atime_ns, status.st_mtime_ns))
    run_forget("--session", "secret")
    assert get_message_texts("kept")[0] == "the cart"

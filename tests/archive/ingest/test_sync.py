import json
import os
import shutil
import stat
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Archive
from backstory.archive.indexing.generations import get_current_generation
from backstory.archive.ingest.sync import acquire_writer_lock
from backstory.archive.storage.chunk_files import load_chunk
from tests.histories import (
    ClaudeLog,
    find_files_containing,
    get_message_texts,
    read_stored_files,
    search_session_ids,
    write_long_session,
)
from tests.support import copy_sample, make_fake_token, run_cli, run_cli_with_imports


@pytest.fixture
def root(home):
    return home / ".aicx"


def test_search_creates_no_store_when_home_has_no_logs(root):
    assert run_cli("search", "anything", "--json").json["items"] == []
    assert not root.exists()


def test_sync_writes_chunks_at_aicx_paths(home, repo, root):
    ClaudeLog(home, repo).add_prompt("Fix the cart").add_edit(repo / "shop/cart.py").add_answer("Fixed.")
    ClaudeLog(home, home, "loose").add_turn("What is HTTP 429?")
    run_cli("sync")

    [chunk] = root.glob("store/acme/shop/2026_1102/conversations/claude/2026_1102_claude_*_001.md")
    assert "[09:00:01] user: Fix the cart\n" in chunk.read_text()
    sidecar = json.loads(chunk.with_suffix(".meta.json").read_text())
    assert (sidecar["project"], sidecar["session_id"], sidecar["producer"]) == (
        "acme/shop",
        "s1",
        "backstory",
    )
    assert sidecar["files_edited"] == ["shop/cart.py"]
    assert len(list(root.glob("non-repository-contexts/2026_1102/conversations/claude/*.md"))) == 1
    totals = json.loads((root / "index.json").read_text())["projects"]["acme/shop"]["agents"]["claude"]
    assert (totals["dates"], totals["total_entries"]) == (["2026_1102"], 3)


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
def test_sync_creates_private_files_and_directories(home, repo, root):
    root.mkdir(0o755)
    ClaudeLog(home, repo).add_turn("hello")
    assert search_session_ids("hello") == ["s1"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in [root, *root.rglob("*")]} == {0o700, 0o600}


def test_aicx_home_overrides_store_location(home, repo, root, tmp_path, monkeypatch):
    monkeypatch.setenv("AICX_HOME", str(tmp_path / "else where #1"))
    ClaudeLog(home, repo).add_turn("hello")
    assert Archive().search("hello")[0].path.startswith(str(tmp_path / "else where #1"))
    assert not root.exists()


def test_sync_rewrites_only_last_chunk_when_log_grows(home, repo):
    log = write_long_session(home, repo)
    first = Archive().sync()
    assert first.chunks_written > 2
    assert Archive().sync().logs_read == 0

    log.add_turn("one more thing about zebras")

    assert Archive().sync().paths == first.paths[-1:]
    assert search_session_ids("zebras") == ["long"]
    assert len(get_message_texts("long", "user")) == 41


def test_sync_reads_only_appended_bytes(home, repo):
    log = write_long_session(home, repo)
    Archive().sync()
    log.path.write_bytes(log.path.read_bytes().replace(b"longx10 ", b"unseen! "))
    log.add_turn("appended")

    assert (search_session_ids("appended"), search_session_ids("longx10"), search_session_ids("unseen")) == (
        ["long"],
        ["long"],
        [],
    )


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(0, 1), max_size=5))
@pytest.mark.slow
def test_incremental_sync_equals_single_sync(home, repo, tmp_path_factory, cuts):
    path = home / ".claude/projects/any/long.jsonl"
    path.unlink(missing_ok=True)
    data = write_long_session(home, repo).path.read_bytes()
    single_sync, incremental = (
        Archive(tmp_path_factory.mktemp("single_sync")),
        Archive(tmp_path_factory.mktemp("incremental")),
    )
    single_sync.sync()
    for fraction in [*sorted(cuts), 1]:
        path.write_bytes(data[: int(len(data) * fraction)])
        incremental.sync()

    assert read_stored_files(incremental.root) == read_stored_files(single_sync.root)
    assert incremental.sessions() == single_sync.sessions()


def test_sync_reports_and_skips_only_the_malformed_line(home, repo):
    log = ClaudeLog(home, repo).add_turn("before")
    offset = log.path.stat().st_size
    log.append_bytes(b'{"type":"user","message":{"ro\n').add_turn("after \ud83d surrogate")

    run = run_cli("sync")

    assert f"{log.path} at byte {offset:,}" in run.stderr
    assert get_message_texts("s1", "user") == ["before", "after \ufffd surrogate"]
    assert [skip.offset for skip in Archive().status().skipped] == [offset]


def test_sync_reports_file_that_is_not_a_log(home, repo):
    ClaudeLog(home, repo, "good").add_turn("hello")
    ClaudeLog(home, repo, "junk").append_bytes(b"not json at all\n" * 3)

    assert "junk.jsonl" in run_cli("sync").stderr
    assert search_session_ids("hello") == ["good"]


def test_sync_hides_superseded_turns_when_log_is_rewritten(home, repo, tmp_path):
    write_long_session(home, repo)
    Archive().sync()
    (home / ".claude/projects/any/long.jsonl").unlink()
    write_long_session(home, repo, turns=5).add_turn("a different road")

    assert get_message_texts("long") == [
        message.text for message in Archive(tmp_path / "fresh").transcript("long").messages
    ]
    assert (search_session_ids("longx30"), search_session_ids("different road")) == ([], ["long"])
    assert {"Look into longx7 please", "Look into longx39 please"} <= set(
        get_message_texts("long", rewound=True)
    )


def test_sync_keeps_archived_turns_when_log_is_older_copy(home, repo, root):
    log = write_long_session(home, repo)
    Archive().sync()
    before = read_stored_files(root)
    log.path.unlink()
    write_long_session(home, repo, turns=22)
    shutil.rmtree(root / "steer_db")

    assert search_session_ids("longx39") == ["long"]
    assert read_stored_files(root) == before


def test_sync_hides_rewound_turns_across_chunks(home, repo):
    log = ClaudeLog(home, repo).add_turn("the start")
    rewind_key = log.last_key
    for index in range(30):
        log.add_turn(f"wrong{index}", "filler words " * 100)
    assert search_session_ids("wrong0") == ["s1"]

    log.last_key = rewind_key
    log.add_turn("the right way")

    assert get_message_texts("s1", "user") == ["the start", "the right way"]
    assert search_session_ids("wrong0") == search_session_ids("wrong29") == []
    assert "wrong0" not in run_cli("read", Archive().steer(sort="oldest")[0].path).stdout
    assert "wrong0" in run_cli("sessions", "show", "s1", "--rewound").stdout


def test_sync_separates_session_ids_with_long_common_prefix(home, repo):
    for suffix in "ab":
        ClaudeLog(home, repo, "x" * 60 + suffix).add_turn(f"word{suffix}1")
    assert (search_session_ids("worda1"), search_session_ids("wordb1")) == (
        ["x" * 60 + "a"],
        ["x" * 60 + "b"],
    )


def test_sync_redacts_secrets_before_truncation(home, repo, root):
    token = make_fake_token()
    log = ClaudeLog(home, repo)
    log.branch = f"fix/{token}"
    log.add_prompt("a" * 80 + f" {token}").add_edit(repo / token).add_command(
        f"deploy {token}", f"{token} " * 200, exit=1
    ).add_answer(token)
    run_cli("sync")

    assert find_files_containing(root, token[:14]) == find_files_containing(root, token[-10:]) == []
    assert "[REDACTED" in Archive().sessions()[0].title


def test_sync_keeps_prompts_whole_and_truncates_output(home, repo):
    long_text = "".join(f"sentence{index} " for index in range(30_000)).strip()
    output = "\n".join(f"row{index}" for index in range(2000))
    ClaudeLog(home, repo).add_prompt(long_text).add_command("make", output, exit=2).add_tool_call(
        "Read", {"file_path": "a.py"}, "filebody"
    ).add_answer(long_text)

    assert get_message_texts("s1", "user") == get_message_texts("s1", "assistant") == [long_text]
    [stored_output] = get_message_texts("s1", "output")
    assert (stored_output[:5], stored_output[-8:], "characters cut" in stored_output) == (
        "row0\n",
        "\nrow1999",
        True,
    )
    assert "sentence21000" in Archive().search("sentence21000")[0].snippet
    assert search_session_ids("row1000") == search_session_ids("filebody") == []

    (home / ".aicx/backstory.toml").write_text("[archive]\nkeep_all_output = true\n")

    assert search_session_ids("row1000") == search_session_ids("filebody") == ["s1"]
    assert get_message_texts("s1", rewound=True) == []


def test_front_matter_applies_to_chunks_synced_later(home, repo):
    log = ClaudeLog(home, repo).add_turn(
        "---\nrun_id: 'r-7'\nprompt_id: p1\nmodel: m\ntoken_usage: 12\n---\nDo the job"
    )
    ClaudeLog(home, repo, "yaml").add_turn("---\nname: CI\n---\nWhy does this fail?")
    Archive().sync()
    log.clock = log.clock.replace(day=3)
    log.add_turn("and the next day")

    hits = run_cli("steer", "--run-id", "r-7", "--prompt-id", "p1", "--json").json["items"]

    assert [hit["snippet"] for hit in hits] == ["and the next day", "Do the job"]
    assert get_message_texts("yaml", "user") == ["---\nname: CI\n---\nWhy does this fail?"]


def test_sync_preserves_aicx_files_and_totals(home, root):
    copy_sample("aicx/v0.11", home)
    before = read_stored_files(root) | {"state.json": (root / "state.json").read_bytes()}
    ClaudeLog(
        home, "/home/dev/code/widgets", "3f2a9c1e-7b44-4d0a-9e55-0c1d2e3f4a5b", "2026-05-04T09:15:01"
    ).add_turn("Let's add a retry to the uploader.")

    assert len(Archive().search('"add a retry"', per_session=5)) == 1
    assert all((root / name).read_bytes() == data for name, data in before.items())
    assert (
        json.loads((root / "index.json").read_text())["projects"]["Acme/widgets"]["agents"]["claude"][
            "total_entries"
        ]
        == 4
    )


def test_sync_applies_extra_roots_and_exclude_settings(home, repo, root, tmp_path):
    ClaudeLog(tmp_path / "container", "/work/x", "far").add_turn("hello")
    ClaudeLog(home, repo, "private").add_turn("hello")
    root.mkdir()
    (root / "backstory.toml").write_text(
        f"[archive]\nexclude = ['acme/']\nextra_roots.claude = ['{tmp_path / 'container/.claude'}']\n"
    )

    assert "excluded" in run_cli("sync").stderr
    assert search_session_ids("hello") == ["far"]


def test_search_does_not_wait_for_writer_lock(home, repo, root):
    log = ClaudeLog(home, repo).add_turn("old news")
    Archive().sync()
    log.add_turn("fresh gossip")

    with acquire_writer_lock(root):
        run = run_cli("search", "news gossip", "--json")

    assert [item["snippet"] for item in run.json["items"]] == ["old news"]
    assert "another process is syncing" in run.stderr
    assert run_cli("search", "gossip", "--no-sync", "--json").json["items"] == []
    assert search_session_ids("gossip") == ["s1"]


def test_sync_with_timeout_reads_priority_log_first(home, repo):
    logs = [ClaudeLog(home, repo, f"s{index}").add_turn("hello") for index in range(5)]

    report = Archive().sync(timeout_seconds=0, priority_logs=[str(logs[2].path)])

    assert report.pending == 4
    assert [session.session_id for session in Archive(sync=False).sessions()] == ["s2"]
    assert len(search_session_ids("hello")) == 5


@pytest.mark.parametrize(
    "pattern", ["catalog.db", "index/meta.json", "index/*.idx", "index/*.fast", "../current"]
)
@pytest.mark.parametrize(
    "harm", [os.unlink, lambda path: path.write_bytes(b"\x01junk" * 999)], ids=["gone", "junk"]
)
def test_search_rebuilds_corrupt_derived_data(home, repo, root, pattern, harm):
    log = ClaudeLog(home, repo).add_turn("hello")
    run_cli("sync")
    log.path.unlink()
    paths = list(root.glob(f"steer_db/backstory/v*/{pattern}"))
    assert paths
    for path in paths:
        harm(path)

    assert search_session_ids("hello") == ["s1"]
    assert len(list(root.glob("steer_db/backstory/v*"))) == 1


def test_sync_rewrites_truncated_chunk_files(home, repo, root):
    write_long_session(home, repo)
    Archive().sync()
    before = read_stored_files(root)
    next(root.rglob("*_001.md")).write_bytes(b"")
    next(root.rglob("*_002.meta.json")).write_bytes(b"")

    Archive().sync()

    assert read_stored_files(root) == before
    assert [session.session_id for session in Archive().sessions()] == ["long"]


def test_sync_rejects_newer_chunk_format_without_writing(home, repo, root):
    log = ClaudeLog(home, repo).add_turn("hello")
    run_cli("sync")
    sidecar = next(root.rglob("*.meta.json"))
    sidecar.write_text(sidecar.read_text().replace('"format":2', '"format":99'))
    before = read_stored_files(root)
    log.add_turn("more")

    assert "newer Backstory" in run_cli("sync", exit_code=2).stderr
    assert read_stored_files(root) == before


def test_rebuild_reads_no_log(home, repo):
    log = write_long_session(home, repo)
    Archive().sync()
    stat_result = log.path.stat()
    log.path.write_bytes(log.path.read_bytes().replace(b"longx10 ", b"unseen! "))
    os.utime(log.path, ns=(stat_result.st_atime_ns, stat_result.st_mtime_ns))

    assert Archive().rebuild().logs_read == 0
    assert (search_session_ids("longx10"), search_session_ids("unseen")) == (["long"], [])


def test_sync_recreates_corrupt_cursor_database(home, repo, root):
    log = ClaudeLog(home, repo).add_turn("hello")
    Archive().sync()
    [path] = root.glob("steer_db/backstory/cursors-*.db")
    path.write_bytes(b"\x01junk" * 999)

    log.add_turn("again")

    assert get_message_texts("s1", "user") == ["hello", "again"]


def test_sync_without_changes_does_not_import_pipeline(home, repo):
    ClaudeLog(home, repo, "s1").add_turn("hello")
    pipeline_modules = {"backstory.archive.ingest.read_job", "backstory.core.redaction"}

    assert pipeline_modules <= run_cli_with_imports("sync")[1]
    assert pipeline_modules.isdisjoint(run_cli_with_imports("sync")[1])


def test_sync_with_timeout_skips_log_after_two_interrupted_reads(home, repo, monkeypatch):
    ClaudeLog(home, repo, "small").add_turn("hello")
    ClaudeLog(home, repo, "slow").add_turn("hello " * 30_000)
    with monkeypatch.context() as patch:
        patch.setattr("backstory.archive.ingest.jobs.run_read_job", lambda *_: sys.exit())
        for _ in range(2):
            with pytest.raises(SystemExit):
                Archive().sync(timeout_seconds=60)

    assert Archive().sync(timeout_seconds=60).pending == 1
    assert [session.session_id for session in Archive(sync=False).sessions()] == ["small"]
    assert Archive().sync().pending == 0


def test_sync_stores_usage_for_each_response(home, repo, root):
    ClaudeLog(home, repo).add_turn("one").add_turn("two")

    [path] = Archive().sync().paths

    usage = load_chunk(root, path).meta.usage
    assert [(entry.time[11:19], entry.input, entry.output) for entry in usage] == [
        ("09:00:02", 10, 5),
        ("09:00:04", 10, 5),
    ]


def test_value_error_during_query_triggers_no_rebuild(home, repo, root):
    ClaudeLog(home, repo).add_turn("hello")
    Archive().sync()
    generation = get_current_generation(root)

    with pytest.raises(ValueError, match="not a number"):
        Archive().query_local(lambda _: int("not a number"))

    assert get_current_generation(root) == generation

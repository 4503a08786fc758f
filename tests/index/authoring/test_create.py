import hashlib
import json
import os
import sys

import pytest

from backstory.core.errors import NotInitialisedError
from backstory.index.authoring import create
from backstory.index.storage import loader
from backstory.mcp.index_tools import TOOLS_WITHOUT_INDEX
from tests.index.support import (
    SOURCES,
    answer_batch,
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_drift,
    get_finding_codes,
    get_offered_paths,
    replace_in_file,
    snapshot_files,
    store_entry,
)
from tests.support import SAMPLES, create_repo, make_fake_token, run_cli, run_git, write_files


def test_commands_exit_3_without_index(repo):
    for command in ("verify", "check", "overview"):
        assert "backstory init --index" in run_cli(command, exit_code=3).stderr
    run_cli("remove-entry", "--path", "a.py", exit_code=3)
    assert not (repo / ".aoci").exists()


def test_scan_dry_run_counts_without_writing(repo):
    write_files(repo, SOURCES)
    before = snapshot_files(repo)
    planned = run_cli("scan", "--dry-run", "--json").json
    assert snapshot_files(repo) == before
    assert (planned["missing"], planned["observed"], planned["authoring_rounds"]) == (4, 1, 1)
    assert run_cli("scan", "--json").json == planned | {"dry_run": False}


def test_create_index_tracks_only_shared_files(repo):
    assert create.create_index(repo) == [".aoci/config.json", "aoci.meta.txt", "aoci.code.txt", "aoci.txt"]
    assert create.create_index(repo) == []
    run_cli("scan")
    assert run_git(repo, "ls-files", "-o", "--exclude-standard").split() == [
        *(".aoci/.gitignore", ".aoci/baseline.json", ".aoci/config.json"),
        *("aoci.code.txt", "aoci.meta.txt", "aoci.txt"),
    ]


def test_maintain_requests_chinese_entries_for_chinese_locale(repo):
    write_files(repo, SOURCES)
    create.create_index(repo, "zh-CN", "full")
    reply = call_tool(repo, "maintain")
    assert "中文" in reply["instructions"]
    assert "#A层级" in reply["authoring_meta"]
    assert "tests/test_orders.py" in get_offered_paths(reply)
    store_entry(repo, "store/stock.py", function="统" * 160)


def test_scan_imports_legacy_index_and_reads_leave_it_unchanged(repo):
    original = (
        (SAMPLES / "aoci/roots/legacy.aoci.txt").read_text().replace("#A Layer", "Ask Ann first.\n#A Layer")
    )
    write_files(repo, {"aoci.txt": original, "store/stock.py": "1\n"})
    joined = "S:Counts can go negative; Recounted nightly"
    assert joined in call_tool_text(repo, "get_entries", paths=["store/stock.py"])
    assert get_finding_codes(repo) == ["legacy_index"]
    assert (repo / "aoci.txt").read_text() == original
    assert run_cli("scan", "--json").json["imported"]
    run_cli("verify")
    assert joined in (repo / "aoci.code.txt").read_text()
    assert "# Ask Ann first." in (repo / "aoci.meta.txt").read_text()
    assert (repo / ".aoci/aoci.legacy.txt").read_text() == original


def test_scan_rejects_unrelated_aoci_txt(repo):
    write_files(repo, {"aoci.txt": "Notes on accumulated other comprehensive income\n"})
    assert "single-file" in run_cli("scan", exit_code=2).stderr
    assert list(snapshot_files(repo, "aoci*")) == [repo / "aoci.txt"]


def test_update_preserves_aoci_code_baseline_format(repo):
    create_indexed_repo(repo)
    before = json.loads((repo / ".aoci/baseline.json").read_text()) | {"later": {"kept": [1]}}
    before["files"] = dict(sorted(before["files"].items()))
    write_files(repo, {".aoci/baseline.json": json.dumps(before, indent=2), "a<b>.py": "1\n"})
    store_entry(repo, "a<b>.py")
    assert json.loads((repo / ".aoci/baseline.json").read_text())["files"].items() > before["files"].items()
    assert run_cli("scan", "--refresh-hashes").stdout == "Updated .aoci/baseline.json.\n"
    raw = (repo / ".aoci/baseline.json").read_text()
    after = json.loads(raw)
    assert raw == json.dumps(after, indent=2).replace("<", "\\u003c").replace(">", "\\u003e") + "\n"
    assert list(after["files"]) == sorted(after["files"])
    assert (
        after["files"]["aoci.code.txt"]["sha256"]
        == hashlib.sha256((repo / "aoci.code.txt").read_bytes()).hexdigest()
    )
    assert after | {"files": None} == before | {"files": None}


@pytest.mark.parametrize("option", ["--refresh-hashes", "--reformat"])
def test_scan_refresh_keeps_stale_entries_stale_and_is_idempotent(repo, option):
    create_indexed_repo(repo)
    write_files(repo, {"store/stock.py": "changed\n", "tests/test_orders.py": "changed\n"})
    run_cli("scan", option)
    assert get_drift(repo) == {"stale": ["store/stock.py"]}
    assert run_cli("scan", option, "--json").json == {"changed_files": []}


def test_maintain_creates_index_only_with_build_intent(repo):
    write_files(repo, SOURCES)
    with pytest.raises(NotInitialisedError):
        call_tool(repo, "maintain")
    assert not (repo / ".aoci").exists()
    [build_tool] = [tool for tool in TOOLS_WITHOUT_INDEX if tool.name == "aoci_maintain"]
    reply = json.loads(build_tool.call(repo, {"intent": "build"}))
    assert call_tool(repo, "update_entry", **answer_batch(reply))["aligned"]
    run_cli("check")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require UTF-8 file names")
def test_scan_accepts_non_utf8_directory_name(home):
    root = create_repo(home / os.fsdecode(b"caf\xe9"))
    create_indexed_repo(root)
    assert get_drift(root) == {}
    assert "store/stock.py" in call_tool_text(root, "overview", task="reserve")


def test_scan_force_rebuilds_corrupt_baseline_and_rejects_newer_version(repo):
    create_indexed_repo(repo)
    write_files(repo, {".aoci/baseline.json": '{"version": 2}'})
    assert "Upgrade" in run_cli("scan", "--force", exit_code=2).stderr
    write_files(repo, {".aoci/baseline.json": "{"})
    run_cli("scan", "--force")
    assert get_drift(repo) == {}


def test_scan_rejects_symlinked_state_directory(repo, home):
    (home / "elsewhere").mkdir()
    (repo / ".aoci").symlink_to(home / "elsewhere")
    assert "symbolic link" in run_cli("scan", exit_code=2).stderr
    assert not list((home / "elsewhere").iterdir())


def test_config_set_round_trips(repo):
    create_indexed_repo(repo)
    replace_in_file(repo / ".aoci/config.json", '"hook_strict"', '"ai": {"enabled": false}, "hook_strict"')
    assert run_cli("config", "get", "overview_delivery.chunk_tokens").stdout == "7000\n"
    assert create.apply_host_settings(repo, "claude")
    assert not create.apply_host_settings(repo, "claude")
    assert run_cli("config", "list", "--json").json["overview_delivery.chunk_tokens"] == 12000
    run_cli("config", "set", "overview_delivery.chunk_tokens", "24000")
    run_cli("config", "set", "exclude_dirs", "web, docs")
    assert loader.load_index(repo).settings.overview_delivery.chunk_tokens == 24000
    assert get_drift(repo) == {"orphan": ["web/page.tsx"]}
    assert run_cli("config", "get", "ai.enabled").stdout == "false\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ("overview_delivery.chunk_tokens", "3999"),
        ("overview_delivery.chunk_tokens", "24001"),
        ("hook_strict", "perhaps"),
        ("hook_strikt", "true"),
        ("exclude_dirs", "a", "--local"),
        ("nodot", "1", "--user"),
    ],
)
def test_config_set_rejects_invalid_setting(repo, arguments):
    run_cli("scan")
    before = snapshot_files(repo, ".aoci/*.json")
    run_cli("config", "set", *arguments, exit_code=3)
    assert snapshot_files(repo, ".aoci/*.json") == before


def test_config_user_works_outside_repository_and_redacts_secrets(home):
    run_cli("config", "--user", "set", "archive.keep_all_output", "true")
    run_cli("config", "set", "team.note", make_fake_token(), "--user")
    listed = run_cli("config", "list", "--user", "--json")
    assert listed.json["archive.keep_all_output"] is True
    assert make_fake_token() not in listed.stdout
    run_cli("config", "unset", "--user", "team.note")
    run_cli("config", "get", "--user", "team.note", exit_code=3)

import hashlib
import json
import os
import shutil
import time

import pytest

from backstory.index.lookup import entries
from backstory.index.retrieval import status
from tests.index.support import (
    SOURCES,
    align_index,
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_drift,
    get_finding_codes,
    make_entry_line,
    replace_in_file,
    snapshot_files,
    store_entry,
)
from tests.support import commit_all, copy_sample, run_cli, run_git, write_files


@pytest.fixture
def shop(repo):
    return create_indexed_repo(repo)


def test_check_passes_in_fresh_clone(shop, home):
    run_git(home, "clone", "-q", shop, "my clone")
    assert run_cli("check", "--repo", home / "my clone", "--json").json["ok"]
    assert run_git(home / "my clone", "status", "--porcelain") == ""


def test_verify_reports_each_drift_class(shop):
    (shop / "web/page.tsx").unlink()
    write_files(shop, {"store/stock.py": "changed\n", "new.py": "new\n", "empty.py": "", "logo.png": "\0PNG"})
    write_files(
        shop, {"big.txt": "x" * (2**20 + 1), "tests/test_orders.py": "changed\n", "tests/test_new.py": "1\n"}
    )
    assert get_drift(shop) == {
        "missing": ["new.py"],
        "stale": ["store/stock.py"],
        "orphan": ["web/page.tsx"],
        "skipped": ["big.txt", "empty.py", "logo.png"],
        "observed_new": ["tests/test_new.py"],
        "observed_changed": ["tests/test_orders.py"],
    }
    assert "stale       store/stock.py" in run_cli("check", exit_code=1).stdout
    assert {state.path: state.state for state in status.get_file_states(shop)}["web/page.tsx"] == "orphan"
    align_index(shop)
    assert list(get_drift(shop)) == ["skipped", "observed_new", "observed_changed"]
    run_cli("scan", "--refresh-hashes")
    assert list(get_drift(shop)) == ["skipped"]


def test_verify_detects_edit_with_same_size_and_mtime(shop):
    file = shop / "store/stock.py"
    time.sleep(0.05)  # until the cache trusts the file's change time
    assert get_drift(shop) == {}
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"DEF")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert get_drift(shop) == {"stale": ["store/stock.py"]}


def test_crlf_checkout_has_no_drift_and_update_preserves_crlf(shop):
    for name in run_git(shop, "ls-files").splitlines():
        replace_in_file(shop / name, "\n", "\r\n")
    assert list(get_drift(shop)) == ["line_ending_only"]
    assert not entries.find_entry(shop, "store/stock.py").stale
    store_entry(shop, "store/stock.py", function="Reserves")
    for name in ("aoci.code.txt", ".aoci/baseline.json"):
        assert (shop / name).read_bytes().count(b"\n") == (shop / name).read_bytes().count(b"\r\n")
    run_cli("config", "set", "line_ending_tolerance", "false")
    assert "README.md" in get_drift(shop)["stale"]


def test_renamed_file_keeps_entry(shop):
    store_entry(shop, "store/stock.py", function="Counts packets")
    run_git(shop, "mv", "store/stock.py", "web/count.py")
    moved = make_entry_line("count.py", "Counts packets")
    assert get_drift(shop) == {"renamed": {"web/count.py": "store/stock.py"}}
    assert entries.find_entry(shop, "web/count.py") == ("web/count.py", moved, False, "")
    assert call_tool_text(shop, "get_entries", paths=["web/count.py", "store/stock.py"]).count(moved) == 2
    assert f"code:web/count.py] {moved}" in call_tool_text(shop, "search", keyword="packets")
    assert call_tool(shop, "maintain")["aligned"]
    assert get_drift(shop) == {}
    assert moved in (shop / "aoci.code.txt").read_text()


def test_identical_files_are_matched_only_by_path_suffix(repo):
    create_indexed_repo(
        repo,
        {"old/a/x.py": "same\n", "old/b/x.py": "same\n", "one.py": "1\n"},
        lambda path: make_entry_line(path, path),
    )
    run_git(repo, "mv", "old", "new")
    (repo / "one.py").unlink()
    write_files(repo, {"two.py": "1\n", "three.py": "1\n"})
    assert get_drift(repo) == {
        "renamed": {"new/a/x.py": "old/a/x.py", "new/b/x.py": "old/b/x.py"},
        "missing": ["three.py", "two.py"],
        "orphan": ["one.py"],
    }


def test_scan_excludes_secrets_runtime_files_and_symlinks(repo, home):
    excluded = ".env a/.ENV.local prod.env id_rsa a/tls.pem api-key.json a/node_modules/x.js dist/x.js x.log"
    included = [".env.example", "src/logs/reader.py", "src/token.py", "tokenizer.json"]
    write_files(
        repo, {name: f"{name}\n" for name in [*excluded.split(), *included, "fixtures/a.json", "linked/a.py"]}
    )
    write_files(home, {"outside/a.py": "private\n"})
    (repo / "link.py").symlink_to(home / "outside/a.py")
    commit_all(repo)
    shutil.rmtree(repo / "linked")
    (repo / "linked").symlink_to(home / "outside")
    run_cli("scan")
    assert get_drift(repo) == {"missing": included}
    assert ".env" not in json.loads((repo / ".aoci/baseline.json").read_text())["files"]


def test_test_resources_are_out_of_scope_unless_they_have_an_entry(repo):
    resources = "src/test/resources/a.xml test/a.js a/__fixtures__/a.json a/test_data/a.csv a.spec.tsx"
    sources = ["api.spec.yaml", "src/contest/a.py"]
    write_files(repo, {path: f"{path}\n" for path in resources.split() + sources})
    run_cli("scan")
    assert get_drift(repo) == {"missing": sources}
    run_cli("config", "set", "managed_scope.rules", '[{"action": "index", "pattern": "test/**"}]')
    store_entry(repo, "test/a.js")
    run_cli("config", "unset", "managed_scope.rules")
    write_files(repo, {"test/a.js": "changed\n"})
    assert get_drift(repo) == {"missing": sources, "stale": ["test/a.js"]}


def test_secret_file_is_indexed_only_by_user_setting(shop):
    write_files(shop, {".env": "A=1\n"})
    replace_in_file(
        shop / ".aoci/config.json",
        '"hook_strict"',
        '"safe_inventory_high_risk_opt_in": [".env"], "hook_strict"',
    )
    run_cli("config", "set", "managed_scope.rules", '[{"action": "index", "pattern": "**"}]')
    assert ".env" not in get_drift(shop)["missing"]
    run_cli("config", "set", "--user", "index.secret_files", json.dumps([str(shop / ".env")]))
    assert ".env" in get_drift(shop)["missing"]


def test_user_rules_apply_immediately_and_override_profile(shop):
    rules = [
        {"action": "index", "pattern": "tests", "pattern_kind": "directory"},
        {"action": "exclude", "pattern": "store/*.p?", "order": 1, "exceptions": ["store/orders.py"]},
    ]
    run_cli("config", "set", "managed_scope.rules", json.dumps(rules))
    drift = get_drift(shop)
    assert (drift["missing"], drift["orphan"]) == (["tests/test_orders.py"], ["store/stock.py"])


def test_curated_exclusion_expires_when_file_changes(shop):
    decision = {"path": "new.py", "decision": "exclude", "source_sha256": hashlib.sha256(b"1\n").hexdigest()}
    write_files(
        shop, {"new.py": "1\n", ".aoci/curation.json": json.dumps({"version": 1, "decisions": [decision]})}
    )
    assert get_drift(shop) == {"curation_excluded": ["new.py"]}
    write_files(shop, {"new.py": "2\n"})
    assert get_drift(shop) == {"missing": ["new.py"]}


def test_unstorable_names_are_skipped(repo):
    storable = ["#notes.md", "a (b)/[id].tsx", "文档/说明 1.md", "Mark.h", 'q"<&>.py']
    create_indexed_repo(
        repo, {name: f"{name}\n" for name in [*storable, " lead.py", "trail /a.py", "mark.h"]}
    )
    assert get_drift(repo) == {"skipped": [" lead.py", "mark.h", "trail /a.py"]}
    assert [entries.find_entry(repo, name).stale for name in storable] == [False] * len(storable)


def test_files_outside_sparse_checkout_are_not_orphans(shop):
    run_git(shop, "sparse-checkout", "set", "store", ".aoci")
    assert not (shop / "web").exists()
    assert "orphan" not in get_drift(shop)


def test_verify_keeps_git_status_and_no_write_creates_no_cache(shop):
    write_files(shop, {"new.py": "1\n"})
    run_git(shop, "mv", "README.md", "READ.md")
    shutil.rmtree(shop / ".aoci/backstory")
    before, listed = snapshot_files(shop), run_git(shop, "status", "--porcelain")
    run_cli("verify", "--no-write", exit_code=1)
    run_cli("check", "--no-write", exit_code=1)
    assert snapshot_files(shop) == before
    run_cli("verify", exit_code=1)
    assert run_git(shop, "status", "--porcelain") == listed


def test_verify_rebuilds_corrupt_caches(shop):
    get_drift(shop)
    caches = list((shop / ".aoci/backstory").glob("*.cache"))
    for cache in caches:
        cache.write_bytes(cache.read_bytes()[:-20])
    assert caches
    assert get_drift(shop) == {}


def test_caches_match_uncached_result_after_update(shop):
    def verify_cached_and_uncached():
        cached = run_cli("verify", "--json", exit_code=None).json
        shutil.rmtree(shop / ".aoci/backstory")
        return cached, run_cli("verify", "--json", exit_code=None).json

    run_git(shop, "mv", "README.md", "READ.md")
    write_files(shop, {"tests/test_new.py": "1\n", "store/stock.py": "2\n", "web/page.tsx": "3\n"})
    (shop / "tests/test_orders.py").unlink()
    run_cli("config", "set", "managed_scope.rules", '[{"action": "observe", "pattern": "web/**"}]')
    store_entry(shop, "store/orders.py", function="Saves orders")
    cached, fresh = verify_cached_and_uncached()
    assert cached == fresh
    run_cli("scan", "--refresh-hashes")
    run_cli("config", "unset", "managed_scope.rules")
    assert get_drift(shop) == {"stale": ["store/stock.py", "web/page.tsx"]}
    align_index(shop)
    cached, fresh = verify_cached_and_uncached()
    assert cached == fresh


def test_verify_reports_ignored_index_file(repo):
    write_files(repo, {".gitignore": "*.txt\n"})
    create_indexed_repo(repo)
    assert get_finding_codes(repo) == ["index_file_ignored"] * 3


def test_manually_edited_line_is_stale_and_allows_other_updates(shop):
    replace_in_file(
        shop / "aoci.code.txt", make_entry_line("stock.py"), make_entry_line("stock.py", "Edited by hand")
    )
    assert get_drift(shop) == {"stale": ["store/stock.py"]}
    assert entries.find_entry(shop, "store/stock.py").reason == "entry_changed"
    store_entry(shop, "README.md", function="Introduces the shop")


@pytest.mark.parametrize(
    "invalid_line",
    [
        "stock.py[DB5T]: F:Only",
        make_entry_line("stock.py", tag="QQ5T"),
        f"{make_entry_line('stock.py')}\n{make_entry_line('stock.py')}",
    ],
)
def test_invalid_entry_is_reported_and_can_be_rewritten(shop, invalid_line):
    replace_in_file(shop / "aoci.code.txt", make_entry_line("stock.py"), invalid_line)
    verification = run_cli("verify", "--json", exit_code=2).json
    assert not verification["structure_valid"]
    assert "store/stock.py" in verification["governance"]["findings"][0]["cause"]
    align_index(shop)
    run_cli("verify")


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("aoci.txt", "MANIFEST: 1", "MANIFEST: 2", "first line"),
        ("aoci.txt", "volumes/v1", "volumes/v2", "only format"),
        ("aoci.txt", "en-US", "fr-FR", "Locale"),
        ("aoci.txt", "#Project", "#Password: x\n#Project", "line 4"),
        ("aoci.txt", "path=aoci.code.txt", "path=../x.txt", "volume line"),
        ("aoci.meta.txt", "#FRAS-Discipline: 2\n", "", "FRAS-Discipline"),
        ("aoci.meta.txt", "C-shared", "C-shared C-other", "two labels"),
        ("aoci.code.txt", "VOLUME: 1", "VOLUME: 2", "does not start"),
        (".aoci/baseline.json", '"version": 1', '"version": 2', "Upgrade"),
        (".aoci/baseline.json", '"files": {', '"files": [', "corrupt"),
    ],
)
def test_corrupt_or_newer_files_are_rejected_unchanged(shop, name, old, new, cause):
    replace_in_file(shop / name, old, new)
    assert cause in run_cli("verify", exit_code=2).stderr
    before = (shop / name).read_bytes()
    reply = call_tool(
        shop, "update_entry", path="README.md", new_entry=make_entry_line("README.md"), source_sha256="0" * 64
    )
    assert reply["status"] == "stopped"
    assert (shop / name).read_bytes() == before


def test_index_works_outside_git(home):
    write_files(home / "plain", SOURCES | {"node_modules/a.js": "1\n"})
    run_cli("scan", "--repo", home / "plain")
    align_index(home / "plain")
    write_files(home / "plain", {"README.md": "changed\n"})
    assert get_drift(home / "plain/store") == {"stale": ["README.md"]}


def test_scan_binds_existing_entries_without_changing_them(repo):
    copy_sample("aoci/shop", repo)
    write_files(repo, {"read me.md": "1\n", "store/orders.py": "2\n", "store/stock.py": "3\n"})
    before = snapshot_files(repo, "aoci*")
    assert get_drift(repo)["unbaselined"] == ["read me.md", "store/orders.py", "store/stock.py"]
    assert run_cli("scan", "--json").json["bound"] == 3
    assert get_drift(repo) == {"orphan": ["web/(shop)/seed packs/[...slug].tsx"]}
    assert snapshot_files(repo, "aoci*") == before
    assert "already has a baseline" in run_cli("scan", exit_code=3).stderr

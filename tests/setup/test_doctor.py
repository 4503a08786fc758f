import subprocess
import sys
from pathlib import Path

import pytest

from backstory.setup.checks import mcp_server
from backstory.setup.executable import Program
from tests.histories import ClaudeLog
from tests.setup.configs import snapshot_tree
from tests.support import BACKSTORY, commit_all, copy_sample, run_cli, run_git, write_files

FAKE_SERVER_SOURCE = """
import json, sys
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line).get("id"), "result": {"tools": [{"name": "x"}]}}), flush=True)
"""


def patch_server(monkeypatch: pytest.MonkeyPatch, source: str) -> None:
    monkeypatch.setattr(mcp_server, "get_current_program", lambda: Program((sys.executable, "-c", source)))


@pytest.fixture
def fake_server(monkeypatch: pytest.MonkeyPatch) -> None:
    """The real server takes a second to start, so only one test starts it."""
    patch_server(monkeypatch, FAKE_SERVER_SOURCE)


def get_checks(*options: str, exit_code: int = 0) -> dict[str, dict]:
    return {
        check["name"]: check
        for check in run_cli("doctor", "--json", *options, exit_code=exit_code).json["checks"]
    }


def test_doctor_passes_healthy_setup_without_changes(repo: Path) -> None:
    run_cli("install", "--agent", "codex")
    run_cli("init", "--index", "--portable-continuity")
    commit_all(repo)

    results = get_checks()

    assert {
        results[name]["status"] for name in ("archive", "continuity", "merge_driver", "codex", "mcp")
    } == {"ok"}
    assert "index" in results
    assert run_git(repo, "status", "-s") == ""


@pytest.mark.parametrize(
    "source", ["raise SystemExit('no module named mcp')", "print('banner')\n" + FAKE_SERVER_SOURCE]
)
def test_doctor_fails_when_server_exits_or_prints_to_stdout(
    monkeypatch: pytest.MonkeyPatch, source: str
) -> None:
    patch_server(monkeypatch, source)

    assert get_checks(exit_code=1)["mcp"]["status"] == "error"


@pytest.mark.usefixtures("fake_server")
def test_doctor_fix_repairs_missing_program_paths(repo: Path, home: Path) -> None:
    run_cli("install", "--agent", "opencode")
    run_cli("init", "--agent", "codex", "--hooks")
    healthy = snapshot_tree(home)
    for path in (home / ".config/opencode/plugins/backstory.js", repo / ".codex/hooks.json"):
        path.write_text(path.read_text().replace("/backstory", "/gone/backstory"))

    broken = get_checks(exit_code=1)
    assert [broken[name]["status"] for name in ("codex", "opencode")] == ["error", "error"]
    assert len(run_cli("doctor", "--fix", "--json").json["fixed"]) == 2
    assert snapshot_tree(home) == healthy


@pytest.mark.usefixtures("fake_server")
def test_doctor_warns_of_log_retention_and_connects_no_host(home: Path) -> None:
    write_files(home, {".claude/settings.json": "{}", ".gemini/settings.json": "{}"})
    before = snapshot_tree(home)

    results = get_checks("--fix")

    assert results["claude"]["fix"] == "Run `backstory install --agent claude`."
    assert "30 days" in results["claude_logs"]["summary"]
    assert "30 days" in results["gemini_logs"]["summary"]
    assert snapshot_tree(home) == before
    write_files(home, {".claude/settings.json": '{"cleanupPeriodDays": 9999}'})
    write_files(home, {".gemini/settings.json": '{"general": {"sessionRetention": {"enabled": false}}}'})
    assert not {"claude_logs", "gemini_logs"} & set(get_checks())


@pytest.mark.usefixtures("fake_server")
def test_doctor_runs_other_checks_when_one_fails(repo: Path, home: Path) -> None:
    run_cli("init", "--index", "--agent", "none")
    write_files(repo, {"aoci.meta.txt": "nonsense"})
    write_files(home, {".codex/config.toml": "model ="})

    results = get_checks(exit_code=1)

    assert [results[name]["status"] for name in ("index", "codex", "continuity")] == ["error", "error", "ok"]


@pytest.mark.usefixtures("fake_server")
def test_doctor_fix_repairs_torn_record_and_registers_driver(repo: Path) -> None:
    copy_sample("aictx/7.0.1", repo)
    with (repo / ".aictx/continuity/decisions.jsonl").open("a") as log:
        log.write('{"decision": "cut sho\n')

    broken = get_checks(exit_code=1)
    repaired = get_checks("--fix")

    assert (broken["repair"]["status"], broken["merge_driver"]["status"]) == ("error", "warning")
    assert "repair" not in repaired
    assert repaired["merge_driver"]["status"] == "ok"


@pytest.mark.usefixtures("fake_server")
def test_doctor_reports_skipped_lines_and_rebuilds_damaged_archive(home: Path) -> None:
    copy_sample("hosts/claude", home)
    with next(home.glob(".claude/projects/*/*.jsonl")).open("a") as log:
        log.write('{"type": "user", "mess\n')
    assert "read 0 of" in get_checks()["archive"]["summary"]

    synced = get_checks("--fix")
    assert synced["archive"]["details"] == []
    assert "1 log" in synced["archive_skipped"]["summary"]

    (catalog,) = home.glob(".aicx/**/catalog.db")
    catalog.write_bytes(b"damaged" * 1000)
    assert get_checks(exit_code=1)["archive"]["status"] == "error"
    assert get_checks("--fix")["archive"] == synced["archive"]


@pytest.mark.usefixtures("fake_server")
def test_doctor_reports_logged_hook_failure() -> None:
    assert "hooks" not in get_checks()
    subprocess.run([*BACKSTORY, "hook", "claude", "start"], input=b"{not json", check=True)

    assert "claude start" in get_checks()["hooks"]["details"][0]


@pytest.mark.usefixtures("fake_server")
@pytest.mark.parametrize(
    ("host", "name", "marker", "setting"),
    [
        ("opencode", ".config/opencode/opencode.json", '"backstory": {', '"enabled": false,'),
        ("codex", ".codex/config.toml", "[mcp_servers.backstory]\n", "enabled = false\n"),
        ("gemini", ".gemini/settings.json", "{", '"mcp": {"excluded": ["backstory"]},'),
        ("claude", ".claude/settings.json", "{", '"disableAllHooks": true,'),
    ],
)
def test_doctor_warns_of_disabled_entry(home: Path, host: str, name: str, marker: str, setting: str) -> None:
    run_cli("install", "--agent", host)
    assert get_checks()[host]["status"] == "ok"
    (home / name).write_text((home / name).read_text().replace(marker, marker + setting, 1))

    check = get_checks("--fix")[host]

    assert check["status"] == "warning"
    assert check["details"][0].startswith(f"{home / name} disables")


@pytest.mark.usefixtures("fake_server")
def test_doctor_reports_exclusion_that_matches_nothing(repo: Path, home: Path) -> None:
    ClaudeLog(home, repo).add_turn("Fix the rounding")
    run_cli("config", "set", "--user", "archive.exclude", '["acme/shoop"]')
    run_cli("sync")

    assert "acme/shoop" in get_checks()["archive_warnings"]["details"][0]


@pytest.mark.usefixtures("fake_server")
def test_doctor_accepts_partial_index_and_warns_of_stale_entry(repo: Path) -> None:
    write_files(repo, {"a.py": "x = 1\n", "b.py": "y = 1\n"})
    run_cli("scan")
    run_cli("update-entry", "--path", "a.py", "--entry", "a.py[DG7T]: F:Sets x | R:- | A:- | S:-")
    assert get_checks()["index"]["status"] == "ok"

    write_files(repo, {"a.py": "x = 2\n"})

    assert get_checks()["index"]["summary"] == "The index has 1 entry, 1 stale, 1 missing"
    assert get_checks()["index"]["status"] == "warning"


@pytest.mark.usefixtures("fake_server")
def test_doctor_suggests_attach_for_history_of_missing_directory(repo: Path, home: Path) -> None:
    write_files(repo, {"src/cart.py": "", "src/tax.py": "", "src/refund.py": ""})
    commit_all(repo)
    old_root = home / "old-machine/shop"
    log = ClaudeLog(home, old_root).add_prompt("Fix the rounding")
    for name in ("cart", "tax", "refund"):
        log.add_edit(old_root / f"src/{name}.py")
    assert "attach" not in get_checks()

    run_cli("sync")

    assert "`backstory attach`" in get_checks()["attach"]["fix"]


def test_doctor_ignores_forgotten_session_and_teammate_agent(home, repo):
    log = ClaudeLog(home, repo).add_turn("Plan nightjar")
    run_cli("forget", "--session", "s1", "--yes")
    log.add_turn("Continue")
    run_cli("sync")
    write_files(repo, {".gemini/settings.json": "{}"})

    names = {check["name"] for check in run_cli("doctor", "--json").json["checks"]}

    assert "claude" in names
    assert names.isdisjoint({"archive_skipped", "gemini", "gemini_logs"})

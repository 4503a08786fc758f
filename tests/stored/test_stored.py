"""Data stored by each released version must open without loss. `write.py` creates the fixtures."""

import json
import shutil
import tarfile
import time
from pathlib import Path

import pytest

from backstory import Archive
from backstory.app.bounded_sync import sync_bounded
from tests.histories import ClaudeLog
from tests.stored.write import ENTRIES, TABLE, TABLE_ENTRY
from tests.support import copy_sample, run_cli, run_git, write_files

RELEASES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.name)
def shop(request: pytest.FixtureRequest, home: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    with tarfile.open(request.param) as archive:
        archive.extractall(home, filter="data")
    monkeypatch.chdir(home / "shop")
    return home / "shop"


@pytest.mark.parametrize("with_search_index", [True, False])
def test_history_opens_without_logs(home: Path, with_search_index: bool) -> None:
    if not with_search_index:
        shutil.rmtree(home / ".aicx/steer_db")
    sessions = run_cli("sessions", "list", "--limit", 100, "--json").json["items"]
    assert len(sessions) == 28
    shown = run_cli("sessions", "show", "356523fd", "--json").json
    assert shown["session"]["files_edited"] == ["shop/cart.py", "docs/money.md", "shop/tax.py"]
    assert shown["messages"][0]["text"].endswith("never use floats for money. 谢谢 🙏")
    assert [command["exit"] for command in shown["commands"]] == [1, 0]
    hits = run_cli("search", "integer cents", "--json").json["items"]
    assert {hit["agent"] for hit in hits} == {"claude", "codex", "gemini", "opencode"}


def test_forgotten_content_stays_forgotten_after_rescan(home: Path) -> None:
    for host in ("claude", "opencode"):
        copy_sample(f"hosts/{host}", home)
    run_cli("sync", "--full-rescan")
    assert run_cli("search", '"staging database"', "--json").json["items"] == []
    assert "1ab73be1" not in run_cli("sessions", "list", "--limit", 100).stdout


def test_continuity_records_open_without_loss() -> None:
    brief = run_cli("resume", "--budget", 4000).stdout
    for expected_text in (
        *("Fix cart rounding", "Banker's rounding", "Round half up", "Raising the precision"),
        *("Keep prices as Decimal", "Floats drift", "Invoices are immutable", "1004 != 1005"),
    ):
        assert expected_text in brief
    assert "Keep prices as floats" not in brief
    assert run_cli("task", "show", "coupons", "--json").json["status"] == "resolved"
    run_cli("portability", "status", "--strict")


def test_index_entries_open_and_detect_drift(shop: Path) -> None:
    overview = run_cli("overview").stdout
    assert all(line in overview for line in (*ENTRIES.values(), TABLE_ENTRY))
    assert TABLE in run_cli("cognition", "system", "impact", "--object", TABLE).stdout
    run_cli("database", "cognition", "status")
    assert run_git(shop, "status", "--porcelain") == ""
    write_files(shop, {"shop/tax.py": "RATE = 23\n"})
    drift = run_cli("verify", "--json", exit_code=1).json["governance"]["code_drift"]
    assert (drift["stale"], drift["orphan"]) == (["shop/tax.py"], [])


def test_sessions_with_logs_are_upgraded_without_duplicates(home: Path, tmp_path: Path) -> None:
    copy_sample("hosts/codex", home)
    fresh = Archive(tmp_path / "fresh")
    for session in fresh.sessions(limit=None):
        expected = fresh.transcript(session.session_id).messages
        if not any("staging database" in text for message in expected for text in message.get_texts()):
            assert Archive().transcript(session.session_id).messages == expected
    sidecars = [json.loads(path.read_bytes()) for path in home.glob(".aicx/store/**/codex/*.meta.json")]
    assert {sidecar.get("original_format") for sidecar in sidecars} == {None}
    assert len(Archive().sessions(limit=None)) == 28


def test_edits_outcomes_and_usage_open_without_logs(home: Path, request: pytest.FixtureRequest) -> None:
    has_format_2 = "0.1.0" not in request.node.name
    messages = Archive().transcript("356523fd").messages

    assert any("\n+" in edit.diff for message in messages for edit in message.edits) == has_format_2
    outcomes = [message.outcome for message in messages if message.role == "output" and message.outcome]
    assert outcomes[:2] == (["failed", "passed"] if has_format_2 else [])
    sidecars = [json.loads(path.read_bytes()) for path in home.glob(".aicx/store/**/*.meta.json")]
    assert any("usage" in sidecar for sidecar in sidecars) == has_format_2


@pytest.mark.slow
def test_hook_that_times_out_finishes_upgrade_in_background(home: Path, shop: Path) -> None:
    shutil.rmtree(home / ".aicx/steer_db")
    ClaudeLog(home, shop).add_turn("Plan nightjar")

    assert sync_bounded(shop, timeout_seconds=1e-9)

    deadline = time.monotonic() + 60
    while not Archive(sync=False).search("nightjar"):
        assert time.monotonic() < deadline
        time.sleep(0.1)

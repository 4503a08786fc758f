"""The page reports every problem that the corresponding command reports, in Chromium."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support import commit_all, run_cli, run_git, write_files
from tests.web.sample_repository import write_entry
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow

ENTRY_FIELDS = "F:Saves orders | R:- | A:- | S:-"


def open_main(page, server, path):
    page.goto("about:blank")
    page.goto(server.build_url(path))
    return page.locator("main")


def test_coverage_counts_tables_and_reports_failing_verification(page, repo):
    write_files(repo, {"store.py": "x = 1\n", ".gitignore": "*.db\n"})
    run_cli("scan")
    write_entry(repo, "store.py", ENTRY_FIELDS)
    with closing(sqlite3.connect(repo / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")
    with run_server(repo) as server:
        open_main(page, server, "/coverage")
        missing_stat = page.locator(".stat", has_text="without an entry").locator("b")
        missing_count = int(missing_stat.inner_text())

        run_cli("database", "source", "add", "--source-id", "a", "--engine", "sqlite", "--path", "shop.db")
        snapshot = run_cli("database", "snapshot", "--source", "a", "--json").json["source_snapshot_sha256"]
        run_cli("database", "baseline", "accept", "--source", "a", "--snapshot-sha", snapshot)
        expect(open_main(page, server, "/coverage")).to_contain_text("backstory verify fails")
        expect(missing_stat).to_have_text(str(missing_count + 1))

        volume = (repo / "aoci.code.txt").read_text()
        write_files(repo, {"aoci.code.txt": f"<<<<<<< ours\n{volume}=======\n{volume}>>>>>>> theirs\n"})
        for path in ("/entries", "/tokens", "/coverage"):
            expect(open_main(page, server, path)).to_contain_text("conflict markers")
        expect(page.locator(".stat b").first).to_have_text("Invalid")


def test_records_views_report_damage_ids_successors_and_renamed_branch(page, repo):
    files = {f"src/module_with_a_long_name_{index}.py": "x = 1\n" for index in range(30)}
    write_files(repo, files)
    run_cli("init", "--agent", "none", "--portable-continuity")
    commit_all(repo)
    run_cli("task", "start", "Fix the rounding")
    old_id = run_cli("decide", "Use floats", "--json").json["id"]
    run_cli("decide", "Use cents", "--supersedes", old_id, *(f"--file={name}" for name in files))
    for name in files:
        (repo / name).unlink()
    run_git(repo, "branch", "-m", "trunk")
    with run_server(repo) as server:
        expect(open_main(page, server, "/tasks").locator(".group")).to_have_text("trunk checked out")
        record = open_main(page, server, f"/timeline?q={old_id[:6]}").locator(".record")
        record.get_by_role("link", name="superseded by").click()
        expect(record).to_contain_text("Use cents")
        expect(record.locator("[data-state=stale]")).to_contain_text(re.compile(r"and \d+ more$"))

        decisions = repo / ".aictx/continuity/decisions.jsonl"
        decisions.write_bytes(decisions.read_bytes()[:-20] + b"\n")
        for path in ("/brief", "/timeline", "/tasks"):
            expect(open_main(page, server, path).locator(".notice")).to_contain_text("decisions.jsonl")

        rules = (repo / ".gitignore").read_text().splitlines()
        write_files(repo, {".gitignore": "\n".join(rule for rule in rules if "AICTX:END" not in rule)})
        expect(open_main(page, server, "/sharing").locator(".stat")).to_have_count(4)
        expect(page.locator(".notice").first).to_contain_text("gitignore")


def test_subdirectory_index_is_shown_and_why_explains_missing_entry(page, repo):
    write_files(repo, {"api/store.py": "x = 1\n", "api/cart.py": "y = 1\n", "api/a.lock": "", "top.py": ""})
    commit_all(repo)
    run_cli("scan")
    for name in ("aoci.txt", "aoci.meta.txt", "aoci.code.txt", ".aoci"):
        (repo / name).rename(repo / "api" / name)
    run_cli("--repo", repo / "api", "config", "set", "exclude_files", "a.lock")
    run_cli("--repo", repo / "api", "scan", "--force")
    write_entry(repo / "api", "store.py", ENTRY_FIELDS)
    with run_server(repo) as server:
        open_main(page, server, "/entries").get_by_text("Saves orders").click()
        expect(page.locator("h1")).to_have_text("api/store.py")
        for path, expected in [
            ("api/cart.py", "Ask your agent to write its entry"),
            ("api/a.lock", "outside the scope"),
            ("top.py", "backstory init --index"),
        ]:
            expect(open_main(page, server, f"/why?path={path}")).to_contain_text(expected)

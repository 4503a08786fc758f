"""The file view and the history of a commit, in Chromium."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.histories import ClaudeLog
from tests.support import commit_all, write_files
from tests.web.sample_repository import add_replacement
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow

OLD_LINE, NEW_LINE = "    return order.total_in_floats", "    return order.total_in_cents - order.discount"


def test_file_view_links_lines_to_turn_and_commit(page, repo, home, monkeypatch):
    write_files(repo, {"refund.py": f"def refund(order):\n{OLD_LINE}\n"})
    commit_all(repo, "Add refunds")
    log = ClaudeLog(home, repo).add_turn("Explain refunds").add_prompt("Subtract the discount")
    add_replacement(log, repo / "refund.py", OLD_LINE, NEW_LINE).add_answer("Done.")
    write_files(repo, {"refund.py": f"def refund(order):\n{NEW_LINE}\n"})
    monkeypatch.setenv("GIT_AUTHOR_DATE", (log.clock + timedelta(minutes=1)).isoformat())
    commit_all(repo, "Refund in cents")
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.build_url("/why?path=refund.py"))
        page.get_by_role("link", name="Source and blame").click()
        expect(page.locator(".attributed pre")).to_have_text(NEW_LINE)
        expect(page.locator(".run .t-k")).to_have_text(["def", "return"])
        page.get_by_role("link", name="Subtract the discount").click()
        expect(page.locator(".target .added")).to_have_text(NEW_LINE)

        page.go_back()
        page.locator(".attributed .commit").click()
        expect(page.locator("h1")).to_have_text("Refund in cents")
        expect(page.locator(".list h3")).to_have_text(["Subtract the discount"])

        page.get_by_role("link", name="Why", exact=True).click()
        page.get_by_role("searchbox").fill("HEAD~2..HEAD")
        page.keyboard.press("Enter")
        expect(page.locator(".stat b")).to_have_text(["unpriced", "30", "1", "1 of 2"])

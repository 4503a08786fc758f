"""Reading a transcript, in Chromium: diffs, folding, the outline, find, and keeping the position."""

import pytest
from playwright.sync_api import expect

from tests.histories import ClaudeLog, write_long_session
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow

GET_TOP_STEP = """() => [...document.querySelectorAll("[data-position]")]
    .find((step) => step.getBoundingClientRect().bottom > 0).dataset.position"""


def add_todos(log, **statuses):
    todos = [{"content": content, "status": status} for content, status in statuses.items()]
    log.add_tool_call("TodoWrite", {"todos": todos}, "ok")


def test_edit_is_shown_as_highlighted_diff(page, shop):
    page.goto(shop.build_url("/session?id=rounding"))

    expect(page.locator(".diff .removed")).to_contain_text("round(line, 2)")
    expect(page.locator(".diff .added .t-k")).to_have_text("return")
    expect(page.locator(".diffstat")).to_have_text("+1 −1")


def test_long_prompt_is_folded_todos_show_changes_and_running_session_grows(page, repo, home):
    log = ClaudeLog(home, repo).add_prompt("# Goal\n" + "\n".join(f"- step {index}" for index in range(40)))
    add_todos(log, Parse="pending", Round="pending")
    add_todos(log, Parse="completed", Round="pending")
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.build_url("/session?id=s1"))
        expect(page.locator(".user .folded h1")).to_have_text("Goal")
        expect(page.locator(".checklist").last.locator("li")).to_have_text(["Parse"])
        expect(page.locator(".unchanged")).to_have_text("1 unchanged")
        page.get_by_role("button", name="Show all").click()

        log.add_command("make", "built").add_answer("All finished.")

        expect(page.locator(".assistant")).to_contain_text("All finished.")
        expect(page.locator(".folded")).to_have_count(0)
        expect(page.locator("article")).to_have_count(4)
    expect(page.locator("#sync")).to_contain_text("The server has stopped")


def test_outline_find_back_and_reload_in_long_session(page, repo, home):
    write_long_session(home, repo, turns=60)
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.build_url("/session?id=long"))
        page.get_by_text("Outline", exact=True).click()
        expect(page.locator(".outline li")).to_have_count(60)
        page.locator(".outline").get_by_text("longx40").click()
        expect(page.locator(".target")).to_contain_text("longx40")

        page.get_by_role("searchbox").fill("INTO longx5")
        expect(page.locator("output")).to_have_text("2 of 11")
        expect(page.locator(".target")).to_contain_text("longx50")
        page.keyboard.press("Enter")
        expect(page.locator("output")).to_have_text("3 of 11")
        for expected in ("2 of 11", "1 of 11", "11 of 11"):
            page.get_by_role("link", name="Previous").click()
            expect(page.locator("output")).to_have_text(expected)
        expect(page.locator(".target")).to_be_in_viewport()

        page.goto(f"{server.origin}/session?id=long")
        expect(page.locator(".user").first).to_be_visible()
        while int(page.evaluate(GET_TOP_STEP)) < 100:
            page.mouse.wheel(0, 1500)
            page.wait_for_timeout(100)
        while page.evaluate("history.state?.anchor?.position") != page.evaluate(GET_TOP_STEP):
            page.wait_for_timeout(100)
        top_step = page.locator(f'[data-position="{page.evaluate(GET_TOP_STEP)}"]')
        page.reload()
        expect(top_step).to_be_in_viewport()
        page.get_by_role("link", name="Tasks").click()
        expect(page.locator("h1")).to_have_text("Tasks")
        page.go_back()
        expect(top_step).to_be_in_viewport()

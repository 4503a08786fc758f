"""End-to-end tests of each view, in Chromium."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from backstory.archive.ingest.sync import acquire_writer_lock
from backstory.web.app import VIEWS
from tests.archive.search.test_semantic import endpoint  # noqa: F401
from tests.histories import ClaudeLog, write_long_session
from tests.support import run_cli, write_files
from tests.web.sample_repository import write_entry
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(page, shop):
    page.goto(shop.url)
    expect(page.locator("h1")).to_have_text("Sessions")
    return page


def open_view(page, view: str):
    page.get_by_role("navigation").get_by_role("link", name=view, exact=True).click()
    expect(page.locator("h1")).to_have_text(view)


def test_search_filters_while_typing_and_survives_reload_and_back(tab):
    tab.get_by_role("searchbox").press_sequentially("discou")
    expect(tab.locator(".list h3")).to_have_count(2)
    expect(tab.get_by_role("searchbox")).to_be_focused()
    tab.get_by_label("All projects").select_option("acme/blog")
    expect(tab.locator("mark")).to_have_text(["discount"])
    tab.reload()
    tab.get_by_text("Add an Atom feed").click()
    expect(tab.locator(".target")).to_contain_text("The feed lists each discount.")
    assert tab.evaluate("[...CSS.highlights.get('match')].map(String)") == ["discount"]
    tab.go_back()
    expect(tab.get_by_role("searchbox")).to_have_value("discou")
    expect(tab.locator(".list .item")).to_have_count(1)


@pytest.mark.usefixtures("endpoint")
def test_semantic_search_is_offered_when_vectors_exist(page, repo, home):
    ClaudeLog(home, repo).add_turn("car repair")
    run_cli("embed")
    with run_server(repo) as server:
        page.goto(server.url.replace("/#", "/?q=automobile#"))
        expect(page.get_by_text("Nothing matches")).to_be_visible()
        page.get_by_label("Semantic search").check()
        expect(page.locator(".list h3")).to_have_text(["car repair"])


def test_transcript_shows_markdown_collapsed_calls_failures_and_subagents(tab):
    tab.get_by_text("Totals are a cent off").click()
    expect(tab.locator(".prose strong")).to_have_text("rounded")
    expect(tab.locator(".prose pre .t-k").first).to_have_text("def")
    expect(tab.locator(".prose td").last).to_have_css("text-align", "right")
    expect(tab.locator(".failed .errors")).to_contain_text("AssertionError: 18.00 != 18.01")
    expect(tab.get_by_text("1 failed, 11 passed")).to_be_hidden()
    tab.locator(".failed").get_by_text("exit 1").click()
    expect(tab.get_by_text("1 failed, 11 passed")).to_be_visible()
    tab.get_by_role("link", name="List every caller").click()
    expect(tab.locator("article h3").first).to_contain_text("Parent agent")
    tab.get_by_role("link", name="rounding").click()
    tab.get_by_role("link", name="src/cart/totals.py").click()
    expect(tab.locator("h1")).to_have_text("src/cart/totals.py")


def test_long_session_opens_at_hit_and_pages_both_ways(page, repo, home):
    write_long_session(home, repo, turns=60)
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.url.replace("/#", "/?q=longx30#"))
        page.locator(".list .item:has(mark)").first.click()
        expect(page.locator(".target")).to_contain_text("longx30")
        expect(page.locator(".target")).to_be_in_viewport()
        assert page.locator(".user").count() < 40
        page.wait_for_load_state("networkidle")
        expect(page.locator(".target")).to_be_in_viewport()
        while page.locator("[data-page]").count():
            page.evaluate("document.querySelector('[data-page]')?.scrollIntoView()")
            page.wait_for_timeout(50)
        expect(page.locator(".user p")).to_have_text([f"Look into longx{n} please" for n in range(60)])
        expect(page.locator(".transcript details")).to_have_count(60)


def test_activity_sums_tokens_and_links_to_sessions_of_day(tab):
    open_view(tab, "Activity")
    project_cells = tab.get_by_role("row", name="acme/shop").locator(".right")
    expect(project_cells).to_have_text(["1", "20", "0", "0", "10", "unpriced"])
    agent_cells = tab.get_by_role("row", name="claude").locator(".right")
    expect(agent_cells).to_have_text(["2", "30", "0", "0", "15", "unpriced"])
    tab.get_by_label("All branches").select_option("main")
    expect(tab.get_by_role("link", name="acme/blog")).to_have_attribute("href", re.compile("branch=main"))
    tab.locator(".chart a").last.click()
    expect(tab).to_have_url(re.compile("branch=main"))
    expect(tab.locator(".list h3")).to_have_text(["Add an Atom feed"])


def test_brief_follows_budget_and_repository(tab):
    open_view(tab, "Brief")
    expect(tab.locator("#brief")).to_contain_text("Check partial refunds")
    tab.get_by_label("Budget").fill("100")
    expect(tab.locator("#brief-tokens")).to_have_text(re.compile(r"^(\d\d|100) of 100 tokens"))
    tab.get_by_role("link", name="blog").click()
    expect(tab.locator("#brief")).to_contain_text("Add an Atom feed")
    open_view(tab, "Tasks")
    expect(tab.get_by_text("No tasks yet")).to_be_visible()


def test_tasks_timeline_and_sharing_show_records(tab):
    open_view(tab, "Tasks")
    expect(tab.locator(".group")).to_have_text("main checked out")
    expect(tab.locator(".task")).to_contain_text("Lines are rounded early")
    open_view(tab, "Timeline")
    kinds = tab.locator(".record .meta b").all_text_contents()
    assert sorted(kinds) == ["Decision", "Decision", "Failure", "Handoff", "Task"]
    tab.get_by_label("All kinds").select_option("decision")
    expect(tab.locator(".record")).to_have_count(2)
    expect(tab.locator(".record:has([data-state=stale])")).to_contain_text("Wait 30 seconds")
    open_view(tab, "Sharing")
    expect(tab.locator(".stat b")).to_have_text(["Local only", "Healthy", "0", "0"])


def test_treemap_zooms_and_links_to_stale_entry(tab):
    open_view(tab, "Coverage")
    expect(tab.locator(".stat b")).to_have_text(["75%", "2", "1", "0", "1", "0"])
    tab.locator(".frame-tile text", has_text="payments/").click()
    expect(tab.locator(".file-tile")).to_have_count(1)
    tab.locator(".file-tile:has([data-state=stale])").click()
    expect(tab.locator(".notice")).to_contain_text("the file has changed")


def test_entry_links_to_relations_records_and_sessions(tab):
    open_view(tab, "Entries")
    tab.get_by_role("searchbox").fill("money")
    expect(tab.locator(".list .item")).to_have_count(1)
    tab.locator(".list .item").click()
    tab.get_by_role("link", name="src/cart/totals.py").click()
    expect(tab.locator(".record")).to_contain_text("Round half to even")
    tab.get_by_role("link", name="Totals are a cent off").click()
    expect(tab.locator(".user.target")).to_be_visible()


def test_table_shows_schema_and_referencing_code(page, repo):
    with closing(sqlite3.connect(repo / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, total_cents INTEGER)")
    write_files(repo, {"store.py": "x = 1\n"})
    run_cli("database", "source", "add", "--source-id", "local", "--engine", "sqlite", "--path", "shop.db")
    snapshot = re.search("[0-9a-f]{64}", run_cli("database", "snapshot", "--source", "local").stdout)[0]
    run_cli("database", "baseline", "accept", "--source", "local", "--snapshot-sha", snapshot)
    write_entry(repo, "store.py", "F:Saves orders | R:database://local/main/orders | A:- | S:-")
    with run_server(repo) as server:
        page.goto(server.url.replace("/#", "/entries?state=missing&q=orders#"))
        page.locator(".list .item").click()
        expect(page.locator("pre")).to_contain_text("total_cents")
        page.get_by_role("link", name="store.py").click()
        expect(page.locator("main")).to_contain_text("Saves orders")


def test_chunk_plan_links_to_chunk(tab):
    open_view(tab, "Tokens")
    expect(tab.get_by_role("row", name="Chunk 1")).to_contain_text("1–3")
    tab.get_by_role("link", name="Chunk 1").click()
    expect(tab.locator("pre")).to_contain_text("F:Adds up a cart")


def test_keyboard_navigates_to_hit_and_views(tab):
    tab.keyboard.press("4")
    expect(tab.locator("h1")).to_have_text("Tasks")
    tab.keyboard.press("/")
    expect(tab.get_by_role("searchbox")).to_be_focused()
    tab.keyboard.type("AssertionError")
    expect(tab.locator("mark")).to_have_text(["AssertionError"])
    tab.wait_for_url("**/?q=AssertionError")
    expect(tab.locator("#app")).to_have_attribute("aria-busy", "false")
    for _ in range(tab.locator(".list .item:has(~ .item mark)").count() + 1):
        tab.keyboard.press("ArrowDown")
    expect(tab.locator(".item:focus mark")).to_be_visible()
    tab.keyboard.press("Enter")
    expect(tab.locator(".failed summary")).to_be_focused()
    tab.keyboard.type("jj")  # past the edit
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("48 passed")).to_be_visible()
    tab.keyboard.press("?")
    expect(tab.get_by_role("dialog")).to_be_visible()


def test_theme_follows_system_until_toggled(tab):
    light, dark = "rgb(247, 247, 245)", "rgb(19, 21, 23)"
    expect(tab.locator("html")).to_have_css("background-color", light)
    tab.emulate_media(color_scheme="dark")
    expect(tab.locator("html")).to_have_css("background-color", dark)
    tab.keyboard.press("t")
    tab.reload()
    expect(tab.locator("html")).to_have_css("background-color", light)


def test_every_view_has_url_and_fits_phone_width(tab, shop):
    tab.set_viewport_size({"width": 360, "height": 700})
    for path in VIEWS:
        tab.goto(f"{shop.origin}{path}?id=rounding&path=src/cart/totals.py")
        expect(tab.locator("h1")).not_to_be_empty()
        assert tab.locator("[role=alert]").count() == 0, path
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), path


def test_page_responds_during_sync_and_updates_afterwards(page, repo, home):
    ClaudeLog(home, repo, "old").add_turn("The old request")
    run_cli("sync")
    with run_server(repo) as server:
        server.wait_for_sync()
        with acquire_writer_lock(home / ".aicx"):
            ClaudeLog(home, home, "new").add_turn("The new request")
            page.goto(server.url)
            expect(page.locator(".list h3")).to_have_text(["The old request"])
            expect(page.locator("#sync")).to_contain_text("another process is syncing")
        expect(page.locator(".list h3")).to_have_count(2)
        expect(page.locator("#sync")).to_be_hidden()
        expect(page.get_by_label("All projects")).to_contain_text("non-repository-contexts")
        ClaudeLog(home, repo, "newer").add_turn("The newest request")
        page.reload()
        expect(page.locator(".list h3")).to_have_count(3)
    page.get_by_role("link", name="Tasks").click()
    expect(page.locator("h1")).to_have_text("The page has stopped")

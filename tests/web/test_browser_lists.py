"""The session list and the forms, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.histories import ClaudeLog
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow


def test_enter_before_results_arrive_focuses_hit_of_new_query(page, shop):
    page.goto(shop.build_url("/?q=Atom"))
    expect(page.locator(".list h3")).to_have_text(["Add an Atom feed"])
    held_routes = []
    page.route("**/api/?q=cent", lambda route: held_routes.append(route))

    page.get_by_role("searchbox").fill("cent")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    while not held_routes:
        page.wait_for_timeout(20)
    held_routes[0].continue_()

    expect(page.locator(".list .item:focus")).to_contain_text("Totals are a cent off")


def test_invalid_parameter_keeps_form_and_can_be_corrected(page, shop):
    page.goto(shop.build_url("/brief?budget=0"))
    expect(page.get_by_role("alert")).to_contain_text("whole number")

    page.get_by_label("Budget").fill("800")

    expect(page.locator("#brief")).to_contain_text("Check partial refunds")


def test_tiny_budget_is_not_reported_as_empty_brief(page, shop):
    page.goto(shop.build_url("/brief?budget=5"))
    expect(page.locator(".empty h2")).to_have_text("The budget is too small")


def test_list_has_suggestions_and_second_line_for_short_title(page, shop):
    page.goto(shop.url)

    expect(page.locator(".subtitle")).to_have_text(["The feed lists each discount."])
    expect(page.locator("#file-suggestions option")).to_have_attribute("value", "src/cart/totals.py")
    expect(page.locator("#branch-suggestions option")).to_have_attribute("value", "main")


def test_scrolled_list_takes_updates_without_moving(page, repo, home):
    for index in range(20):
        ClaudeLog(home, repo, f"s{index}", f"2026-11-02T{index:02}:00:00").add_turn(f"Request {index}.")
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.url)
        item = page.get_by_text("Request 3.")
        item.scroll_into_view_if_needed()
        top = item.bounding_box()["y"]

        ClaudeLog(home, repo, "new", "2026-11-09T09:00:00").add_turn("The newest request")
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

        expect(page.locator(".list h3").first).to_have_text("The newest request")
        assert item.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_phone_width_shows_content_on_first_screen_and_keeps_words_whole(page, shop):
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(shop.build_url("/session?id=rounding"))
    expect(page.locator(".user")).to_be_in_viewport(ratio=1)

    page.goto(f"{shop.origin}/activity")
    project_link = page.get_by_role("link", name="acme/shop")
    assert project_link.evaluate("link => link.getClientRects().length") == 1

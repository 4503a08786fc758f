"""Stored text stays text, and other pages get nothing, in Chromium. Every server here is the test's own."""

from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from backstory.web.app import VIEWS
from backstory.web.process import ServerStartResult
from tests.histories import ClaudeLog
from tests.support import commit_all, run_cli, write_files
from tests.web.sample_repository import add_replacement, write_entry
from tests.web.server_client import run_server

pytestmark = pytest.mark.slow


class _RecordingServer(ThreadingHTTPServer):
    """Another local server, which records every request."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _RecordingHandler)
        self.origin, self.requests = f"http://127.0.0.1:{self.server_port}", []


class _RecordingHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.server.requests.append(f"{self.path}\n{self.headers}")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<h1>Other server</h1>")


@pytest.fixture
def other_server() -> Iterator[_RecordingServer]:
    with _RecordingServer() as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_markup_in_logs_records_and_entries_is_escaped(page, repo, home, other_server):
    markup = (
        f"\"'><img src={other_server.origin}/a onerror=window.ran=1><script>window.ran=1</script>{{{{7*7}}}}"
    )
    answer = (
        f"{markup}\n\n![chart]({other_server.origin}/b) [run](javascript:window.ran=1)\n\n```{markup}\nx\n```"
    )
    log = ClaudeLog(home, repo)
    log.branch = markup
    log.add_prompt(markup).add_command(f"echo {markup}", f"Error: {markup}", exit=1)
    log.add_tool_call("TodoWrite", {"todos": [{"content": markup, "status": "pending"}]}, "ok")
    add_replacement(log, repo / "a&b'.py", "x = 1", markup).add_answer(answer)
    write_files(repo, {"a&b'.py": f"{markup}\n"})
    commit_all(repo, markup)
    run_cli("scan")
    write_entry(repo, "a&b'.py", f"F:{markup} | R:- | A:- | S:-")
    run_cli("task", "start", markup)
    run_cli("decide", markup, "--why", f"As {markup}", "--file", "a&b'.py")
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.url)
        expect(page.locator("h1")).to_have_text("Sessions")
        for path in VIEWS:
            page.goto(f"{server.origin}{path}?id=s1&q=onerror&chunk=1&path=a%26b'.py&mark=(")
            expect(page.locator("h1")).to_be_visible()
            if path not in ("/activity", "/sharing", "/coverage"):
                expect(page.locator("main")).to_contain_text("onerror=window.ran=1><script>")
            assert page.locator("main").locator("img, script, [onerror], [href^=javascript]").count() == 0
            assert page.evaluate("window.ran") is None
        page.goto(f"{server.origin}/?{urlencode({'q': markup, 'project': markup, 'branch': markup})}")
        expect(page.get_by_role("searchbox")).to_have_value(markup)
        assert page.locator("main img").count() == 0
    assert other_server.requests == []


def test_token_is_removed_from_url_and_not_sent_to_other_local_server(page, repo, home, other_server):
    ClaudeLog(home, repo).add_turn("Where?", f"See [the preview]({other_server.origin}/preview).")
    with run_server(repo) as server:
        server.wait_for_sync()
        page.goto(server.url.replace("/#", "/session?id=s1#"))
        with page.context.expect_page() as opening:
            page.get_by_role("link", name="the preview").click()
        expect(opening.value.locator("h1")).to_have_text("Other server")
        assert page.url == f"{server.origin}/session?id=s1"
        assert opening.value.evaluate("[opener, document.cookie, localStorage.length]") == [None, "", 0]
    assert other_server.requests[0].startswith("/preview")
    assert not any(word in other_server.requests[0] for word in (server.token, "Referer", "Cookie"))


@pytest.mark.parametrize("fragment", ["", "#token=wrong", "#ticket=a.b"])
def test_page_is_locked_without_valid_token(page, shop, fragment):
    page.goto(f"{shop.origin}/{fragment}")
    expect(page.locator("h1")).to_have_text("This page needs its token")
    page.goto(ServerStartResult(shop.url, 0, True, False).create_launch_url())
    expect(page.locator("h1")).to_have_text("Sessions")


def test_invalid_token_in_url_keeps_stored_token(page, shop):
    page.goto(shop.url)
    expect(page.locator("h1")).to_have_text("Sessions")
    page.goto(f"{shop.origin}/tasks#token=wrong")
    expect(page.locator("h1")).to_have_text("Tasks")


def test_other_origin_cannot_read_or_frame_page(page, shop, other_server):
    page.goto(other_server.origin)
    fetch = "([url, headers]) => fetch(url, {headers}).then(() => 'read', () => 'refused')"
    for headers in ({}, {"Authorization": f"Bearer {shop.token}"}):
        assert page.evaluate(fetch, [f"{shop.origin}/api/", headers]) == "refused"
    with page.context.new_page() as framing:  # its policy violation is expected
        framing.goto(other_server.origin)
        framing.set_content(f'<iframe src="{shop.url}"></iframe>')
        assert framing.frames[1].locator("#app").count() == 0


def test_other_hostname_and_post_are_rejected(page, shop):
    assert page.goto(shop.url.replace("127.0.0.1", "other.localhost")).status == 403
    page.goto(shop.url)
    expect(page.locator("h1")).to_have_text("Sessions")
    assert page.evaluate("fetch('/api/', {method: 'POST'}).then(reply => reply.status)") == 405

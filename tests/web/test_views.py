"""The content of each view, tested without a browser."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from backstory.web.app import VIEWS
from tests.histories import ClaudeLog
from tests.support import commit_all, copy_sample, make_fake_token, run_cli, run_git, write_files
from tests.web.sample_repository import write_entry
from tests.web.server_client import run_server


def extract_text(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def test_empty_views_name_a_command_and_do_not_modify_repository(repo):
    expected_commands = {
        "/": "backstory list",
        "/activity": "backstory list",
        "/brief": "backstory task start",
        "/tasks": "backstory task start",
        "/timeline": "backstory decide",
        "/sharing": "backstory init --portable-continuity",
        "/coverage": "backstory init --index",
        "/entries": "backstory init --index",
        "/tokens": "backstory init --index",
    }
    with run_server(repo) as server:
        for path, command in expected_commands.items():
            assert f"<code>{command}" in server.get_view(path), path
    assert run_git(repo, "status", "--porcelain") == ""


def test_brief_view_equals_resume_output(repo):
    run_cli("task", "start", "Fix <b>rounding</b> & tax")
    run_cli("decide", "Round once", "--why", "The ledger does")
    brief = run_cli("resume", "--task", "rounding", "--budget", 200, "--json").json
    with run_server(repo) as server:
        page = server.get_view("/brief", task="rounding", budget=200)
    assert html.unescape(re.search(r'<pre id="brief">(.*?)</pre>', page, re.DOTALL)[1]) == brief["text"]
    assert f"{brief['tokens']} of 200 tokens" in page


def test_views_redact_secret_stored_by_other_tool(repo):
    copy_sample("aictx/7.0.1", repo)
    write_files(repo, {"a.py": f"x = '{make_fake_token()}'\n"})
    commit_all(repo)
    run_cli("scan")
    write_entry(repo, "a.py", "F:Holds KEY | R:- | A:- | S:-")
    for name, word in [
        ("aoci.code.txt", "KEY"),
        (".aictx/continuity/decisions.jsonl", '"decision": "'),
        (".aictx/tasks/threads/add-gateway-timeout.json", '"goal": "'),
    ]:
        stored = (repo / name).read_text()
        assert word in stored
        (repo / name).write_text(stored.replace(word, f"{word} {make_fake_token()} "))
    with run_server(repo) as server:
        pages = {path: server.get_view(path, path="a.py", chunk=1) for path in VIEWS if path != "/session"}
    assert not [path for path, page in pages.items() if make_fake_token() in page]
    assert all(
        "[REDACTED" in pages[path] for path in ("/timeline", "/tasks", "/entries", "/tokens", "/why", "/file")
    )
    assert "github token" in pages["/sharing"]


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ({"q": "discount"}, {"Totals", "Add"}),
        ({"q": "discou"}, {"Totals", "Add"}),
        ({"q": "discount", "project": "acme/blog"}, {"Add"}),
        ({"q": "discount", "frame_kind": "user_msg"}, {"Totals"}),
        ({"since": "2026-11-05"}, {"Add"}),
        ({"file": "totals.py"}, {"Totals"}),
        ({"agent": "codex"}, set()),
    ],
)
def test_sessions_view_applies_filters(shop, query, titles):
    assert set(re.findall(r"<h3>(\w+)", shop.get_view("/", **query))) == titles


@pytest.mark.parametrize(
    ("query", "files"),
    [
        ({}, ["refunds.py", "totals.py", "gateway.py"]),
        ({"q": "money"}, ["refunds.py"]),
        ({"folder": "src/pay"}, ["gateway.py"]),
        ({"state": "stale"}, ["gateway.py"]),
        ({"state": "stale", "q": "money"}, []),
        ({"state": "missing", "q": "readme"}, ["README.md"]),
        ({"q": "readme"}, ["README.md"]),
    ],
)
def test_entries_view_applies_filters(shop, query, files):
    assert re.findall(r'class="entry"><code>(?:\w+/)*(.*?)<', shop.get_view("/entries", **query)) == files


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("/", {"since": "soon"}, 400, "'soon' is not a date"),
        ("/", {"limit": "9" * 5000}, 400, "must be a whole number"),
        ("/session", {"id": "none"}, 404, "No session has an id"),
        ("/session", {"id": "rounding", "at": "-1"}, 400, "must be a whole number"),
        ("/tokens", {"chunk": "2"}, 400, "from 0 to 1"),
        ("/file", {"path": "../x"}, 400, "is not a path"),
    ],
)
def test_invalid_parameter_returns_error_page(shop, path, query, status, cause):
    assert cause in extract_text(shop.get_view(path, status, **query))


def test_oversized_message_is_truncated_with_notice(repo, home):
    ClaudeLog(home, repo).add_turn("word " * 50_000 + "end")
    with run_server(repo) as server:
        server.wait_for_sync()
        assert "and 50,003 more characters" in server.get_view("/session", id="s1")


@pytest.mark.slow
def test_concurrent_requests_match_sequential_responses(shop):
    requests = [(path, {"q": "discount", "id": "rounding", "path": "README.md"}) for path in VIEWS] * 3
    sequential_pages = [shop.get_view(path, **query) for path, query in requests]
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda request: shop.get_view(request[0], **request[1]), requests))
            == sequential_pages
        )

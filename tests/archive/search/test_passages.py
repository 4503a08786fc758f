import random
import time

import pytest

from backstory import Archive, BackstoryError
from backstory.app.search_format import format_passage
from backstory.archive.model.messages import Message
from backstory.archive.model.passages import MAX_PASSAGE_CHARS, split_passages
from backstory.core.budget import count_tokens
from tests.histories import ClaudeLog, search_session_ids, write_long_session
from tests.support import run_cli

REASON = "We dropped the redis cache because every deploy invalidated it, and the database was fast enough."
COMMIT_ID = "3f9a1c7be2d04486a1b5c9e7f0d2a4c6e8b1d3f5"


def add_diff(log, path, old, new):
    log.add_tool_call("Edit", {"file_path": str(path), "old_string": old, "new_string": new}, "Updated.")


@pytest.mark.parametrize("seed", range(5))
def test_split_passages_preserves_text_within_size_limit(seed):
    pieces = random.Random(seed).choices(
        ["word ", "end. ", "\n", "\n\n", "\n# Title", "x" * 700, "語"], k=200
    )
    text = "".join(pieces)
    passages = split_passages([Message("assistant", text, "")])
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    assert max(len(passage.text) for passage in passages) <= MAX_PASSAGE_CHARS


def test_budgeted_search_ranks_explanation_above_tool_arguments(home, repo):
    log = ClaudeLog(home, repo).add_prompt("Tidy up")
    log.add_tool_call("Grep", {"pattern": "redis cache"}, "none")
    log.add_answer("Unrelated opening. " * 45 + f"\n\n{REASON}\n\n" + "Unrelated ending. " * 45)

    first, *_ = Archive().search("why did we drop the redis cache?", budget=1500)

    assert (first.role, REASON in first.text, first.coverage) == ("assistant", True, 1.0)
    assert [first.text[start:end] for start, end in first.text_highlights] == ["dropped", "redis", "cache"]
    assert REASON in run_cli("read", first.ref).stdout
    assert REASON in run_cli("search", "redis cache").stdout
    assert 0 < Archive().search("redis kubernetes helm")[0].coverage < 0.5


def test_budgeted_search_drops_repeated_text(home, repo):
    for name in ("first", "second"):
        ClaudeLog(home, repo, name).add_turn("Explain", f"{REASON} ({name})")
    assert len(Archive().search("redis", budget=1500)) == 1
    assert len(search_session_ids("redis")) == 2


def test_budgeted_search_pages_through_all_passages_within_budget(home, repo):
    log, generator = ClaudeLog(home, repo), random.Random(1)
    for _ in range(12):
        log.add_turn("Go on", "Ledger\n" + "\n".join(f"行 {generator.random()}" for _ in range(20)))
    positions, offset = [], 0
    while offset is not None:
        page = run_cli("search", "ledger", "--budget", 400, "--offset", offset, "--json").json
        positions += [item["position"] for item in page["items"]]
        offset = page["next_offset"]

    assert sorted(positions) == list(range(1, 24, 2))
    for budget in (40, 100, 400):
        hits = Archive().search("ledger", budget=budget)
        assert 0 < count_tokens("\n".join(map(format_passage, hits))) <= budget
    with pytest.raises(BackstoryError, match="budget is 0"):
        Archive().search("ledger", budget=0)


def test_search_for_error_returns_following_explanation_and_edit(home, repo):
    log = (
        ClaudeLog(home, repo).add_prompt("Run it").add_command("make", "KeyError: 'sku' in checkout", exit=1)
    )
    log.add_answer("Gift cards have no stock number, so the lookup must tolerate that.")
    add_diff(log, repo / "cart.py", "row[key]", "row.get(key)")

    hits = Archive().search("KeyError: 'sku' in checkout", budget=500)

    assert {hit.role for hit in hits} == {"output", "assistant", "edit"}
    assert "+row.get(key)" in next(hit.text for hit in hits if hit.role == "edit")


def test_search_matches_edits_and_titles(home, repo):
    log = ClaudeLog(home, repo).add_turn("Look at this")
    add_diff(log, repo / "cart.py", "LIMIT = 1", "MAX_COUPONS = 3")
    log.append_bytes(b'{"type":"custom-title","customTitle":"quarterly audit","sessionId":"s1"}\n')
    assert [hit.role for query in ("max coupons", "quarterly") for hit in Archive().search(query)] == [
        "edit",
        "title",
    ]


def test_search_matches_commit_id_at_any_length(home, repo):
    ClaudeLog(home, repo, "short").add_turn(f"Revert {COMMIT_ID[:7]}")
    ClaudeLog(home, repo, "full").add_turn(f"Revert {COMMIT_ID}")
    ClaudeLog(home, repo, "other").add_turn(f"Revert {COMMIT_ID[:6]}0")
    for length in (7, 12, 40):
        assert sorted(search_session_ids(COMMIT_ID[:length])) == ["full", "short"]


def test_search_uses_synonyms_only_in_sentences(home, repo):
    ClaudeLog(home, repo).add_turn("Create the directory")
    assert search_session_ids("folder") == []
    assert search_session_ids("what did we do about that folder?") == ["s1"]


def test_file_and_branch_filters_select_whole_sessions(home, repo):
    log = write_long_session(home, repo)
    log.branch = "feature/coupons"
    log.add_prompt("Finish").add_edit(repo / "shop/cart/total.py")
    ClaudeLog(home, repo, "other").add_prompt("longx1").add_edit(repo / "shop/subtotal.py")

    for file in ("total.py", "cart", "shop/cart/", str(repo / "shop/cart"), str(repo / "shop/cart/total.py")):
        assert search_session_ids("longx1", file=file) == ["long"]
    assert sorted(search_session_ids("longx1", file="tal.py")) == ["long", "other"]
    assert search_session_ids("longx1", branch="coupons") == ["long"]
    assert search_session_ids("longx1", branch="coupons", file="subtotal.py") == []
    assert len(Archive().steer(file="total.py")) == 1


def test_unknown_agent_error_lists_valid_agents(home, repo):
    ClaudeLog(home, repo).add_turn("hello")
    error = run_cli("search", "hello", "--agent", "claud", exit_code=2).stderr
    assert "no agent 'claud'" in error
    assert "claude, codex" in error


@pytest.mark.parametrize("query", ["on 7 May 2026", "2026-05-07", "May 7 2026"])
def test_date_only_query_lists_sessions_of_that_day(home, repo, query):
    ClaudeLog(home, repo, "then", "2026-05-07T12:00").add_turn("hello")
    ClaudeLog(home, repo, "later").add_turn("hello")
    assert search_session_ids(query) == search_session_ids(query, budget=500) == ["then"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs time.tzset")
def test_dates_are_local_days(home, repo):
    ClaudeLog(home, repo, start="2026-06-02T02:00").add_turn("cart")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "PDT7")
            time.tzset()
            assert [hit.date for hit in Archive().search("cart", date="2026-06-01")] == ["2026-06-01"]
            assert search_session_ids("cart", since="2026-06-02") == []
            assert search_session_ids("cart", since="2026-06-02T00:00Z") == ["s1"]
    finally:
        time.tzset()


def test_title_from_request_has_no_markdown(home, repo):
    ClaudeLog(home, repo).add_turn("## Update [a.ts](src/a.ts) **now**, and src/**/b/**")
    assert Archive().sessions()[0].title == "Update a.ts now, and src/**/b/**"


def test_short_acknowledgement_ranks_below_matching_prompt(home, repo):
    ClaudeLog(home, repo).add_turn("The walrus eats invoices", "OK")
    assert [hit.role for hit in Archive().search("walrus", budget=500)] == ["user", "assistant"]

from pathlib import Path

import pytest

from backstory.archive.model.messages import Message
from backstory.archive.operations.intents.rules import find_intents
from tests.histories import ClaudeLog
from tests.support import copy_sample, run_cli


def list_intents(*arguments):
    items = run_cli("intents", "--sort", "oldest", "--emit", "json", *arguments).json["items"]
    return [(item["kind"], item["summary"]) for item in items]


def add_plan(log, **items):
    todos = [{"content": text, "status": status} for text, status in items.items()]
    return log.add_tool_call("TodoWrite", {"todos": todos}, "ok")


@pytest.fixture
def log(home, repo):
    log = ClaudeLog(home, repo).add_prompt("Fix the refund rounding")
    add_plan(log, Round="in_progress", Document="pending").add_edit(repo / "shop/refund.py")
    add_plan(log, Round="completed", Document="pending")
    log.add_answer("Refunds now round half up. I went with Decimal over floats.\n\nAll 12 tests pass.")
    return log.add_turn("ok, thanks", "You are welcome.").add_prompt("Now the tax table")


def test_intents_lists_each_kind_with_its_source(log):
    assert list_intents() == [
        ("intent", "Fix the refund rounding"),
        ("task", "Document"),
        ("decision", "I went with Decimal over floats."),
        ("outcome", "Refunds now round half up. All 12 tests pass."),
        ("intent", "Now the tax table"),
    ]
    [outcome] = run_cli("intents", "--kind", "outcome", "--json").json["items"]
    assert (outcome["context"], outcome["evidence"]) == ("Fix the refund rounding", ["shop/refund.py"])
    assert "round half up" in Path(outcome["source_chunk"]).read_text()
    assert outcome["source_chunk"] in run_cli("intents").stdout


def test_intents_applies_filters(log, home):
    ClaudeLog(home, home, "loose", start="2026-12-01T09:00:00").add_turn("What is 429?")
    assert list_intents("--unresolved") == [("task", "Document"), ("intent", "Now the tax table")]
    assert "decision" not in dict(list_intents("--strict"))
    assert list_intents("--since", "2026-11-03") == [("intent", "What is 429?")]
    assert list_intents("--sort", "newest", "--limit", "1", "-p", "shop") == [("intent", "Now the tax table")]
    assert list_intents("--frame-kind", "user_msg", "--here") == list_intents("--kind", "intent", "--here")
    assert [item["count"] for item in run_cli("intents", "--collapse-session", "-j").json["items"]] == [1, 5]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("**Decision:** keep SQLite", [("decision", "keep SQLite")]),
        ("Shall we go with SQLite? If we chose it, locks matter.", []),
        ("```python\n# TODO: remove\n```\n> Decision: quoted", []),
        ("- [ ] lint\n- [ ] ship\n\n- [x] lint", [("task", "ship")]),
        ("Let's go with A here.\n\n**Decision:** *", []),
        ("TODO: add an index", [("task", "add an index")]),
    ],
)
def test_intents_classifies_by_wording(home, repo, answer, expected):
    ClaudeLog(home, repo).add_turn("continue", answer)
    assert list_intents() == expected


def test_intents_reads_aicx_chunks(home):
    copy_sample("aicx/v0.6", home)
    assert list_intents("-p", "widgets") == [
        ("intent", "Let's add a retry to the uploader."),
        ("decision", "retry three times with backoff."),
        ("outcome", "All 12 tests passed."),
    ]


def test_intents_detects_answers_without_end_of_turn_markers(home, repo):
    log = ClaudeLog(home, repo).add_turn("Fix the cart", "Fixed the cart.").add_prompt("Fix the tax")
    log.path.write_bytes(log.path.read_bytes().replace(b'"end_turn"', b"null"))
    assert list_intents("--unresolved") == [("intent", "Fix the tax")]


def test_intents_returns_nothing_for_empty_archive():
    assert list_intents() == []


PLAN = """# Plan: Store money as cents

## Context
Floats drift.

## Approach
Convert at the API boundary. Keep integers inside.

## Key design decisions
- **Rounding** is half-even, as the bank does
- [ ] Later
"""


@pytest.mark.parametrize(
    ("subtype", "text", "expected"),
    [
        (
            "approved",
            PLAN,
            [
                "Store money as cents: Convert at the API boundary. Keep integers inside.",
                "Rounding is half-even, as the bank does",
            ],
        ),
        ("proposed", PLAN, []),
        (
            "answer",
            "> Both work. Which database?\nSQLite (Recommended)\n\n> What would you like to do next?\nStop",
            ["SQLite (asked: Which database?)"],
        ),
        ("refusal", "do not add a cache here, it hides bugs", ["do not add a cache here, it hides bugs"]),
        ("refusal", "why would we use a cache here?", []),
        ("refusal", "don't run the slow tests now", []),
    ],
)
def test_decisions_are_quoted_from_plans_answers_and_refusals(subtype, text, expected):
    messages = [
        Message("user", "Fix the totals", ""),
        Message("plan" if text == PLAN else "user", text, "", subtype=subtype),
        Message("edit", "cart.py", "", files=("cart.py",)),
    ]
    request, *decisions = find_intents(messages, finished=False)
    assert request.text == "Fix the totals"
    assert [(item.kind, item.text, item.context, item.evidence) for item in decisions] == [
        ("decision", decision, "Fix the totals", ["cart.py"]) for decision in expected
    ]

"""Compare logs written by the real hosts with the scripted sessions that produced them."""

import json
import posixpath
from pathlib import Path
from typing import Any

import pytest

from backstory.archive.model.events import ContextChange, Event, SkippedRecord, TurnEnd, Usage
from backstory.archive.model.messages import Message
from tests.archive.readers.support import (
    filter_events,
    get_role_texts,
    get_source,
    get_texts,
    list_all_sources,
    read_events,
    sum_tokens,
)
from tests.support import SAMPLES, copy_sample

EXPECTED = {p.parent.name: json.loads(p.read_bytes()) for p in sorted(SAMPLES.glob("hosts/*/expected.json"))}
SESSIONS = [
    pytest.param(host, session, id=f"{host}: {session['scenario']}")
    for host, expected in EXPECTED.items()
    for session in expected["sessions"]
]


def get_final_answer(events: list[Event]) -> str | None:
    """Return the last assistant text if it ended the turn, else None."""
    last, ended = None, False
    for event in events:
        if isinstance(event, Message) and event.role in ("user", "assistant"):
            last, ended = event.text, event.final
        ended |= isinstance(event, TurnEnd)
    return last if ended else None


@pytest.mark.parametrize(("host", "expected"), SESSIONS)
def test_sample_session_matches_expected(home: Path, host: str, expected: dict[str, Any]) -> None:
    copy_sample(f"hosts/{host}", home)
    sources = {source.session_id: source for source in list_all_sources()}
    source = sources[expected["id"]]
    events = read_events(source)
    assert not filter_events(SkippedRecord, events)
    assert source.cwd == expected["cwd"]
    assert source.started_at.startswith("2027-01-02T16:5")
    assert source.parent_id == expected.get("parent", expected.get("forked_from", ""))
    assert source.forked == ("forked_from" in expected)
    if source.forked:
        inherited = {
            message.key for message in filter_events(Message, read_events(sources[source.parent_id]))
        }
        events = [e for e in events if not (isinstance(e, Message) and e.key in inherited)]
    messages = filter_events(Message, events)
    exits = {m.call: m.exit for m in messages if m.role == "output"}
    edited = [posixpath.join(source.cwd, file) for m in messages for file in m.files]

    assert get_texts(events, "user") == expected["user_prompts"]
    assert get_final_answer(events) == expected["final_assistant_text"]
    assert [file.removeprefix("/home/dev/shop/") for file in edited] == expected["files_edited"]
    commands = [{"command": m.text, "exit": exits.get(m.call)} for m in messages if m.role == "command"]
    assert commands == expected["commands"]
    assert get_texts(events, "shell") == expected.get("user_shell_commands", [])
    assert "".join(get_texts(events, "delegation")) == expected.get("delegated_prompt", "")
    assert "".join(get_texts(events, "summary")) == expected.get("compaction_summary", "")
    assert len(get_texts(events, "interrupt")) == ("Esc" in expected["scenario"])
    assert {c.branch for c in filter_events(ContextChange, events)} - {""} == {expected.get("branch")} - {
        None
    }
    assert any(context.model for context in filter_events(ContextChange, events))
    assert all(m.key and m.time.startswith("2027-01-02T16:5") for m in messages)
    assert not any("prices are stored in euros" in m.text for m in messages)  # what a hook injected


@pytest.mark.parametrize("host", EXPECTED)
def test_auxiliary_files_are_not_sessions(home: Path, host: str) -> None:
    copy_sample(f"hosts/{host}", home)
    listed = {session["id"] for session in EXPECTED[host]["sessions"]}
    others = [source for source in list_all_sources() if source.session_id not in listed]
    # The old samples do not list their one sub-agent.
    assert [source.parent_id in listed for source in others] == [True] * (
        host in ("claude-2.0.55", "opencode-1.1.53")
    )


@pytest.mark.parametrize("host", EXPECTED)
def test_plans_and_reasoning_are_kept_and_file_reads_omitted(home: Path, host: str) -> None:
    copy_sample(f"hosts/{host}", home)
    [source] = [s for s in list_all_sources() if s.session_id == EXPECTED[host]["sessions"][0]["id"]]
    events = read_events(source)
    plan = "- [ ] Reproduce the failure\n- [ ] Fix the rounding\n- [ ] Document the rule"
    assert get_texts(events, "plan")[-1] == plan
    assert (
        get_texts(events, "reasoning")[0]
        == "**Finding the rounding bug**\nHalf cents point at round-half-even."
    )
    assert "recall" in "".join(get_texts(events, "tool"))
    assert ("Remembered: cart rounding" in get_texts(events, "result")) == (
        host != "claude-2.0.55"
    )  # no server
    assert "FAIL: test_half_cent" in "".join(get_texts(events, "output"))
    assert "def total(prices)" not in str(get_role_texts(events))
    assert "def total(prices)" in str(get_role_texts(read_events(source, all_output=True)))


@pytest.mark.parametrize(
    ("host", "responses", "each"),
    [
        ("claude", 2, (1250, 300, 40)),
        ("codex", 3, (900, 300, 40)),
        ("gemini", 2, (900, 300, 40)),
        ("opencode", 2, (1250, 300, 40)),
    ],
)
def test_each_response_is_counted_once(home: Path, host: str, responses: int, each: tuple[int, ...]) -> None:
    copy_sample(f"hosts/{host}", home)
    [parent] = [s["id"] for s in EXPECTED[host]["sessions"] if s["scenario"] == "parent of a sub-agent"]
    [source] = [source for source in list_all_sources() if source.session_id == parent]
    assert sum_tokens(read_events(source)) == tuple(responses * count for count in each)


def test_migrated_codex_log_equals_original(home: Path) -> None:
    copy_sample("hosts/codex-0.63.0", home)
    [original] = list_all_sources()
    migrated = get_source("codex", Path(__file__).parent / "samples/codex-migrated.jsonl")
    assert migrated.session_id == original.session_id
    assert filter_events(Message, read_events(migrated)) == filter_events(Message, read_events(original))
    assert sum_tokens(read_events(migrated)) == sum_tokens(read_events(original))


def test_gemini_parallel_results_stay_separate_after_resume(home: Path) -> None:
    copy_sample("hosts/gemini", home)
    [fork] = [source for source in list_all_sources() if source.forked]
    assert get_texts(read_events(fork), "result") == ["Remembered: cart rounding"]


@pytest.mark.parametrize("host", EXPECTED)
def test_sample_edits_have_hunks_and_commands_have_outcomes(home: Path, host: str) -> None:
    copy_sample(f"hosts/{host}", home)
    session_id = EXPECTED[host]["sessions"][0]["id"]
    [source] = [source for source in list_all_sources() if source.session_id == session_id]
    events = read_events(source)
    messages = filter_events(Message, events)
    edits = {posixpath.basename(edit.path): edit for message in messages for edit in message.edits}
    assert "\n-    return round(sum(prices), 2)\n+    return sum(prices).quantize(" in edits["cart.py"].diff
    assert edits["money.md"].operation == "create"
    assert edits["money.md"].diff.startswith("@@ -0,0 +1,3 @@\n+# Money\n")
    outcomes = [message.outcome for message in messages if message.role == "output"]
    assert (outcomes.count("failed"), outcomes[-1]) == (1, "passed")
    assert all(message.tool for message in messages if message.role in ("command", "edit", "tool"))
    usage_events = filter_events(Usage, events)
    assert usage_events
    assert all(usage.model and usage.time and usage.response_id for usage in usage_events)

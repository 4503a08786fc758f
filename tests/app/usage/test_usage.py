import json
import time
from datetime import datetime, timedelta

import pytest
from genai_prices import Usage, calc_price
from hypothesis import given
from hypothesis import strategies as st

from backstory import Archive
from backstory.app.usage.activity import summarize_activity
from backstory.app.usage.prices import PriceList
from backstory.archive.model.chunks import ResponseUsage
from tests.histories import ClaudeLog
from tests.setup.configs import needs_posix
from tests.support import commit_all, create_repo, run_cli, write_files

MODEL = (
    "claude-opus-4-6"  # per million: input $5, cache write $6.25 or $10 for an hour, read $0.50, output $25
)
RESPONSE_USAGE = {
    "input_tokens": 1_000,
    "cache_creation_input_tokens": 20_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 8_000, "ephemeral_1h_input_tokens": 12_000},
    "cache_read_input_tokens": 100_000,
    "output_tokens": 3_000,
}
RESPONSE_COST = 0.005 + 0.05 + 0.12 + 0.05 + 0.075


def add_response(log, model=MODEL, **record_fields):
    """Append a turn whose answer has `RESPONSE_USAGE`."""
    log.add_turn("Go on")
    *earlier, prompt, answer = map(json.loads, log.path.read_text().splitlines())
    answer["message"] |= {"model": model, "usage": RESPONSE_USAGE}
    records = [*earlier, prompt | record_fields, answer | record_fields]
    log.path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return log


def get_costs(*options):
    return {item["key"]: item["cost_usd"] for item in run_cli("usage", "--json", *options).json["items"]}


def test_usage_prices_cache_reads_and_writes_separately(repo, home):
    add_response(ClaudeLog(home, repo))

    total = run_cli("usage", "--json").json["total"]

    counts = [total[name] for name in ("input", "cache_write", "cache_read", "output")]
    assert counts == [1_000, 20_000, 100_000, 3_000]
    assert total["cost_usd"] == pytest.approx(RESPONSE_COST)
    assert run_cli("usage").stdout.split()[-6:] == ["Total", "1,000", "20,000", "100,000", "3,000", "$0.30"]


def test_usage_counts_forks_and_subagents_once(repo, home):
    parent = add_response(ClaudeLog(home, repo, "parent"))
    add_response(parent.create_fork("fork"))
    add_response(ClaudeLog(home, repo, "agent-a1"), sessionId="parent", isSidechain=True, agentId="a1")

    assert get_costs("--by", "session") == pytest.approx({"parent": 2 * RESPONSE_COST, "fork": RESPONSE_COST})
    assert get_costs("--by", "agent", "--session", "parent") == pytest.approx({"claude": 2 * RESPONSE_COST})


def test_usage_reports_unknown_model_as_unpriced_until_configured(repo, home):
    add_response(add_response(ClaudeLog(home, repo)), "house-model")

    assert get_costs("--by", "model") == {MODEL: pytest.approx(RESPONSE_COST), "house-model": None}
    text = run_cli("usage", "--by", "model").stdout
    assert "unpriced" in text
    assert "$0.30+" in text
    run_cli("config", "set", "--user", "prices.house-model", '{"input": 1, "output": 10, "cache_read": 0}')
    assert get_costs("--by", "model")["house-model"] == pytest.approx(0.021 + 0.03)


def test_usage_rejects_invalid_price(home):
    write_files(home, {".aicx/backstory.toml": "[prices.a]\ninput = -1\noutput = 1\n"})
    assert "[prices]" in run_cli("usage", exit_code=2).stderr


def test_usage_applies_filters_to_each_response(repo, home):
    log = add_response(ClaudeLog(home, repo))
    log.branch, log.clock = "main-fix", log.clock.replace(day=20)
    add_response(log)
    add_response(ClaudeLog(home, create_repo(home / "blog", remote="git@github.com:acme/blog.git"), "blog"))

    assert get_costs("--by", "branch", "--here").keys() == {"main", "main-fix"}
    assert get_costs("--by", "branch", "--branch", "main").keys() == {"main"}
    assert get_costs("--by", "project", "-p", "blog").keys() == {"acme/blog"}
    assert get_costs("--by", "session", "--since", "2026-11-10") == pytest.approx({"s1": RESPONSE_COST})
    assert get_costs("--agent", "codex") == {}


@needs_posix
def test_usage_groups_by_local_day(repo, home, monkeypatch):
    add_response(ClaudeLog(home, repo, start="2026-11-02T23:30:00"))
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "JST-9")
            time.tzset()
            assert get_costs("--date", "2026-11-03").keys() == {"2026-11-03"}
    finally:
        time.tzset()


def test_activity_attributes_messages_to_their_own_day(repo, home):
    log = ClaudeLog(home, repo).add_turn("Start")
    log.clock = log.clock.replace(day=4)
    log.add_turn("Go on").add_turn("Finish")
    ClaudeLog(home, home, "loose").add_turn("Elsewhere")

    report = summarize_activity(Archive(), project="shop")

    assert [(day.first.day, day.total.messages) for day in report.periods] == [(2, 2), (3, 0), (4, 4)]
    projects = report.breakdowns["project"]
    assert [(total.key, total.sessions, total.output) for total in projects] == [("acme/shop", 1, 15)]


@given(
    st.sampled_from(["claude-sonnet-4-5-20250929", MODEL, "gpt-5-codex", "gemini-2.5-pro"]),
    st.sampled_from(["2026-01-05T10:00:00Z", "2026-11-02T09:00:00Z"]),
    st.tuples(*[st.integers(0, 150_000)] * 5),
)
def test_estimate_equals_library_price_across_tiers(tmp_path_factory, model, timestamp, counts):
    fresh, write_5m, write_1h, cache_read, output = counts
    usage = ResponseUsage(timestamp, model, fresh, write_5m + write_1h, write_1h, cache_read, output)
    library_usage = Usage(
        input_tokens=sum(counts[:4]),
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=write_1h,
        cache_read_tokens=cache_read,
        output_tokens=output,
    )
    expected = calc_price(library_usage, model, genai_request_timestamp=datetime.fromisoformat(timestamp))

    cost = PriceList(tmp_path_factory.getbasetemp()).estimate_cost(usage)

    assert cost == pytest.approx(float(expected.total_price))


def test_commit_cost_covers_responses_since_previous_commit_of_session(repo, home, monkeypatch):
    def commit_at(log, name, text):
        write_files(repo, {name: text})
        monkeypatch.setenv("GIT_AUTHOR_DATE", (log.clock + timedelta(seconds=10)).isoformat())
        monkeypatch.setenv("GIT_COMMITTER_DATE", (log.clock + timedelta(seconds=10)).isoformat())
        commit_all(repo)
        log.clock += timedelta(minutes=1)

    def write_and_commit(log, name, response_count):
        text = f"def compute_{name}_total(order):\n    return order.{name}_in_cents\n"
        for _ in range(response_count):
            add_response(log)
        log.add_tool_call("Write", {"file_path": str(repo / f"{name}.py"), "content": text}, "File created")
        commit_at(log, f"{name}.py", text)

    log = ClaudeLog(home, repo)
    add_response(ClaudeLog(home, repo, "unrelated"))
    write_and_commit(log, "tax", 1)
    write_and_commit(log, "refund", 2)
    commit_at(log, "manual.py", "WRITTEN_BY_A_PERSON = True\n")
    add_response(log)

    assert get_costs("--commit", "HEAD~2") == pytest.approx({"s1": RESPONSE_COST})
    assert get_costs("--commit", "HEAD~1") == pytest.approx({"s1": 2 * RESPONSE_COST})
    assert get_costs("--commit", "HEAD~3..HEAD") == pytest.approx({"s1": 3 * RESPONSE_COST})
    assert "No archived session wrote 1 of 3" in run_cli("usage", "--commit", "HEAD~3..").stdout
    assert "is not a commit" in run_cli("usage", "--commit", "nothing", exit_code=2).stderr

"""Tokens and estimated cost, grouped by one dimension."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, Unpack, get_args

from msgspec import Struct

from backstory.app.base_archive import BaseArchive
from backstory.app.usage.rows import ResponsePredicate, UsageRow, load_usage_rows
from backstory.archive.model.filters import FilterOptions, check_choice

Dimension = Literal["day", "model", "project", "agent", "branch", "session"]
DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)


class UsageTotal(Struct, kw_only=True):
    key: str  # the day, model, project, agent, branch or session id; empty for the grand total
    title: str = ""  # of a session
    sessions: int
    messages: int
    input: int
    cache_write: int
    cache_read: int
    output: int
    cost_usd: float | None  # of the priced tokens; None if every token is unpriced
    unpriced_tokens: int

    @property
    def token_count(self) -> int:
        return self.input + self.cache_write + self.cache_read + self.output


class UsageReport(Struct):
    by: Dimension
    items: list[UsageTotal]  # days in order; anything else by cost, descending
    total: UsageTotal
    unpriced_models: list[str]


def summarize_usage(
    archive: BaseArchive,
    by: Dimension = "day",
    predicate: ResponsePredicate | None = None,
    **filters: Unpack[FilterOptions],
) -> UsageReport:
    check_choice("by", by, DIMENSIONS)
    rows = load_usage_rows(archive, filters, predicate)
    items = [item for item in group_rows(rows, by) if item.token_count]
    if by == "session" and items:
        sessions = archive.sessions(limit=None, include_automated=True)
        titles = {session.session_id: session.title for session in sessions}
        for item in items:
            item.title = titles.get(item.key, "")
    return UsageReport(by, items, sum_rows(rows), list_unpriced_models(rows))


def group_rows(rows: Sequence[UsageRow], by: Dimension) -> list[UsageTotal]:
    groups = defaultdict(list)
    for row in rows:
        groups[str(getattr(row, by))].append(row)
    totals = [sum_rows(group, key) for key, group in sorted(groups.items())]
    if by == "day":
        return totals
    return sorted(totals, key=lambda total: (total.cost_usd or 0, total.token_count), reverse=True)


def sum_rows(rows: Sequence[UsageRow], key: str = "") -> UsageTotal:
    total = UsageTotal(
        key=key,
        sessions=len({(row.agent, row.session) for row in rows}),
        messages=sum(row.messages for row in rows),
        input=sum(row.input for row in rows),
        cache_write=sum(row.cache_write for row in rows),
        cache_read=sum(row.cache_read for row in rows),
        output=sum(row.output for row in rows),
        cost_usd=round(sum((row.cost_usd for row in rows), 0.0), 6),
        unpriced_tokens=sum(row.unpriced_tokens for row in rows),
    )
    if 0 < total.unpriced_tokens == total.token_count:
        total.cost_usd = None
    return total


def list_unpriced_models(rows: Sequence[UsageRow]) -> list[str]:
    return sorted({row.model for row in rows if row.unpriced_tokens})


def format_cost(total: UsageTotal) -> str:
    """A trailing `+` marks a cost that omits unpriced tokens."""
    if total.cost_usd is None:
        return "unpriced"
    amount = "<$0.01" if 0 < total.cost_usd < 0.005 else f"${total.cost_usd:,.2f}"
    return amount + ("+" if total.unpriced_tokens else "")

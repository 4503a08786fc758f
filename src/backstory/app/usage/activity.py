"""Usage over time, for the page's chart."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Unpack

from msgspec import Struct

from backstory.app.base_archive import BaseArchive
from backstory.app.usage.report import Dimension, UsageTotal, group_rows, list_unpriced_models, sum_rows
from backstory.app.usage.rows import UsageRow, load_usage_rows
from backstory.archive.model.filters import FilterOptions

_MAX_PERIODS = 100
_BREAKDOWNS: tuple[Dimension, ...] = ("project", "model", "agent", "branch")


class ActivityPeriod(Struct):
    first: date
    last: date
    total: UsageTotal
    agents: list[UsageTotal]


class ActivityReport(Struct):
    total: UsageTotal
    periods: list[ActivityPeriod]  # local days or whole weeks, including inactive ones
    breakdowns: dict[Dimension, list[UsageTotal]]
    unpriced_models: list[str]


def summarize_activity(archive: BaseArchive, **filters: Unpack[FilterOptions]) -> ActivityReport:
    rows = load_usage_rows(archive, filters)
    breakdowns = {dimension: group_rows(rows, dimension) for dimension in _BREAKDOWNS}
    return ActivityReport(sum_rows(rows), _build_periods(rows), breakdowns, list_unpriced_models(rows))


def _build_periods(rows: list[UsageRow]) -> list[ActivityPeriod]:
    if not rows:
        return []
    first_day = min(row.day for row in rows)
    span_days = (max(row.day for row in rows) - first_day).days
    period_days = 1 if span_days < _MAX_PERIODS else 7 * (span_days // (7 * _MAX_PERIODS) + 1)
    rows_by_period = defaultdict(list)
    for row in rows:
        rows_by_period[(row.day - first_day).days // period_days].append(row)
    return [
        ActivityPeriod(
            first_day + timedelta(offset),
            first_day + timedelta(min(offset + period_days - 1, span_days)),
            sum_rows(rows_by_period[index]),
            group_rows(rows_by_period[index], "agent"),
        )
        for index, offset in enumerate(range(0, span_days + 1, period_days))
    ]

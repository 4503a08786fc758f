"""Parses date expressions in a query: "last week", "in March", "on 7 May 2026"."""

import re
from datetime import date, datetime, time, timedelta
from itertools import filterfalse

from msgspec import Struct

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_NUMBERS = {
    "a": 1,
    "one": 1,
    "two": 2,
    "three": 3,
    "four": 4,
    "five": 5,
    "six": 6,
    "a few": 3,
    "a couple of": 2,
}
_DAYS_PER_UNIT = {"day": 1, "week": 7, "month": 30, "year": 365}
_MONTH_WORDS = {*_MONTHS, *(name[:3] for name in _MONTHS)}
_RELATIVE_WORDS = {
    *_WEEKDAYS,
    "today",
    "yesterday",
    *_DAYS_PER_UNIT,
    *(f"{unit}s" for unit in _DAYS_PER_UNIT),
}
_MAX_YEARS_BACK = 6  # Searched for a month that has no year

_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + r")\b"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>20\d\d)\b"
_CALENDAR_PATTERNS = (
    r"\b(?P<year>20\d\d)-(?P<month>[01]\d)-(?P<day>[0-3]\d)\b",
    rf"\b{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
    rf"\b{_MONTH},? (?:of )?{_YEAR}",
    rf"\b(?:in|during|last|of|early|late|mid)[ -]{_MONTH}",  # alone, "may" and "march" are verbs
    rf"\b(?:in|during) {_YEAR}",
)
_RELATIVE_PATTERN = (
    rf"\b(?:(?P<name>today|yesterday)|(?:on|last) (?P<weekday>{'|'.join(_WEEKDAYS)})"
    r"|(?P<which>this|last|past) (?:(?P<span>\d{1,2}) )?(?P<unit>day|week|month|year)s?"
    rf"|(?P<number>\d{{1,2}}|{'|'.join(_NUMBERS)}) (?P<ago>day|week|month|year)s? ago)\b"
)


class DateExpression(Struct):
    text: str  # The matched text
    ranges: list[tuple[int, int]]  # Epoch seconds, the most likely range first


def find_date_expression(text: str, today: date | None = None) -> DateExpression | None:
    """Return the first date expression in `text`, resolved in the local time zone."""
    # Compiling a pattern takes longer than most of a search, so only those that can match are used.
    words = set(re.findall(r"[a-z]+|[0-9]+", text.lower()))
    has_year = any(len(word) == 4 and word.startswith("20") for word in words)
    patterns = list(_CALENDAR_PATTERNS) if has_year or words & _MONTH_WORDS else []
    patterns += [_RELATIVE_PATTERN] if words & _RELATIVE_WORDS else []
    today = today or date.today()
    for pattern in patterns:
        for match in filterfalse(_is_verb, re.finditer(pattern, text, re.IGNORECASE | re.ASCII)):
            parts = {name: value.lower() for name, value in match.groupdict().items() if value}
            days = (
                [_resolve_relative_date(parts, today)]
                if pattern is _RELATIVE_PATTERN
                else _resolve_calendar_date(parts, today)
            )
            if days:
                return DateExpression(
                    match[0],
                    [
                        (_get_local_midnight(first), _get_local_midnight(last + timedelta(1)) - 1)
                        for first, last in days
                    ],
                )
    return None


def _is_verb(match: re.Match[str]) -> bool:
    """Return whether the month is a verb, as in "port 22 may be closed" or "logging in may fail"."""
    parts = match.groupdict()
    if parts.get("month") not in ("may", "march") or parts.get("year") or re.search(r"\d[a-z]", match[0]):
        return False
    has_preposition = match.string[: match.start()].lower().split()[-1:] in (["on"], ["since"], ["until"])
    return bool(re.match(r" +\w", match.string[match.end() :])) and not (has_preposition and parts.get("day"))


def _resolve_calendar_date(parts: dict[str, str], today: date) -> list[tuple[date, date]]:
    if "month" not in parts:
        year = int(parts["year"])
        return [(date(year, 1, 1), date(year, 12, 31))] if year <= today.year else []  # "in 2048 bytes"
    name = parts["month"]
    month = int(name) if name.isdigit() else [month[:3] for month in _MONTHS].index(name[:3]) + 1
    ranges = []
    for year in (
        [int(parts["year"])] if "year" in parts else range(today.year, today.year - _MAX_YEARS_BACK, -1)
    ):
        try:
            first = date(year, month, int(parts.get("day", 1)))
        except ValueError:  # 30 February
            continue
        if first <= today or "year" in parts:
            ranges.append(
                (first, first if "day" in parts else (first + timedelta(31)).replace(day=1) - timedelta(1))
            )
    return ranges


def _resolve_relative_date(parts: dict[str, str], today: date) -> tuple[date, date]:
    if "name" in parts or "weekday" in parts:
        days_back = (
            (today.weekday() - _WEEKDAYS.index(parts["weekday"]) - 1) % 7 + 1 if "weekday" in parts else 0
        )
        day = today - timedelta(days_back or parts["name"] == "yesterday")
        return day, day
    if "ago" in parts:
        unit = _DAYS_PER_UNIT[parts["ago"]]
        middle = today - timedelta(unit * (_NUMBERS.get(parts["number"]) or int(parts["number"])))
        return middle - timedelta(unit // 2), middle + timedelta(unit // 2)
    if "span" in parts or parts["which"] == "past":
        return today - timedelta(_DAYS_PER_UNIT[parts["unit"]] * int(parts.get("span", 1))), today
    last = today if parts["which"] == "this" else _get_unit_start(parts["unit"], today) - timedelta(1)
    return _get_unit_start(parts["unit"], last), last


def _get_unit_start(unit: str, day: date) -> date:
    starts = {
        "week": day - timedelta(day.weekday()),
        "month": day.replace(day=1),
        "year": date(day.year, 1, 1),
    }
    return starts.get(unit, day)


def _get_local_midnight(day: date) -> int:
    return int(datetime.combine(day, time()).timestamp())

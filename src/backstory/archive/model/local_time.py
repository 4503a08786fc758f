"""Formats stored UTC timestamps in the user's time zone."""

from datetime import UTC, datetime


def format_local_time(timestamp: str) -> str:
    """Return `YYYY-MM-DD HH:MM` in local time, or the start of `timestamp` if it is invalid."""
    try:
        local_time = datetime.fromisoformat(timestamp[:19]).replace(tzinfo=UTC).astimezone()
    except ValueError, OverflowError, OSError:
        return timestamp[:16]
    return local_time.isoformat(" ")[:16]


def format_local_date(timestamp: str) -> str:
    return format_local_time(timestamp)[:10]

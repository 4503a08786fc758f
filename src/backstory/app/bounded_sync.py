"""A sync with a time limit, for hooks and MCP tools."""

import sys
from pathlib import Path

from backstory.app.archive import Archive
from backstory.archive.model.repository_identity import identify_directory
from backstory.core.errors import BackstoryError
from backstory.core.timeout import run_with_timeout

TIMEOUT_MARGIN_SECONDS = 1.5  # Readers check the deadline only between large steps
_BACKGROUND_TIMEOUT_SECONDS = 600


def sync_bounded(
    directory: str | Path, timeout_seconds: float, *, caller_log: str = "", needs_caller_log: bool = True
) -> str:
    """Sync `caller_log`, then this repository's logs, then the rest. Return a warning if logs remain."""
    try:
        priority_repository, logs = (
            identify_directory(directory).repositories,
            [caller_log] if caller_log else [],
        )
        priority_logs, ignored_logs = (logs, []) if needs_caller_log else ([], logs)
        report = Archive(sync=False).sync(
            timeout_seconds=timeout_seconds,
            priority_repository=priority_repository,
            priority_logs=priority_logs,
            ignored_logs=ignored_logs,
            wait=False,
        )
        if report.indexing and not report.busy:
            # No log is read until every chunk is indexed, which after an upgrade would take many calls.
            from backstory.core.detached_process import start_detached_module

            start_detached_module("backstory.app.bounded_sync", str(directory))
        return report.sync_warning or ""
    except BackstoryError as error:  # The stored history is still readable
        return f"New logs could not be stored: {error.cause}"


def sync_with_timeout(
    directory: str | Path, timeout_seconds: float, *, caller_log: str = "", needs_caller_log: bool = True
) -> str:
    """Call `sync_bounded`, and leave it running in the background if it exceeds `timeout_seconds`."""
    try:
        return run_with_timeout(
            timeout_seconds + TIMEOUT_MARGIN_SECONDS,
            lambda: sync_bounded(
                directory, timeout_seconds, caller_log=caller_log, needs_caller_log=needs_caller_log
            ),
        )
    except TimeoutError:
        return "A large log is not read yet; `backstory sync` catches up."


if __name__ == "__main__":
    sync_bounded(sys.argv[1], _BACKGROUND_TIMEOUT_SECONDS)

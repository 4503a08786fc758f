"""Shared by the archive commands: filter options, opening the archive, progress and warnings."""

import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from backstory.agents import AGENTS
from backstory.app.access_scope import get_own_repositories
from backstory.app.archive import Archive
from backstory.archive.model.filters import FilterOptions
from backstory.archive.model.reports import SkippedInput
from backstory.archive.storage.legacy_discovery import get_migration_hint
from backstory.cli.output import print_note
from backstory.cli.terminal import confirm, write_line
from backstory.core.git import find_project_root

if TYPE_CHECKING:
    from rich.progress import Progress


def add_sync_option(parser: ArgumentParser) -> None:
    parser.add_argument("--no-sync", action="store_true", help="answer without reading new logs first")


def add_team_option(parser: ArgumentParser) -> None:
    parser.add_argument("--team", action="store_true", help="ask the team's cluster (see `backstory team`)")


def add_filter_options(parser: ArgumentParser, *, hours: int = 0) -> None:
    group = parser.add_argument_group("filters")
    add = group.add_argument
    add("-p", "--project", action="append", default=[], help="org/repo, org/, or a name; may be repeated")
    add("--here", action="store_true", help="only this repository")
    add("-a", "--agent", help=", ".join(AGENTS))
    add("-k", "--kind", help="conversations, plans, reports or other")
    add("--frame-kind", help="user_msg, agent_reply, internal_thought, tool_call or system_note")
    add("--since", metavar="DATE", help="from this local day or time")
    add("--until", metavar="DATE", help="up to and including this one")
    add("-d", "--date", metavar="DAY|A..B", help="one day, or a range with either end left open")
    add("-H", "--hours", type=int, default=hours, help=f"the last N hours; 0 is all time (default: {hours})")
    add("--file", metavar="PATH", help="an edited file or its directory, or part of its name")
    add("--branch", help="a branch, or part of its name")
    add("--session", metavar="ID")
    add("--run-id")
    add("--prompt-id")
    add("--automated", action="store_true", help="include automated and approval sessions")
    add_sync_option(parser)


def add_ignored_options(parser: ArgumentParser, *flags: str) -> None:
    """Accept and ignore flags that scripts written for aicx pass."""
    for flag in flags:
        parser.add_argument(flag, action="store_true", help=SUPPRESS)


def parse_filter_options(args: Namespace) -> FilterOptions:
    return FilterOptions(
        project=args.project,
        repository=get_own_repositories(find_project_root(args.repo)) if args.here else None,
        agent=args.agent,
        kind=args.kind,
        frame_kind=args.frame_kind,
        since=args.since,
        until=args.until,
        date=args.date,
        hours=args.hours,
        file=args.file,
        branch=args.branch,
        session_id=args.session,
        run_id=args.run_id,
        prompt_id=args.prompt_id,
        include_automated=args.automated,
    )


@contextmanager
def open_archive(args: Namespace, *, warn_if_stale: bool = True) -> Iterator[Archive]:
    """Open the archive with a progress bar, and afterwards warn if results may be incomplete."""
    with open_progress_bar(args) as bar:
        archive = Archive(
            sync=not getattr(args, "no_sync", False), team=getattr(args, "team", False), progress=bar
        )
        yield archive
    if archive.is_partial:  # not a note, which --quiet would hide
        write_line(archive.sync_warning or "", stderr=True)
    elif warn_if_stale and archive.sync_warning:
        print_note(args, archive.sync_warning)
    if hint := get_migration_hint(archive.root):
        print_note(args, hint)


class _ProgressBar:
    """Appears after a short delay, so that quick commands never import rich."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._started = stack, datetime.now()
        self._progress: Progress | None = None

    def __call__(self, activity: str, done: int, total: int) -> None:
        if self._progress is None:
            if datetime.now() - self._started < timedelta(seconds=0.3):
                return
            from rich.console import Console
            from rich.progress import Progress

            self._progress = self._stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            self._progress.add_task(activity)
        self._progress.update(self._progress.task_ids[0], description=activity, completed=done, total=total)


@contextmanager
def open_progress_bar(args: Namespace) -> Iterator[_ProgressBar | None]:
    with ExitStack() as stack:
        yield _ProgressBar(stack) if sys.stderr.isatty() and not args.quiet else None


def ask_confirmation(args: Namespace, question: str) -> bool:
    """Return False without asking if standard input is not a terminal."""
    return not args.json and confirm(question)


def format_skips(skips: list[SkippedInput], max_reasons: int = 10) -> Iterator[str]:
    """Yield one line per reason, with its first location."""
    by_reason: dict[str, list[SkippedInput]] = {}
    for skip in skips:
        by_reason.setdefault(skip.reason, []).append(skip)
    for reason, (first, *others) in list(by_reason.items())[:max_reasons]:
        location = first.path if first.offset is None else f"{first.path} at byte {first.offset:,}"
        total = first.count + sum(skip.count for skip in others)
        yield f"Skipped {total:,}: {reason} ({'first in ' if total > 1 else ''}{location})"
    if len(by_reason) > max_reasons:
        yield f"Skipped for {len(by_reason) - max_reasons} more reasons, which --json lists."

"""Permanently remove sessions, projects or passages from the archive and this repository's records.

It shows a preview and asks for confirmation. No later sync restores the text.
The agents' own logs are not changed.

Examples:
  backstory forget --session 356523fd
  backstory forget --match "the Nightjar acquisition"
  backstory forget --project acme/secret --exclude
  backstory forget --before 2026-01-01 --yes
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from functools import partial

from backstory.app.forget import forget_everywhere
from backstory.archive.operations.forget.command import ForgetResult
from backstory.archive.operations.forget.selection import ForgetSelection
from backstory.cli.archive_options import ask_confirmation, open_progress_bar
from backstory.cli.output import format_columns, print_note, print_result
from backstory.core.config import get_store_root
from backstory.core.git import find_project_root
from backstory.core.text import format_count

_MAX_LISTED_SESSIONS = 20


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_repeatable = partial(add, action="append", default=[], type=_parse_nonempty)
    add_repeatable("--session", metavar="ID", help="with its sub-agents and all that it says later")
    add_repeatable("-p", "--project", help="its sessions so far: org/repo, org/, or a name")
    add("--before", metavar="DATE", type=_parse_nonempty, help="messages older than this local day or time")
    add("-a", "--agent", type=_parse_nonempty, help="only this agent's sessions")
    add("--match", metavar="TEXT", help="every message that contains this text, now or later, in any case")
    add("--exclude", action="store_true", help="also keep the project out of every later sync")
    add("--dry-run", action="store_true", help="only show the preview")
    add("-y", "--yes", action="store_true", help="do not ask")


def run(args: Namespace) -> None:
    if args.dry_run or not args.yes:
        preview = _run_forget(args, dry_run=True)
        if args.dry_run or not (preview.sessions or preview.excluded or preview.repository_files):
            return
        if not ask_confirmation(args, "Remove it permanently?"):
            print_note(args, "Nothing was removed. Add --yes to remove it.")
            return
    _run_forget(args, dry_run=False)


def _parse_nonempty(text: str) -> str:
    """Reject an empty value, so that an unset shell variable cannot widen the selection."""
    if not text.strip(", "):
        raise ArgumentTypeError("the value is empty")
    return text


def _run_forget(args: Namespace, *, dry_run: bool) -> ForgetResult:
    selection = ForgetSelection(
        sessions=tuple(args.session),
        project=",".join(args.project),
        agent=args.agent or "",
        before=args.before or "",
        match=args.match,
    )
    with open_progress_bar(args) as bar:
        result = forget_everywhere(
            get_store_root(),
            find_project_root(args.repo),
            selection,
            exclude=args.exclude,
            dry_run=dry_run,
            progress=bar,
        )
    print_result(args, result, _format_result)
    if args.match and not dry_run:
        print_note(args, "Later messages that contain this text will be left out too.")
    return result


def _format_result(result: ForgetResult) -> Iterator[str]:
    sessions = result.sessions
    totals = f"{format_count(result.messages, 'message')} of {format_count(len(sessions), 'session')}"
    if not sessions:
        yield "Nothing in the archive matches."
    elif result.dry_run:
        projects = ", ".join(sorted({session.project for session in sessions}))
        yield f"Would forget {totals} in {projects}:"
        yield from format_columns(
            [
                (
                    f"  {session.date}",
                    session.agent,
                    session.session_id,
                    "whole" if session.whole else format_count(session.messages, "message"),
                    session.excerpt,
                )
                for session in sessions[:_MAX_LISTED_SESSIONS]
            ]
        )
        if len(sessions) > _MAX_LISTED_SESSIONS:
            yield f"  and {len(sessions) - _MAX_LISTED_SESSIONS:,} more, which --json lists"
    else:
        yield f"Forgot {totals}. The agents' own logs were not changed."
    if result.repository_files:
        verb = "Would remove" if result.dry_run else "Removed"
        yield f"{verb} the text from {format_count(result.records, 'record')}, in these files:"
        yield from (f"  {path}" for path in result.repository_files)
        yield "Any version of them that was committed stays in Git's history."
    if result.excluded:
        verb = "Would exclude" if result.dry_run else "Excluded"
        yield f"{verb} {', '.join(result.excluded)} from later syncs."
    if result.team:
        yield result.team
    if result.still_in:
        yield "These may still contain the text and were not changed. Edit or delete them yourself:"
        yield from (f"  {path}" for path in result.still_in)

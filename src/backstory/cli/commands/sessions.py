"""List sessions, print one, or print its edits as a patch.

Examples:
  backstory sessions list --here --limit 5
  backstory sessions show 356523fd
  backstory sessions show '356523fd#40-80' --budget 2000
  backstory sessions diff 356523fd src/cart.py
"""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

from backstory.archive.model.local_time import format_local_time
from backstory.archive.model.results import Session, Transcript
from backstory.cli.archive_options import (
    add_filter_options,
    add_sync_option,
    open_archive,
    parse_filter_options,
)
from backstory.cli.output import format_columns, print_json, print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.cli.terminal import write_line, write_verbatim
from backstory.core.git import find_project_root
from backstory.core.model_text import format_paths
from backstory.core.text import truncate_line


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    list_parser = actions.add_parser("list", help="sessions, the most recently active first")
    list_parser.add_argument(
        "--limit", type=parse_positive_int, help="sessions to show (default: 20; all with --json)"
    )
    add_filter_options(list_parser)
    show_parser = actions.add_parser("show", help="a session's messages and edits")
    diff_parser = actions.add_parser("diff", help="a session's edits, for `git apply --unidiff-zero`")
    show_parser.add_argument("id", metavar="ID[#N[-M]]", help="an id or its prefix, and a message or range")
    show_parser.add_argument("--budget", metavar="TOKENS", type=parse_positive_int, help="stop at this size")
    diff_parser.add_argument("id", metavar="ID", help="the session's id, or a prefix of it")
    for action_parser in (show_parser, diff_parser):
        action_parser.add_argument("-a", "--agent", default="", help="if two agents used the same id")
        add_sync_option(action_parser)
    show_parser.add_argument("--rewound", action="store_true", help="show the rewound turns instead")
    diff_parser.add_argument(
        "path", metavar="PATH", nargs="?", default="", help="only this file or directory"
    )


def run(args: Namespace) -> None:
    {"list": _list_sessions, "show": _show_session, "diff": _show_diff}[args.action](args)


def _list_sessions(args: Namespace) -> None:
    limit = args.limit or (None if args.json else 20)
    with open_archive(args) as archive:
        sessions = archive.sessions(limit=limit and limit + 1, **parse_filter_options(args))
    items = sessions[:limit]
    print_result(args, {"items": items}, lambda _: format_columns(list(map(_format_row, items))))
    if not sessions:
        print_note(args, "No session matches. `backstory list` shows the log directories.")
    elif len(sessions) > len(items) and not args.json:
        print_note(args, f"These are the latest {limit}; --limit shows more.")


def _show_session(args: Namespace) -> None:
    from backstory.app.message_refs import read_messages
    from backstory.app.search_format import format_message
    from backstory.app.sessions.export import SessionDocument

    with open_archive(args) as archive:
        if args.rewound:
            transcript = archive.transcript(args.id, rewound=True, agent=args.agent)
            texts, next_ref = list(starmap(format_message, enumerate(transcript.messages))), None
        else:
            transcript = page = read_messages(archive, args.id, args.budget, agent=args.agent)
            texts, next_ref = page.texts, page.next_ref
    document = SessionDocument.from_transcript(transcript, next_ref)
    print_result(args, document, lambda _: _render_transcript(transcript, texts))
    if next_ref and not args.json:
        write_line(f"\nMore: backstory sessions show {shlex.quote(next_ref)}")


def _show_diff(args: Namespace) -> None:
    from backstory.app.sessions.diff import build_session_diff

    with open_archive(args) as archive:
        result = build_session_diff(archive, args.id, _to_stored_path(args), agent=args.agent)
    if args.json:
        print_json(result)
        return
    write_verbatim(result.diff)
    warnings = {
        "The patch lacks edits whose content was not recorded in full": result.incomplete_files,
        "Left out, since they are outside the repository": result.outside_files,
    }
    for label, paths in warnings.items():
        if paths:
            write_line(f"{label}: {format_paths(paths, 10)}", stderr=True)
    if not result.files:
        print_note(args, f"Session {result.session_id} edited no file.")


def _to_stored_path(args: Namespace) -> str:
    """Make a path that exists in this repository relative to its root, as the archive stores it."""
    root, path = find_project_root(args.repo), Path(args.path).resolve()
    is_local = args.path and path.exists() and root in path.parents
    return path.relative_to(root).as_posix() if is_local else args.path


def _format_row(session: Session) -> tuple[str, ...]:
    relation = ("(fork) " if session.forked else "(sub-agent) ") if session.parent_id else ""
    updated_at = format_local_time(session.updated_at)
    relation = "(automated) " if session.automated else relation
    return (
        updated_at,
        session.agent,
        session.project,
        session.session_id,
        relation + truncate_line(session.title, 60),
    )


def _render_transcript(transcript: Transcript, texts: list[str]) -> Iterator[str]:
    session = transcript.session
    yield f"# {session.title}\n"
    fields = {
        "session": f"{session.session_id} ({session.agent})",
        "forked from" if session.forked else "sub-agent of": session.parent_id,
        "project": session.project,
        "directory": session.cwd,
        "branch": session.branch,
        "model": session.model,
        "edited": ", ".join(session.files_edited),
        "reopen": session.reopen,
    }
    yield from format_columns([(f"{name}:", value) for name, value in fields.items() if value])
    day = ""
    for message, text in zip(transcript.messages, texts, strict=True):
        message_day, _, clock = format_local_time(message.time).partition(" ")
        if message_day != day:
            day = message_day
            yield f"\n## {day}"
        separator = "\n" if message.role in ("user", "delegation", "assistant") else ""
        yield f"{separator}[{clock}] {text}"

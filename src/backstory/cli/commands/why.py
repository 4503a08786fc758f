"""Explain a file, directory, line, symbol, table, commit or range of commits: the sessions behind it with
what was asked, its commits, its index entry, and the decisions and failures that name it.

Examples:
  backstory why src/refunds.py
  backstory why src/refunds.py:12-20
  backstory why round_half_up
  backstory why main..HEAD --limit 20
  backstory why database://primary/public/orders
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from backstory.app.why.builder import explain_target
from backstory.app.why.rendering import render_why
from backstory.cli.archive_options import add_sync_option, add_team_option
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="TARGET", help="PATH[:LINE[-LINE]], a symbol, a table, a commit or A..B"
    )
    parser.add_argument(
        "--limit",
        metavar="N",
        type=parse_positive_int,
        default=5,
        help="records, sessions and commits (default: 5)",
    )
    add_team_option(parser)
    add_sync_option(parser)


def run(args: Namespace) -> None:
    root = find_project_root(args.repo)
    result = explain_target(
        root,
        args.path,
        limit=args.limit,
        sync=not args.no_sync,
        team=args.team,
        directory=Path.cwd(),
    )
    print_result(args, result, render_why)
    if not (result.sessions or result.table or result.caveats or args.team):
        from backstory.app.attach import get_attach_hint

        if hint := get_attach_hint(root):
            print_note(args, hint)

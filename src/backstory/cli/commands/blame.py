"""Print a file's lines, each run with its commit, the session that wrote it and the request behind it.

Examples:
  backstory blame src/refunds.py
  backstory blame src/refunds.py:40-80
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from backstory.app.why.lines import blame_file
from backstory.app.why.rendering import render_blame
from backstory.cli.archive_options import add_sync_option
from backstory.cli.output import print_result
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH[:FIRST-LAST]", help="a file in the working tree")
    add_sync_option(parser)


def run(args: Namespace) -> None:
    result = blame_file(find_project_root(args.repo), args.path, sync=not args.no_sync, directory=Path.cwd())
    print_result(args, result, render_blame)

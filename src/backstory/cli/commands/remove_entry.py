"""Remove the entry of a file or table that was deleted or is out of scope.

Examples:
  backstory remove-entry --path store/old_stock.py
"""

from argparse import ArgumentParser, Namespace

from backstory.app.index_service import IndexService
from backstory.cli.commands.update_entry import render_update
from backstory.cli.output import print_result


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--path", required=True, help="relative to the root, or a database:// reference")


def run(args: Namespace) -> None:
    print_result(args, IndexService(args.repo).remove_entry(args.path), render_update)

"""Undo `install`, and `init` in every repository. The memory is kept.

A file that nobody has edited since is restored byte for byte. From any other, only
Backstory's entries are removed.

Examples:
  backstory uninstall --dry-run
  backstory uninstall --here
"""

from argparse import ArgumentParser, Namespace

from backstory.cli import setup_options
from backstory.cli.output import print_result
from backstory.core.git import find_project_root
from backstory.setup.uninstall import uninstall


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--here", action="store_true", help="only undo `init` in this repository")
    parser.add_argument("--user", action="store_true", help="only undo `install`")
    setup_options.add_run_options(parser)


def run(args: Namespace) -> None:
    result = uninstall(find_project_root(args.repo), here=args.here, user=args.user, dry_run=args.dry_run)
    print_result(args, result, setup_options.render_setup_result)

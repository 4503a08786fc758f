"""Record a decision, with its reason and the files that it binds.

Examples:
  backstory decide "Keep money as integer cents" --why "Floats drift" --file src/cart/totals.py
  backstory decide "Use Decimal for money" --supersedes 3f9a1c2b7d10
"""

from argparse import ArgumentParser, Namespace

from backstory.app.record import add_record, open_record_store
from backstory.cli.output import print_result
from backstory.cli.record_options import add_files_option, format_record_result
from backstory.continuity.records.model import Decision
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="what was decided")
    parser.add_argument("--why", metavar="TEXT", default="", help="the reason")
    add_files_option(parser)
    parser.add_argument(
        "--supersedes", metavar="ID", action="append", default=[], help="a decision it replaces"
    )
    parser.add_argument("--rejected", metavar="TEXT", action="append", default=[], help="an alternative")


def run(args: Namespace) -> None:
    store = open_record_store(find_project_root(args.repo))
    decision = Decision(
        decision=args.text,
        rationale=args.why,
        related_paths=store.to_relative_paths(args.files),
        supersedes=args.supersedes,
        alternatives=args.rejected,
    )
    print_result(args, add_record(store, decision), format_record_result)

"""List, record and resolve failures. A failure stays open until someone resolves it.

Examples:
  backstory failure list
  backstory failure add "KeyError: sku" --command pytest --file src/cart/totals.py
  backstory failure resolve 9b1d07c4e2aa --how "Default to an empty SKU"
"""

from argparse import ArgumentParser, Namespace

from backstory.app.record import add_record, open_record_store, record_resolution
from backstory.cli.output import print_note, print_result
from backstory.cli.record_options import add_files_option, format_record_result
from backstory.continuity.records.model import Failure
from backstory.continuity.records.queries import list_failures
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    list_parser = actions.add_parser("list", help="show the open failures")
    list_parser.add_argument("--all", action="store_true", help="show resolved ones too")
    add_parser = actions.add_parser("add", help="record a failure")
    add_parser.add_argument("text", metavar="ERROR", help="the error message")
    add_parser.add_argument("--command", dest="failed_command", default="", help="the command that failed")
    add_parser.add_argument("--tried", metavar="TEXT", default="", help="what did not fix it")
    add_files_option(add_parser)
    resolve_parser = actions.add_parser("resolve", help="mark a failure as fixed")
    resolve_parser.add_argument("id", metavar="ID", help="its id, as `failure list` shows it")
    resolve_parser.add_argument("--how", "--why", metavar="TEXT", default="", help="what fixed it")


def run(args: Namespace) -> None:
    store = open_record_store(find_project_root(args.repo))
    if args.action == "list":
        failures = list_failures(store.root, include_resolved=args.all)
        print_result(args, {"items": failures}, lambda _: [failure.format_line(2000) for failure in failures])
        if not failures and not args.json:
            print_note(args, "There are no open failures.")
    elif args.action == "resolve":
        print_result(args, record_resolution(store, args.id, args.how), format_record_result)
    else:
        failure = Failure(
            error_text=args.text,
            failed_command=args.failed_command,
            attempted_fix_summary=args.tried,
            files_involved=store.to_relative_paths(args.files),
        )
        print_result(args, add_record(store, failure), format_record_result)

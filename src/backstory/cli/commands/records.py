"""List, confirm and retract decisions, notes, failures, handoffs and tasks.

Examples:
  backstory records list --kind decision
  backstory records confirm 3f9a1c2b7d10
  backstory records retract 9b1d07c4e2aa
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.record import RecordResult, review_records
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.cli.record_options import format_sharing_hint
from backstory.continuity.records.queries import LISTED_KINDS, RecordList, list_records
from backstory.continuity.storage.reviews import ReviewAction
from backstory.core.git import find_project_root
from backstory.core.model_text import collapse_whitespace

_LINE_BUDGET_TOKENS = 200


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    list_parser = actions.add_parser("list", help="show records, newest first, with who wrote them")
    list_parser.add_argument("query", nargs="*", metavar="WORD", help="words to match, or the start of an id")
    list_parser.add_argument("--kind", choices=LISTED_KINDS, help="only records of this kind")
    list_parser.add_argument(
        "--limit", type=parse_positive_int, default=50, help="records to show (default: 50)"
    )
    for name, summary in (
        ("confirm", "mark records as still true, which clears `stale` and undoes a retraction"),
        ("retract", "withdraw records from every brief and search"),
    ):
        actions.add_parser(name, help=summary).add_argument("ids", nargs="+", metavar="ID")


def run(args: Namespace) -> None:
    root = find_project_root(args.repo)
    if args.action != "list":
        action: ReviewAction = "confirmed" if args.action == "confirm" else "retracted"
        results = review_records(root, args.ids, action)
        print_result(args, {"items": results}, lambda _: _format_reviews(results, action))
        return
    records = list_records(root, " ".join(args.query), args.kind or "", args.limit)
    print_result(args, records, _format_records)
    if records.damaged:
        print_note(args, f"Parts of {', '.join(records.damaged)} could not be read. Run `backstory repair`.")
    if not records.items and not args.json:
        print_note(args, "No record matches.")
    elif len(records.items) == args.limit and not args.json:
        print_note(args, f"These are the first {args.limit}; --limit shows more.")


def _format_records(records: RecordList) -> Iterator[str]:
    for record in records.items:
        yield f"{record.kind} {record.format_line(_LINE_BUDGET_TOKENS)}"
        details = {
            "by": record.author,
            "agent": record.agent,
            "session": record.session_id,
            "confirmed": record.confirmed_at[:10],
            "superseded by": record.superseded_by,
        }
        if origin := ", ".join(f"{label} {value}" for label, value in details.items() if value):
            yield f"  {collapse_whitespace(origin)}"


def _format_reviews(results: list[RecordResult], action: ReviewAction) -> Iterator[str]:
    yield from (f"{action.capitalize()} {result.kind} {result.id}." for result in results)
    yield from format_sharing_hint(results[-1])

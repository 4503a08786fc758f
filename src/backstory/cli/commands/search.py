"""Find anything any agent said or did, and this repository's matching records.

Type words, an identifier, a path, a pasted error or a whole question. "Double quotes" ask for a phrase.

Examples:
  backstory search refreshToken
  backstory search "why did we drop the redis cache last week?"
  backstory search '"connection reset"' --here --agent codex
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from backstory.app.search import CombinedResults, search_with_records
from backstory.app.search_request import DEFAULT_BUDGET_TOKENS, build_search_request
from backstory.app.session_processes import get_caller_session_id
from backstory.archive.model.results import SearchRequest
from backstory.cli.archive_options import (
    add_filter_options,
    add_ignored_options,
    add_team_option,
    open_archive,
    parse_filter_options,
)
from backstory.cli.hits import print_hits
from backstory.cli.output import print_json, print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("query", nargs="+", metavar="QUERY", help="put -- before one that starts with a dash")
    budget_help = f"show the best passages within this many tokens (default: {DEFAULT_BUDGET_TOKENS})"
    add("--budget", type=parse_positive_int, metavar="TOKENS", help=budget_help)
    add("--limit", type=parse_positive_int, metavar="N", help="list N sessions instead (with --json: 10)")
    add(
        "--passages",
        type=parse_positive_int,
        metavar="N",
        help="excerpts per listed session (default: 2; 1 with --json)",
    )
    add("--offset", type=int, default=0, metavar="N", help="skip the first N passages or sessions")
    add("--sort", choices=("score", "newest", "oldest"), default="score")
    add("--score", type=float, default=0, metavar="0-100", help="leave out hits that score less")
    add(
        "--semantic",
        action=BooleanOptionalAction,
        help="also match by meaning (default: once `embed` has run)",
    )
    add_team_option(parser)
    add_filter_options(parser)
    add_ignored_options(parser, "--evidence")


def run(args: Namespace) -> None:
    request = _build_request(args)
    with open_archive(args, warn_if_stale=False) as archive:
        results = search_with_records(archive, find_project_root(args.repo), request)
    results.items = [hit for hit in results.items if hit.score >= args.score]
    if args.json:
        print_json(results)
    else:
        _print_results(args, results, request)
    if results.lag and not results.partial:
        print_note(args, results.lag)


def _build_request(args: Namespace) -> SearchRequest:
    lists_sessions = args.json or args.limit or args.passages or args.sort != "score"
    return build_search_request(
        " ".join(args.query),
        budget=args.budget or (None if lists_sessions else DEFAULT_BUDGET_TOKENS),
        limit=args.limit,
        per_session=args.passages or ((args.limit or 10) if args.session else 1 if args.json else 2),
        offset=args.offset,
        sort=args.sort,
        semantic=args.semantic,
        caller_session_id=get_caller_session_id(),
        **parse_filter_options(args),
    )


def _print_results(args: Namespace, results: CombinedResults, request: SearchRequest) -> None:
    if results.records:
        lines = ["Recorded here:", *(f"  {record.format_line()}" for record in results.records), ""]
        print_result(args, results.records, lambda _: lines)
    print_hits(results.items, whole_passages=bool(request.budget))
    if not results.items and not results.records:
        command = "team status" if args.team else "list"
        print_note(args, f"Nothing matches. `backstory {command}` shows what the archive holds.")
    if results.next_offset is not None:
        print_note(args, f"More: --offset {results.next_offset}. `backstory read ID#N` opens a passage.")
    if results.embedded is not None:
        print_note(args, f"Matched by words and meaning; {results.embedded:.0%} of the archive is embedded.")

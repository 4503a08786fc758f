"""Print the whole index, or the slice of it that matters for a task. Stale entries are marked.

Examples:
  backstory overview
  backstory overview --task "fix refund rounding" --budget 1500
"""

from argparse import ArgumentParser, Namespace

from backstory.app.index_service import DEFAULT_OVERVIEW_TOKENS, IndexService
from backstory.cli.output import print_result
from backstory.cli.parser import parse_positive_int
from backstory.index.retrieval.full_overview import OVERVIEW_SCOPES


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--task", default="", metavar="TEXT", help="rank entries for this")
    parser.add_argument(
        "--budget",
        type=parse_positive_int,
        metavar="TOKENS",
        help=f"default with a task: {DEFAULT_OVERVIEW_TOKENS}",
    )
    parser.add_argument("--scope", choices=OVERVIEW_SCOPES, default="all")


def run(args: Namespace) -> None:
    service = IndexService(args.repo)
    if args.task or args.budget:
        result = service.get_ranked_overview(args.task, args.budget, args.scope)
    else:
        result = service.get_full_overview(args.scope)
    service.record_usage("overview", result.tokens)
    print_result(args, result, lambda result: result.text.rstrip("\n"))

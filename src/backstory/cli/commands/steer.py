"""List chunks by what is known about them, with no query.

Examples:
  backstory steer --run-id run-0504-a
  backstory steer -p acme/shop --file shop/cart.py --since 2027-01-01
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from backstory.cli.archive_options import (
    add_filter_options,
    add_team_option,
    open_archive,
    parse_filter_options,
)
from backstory.cli.hits import print_hits
from backstory.cli.output import print_json, print_note
from backstory.cli.parser import parse_positive_int


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=parse_positive_int, default=10, help="chunks to show (default: 10)")
    parser.add_argument("--sort", choices=("newest", "oldest", "score"), default="newest")
    parser.add_argument("--score", help=SUPPRESS)  # aicx takes it; without a query all score alike
    add_team_option(parser)
    add_filter_options(parser)


def run(args: Namespace) -> None:
    with open_archive(args) as archive:
        hits = archive.steer(limit=args.limit, sort=args.sort, **parse_filter_options(args))
    if args.json:
        print_json({"items": hits, "lag": archive.sync_warning, "partial": archive.is_partial})
    elif hits:
        print_hits(hits)
    else:
        print_note(args, "No chunk matches.")

"""Show which chunks are recent: counts by project and agent, or their paths.

Examples:
  backstory refs
  backstory refs -H 168 -p acme/shop --emit paths
"""

from argparse import ArgumentParser, Namespace
from collections import Counter

from backstory.cli.archive_options import (
    add_filter_options,
    add_ignored_options,
    open_archive,
    parse_filter_options,
)
from backstory.cli.output import format_columns, print_note, print_result
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--emit", choices=("summary", "paths"), default="summary")
    add_filter_options(parser, hours=48)
    add_ignored_options(parser, "--strict")


def run(args: Namespace) -> None:
    with open_archive(args) as archive:
        hits = archive.steer(limit=None, **parse_filter_options(args))
    groups = Counter((hit.project, hit.agent) for hit in hits)
    summary = format_columns(
        [(*group, format_count(chunks, "chunk")) for group, chunks in groups.most_common()]
    )
    print_result(
        args, {"items": hits}, lambda _: [hit.path for hit in hits] if args.emit == "paths" else summary
    )
    if not hits:
        print_note(args, "No chunk is that recent. `-H 0` covers all time.")

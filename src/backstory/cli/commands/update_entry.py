"""Write one index entry, or confirm that the stored one is still true.

Exits 2 if nothing was stored: the status is `repair_required` for an invalid line, else `stopped`.

Examples:
  backstory update-entry --path store/stock.py --confirm
  backstory update-entry --path store/stock.py \\
      --entry 'stock.py[PD5T]: F:Counts packets | R:- | A:reserve | S:-'
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.index_service import IndexService
from backstory.cli.output import print_result
from backstory.core.text import format_count
from backstory.index.authoring.update import UpdateResult


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--path", required=True, help="relative to the root, or a database:// reference")
    entry_group = parser.add_mutually_exclusive_group(required=True)
    entry_group.add_argument("--entry", default="", help="the line")
    entry_group.add_argument("--stdin", action="store_true", help="read the line from standard input")
    entry_group.add_argument("--confirm", action="store_true", help="keep the stored line")
    parser.add_argument(
        "--source-sha256",
        default="",
        metavar="HASH",
        help="of the version that you read (default: the current one)",
    )
    parser.add_argument("--preview", action="store_true", help="check it and write nothing")


def run(args: Namespace) -> int:
    line = sys.stdin.buffer.read().decode(errors="surrogateescape") if args.stdin else args.entry
    result = IndexService(args.repo).update_entry(
        args.path, None if args.confirm else line, args.source_sha256, preview=args.preview
    )
    print_result(args, result, render_update)
    return 2 if result.findings or result.stop else 0


def render_update(result: UpdateResult) -> Iterator[str]:
    for finding in result.findings:
        yield f"{finding.path}: {finding.rule_code}: expected {finding.expected}; got {finding.actual}."
    yield from result.audit.warnings if result.audit else ()
    if result.status == "applied":
        remaining = format_count(result.remaining, "entry is", "entries are") + " missing or out of date"
        yield f"applied: {'the index is aligned' if result.aligned else remaining}."
    else:
        yield f"{result.status}: {result.stop.cause if result.stop else 'nothing was written.'}"

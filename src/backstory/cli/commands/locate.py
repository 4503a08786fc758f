"""Rank the files that matter for a task, from their paths, index entries, symbols and text.

It needs no setup: the first run maps the worktree, and later runs read only what has changed.

Examples:
  backstory locate "refunds are rounded twice"
  backstory locate parse_invoice --limit 3 --json
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from msgspec import Struct

from backstory.app.index_service import IndexService
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.errors import BackstoryError
from backstory.index.locate.results import FileHit


class LocateResult(Struct):
    items: list[FileHit]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="+", metavar="TEXT", help="a task, a name, a path or an error message")
    parser.add_argument(
        "--limit", type=parse_positive_int, default=10, metavar="N", help="files to show (default: 10)"
    )


def run(args: Namespace) -> None:
    text = " ".join(args.text)
    if not text.strip():
        raise BackstoryError("TEXT is empty.", 'Describe the task: `backstory locate "fix the refunds"`.')
    hits = IndexService(args.repo).locate_files(text, args.limit)
    print_result(args, LocateResult(hits), _render_hits)
    if not hits:
        print_note(args, "No file matches.")


def _render_hits(result: LocateResult) -> Iterator[str]:
    for hit in result.items:
        yield hit.path
        if hit.entry:
            yield f"    {'[stale] ' if hit.stale else ''}{hit.entry}"
        if hit.symbols:
            yield "    " + ", ".join(map(str, hit.symbols))

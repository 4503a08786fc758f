"""Inspect or refresh the map of paths and symbols that `locate` searches.

Every lookup refreshes the map first, so `refresh` is needed only to build it ahead of time.

Examples:
  backstory map status
  backstory map refresh --full
  backstory map query "refunds are rounded twice" --limit 5
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.index_service import IndexService
from backstory.cli.commands import locate
from backstory.cli.output import print_result
from backstory.core.text import format_count
from backstory.index.locate.results import MapRefresh, MapStatus


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("status", help="say what the map holds and how far behind it is (the default)")
    refresh = actions.add_parser("refresh", help="read the files that have changed")
    refresh.add_argument("--full", action="store_true", help="discard the map and read every file")
    locate.configure(actions.add_parser("query", help="the same as `backstory locate`"))


def run(args: Namespace) -> None:
    if args.action == "query":
        locate.run(args)
    elif args.action == "refresh":
        print_result(args, IndexService(args.repo).refresh_map(full=args.full), _render_refresh)
    else:
        print_result(args, IndexService(args.repo).get_map_status(), _render_status)


def _render_refresh(refresh: MapRefresh) -> Iterator[str]:
    yield f"Read {format_count(refresh.files_read, 'file')}. {_format_totals(refresh)}"
    yield from refresh.warnings


def _render_status(status: MapStatus) -> Iterator[str]:
    yield _format_totals(status) if status.index_available else "There is no map yet."
    if status.files_pending:
        pending_files = format_count(status.files_pending, "file")
        yield f"The next lookup, or `backstory map refresh`, updates {pending_files}."
    yield f"Cache: {status.cache}"
    yield from status.warnings


def _format_totals(result: MapStatus | MapRefresh) -> str:
    files = format_count(result.files_indexed, "file")
    return f"The map holds {files} and {format_count(result.symbols_indexed, 'symbol')}."

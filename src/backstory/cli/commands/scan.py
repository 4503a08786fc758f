"""Write the index's first baseline, starting the index if there is none.

Entries that already exist are bound to their files' current content. A single-file aoci.txt is imported.
--refresh-hashes and --reformat apply to an existing index, and leave stale entries stale.

Examples:
  backstory scan --dry-run
  backstory scan
  backstory scan --reformat
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.index_service import IndexService
from backstory.cli.output import print_result
from backstory.core.errors import BackstoryError
from backstory.core.text import format_count
from backstory.index.authoring.create import ScanResult
from backstory.index.authoring.refresh import RefreshResult


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="count the files and write nothing")
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--force", action="store_true", help="rebuild the baseline; this clears stale marks")
    modes.add_argument(
        "--refresh-hashes", action="store_true", help="only update the volume hashes that AOCI-CODE checks"
    )
    modes.add_argument(
        "--reformat", action="store_true", help="lay the files out so that branches merge without conflicts"
    )


def run(args: Namespace) -> None:
    service = IndexService(args.repo)
    if not (args.refresh_hashes or args.reformat):
        print_result(args, service.scan_repository(dry_run=args.dry_run, force=args.force), render_scan)
    elif args.dry_run:
        raise BackstoryError("--dry-run cannot be combined with --refresh-hashes or --reformat.")
    else:
        print_result(args, service.refresh_index_files(reformat=args.reformat), _render_refresh)


def _render_refresh(result: RefreshResult) -> str:
    return f"Updated {', '.join(result.changed_files)}." if result.changed_files else "Nothing to update."


def render_scan(result: ScanResult) -> Iterator[str]:
    if result.imported:
        yield f"{'Would import' if result.dry_run else 'Imported'} the single-file index."
    files = (
        f"{format_count(result.files, 'file')} in scope ({result.skipped:,} skipped), "
        f"{result.observed:,} observed"
    )
    yield f"{files}. Nothing was written." if result.dry_run else f"{files}."
    if result.bound:
        yield f"{format_count(result.bound, 'existing entry', 'existing entries')} taken as up to date."
    if result.missing:
        work = f"{format_count(result.missing, 'entry', 'entries')} to write"
        yield f"{work}, in about {format_count(result.authoring_rounds, 'batch', 'batches')}."
        yield 'Tell your agent: "Build the index with aoci_maintain."'

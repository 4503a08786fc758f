"""Repair the records and the index after a merge conflict or a torn write.

Conflicts are resolved by keeping both sides. Text that cannot be read is moved to a separate file.

Examples:
  backstory repair
  backstory repair --dry-run
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.cli.output import print_result
from backstory.setup.repair import RepositoryRepairResult, repair_repository


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only name the files that need it")


def run(args: Namespace) -> None:
    def render_result(result: RepositoryRepairResult) -> Iterator[str]:
        yield from (f"{'Would repair' if args.dry_run else 'Repaired'} {path}" for path in result.repaired)
        yield from (f"Moved unreadable text to {path}" for path in result.set_aside)
        if not result.repaired:
            yield "There is nothing to repair."
        elif result.staged and not args.dry_run:
            yield "These files are staged. Continue the merge or rebase."

    print_result(args, repair_repository(args.repo, dry_run=args.dry_run), render_result)

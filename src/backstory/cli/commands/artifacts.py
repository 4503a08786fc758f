"""Write SUMMARY.md, TIMELINE.md and TRIAGE.md in .ai-context/share/artifacts/.

They are made from this repository's sessions and records. Text outside their marked block is kept.
Git is set to share the first two and ignore the rest of .ai-context/.

Examples:
  backstory artifacts
  backstory artifacts --dry-run
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.artifacts.writer import ArtifactsResult, write_artifacts
from backstory.cli.archive_options import add_sync_option, open_archive
from backstory.cli.output import print_result
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="say which files would change")
    add_sync_option(parser)


def run(args: Namespace) -> int:
    root = find_project_root(args.repo)
    if not args.no_sync:
        with open_archive(args) as archive:
            archive.query_local(lambda _: None)  # a query syncs first
    result = write_artifacts(root, dry_run=args.dry_run)
    print_result(args, result, _render_result)
    return 1 if result.withheld else 0


def _render_result(result: ArtifactsResult) -> Iterator[str]:
    yield from (f"{'Would write' if result.dry_run else 'Wrote'} {name}" for name in result.changed)
    for name in result.withheld:
        yield f"{name} was not written: it is private, and Git would share it."
        yield f"Run `git rm --cached {name}`, or remove the rule that un-ignores it, and try again."
    if not result.changed and not result.withheld:
        yield "The artifacts are up to date."
    elif result.changed and not result.dry_run:
        yield "SUMMARY.md and TIMELINE.md quote your sessions. Read them before you commit them."

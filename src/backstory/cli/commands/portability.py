"""Check and compact the records that are shared through Git, or agree to share this clone's.

Examples:
  backstory portability status --strict
  backstory portability compact --apply
  backstory portability share
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.cli.output import print_result
from backstory.cli.record_options import format_commit_hint
from backstory.continuity.portability.compaction import CompactionReport, compact_records
from backstory.continuity.portability.configure import share_records
from backstory.continuity.portability.status import PortabilityStatus, get_portability_status
from backstory.core.git import find_project_root
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    status_parser = actions.add_parser("status", help="report drift, invalid rows and secrets")
    status_parser.add_argument("--strict", action="store_true", help="exit 1 on any warning")
    compact_parser = actions.add_parser("compact", help="remove duplicate rows and redact secrets")
    compact_parser.add_argument(
        "--apply", action="store_true", help="change the files; without it, only report"
    )
    share_parser = actions.add_parser(
        "share", help="share this clone's new records, after a teammate enabled sharing"
    )
    share_parser.add_argument("--include-private", action="store_true", help="share the earlier records too")


def run(args: Namespace) -> int:
    root = find_project_root(args.repo)
    if args.action == "compact":
        print_result(args, compact_records(root, apply=args.apply), _format_compaction)
        return 0
    if args.action == "share":
        paths = share_records(root, include_private=args.include_private)
        summary = (
            "All records are shared."
            if args.include_private
            else "New records are shared; earlier ones stay private."
        )
        print_result(args, {"to_commit": paths}, lambda _: [summary, *format_commit_hint(paths)])
        return 0
    report = get_portability_status(root)
    print_result(args, report, _format_status)
    return int(args.strict and report.status != "ok")


def _format_status(report: PortabilityStatus) -> Iterator[str]:
    yield f"Records are {'shared through Git' if report.enabled else 'local only'}: {report.status}."
    yield from report.warnings
    yield from (f"  {row.path}:{row.line}: {row.reason}" for row in report.invalid_rows)
    for secret in report.secret_scan.findings:
        yield f"  {secret.path}{f':{secret.line}' if secret.line else ''}: {secret.kind} in {secret.field}"
    yield from report.recommendations


def _format_compaction(result: CompactionReport) -> Iterator[str]:
    for file in result.files:
        for row in file.invalid:
            yield f"{row.path}:{row.line}: {row.reason}"
        if file.would_change:
            duplicates, secrets = (
                format_count(file.duplicates_removed, "duplicate row"),
                format_count(file.secret_redactions, "secret"),
            )
            yield f"{file.path}: {'removed' if file.changed else 'would remove'} {duplicates} and {secrets}"
    if result.fragments_folded:
        yield f"Moved the rows of {format_count(result.fragments_folded, 'branch fragment')} into the logs."
    if result.blocked_by_invalid_rows:
        yield "Files with invalid rows were left as they are. Run `backstory repair` first."
    elif not (result.would_change or result.fragments_folded):
        yield "There is nothing to compact."
    if result.would_change and not result.applied:
        yield "Add --apply to change the files."

"""Report drift between the index and its files and tables. No tracked file is changed.

Exits 0 if the index is aligned, 1 if it has drifted and 2 if it is malformed.

Examples:
  backstory verify
  backstory verify --json --no-write
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.index_service import IndexService
from backstory.cli.output import print_result
from backstory.core.text import format_count
from backstory.index.verification.verify import VerificationResult

_MAX_LISTED = 20


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--no-write", action="store_true", help="do not even refresh the local caches")
    parser.add_argument("--changed", metavar="REV", help="check only what has changed since this revision")


def run(args: Namespace) -> int:
    verification = IndexService(args.repo).verify_index(write=not args.no_write, changed_since=args.changed)
    print_result(args, verification, lambda result: render_verification(result, args.changed is not None))
    return verification.exit_code


def render_verification(verification: VerificationResult, is_restricted: bool) -> Iterator[str]:
    governance = verification.governance
    moves = [f"{old} -> {new}" for new, old in governance.code_drift.renamed.items()]
    classes = governance.pending_work | {"renamed": moves}
    for name, keys in classes.items():
        yield from (f"{name:<12}{key}" for key in keys[:_MAX_LISTED])
        if len(keys) > _MAX_LISTED:
            yield f"{name:<12}and {len(keys) - _MAX_LISTED:,} more (--json lists them)"
    yield from (
        f"{problem.severity:<12}{problem.cause} {problem.fix}"
        for problem in governance.findings[:_MAX_LISTED]
    )
    yield from (f"{'waiting':<12}{step}" for step in governance.database_drift.waiting)
    counts = [f"{len(keys):,} {name}" for name, keys in classes.items() if keys]
    entry_count = format_count(verification.entry_count, "entry", "entries")
    yield f"{governance.result}: {', '.join([entry_count, *counts])}."
    if governance.result == "authoring_required":
        yield 'Tell your agent: "Update the index entries of these files with aoci_maintain."'
    if governance.code_drift.missing and not is_restricted:
        yield "If the index is partial on purpose, `backstory check --changed REV` checks only changed files."

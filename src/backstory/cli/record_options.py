"""Options and output shared by the commands that write records."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from backstory.app.record import RecordResult


def add_files_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--file",
        dest="files",
        metavar="PATH",
        action="append",
        default=[],
        help="a file it concerns; repeatable",
    )


def format_record_result(result: RecordResult) -> list[str]:
    return [f"Recorded {result.kind} {result.id}.", *format_sharing_hint(result)]


def format_sharing_hint(result: RecordResult) -> list[str]:
    from backstory.continuity.storage.privacy import CONSENT_HINT

    return [CONSENT_HINT] if result.awaits_consent else format_commit_hint(result.to_commit)


def format_commit_hint(paths: list[str]) -> list[str]:
    return ["To share this, commit:", *(f"  {path}" for path in paths)] if paths else []

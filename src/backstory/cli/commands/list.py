"""Show where logs were found, what could not be read, and the archive's disk use by project.

Examples:
  backstory list
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.archive.model.reports import ArchiveStatus
from backstory.cli.archive_options import add_sync_option, format_skips, open_archive
from backstory.cli.output import format_columns, print_result
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    add_sync_option(parser)


def run(args: Namespace) -> None:
    with open_archive(args) as archive:
        archive.query_local(lambda _: None)
        status = archive.status()
    print_result(args, status, _format_status)


def _format_status(status: ArchiveStatus) -> Iterator[str]:
    yield f"Logs: {status.logs_found:,} found, {status.logs_read:,} read"
    yield from format_columns(
        [
            (f"  {source.agent}", source.path, format_count(source.logs, "log"), _format_size(source.bytes))
            for source in status.sources
        ]
    )
    yield from format_skips(status.skipped + status.empty)
    yield f"\nArchive: {status.root}, {_format_size(sum(usage.bytes for usage in status.projects))}"
    yield from format_columns(
        [
            (
                f"  {project.project}",
                format_count(project.sessions, "session"),
                format_count(project.chunks, "chunk"),
                _format_size(project.bytes),
            )
            for project in status.projects
        ]
    )
    yield from (f"{problem} `backstory sync --rebuild` repairs it." for problem in status.problems)
    yield from status.warnings


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 1e6:,.1f} MB" if byte_count >= 1e6 else f"{byte_count / 1e3:.0f} kB"

"""Read what is new in the agents' logs into the archive. Commands that read the archive do this themselves.

aicx's `all`, `claude`, `codex` and `store` are other spellings. All history is read, whatever -H says.

Examples:
  backstory sync
  backstory sync --agent codex --emit paths
  backstory sync --rebuild
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from backstory.agents import AGENTS
from backstory.archive.model.chunks import get_absolute_path
from backstory.cli.archive_options import add_ignored_options, format_skips, open_archive
from backstory.cli.output import print_note, print_result
from backstory.core.errors import BackstoryError
from backstory.core.text import format_count

_UNSUPPORTED_OPTIONS = {
    "no_redact_secrets": "--no-redact-secrets is not offered: secrets are always redacted.",
    "user_only": "--user-only is not offered: whole sessions are stored. Search with --frame-kind user_msg.",
    "output": "A sync writes no report. `backstory extract` exports a session.",
}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-a", "--agent", action="append", choices=AGENTS, help="read only this agent's logs")
    add("-p", "--project", action="extend", nargs="+", default=[], help="read only this project's sessions")
    add("--full-rescan", "--force", action="store_true", help="read every log again from its start")
    add("--rebuild", action="store_true", help="build the search index afresh from the stored chunks")
    add(
        "--emit",
        choices=("none", "paths", "json"),
        default="none",
        help="print the chunks written, or the report",
    )
    add("-H", "--hours", help=SUPPRESS)
    add("-o", "--output", "--append-to", "--rotate", help=SUPPRESS)
    add_ignored_options(parser, "--conversation", "--no-noise-filter", "--no-redact-secrets", "--user-only")


def run(args: Namespace) -> None:
    for name, cause in _UNSUPPORTED_OPTIONS.items():
        if getattr(args, name):
            raise BackstoryError(cause)
    agents = [args.command] if args.command in AGENTS else args.agent or AGENTS
    with open_archive(args) as archive:
        if args.rebuild:
            report = archive.rebuild()
        else:
            report = archive.sync(agents=agents, project=",".join(args.project), rescan=args.full_rescan)
    args.json |= args.emit == "json"
    print_result(
        args,
        report,
        lambda _: [get_absolute_path(archive.root, path) for path in report.paths if args.emit == "paths"],
    )
    stored = (
        f"{format_count(report.sessions, 'session')} in {format_count(report.chunks_written, 'chunk')} stored"
    )
    outcome = stored if report.sessions else "nothing new"
    print_note(args, f"{format_count(report.logs_found, 'log')} found, {report.logs_read:,} read; {outcome}.")
    for line in format_skips(report.skipped):
        print_note(args, line)
    for line in report.warnings:
        print_note(args, line)

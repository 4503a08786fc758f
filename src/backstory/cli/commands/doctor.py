"""Check the archive, this repository's continuity and index, each agent, and the MCP server.

Exits 1 if a check fails; warnings alone exit 0. `--fix` rebuilds a corrupt search index,
repairs files after a merge conflict, registers the merge driver and updates program paths.
It connects no new agent and changes none of an agent's own settings.

Examples:
  backstory doctor
  backstory doctor --fix --json
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.cli.output import print_result
from backstory.core.git import find_project_root
from backstory.setup.doctor import DoctorReport, run_doctor


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--fix", action="store_true", help="apply the safe repairs, then check again")
    parser.add_argument(
        "--rebuild",
        "--rebuild-steer-index",
        action="store_true",
        help="first rebuild the archive's search index from its plain files",
    )
    parser.add_argument("--format", choices=("text", "json"), help=SUPPRESS)  # aicx's spelling
    parser.add_argument("--release-readiness", action="store_true", help=SUPPRESS)  # aictx's


def run(args: Namespace) -> int:
    args.json = args.json or args.format == "json"
    report = run_doctor(find_project_root(args.repo), fix=args.fix, rebuild=args.rebuild)
    print_result(args, report, _render_report)
    return int(report.status == "error")


def _render_report(report: DoctorReport) -> Iterator[str]:
    yield from (f"fixed    {summary}" for summary in report.fixed)
    for check in report.checks:
        yield f"{check.status:<9}{check.summary}"
        yield from (f"{'':<11}{line}" for line in [*check.details, check.fix] if line)

"""The options and the report that `install`, `init` and `uninstall` share."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from pathlib import Path

from backstory.agents import AGENT_SPECS, HOSTS
from backstory.cli.terminal import confirm, is_interactive
from backstory.setup.install import HostOptions, SetupResult


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="list the changes, and write nothing")
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing, and take each default")


def add_host_options(parser: ArgumentParser, hooks_help: str) -> None:
    parser.add_argument(
        "--agent",
        action="extend",
        type=lambda text: text.lower().replace(",", " ").split(),
        metavar="NAME",
        help=f"{', '.join(HOSTS)}, all or none; may be repeated (default: those found)",
    )
    parser.add_argument("--hooks", action=BooleanOptionalAction, help=hooks_help)
    parser.add_argument("--no-mcp", dest="mcp", action="store_false", help="leave the MCP server out")
    parser.add_argument(
        "--replace",
        action=BooleanOptionalAction,
        help="remove aictx's and AOCI-CODE's host entries (default: if that program is not installed)",
    )
    # aictx's flags. Its `readonly` profile is refused, since our one set of tools can write.
    parser.add_argument("--mcp-profile", choices=("standard", "full"), help=SUPPRESS)
    parser.add_argument("--manual", action="store_true", help=SUPPRESS)
    add_run_options(parser)


def parse_host_options(args: Namespace) -> HostOptions:
    may_prompt = is_interactive() and not (args.yes or args.json)
    return HostOptions(args.agent, args.hooks, args.mcp, args.replace, confirm if may_prompt else None)


def render_setup_result(result: SetupResult) -> Iterator[str]:
    if result.hosts:
        yield f"Agents: {', '.join(AGENT_SPECS[name].display_name for name in result.hosts)}"
    for change in result.changes:
        verb = f"would {change.action}" if result.dry_run else f"{change.action}d"
        yield f"  {verb} {_abbreviate_path(Path(change.path), result.root)}"
    if not result.changes:
        yield "Nothing to change."
    if result.portable_continuity is not None:
        yield (
            "Tasks and decisions are shared through Git."
            if result.portable_continuity
            else "Tasks and decisions stay on this machine. `--portable-continuity` shares them through Git."
        )
    yield from result.notes
    if result.files_to_commit:
        yield "\nFiles to commit:"
        yield from (f"  {name}" for name in result.files_to_commit)
    if result.next_steps:
        yield "\nRestart each agent. It will still ask for your trust:"
        yield from (f"  {step}" for step in result.next_steps)


def _abbreviate_path(path: Path, root: str | None) -> str:
    if root and path.is_relative_to(root) and Path(root) != Path.home():
        return path.relative_to(root).as_posix()
    return f"~/{path.relative_to(Path.home()).as_posix()}" if path.is_relative_to(Path.home()) else str(path)

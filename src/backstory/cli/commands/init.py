"""Set up this repository: its agents, shared continuity, the merge driver and, if asked, the index.

Only Backstory's entries are touched, a second run changes nothing, and `uninstall`
undoes it. Files that name this machine's paths are kept out of Git.

Examples:
  backstory init
  backstory init --agent claude --hooks --portable-continuity
  backstory init --index --dry-run
"""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from backstory.cli import setup_options
from backstory.cli.output import print_result
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, find_project_root
from backstory.index.formats.manifest import LOCALES
from backstory.index.formats.settings import SCOPE_PROFILES
from backstory.setup.install import MemoryOptions, init_repository


def configure(parser: ArgumentParser) -> None:
    setup_options.add_host_options(parser, "add or remove the hooks, and Codex's compact_prompt")
    parser.add_argument(
        "--portable-continuity",
        action=BooleanOptionalAction,
        help="share tasks and decisions through Git (default: the earlier choice, else no)",
    )
    parser.add_argument(
        "--no-gitignore", dest="gitignore", action="store_false", help="leave .gitignore alone"
    )
    parser.add_argument("--index", action="store_true", help="create the index files")
    parser.add_argument("--locale", choices=LOCALES, help="the language of the index; implies --index")
    parser.add_argument(
        "--scope-profile", choices=SCOPE_PROFILES, help="which files get entries; implies --index"
    )
    parser.add_argument("--here", action="store_true", help="outside Git, use this directory as the root")
    parser.add_argument(
        "--project-entries",
        action="store_true",
        help="add the MCP entry and instructions here even if `install` has added them for you",
    )
    parser.add_argument("--no-register", action="store_true", help=SUPPRESS)  # aictx's; we have no workspaces


def run(args: Namespace) -> None:
    memory = MemoryOptions(
        args.portable_continuity, args.gitignore, args.index, args.locale, args.scope_profile
    )
    options = setup_options.parse_host_options(args)._replace(project_entries=args.project_entries)
    result = init_repository(_resolve_root(args), options, memory, dry_run=args.dry_run)
    print_result(args, result, setup_options.render_setup_result)


def _resolve_root(args: Namespace) -> Path:
    root, directory = find_project_root(args.repo), Path(args.repo).resolve()
    if args.here and directory != root and find_checkout(directory):
        raise BackstoryError(
            f"{directory} is inside the repository {root}, and --here applies only outside Git.",
            "Omit `--here`.",
        )
    return directory if args.here else root

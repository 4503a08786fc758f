"""Connect your agents to Backstory, in every repository, worktree and subdirectory.

Adds the MCP server, the hooks and a short instruction block to each agent's own
configuration. Only Backstory's entries are touched, and `uninstall` removes them.

Examples:
  backstory install
  backstory install --agent claude --agent codex --dry-run
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from backstory.cli import setup_options
from backstory.cli.output import print_result
from backstory.setup.host_entries import select_hosts
from backstory.setup.install import install_for_user


def configure(parser: ArgumentParser) -> None:
    setup_options.add_host_options(
        parser, "hooks are on by default; `--hooks` also sets Codex's compact_prompt"
    )
    # aictx's flags. The map is built in, and repositories need no registering.
    for flag in ("--install-codex-global", "--with-repomap"):
        parser.add_argument(flag, action="store_true", help=SUPPRESS)
    for flag in ("--workspace-root", "--workspace-id", "--cross-project-mode"):
        parser.add_argument(flag, help=SUPPRESS)


def run(args: Namespace) -> None:
    if args.install_codex_global:
        args.agent = [*select_hosts(args.agent, None), "codex"]
    print_result(
        args,
        install_for_user(setup_options.parse_host_options(args), dry_run=args.dry_run),
        setup_options.render_setup_result,
    )

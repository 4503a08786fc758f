"""Print a script that completes commands and options in your shell.

Examples:
  eval "$(backstory completion bash)"
  backstory completion zsh > ~/.zfunc/_backstory
"""

from argparse import ArgumentParser, Namespace
from importlib import import_module

import shtab

from backstory.cli.parser import CommandParser
from backstory.cli.registry import COMMAND_GROUPS
from backstory.cli.terminal import write_verbatim


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def run(args: Namespace) -> None:
    parser = CommandParser(prog="backstory")
    commands = parser.add_subparsers()
    for (name, *_), module, summary in (command for group in COMMAND_GROUPS.values() for command in group):
        import_module(f"backstory.cli.commands.{module}").configure(commands.add_parser(name, help=summary))
    write_verbatim(shtab.complete(parser, args.shell) + "\n")

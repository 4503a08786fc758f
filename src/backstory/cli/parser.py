"""The argument parser that every command and subcommand uses."""

import argparse
import os
import sys
from typing import Any, NoReturn

from backstory.core.errors import BackstoryError


def _create_formatter(prog: str) -> argparse.HelpFormatter:
    # Without an explicit width, argparse imports `shutil` on every run.
    width = os.get_terminal_size().columns - 2 if os.isatty(1) else 100
    return argparse.RawDescriptionHelpFormatter(prog, width=max(40, min(width, 120)))


class _ValidationFormatter(argparse.HelpFormatter):
    """Validates options as they are added, without importing argparse's colour support."""

    def _set_color(self, color: bool) -> None:
        pass


class CommandParser(argparse.ArgumentParser):
    """Takes the shared options at every level, so that they work before or after a subcommand."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=_create_formatter, allow_abbrev=False, **options)
        shared = self.add_argument_group("shared options", argument_default=argparse.SUPPRESS)
        shared.add_argument("--repo", metavar="DIR", help="the repository (default: the enclosing Git root)")
        shared.add_argument("-j", "--json", action="store_true", help="print one JSON object")
        shared.add_argument("--quiet", action="store_true", help="print no progress or notes")

    if sys.version_info < (
        3,
        15,
    ):  # argparse 3.14 imports its colour theme here, a fifth of a search's run time

        def _get_validation_formatter(self) -> argparse.HelpFormatter:
            return _ValidationFormatter(self.prog, width=100)

    def add_subparsers(self, **options: Any) -> argparse._SubParsersAction[Any]:
        return super().add_subparsers(
            prog=self.prog, **options
        )  # without `prog`, argparse formats the usage to derive it

    def error(self, message: str) -> NoReturn:
        raise BackstoryError(f"{message}.", f"See `{self.prog} --help`.")


def parse_positive_int(text: str) -> int:
    """An argument type for limits and budgets."""
    if not text.isdecimal() or len(text) > 12 or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999,999,999,999")
    return int(text)

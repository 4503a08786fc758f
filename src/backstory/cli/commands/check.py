"""Fail unless the index is aligned. It reports as `verify` does, and changes no tracked file.

Examples:
  backstory check --no-write
  backstory check --changed origin/main
"""

from backstory.cli.commands.verify import configure, run

__all__ = ["configure", "run"]

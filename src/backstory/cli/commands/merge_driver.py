"""Merge one of our files. Git calls this once `backstory init` has registered it.

Examples:
  backstory merge-driver base.tmp ours.tmp theirs.tmp aoci.code.txt
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from backstory.core.git import find_project_root
from backstory.setup.merge_driver import merge_files


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("base", type=Path, help="the common ancestor's version")
    parser.add_argument("ours", type=Path, help="our version, which the result replaces")
    parser.add_argument("theirs", type=Path, help="their version")
    parser.add_argument("path", help="the file's path in the repository")


def run(args: Namespace) -> None:
    merge_files(find_project_root(args.repo), args.path, args.base, args.ours, args.theirs)

"""Serve the MCP tools over standard input and output. Agents start this themselves.

Examples:
  backstory mcp
  backstory mcp --tools aoci
"""

import gc
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from backstory.core.git import find_project_root
from backstory.mcp.sdk_import import import_sdk


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tools",
        choices=("auto", "all", "memory", "aoci"),
        default="auto",
        help="auto (default): most index tools are listed only where there is an index; "
        "memory: the five memory tools; aoci: the nine index tools",
    )
    parser.add_argument("--transport", choices=("stdio",), help=SUPPRESS)  # aicx's; its `http` is refused


def run(args: Namespace) -> None:
    find_project_root(args.repo)  # rejects an invalid directory before the slow import
    gc.disable()  # collections take a quarter of the SDK's import time
    import_sdk()
    from backstory.mcp.server import serve_stdio

    serve_stdio(Path(args.repo).resolve(), args.tools)

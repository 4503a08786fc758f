"""Browse history, the state of the work and the index on a local, read-only page.

The printed URL contains the access token: anyone who has it can read your history.

Examples:
  backstory ui
  backstory ui --detach --json --also ../billing
  backstory ui --stop
"""

import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from threading import Thread

from backstory.cli.output import print_note, print_result
from backstory.core.errors import BackstoryError
from backstory.core.git import find_project_root
from backstory.web import process
from backstory.web.process import (
    DEFAULT_PORT,
    LOOPBACK_HOSTS,
    ServerOptions,
    ServerStartResult,
    ServerStopResult,
)


def configure(parser: ArgumentParser) -> None:
    add, add_exclusive = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--detach", "--bg", action="store_true", help="serve in the background")
    add_exclusive("--stop", action="store_true", help="stop this repository's server")
    add("--port", type=_parse_port, help=f"0 takes any free one (default: {DEFAULT_PORT} if it is free)")
    add("--host", default=LOOPBACK_HOSTS[0], help=f"{', '.join(LOOPBACK_HOSTS)}; no other is allowed")
    add("--open", action=BooleanOptionalAction, help="open a browser (default: on a desktop's terminal)")
    add("--also", metavar="DIR", action="append", default=[], help="offer this repository too")
    add("--serve", action="store_true", help=SUPPRESS)  # aicx's; there is no other mode
    add("-o", "--output", help=SUPPRESS)


def run(args: Namespace) -> None:
    if args.output:
        cause = "The page is served, and never written to a file."
        raise BackstoryError(cause, "Leave out -o, or export a session with `backstory extract`.")
    if args.host not in LOOPBACK_HOSTS:
        cause = f"The page is served only on loopback, not on {args.host}."
        raise BackstoryError(cause, "From another machine, forward its port with `ssh -L`.")
    roots = list(dict.fromkeys(str(find_project_root(directory)) for directory in [args.repo, *args.also]))
    options = ServerOptions(roots, args.host, args.port)
    if args.stop:
        print_result(args, process.stop_server(roots[0]), _render_stopped)
    elif args.detach:
        _report_started(args, process.start_detached(options))
    else:
        from backstory.web.server import serve

        serve(options, lambda started: _report_started(args, started))


def _report_started(args: Namespace, started: ServerStartResult) -> None:
    print_result(args, started, lambda _: started.url)
    sys.stdout.flush()
    will_exit = started.detached or started.reused
    stop_hint = "`backstory ui --stop` ends it." if will_exit else "Ctrl-C ends it."
    if not args.json:
        print_note(args, f"The page is {'already ' if started.reused else ''}running. {stop_hint}")
    if args.open or (args.open is None and not args.json and _is_desktop_terminal()):
        import webbrowser

        # Some browsers do not return until they are closed.
        Thread(target=webbrowser.open, args=(started.create_launch_url(),), daemon=not will_exit).start()


def _is_desktop_terminal() -> bool:
    has_display = sys.platform in ("darwin", "win32") or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return sys.stdout.isatty() and bool(has_display)


def _render_stopped(result: ServerStopResult) -> Iterator[str]:
    yield "The page has stopped." if result.stopped else "No page is running for this repository."
    for root in result.still_running:
        yield f"One is still running for {root}."


def _parse_port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)

"""Answer an agent's hook. `backstory install` has each host call this, with its JSON on standard input.

It always exits 0, within six seconds. Failures go to backstory-hooks.log in the store's directory.
BACKSTORY_OFF=1 silences it.

Examples:
  echo '{"session_id": "s1", "cwd": "."}' | backstory hook claude start
  echo '{"tool_input": {"file_path": "src/cart.py"}}' | backstory hook claude before-edit
"""

import os
import sys
import time
from contextlib import suppress
from functools import partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

_TIMEOUT_SECONDS = 6  # the hosts' own timeout is set to 10


def configure(parser: ArgumentParser) -> None:
    from backstory.agents import HOSTS
    from backstory.app.hooks.protocol import EVENTS

    parser.add_argument("host", choices=HOSTS)
    parser.add_argument("event", choices=EVENTS)


def run(args: Namespace) -> int:
    return run_unparsed([args.host, args.event])


def run_unparsed(arguments: list[str], *, leave: bool = False) -> int:
    """The entry point for hosts: argparse is slow to import, and its exit code 2 would block them.

    `leave` exits the process immediately, so that the host does not wait for interpreter shutdown.
    """
    if os.environ.get("BACKSTORY_OFF", "0") not in ("", "0"):
        return 0
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    with suppress(BaseException):
        from backstory.core.startup import import_msgspec

        import_msgspec()
        from backstory.app.hooks.dispatch import handle_hook
        from backstory.app.hooks.error_log import log_timeout
        from backstory.core.timeout import has_timed_out_thread, run_with_timeout

        pairs = list(zip(["", *arguments], arguments, strict=False))
        directory = next((argument for previous, argument in pairs if previous == "--repo"), "")
        positionals = [
            argument for previous, argument in pairs if previous != "--repo" and not argument.startswith("-")
        ]
        host, event, *_ = *positionals, "", ""
        drafts = [""]
        handle = partial(handle_hook, host, event, _read_input, directory, drafts.append)
        try:
            _print_reply(run_with_timeout(deadline - time.monotonic(), handle))
        except TimeoutError:
            _print_reply(drafts[-1])
            log_timeout(f"{host} {event}", _TIMEOUT_SECONDS)
        if leave or has_timed_out_thread():
            os._exit(0)
    return 0


def _read_input() -> bytes:
    return b"" if sys.stdin.isatty() else sys.stdin.buffer.read()


def _print_reply(text: str) -> None:
    try:
        print(text, end="\n" if text else "", flush=True)
    except OSError:  # the host closed the pipe, and the flush at exit would fail too
        os._exit(0)

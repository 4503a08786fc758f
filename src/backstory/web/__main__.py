"""The process that `ui --detach` starts: it reads options from stdin, writes one line, and serves."""

import sys

import msgspec

from backstory.core.errors import BackstoryError
from backstory.web.process import ServerOptions, ServerStartResult
from backstory.web.server import serve


def _write_reply(reply: ServerStartResult | str) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        serve(msgspec.json.decode(sys.stdin.buffer.read(), type=ServerOptions), _write_reply, detached=True)
    except (BackstoryError, OSError) as error:
        _write_reply(str(error))

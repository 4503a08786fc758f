"""Run a user-configured command that prints a credential. Its output is never stored or logged."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from backstory.core.config import get_settings_path
from backstory.core.errors import BackstoryError

_COMMAND_TIMEOUT_SECONDS = 120  # Long enough to unlock a password manager interactively.


def validate_credential_command(command: str) -> None:
    """Raise `BackstoryError` if `command` contains a secret or cannot be parsed."""
    from backstory.core.redaction import find_secret_kinds

    if find_secret_kinds(command):
        raise BackstoryError(
            "The credential command contains a secret, which would be stored.",
            "Pass a command that fetches it.",
        )
    _split_command(command)


def fetch_credential(command: str | list[str], owner: str) -> str:
    stdin = None if os.isatty(0) else subprocess.DEVNULL  # An MCP server's stdin carries the protocol.
    try:
        # Run outside the repository, whose files could shadow the program or its configuration.
        process = subprocess.run(
            _split_command(command),
            cwd=Path.home(),
            stdin=stdin,
            capture_output=True,
            timeout=_COMMAND_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        reason = f"did not finish in {_COMMAND_TIMEOUT_SECONDS} seconds"
    except OSError as error:
        reason = f"could not be started ({error.strerror})"
    else:
        secret = process.stdout.decode("utf-8-sig", errors="replace").strip()
        if process.returncode == 0 and secret:
            return secret
        reason = f"exited with status {process.returncode}" if process.returncode else "printed nothing"
    raise BackstoryError(
        f"The credential command of {owner} {reason}.",
        f"Its output may contain a secret, so run it yourself to see why. It is in {get_settings_path()}.",
    )


def split_command_line(command: str, *, is_windows: bool = sys.platform == "win32") -> list[str]:
    """Split like a POSIX shell, except that a backslash is a path separator on Windows."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if is_windows else "\\"
    return list(lexer)


def _split_command(command: str | list[str]) -> list[str]:
    try:
        arguments = split_command_line(command) if isinstance(command, str) else command
    except ValueError:
        arguments = []
    if not arguments:
        raise BackstoryError("The credential command is empty or has an unclosed quote.")
    return [os.path.expanduser(argument) for argument in arguments]

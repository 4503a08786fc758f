"""The only module in `cli` that writes to stdout or stderr, so that all output is escaped."""

import os
import sys

from backstory.core.model_text import escape_json, escape_output

BOLD, DIM, CYAN, HIGHLIGHT = "1", "2", "36", "1;33"


class Styled:  # not a NamedTuple, since `typing` is slow to import
    """Text with an SGR style, which applies only on a colour terminal."""

    def __init__(self, text: str, style: str) -> None:
        self.text, self.style = text, style


def write_line(*parts: str | Styled, stderr: bool = False, end: str = "\n") -> None:
    """Escape and write `parts`, with no separator."""
    stream = sys.stderr if stderr else sys.stdout
    if any(isinstance(part, Styled) for part in parts) and stream.isatty() and not os.environ.get("NO_COLOR"):
        line = "".join(map(_apply_style, parts))
    else:
        line = escape_output("".join(part if isinstance(part, str) else part.text for part in parts))
    print(line, end=end, file=stream, flush=stderr)


def write_json(json_text: str) -> None:
    print(escape_json(json_text))


def write_verbatim(text: str) -> None:
    """Write a patch or an export. It is unchanged in a pipe or a file, and escaped on a terminal."""
    print(escape_output(text) if sys.stdout.isatty() else text, end="")


def confirm(question: str) -> bool:
    """Ask a yes-or-no question, whose default is no. Return False at once if stdin is not a terminal."""
    if not is_interactive():
        return False
    write_line(f"{question} [y/N] ", stderr=True, end="")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _apply_style(part: str | Styled) -> str:
    return (
        escape_output(part)
        if isinstance(part, str)
        else f"\x1b[{part.style}m{escape_output(part.text)}\x1b[0m"
    )

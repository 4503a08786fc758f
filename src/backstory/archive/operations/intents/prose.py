"""Split a Markdown message into lines and sentences of prose."""

import re
from collections.abc import Iterator

_MAX_LINE_CHARS = 2000


def iter_prose_lines(text: str) -> Iterator[str]:
    """Yield the lines outside code fences and block quotes."""
    in_code_fence = False
    for line in map(str.strip, text.split("\n")):
        if line.startswith(("```", "~~~")):
            in_code_fence = not in_code_fence
        elif line and not in_code_fence and line[0] != ">":
            yield line[:_MAX_LINE_CHARS].replace("’", "'")


def split_sentences(line: str) -> list[str]:
    return re.split(r"(?<=[.!?]) +(?=[^a-z])", line.removeprefix("- "))

"""The rule types, shared pattern fragments, and linear-time matching of a value."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import re2

SecretSpan = tuple[int, int, str]  # start, end, kind
SecretFinder = Callable[[str, int], Iterator[SecretSpan]]  # Yields the secrets for the trigger at an offset.


class SecretRule(NamedTuple):
    trigger: str  # in RE2 syntax
    finder: SecretFinder  # runs at each match of `trigger`
    guard: Callable[[str, int], object] | None = None  # a cheap check before `finder`, for a frequent trigger


# A finder that loops yields this for each line or value that it rejects, so that the scanner counts the work.
NO_SECRET: SecretSpan = (0, 0, "")
FALLBACK_KIND = "unchecked"
WINDOW_CHARS = 600
MARKER_PATTERN = r"\[(?:REDACTED_|redacted:)\w+\]"
QUOTE = r"""\\*["'`]"""  # with the backslashes that each layer of JSON adds
LINE_BREAK = r"(?:\r?\n|\\+(?:r\\+)?n)"
QUOTED = (
    r"""[bfruLN@$]{0,2}(?P<quote>\"\"\"|'''|\\*+["'`])"""
    r"(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\r]))*+)(?P<closed>(?P=quote))?"  # the text may be truncated
)
UNQUOTED = r"""(?P<value>(?:[^\s"'`\\\0\x1b]|\\(?![nrt"'\s\\]))++)"""
ARGUMENT = f"(?:{QUOTED}|{UNQUOTED})"
# A word also starts after an escaped line break, a percent escape or a terminal colour.
WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;0-9][0-9]m)|(?<=\\u00..))"


@cache
def get_regex(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` on first use. Most processes need none of the patterns."""
    return re.compile(pattern, re.ASCII)


@cache
def get_re2(pattern: str) -> Any:
    """Compile `pattern` for bytes. On a long alternation, RE2 is many times faster than `re`."""
    return re2.compile(pattern.encode(), build_re2_options())


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def build_re2_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # plain bytes make a far smaller automaton than UTF-8
    options.max_mem = 192 << 20  # the state cache may grow to a third of this before RE2 clears it
    options.never_capture = True
    options.log_errors = False
    return options


def format_marker(kind: str) -> str:
    return f"[REDACTED_{kind.upper()}]"


def match_secret(
    kind: str, pattern: str, predicate: Callable[[str], object], text: str, offset: int
) -> Iterator[SecretSpan]:
    """Yield the span that `pattern` captures at `offset`, if `predicate` accepts its text.

    The value is checked within `WINDOW_CHARS` and matched to its end only once accepted. The scan then skips
    it, which keeps the total time linear.
    """
    match = get_regex(pattern).match(text, offset, offset + WINDOW_CHARS)
    if match and predicate(match[_get_value_group(match)]):
        if match.end() > offset + WINDOW_CHARS - 8:
            match = get_regex(pattern).match(text, offset)
        if match:
            yield *match.span(_get_value_group(match)), kind


def _get_value_group(match: re.Match[str]) -> str:
    return "quoted" if match["value"] is None else "value"

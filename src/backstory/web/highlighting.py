"""Syntax highlighting for code blocks, diffs and source files."""

from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name

_MAX_DIFF_LINES = 2_000
_MAX_DIFF_HIGHLIGHT_CHARS = 8_000
_DIFF_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
# The input is untrusted, so only these lexers are allowed.
_LANGUAGES = frozenset(
    """bash c cpp csharp css diff dockerfile go html ini java javascript js json jsx kotlin php py python
    ruby rust sh shell sql swift toml ts tsx typescript xml yaml""".split()  # noqa: SIM905
)
_LANGUAGES_BY_SUFFIX = {
    "cc": "cpp",
    "cs": "csharp",
    "h": "c",
    "hpp": "cpp",
    "kt": "kotlin",
    "mjs": "js",
    "rb": "ruby",
    "rs": "rust",
    "yml": "yaml",
}
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


class DiffLine(NamedTuple):
    kind: str  # added, removed, hunk or context
    markup: Markup


def highlight_code(code: str, language: str, max_chars: int) -> Markup:
    """Return escaped HTML, which is highlighted if `language` is allowed and `code` fits `max_chars`."""
    if language.lower() not in _LANGUAGES or len(code) > max_chars:
        return escape(code)
    return Markup(highlight(code, _get_lexer(language.lower()), _FORMATTER))


@cache
def _get_lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


def highlight_lines(lines: list[str], path: str, max_chars: int) -> list[Markup]:
    suffix = PurePosixPath(path).suffix.removeprefix(".")
    code = "".join(line.replace("\r", "") + "\n" for line in lines)  # Pygments treats CR as a line break
    return highlight_code(code, _LANGUAGES_BY_SUFFIX.get(suffix, suffix), max_chars).split("\n")[: len(lines)]


def highlight_diff(diff: str, path: str) -> list[DiffLine]:
    """`diff` is unified hunks without file headers."""
    all_lines = diff.removesuffix("\n").split("\n")
    lines = all_lines[:_MAX_DIFF_LINES]
    kinds = [_DIFF_LINE_KINDS.get(line[:1], "context") for line in lines]
    code = ["" if kind == "hunk" else line[1:] for kind, line in zip(kinds, lines, strict=True)]
    markups = highlight_lines(code, path, _MAX_DIFF_HIGHLIGHT_CHARS)
    result = [
        DiffLine(kind, escape(line) if kind == "hunk" else markup)
        for kind, line, markup in zip(kinds, lines, markups, strict=True)
    ]
    if omitted_count := len(all_lines) - len(lines):
        result.append(DiffLine("hunk", escape(f"{omitted_count:,} more lines: see backstory sessions diff")))
    return result

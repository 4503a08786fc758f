"""Find the lines of a symbol's definition."""

import os
import re
from pathlib import Path

from backstory.app.why.results import LineRange
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, run_git

SYMBOL_PATTERN = r"[^\W\d][\w$]*(?:(?:\.|::)[^\W\d][\w$]*)?"
_MAX_CANDIDATE_FILES = 200
_MAX_SOURCE_BYTES = 2_000_000
_MAX_LISTED_DEFINITIONS = 8


def find_definition(root: Path, symbol: str, path: str = "") -> LineRange | None:
    """`symbol` is a name or `Owner.name`. Raise `BackstoryError` if it has several definitions."""
    from backstory.index.locate.symbols import find_symbols

    *owners, name = re.split(r"\.|::", symbol)
    definitions = []
    for candidate in [path] if path else _list_files_containing(root, name):
        file = root / candidate
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MAX_SOURCE_BYTES:
            continue
        source = file.read_bytes()
        lines = source.decode(errors="replace").split("\n")
        for found in find_symbols(candidate, source):
            if re.split(r"\.|::", found.name)[-1] == name and _has_owners(lines, found.line, owners):
                definitions.append(LineRange(candidate, found.line, _find_last_line(lines, found.line)))
    if len(definitions) > 1:
        ranges = [f"{item.path}:{item.first}-{item.last}" for item in definitions[:_MAX_LISTED_DEFINITIONS]]
        raise BackstoryError(
            f"{symbol} has {len(definitions)} definitions.", f"Give one of {', '.join(ranges)}."
        )
    return definitions[0] if definitions else None


def _list_files_containing(root: Path, name: str) -> list[str]:
    if not find_checkout(root):
        return []
    output = run_git(root, "grep", "-lzwFI", "--untracked", "-e", name, allowed_codes=(0, 1))
    paths = os.fsdecode(output).split("\0")[:-1]
    if len(paths) > _MAX_CANDIDATE_FILES:
        cause = f"{name} occurs in {len(paths)} files; the maximum is {_MAX_CANDIDATE_FILES}."
        raise BackstoryError(cause, f"Give PATH:{name}.")
    return paths


def _has_owners(lines: list[str], number: int, owners: list[str]) -> bool:
    """The owner is named on the definition's own line, as a Go receiver is, or on the enclosing one."""
    indentation = _get_indentation(lines[number - 1])
    outer_lines = (
        line for line in reversed(lines[:number]) if line.strip() and _get_indentation(line) < indentation
    )
    words = re.findall(r"\w+", f"{lines[number - 1]} {next(outer_lines, '')}")
    return all(owner in words for owner in owners)


def _find_last_line(lines: list[str], first: int) -> int:
    """A definition continues through the lines that are indented deeper, and its own brackets."""
    indentation, last = _get_indentation(lines[first - 1]), first
    for number, line in enumerate(lines[first:], first + 1):
        if not line.strip():
            continue
        is_bracket = _get_indentation(line) == indentation and re.match(
            r"[)\]{}]|end\b|where\b", line.strip()
        )
        if _get_indentation(line) <= indentation and not is_bracket:
            break
        last = number
    return last


def _get_indentation(line: str) -> int:
    return len(line) - len(line.lstrip())

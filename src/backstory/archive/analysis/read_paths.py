"""The paths whose content a call's output may have."""

import re
from collections.abc import Iterator
from itertools import pairwise

from backstory.archive.analysis import programs
from backstory.archive.analysis.shell_syntax import parse_script

_MAX_SCANNED_CHARS = 4000
_OUTSIDE_PATH = re.compile(r"/(?!dev/)[\w.]|~/|\$HOME/|\.\.(?![\w.])|[A-Za-z]:[/\\]")
_DELIMITED_OUTSIDE_PATH = re.compile(rf"""[ "'=](?={_OUTSIDE_PATH.pattern})""")
_PATH_ARGUMENT = re.compile(r"(?im)^\w*(?:paths?|dir|directory|files?):( .*)")
_TOOL_INSTALLATION = re.compile(
    r"(?i)/(?:homebrew|\.linuxbrew|\.nvm|\.(?:py|rb|nod|go|tf)env|\.asdf|\.oh-my-zsh|emsdk|vcpkg)(?:/|$)"
)
_RECURSIVE_SEARCH = re.compile(r"(?i)grep|\b(?:rg|ag)\b")


def may_name_outside_path(call_text: str, worktree: str) -> bool:
    """Return False if every path in a call is within `worktree`. This is much faster than parsing."""
    text = call_text[:_MAX_SCANNED_CHARS].replace(f"{worktree}/", "").replace(f" {worktree} ", " ")
    return _DELIMITED_OUTSIDE_PATH.search(text) is not None


def is_tool_installation(path: str) -> bool:
    """Return whether `path` belongs to a package or version manager that is installed as a Git checkout."""
    return _TOOL_INSTALLATION.search(path) is not None


def is_recursive_search(call_text: str) -> bool:
    return _RECURSIVE_SEARCH.search(call_text, 0, _MAX_SCANNED_CHARS) is not None


def iter_command_paths(script: str) -> Iterator[str]:
    """Yield the directories that `cd` moves programs to, and the operands of those that print or check files.

    A program's own path does not count: interpreters are often installed in a checkout.
    """
    for command in parse_script(script.replace("$HOME/", "~/")):
        words = programs.strip_launchers(command.words)
        if programs.is_shell_state_program(words):
            continue
        if command.directory:
            yield command.directory
        operands = words[1:] if programs.is_read_only_program(words) else []
        if programs.is_check_program(words):  # an option's value is a setting, as in `gcc -I DIR`
            operands = [word for previous, word in pairwise(words) if not previous.startswith("-")]
        for word in filter(_OUTSIDE_PATH.match, operands):
            yield f"{command.directory or '.'}/{word}" if word[0] == "." else word


def iter_tool_paths(call_text: str) -> Iterator[str]:
    """Yield the paths among the stored arguments of a tool, where nothing marks the end of a path."""
    text = call_text[:_MAX_SCANNED_CHARS]
    for line in (text.partition("\n")[0], *_PATH_ARGUMENT.findall(text)):
        for match in _DELIMITED_OUTSIDE_PATH.finditer(line):
            remainder = line[match.end() :].partition('"')[0]
            yield remainder
            yield remainder.partition(" ")[0]

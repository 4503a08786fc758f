"""Parse what the user named: a path, perhaps with lines or a symbol."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from backstory.app.why.symbols import SYMBOL_PATTERN
from backstory.core.errors import BackstoryError
from backstory.core.text import strip_control_characters
from backstory.index.formats.entry import CODE_PREFIX

# `:12:5` is a line and a column, as compilers print them; `#L12-L20` is from a forge's URL.
_SUFFIX_PATTERN = (
    rf"(?:(?::|#L)(?P<first>\d{{1,9}})(?:[-,]L?(?P<last>\d{{1,9}})|:\d+)?:?|::?(?P<symbol>{SYMBOL_PATTERN}))$"
)


class PathTarget(NamedTuple):
    paths: list[str]  # the repository-relative paths that it may mean, existing ones first
    lines: tuple[int, int] | None = None
    symbol: str = ""


def parse_path_target(root: Path, directory: Path, target: str) -> PathTarget:
    """A relative path is resolved against `directory`, then against `root`."""
    name = target.strip().removeprefix(CODE_PREFIX).replace("\\", "/")
    if not name or strip_control_characters(name) != name:
        raise BackstoryError(f"{name!r} is not a path.", "Name a file, a directory or a table.")
    bases = (directory, root) if directory.is_relative_to(root) else (root,)
    lines, symbol = None, ""
    if not any(os.path.lexists(base / name) for base in bases) and (
        match := re.search(_SUFFIX_PATTERN, name)
    ):
        name, symbol = name[: match.start()], match["symbol"] or ""
        lines = (int(match["first"]), int(match["last"] or match["first"])) if match["first"] else None
    if lines and not 1 <= lines[0] <= lines[1]:
        raise BackstoryError(
            f"The line range {lines[0]}-{lines[1]} is invalid.", "Write it as FIRST-LAST, from 1."
        )
    paths = sorted((Path(os.path.realpath(base / name)) for base in bases), key=os.path.exists, reverse=True)
    relative_paths = [path.relative_to(root).as_posix() for path in paths if root in path.parents]
    if not relative_paths:
        raise BackstoryError(
            f"{name} is not a path inside {root}.", "Name a file there, or another repository."
        )
    return PathTarget(list(dict.fromkeys(relative_paths)), lines, symbol)

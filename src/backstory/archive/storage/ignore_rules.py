"""`.aicxignore`: globs over a chunk's path, where `*` also crosses `/` and the last match wins."""

import re
from pathlib import Path

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text

IGNORE_FILE = ".aicxignore"

_GLOB_TOKEN = r"(?:^|(?<=/))\*\*/|\*+|\[[!^]?\]?[^\]]*\]|\\.|."


class IgnoreRules:
    def __init__(self, root: Path) -> None:
        path = root / IGNORE_FILE
        self.text = read_text(path) if path.is_file() else ""
        self._rules: list[tuple[str, re.Pattern[str]]] = []  # last line first
        for line_number, line in enumerate(map(str.strip, self.text.split("\n")), 1):
            if line and not line.startswith("#"):
                try:
                    self._rules.insert(0, (line, _compile_glob(line.removeprefix("!"))))
                except re.error:
                    cause = f"{path}, line {line_number}: {line!r} is not a valid pattern."
                    raise BackstoryError(cause, "Close its brackets and braces.") from None

    def is_ignored(self, relative_path: str) -> bool:
        for line, pattern in self._rules:
            if pattern.fullmatch(relative_path):
                return not line.startswith("!")
        return False

    def find_unmatched_patterns(self, paths: list[str]) -> list[str]:
        return [line for line, pattern in reversed(self._rules) if not any(map(pattern.fullmatch, paths))]


def _compile_glob(glob: str) -> re.Pattern[str]:
    glob = glob.removeprefix("./").removeprefix("/")
    pattern, depth = "", 0
    for token in re.findall(_GLOB_TOKEN, glob + "*" if glob.endswith("/") else glob):
        depth += {"{": 1, "}": -1}.get(token, 0)
        if token.startswith("*"):
            pattern += "(?:.*/)?" if token == "**/" else ".*"
        elif token.startswith("["):
            pattern += re.sub(r"^\[!", "[^", token)
        else:
            operators = {"?": ".", "{": "(?:", "}": ")", ",": "|" if depth else ","}
            pattern += operators.get(token) or re.escape(token[-1])
    return re.compile(f"(?:store/)?(?:{pattern})(?:/.*)?")  # a project name or a directory also matches

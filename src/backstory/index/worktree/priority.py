"""The order of a first build, so that one stopped early has covered the files that matter most."""

import math
import re
from functools import lru_cache

from backstory.index.worktree.file_roles import FileRole, classify_file

_ROLE_SCORES = {
    FileRole.SOURCE: 5,
    FileRole.OTHER: 0,
    FileRole.TEST: -3,
    FileRole.DOCS: -3,
    FileRole.DERIVED: -8,
}
_KEY_FILE_PATTERN = re.compile(
    r"(?:main|app|cli|server|api|core|lib|index|routes?|models?|schema|config|settings|readme)\.\w+"
    r"|package\.json|pyproject\.toml|cargo\.toml|go\.mod|pom\.xml|makefile|cmakelists\.txt"
)
_PERIPHERAL_DIRECTORY_PATTERN = re.compile(
    r"(?:^|/)(?:\.[^/]+|scripts|tools|contrib|migrations|locales?|i18n|assets|static)/"
)


@lru_cache(maxsize=200_000)
def get_build_priority(path: str, line_count: int) -> float:
    """Estimate importance from `path` and `line_count`. It only orders the work and is never stored."""
    directory, _, name = path.lower().rpartition("/")
    score = math.log2(1 + min(line_count, 1500)) - path.count("/") / 2
    if _KEY_FILE_PATTERN.fullmatch(name):
        score += 2 if directory else 12
    return (
        score
        + _ROLE_SCORES[classify_file(path, "")]
        - 8 * bool(_PERIPHERAL_DIRECTORY_PATTERN.search(f"{directory}/"))
    )

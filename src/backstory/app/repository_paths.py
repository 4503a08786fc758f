"""Classify the paths that the archive stores for edits."""

from functools import lru_cache
from pathlib import PureWindowsPath


@lru_cache(maxsize=10_000)
def is_repository_path(stored_path: str) -> bool:
    """Return whether `stored_path` is relative to the repository root and inside it."""
    path = PureWindowsPath(stored_path)  # recognizes both POSIX and Windows absolute paths
    return not path.anchor and ".." not in path.parts and path.parts[:1] != ("~",)

"""Resolve section headers, which hold absolute paths on their author's machine, to relative paths."""

import re
from itertools import takewhile
from typing import NamedTuple

PORTABLE_ROOT = "/<repository>"

_PATH_PATTERN = re.compile(r"((?:[A-Za-z]:)?/[^\s=(（]+)(.*)", re.ASCII | re.DOTALL)
_SECOND_PATH_PATTERN = re.compile(r"\s(?:[A-Za-z]:)?/")


class HeaderPath(NamedTuple):
    """A header's path up to the first space or bracket, and its whole path."""

    truncated: str
    full: str


class VolumeLayout(NamedTuple):
    """Each header's relative directory (None if unresolved), and the root that new headers go under."""

    directories: list[str | None]
    anchor: str


def parse_header(line: str) -> HeaderPath | None:
    """Return None for a separator line, which has no path."""
    match = _PATH_PATTERN.search(line.rstrip()[3:-3].replace("\\", "/"))
    if not match:
        return None
    path_start, remainder = match.groups()
    truncated = _normalize_path(path_start)
    if (
        not remainder.endswith("/")
        or (path_start[-1] == "/" and remainder[0] in " \t")
        or _SECOND_PATH_PATTERN.search(remainder)
    ):
        return HeaderPath(truncated, truncated)
    return HeaderPath(truncated, _normalize_path(path_start + remainder))


def resolve_layout(header_paths: list[HeaderPath], root: str) -> VolumeLayout:
    if not header_paths:
        return VolumeLayout([], PORTABLE_ROOT)
    root = _normalize_path(root.replace("\\", "/"))
    if truncated_layout := _resolve_truncated_root(header_paths):
        return truncated_layout
    first_path = header_paths[0]
    if len(header_paths) > 1 and _is_below(first_path.full, root):  # written in a worktree nested in this one
        nested_directories = _make_relative(header_paths, first_path.full)
        if None not in nested_directories:
            return VolumeLayout(nested_directories, first_path.full)
    directories = _make_relative(header_paths, root)
    if directories[0] is not None and first_path.truncated != root and root.startswith(first_path.truncated):
        directories = _fill_unresolved(
            directories, _make_relative(_filter_unresolved(header_paths, directories), first_path.truncated)
        )
    if None not in directories:
        return VolumeLayout(directories, root)
    foreign_layout = _resolve_foreign_root(_filter_unresolved(header_paths, directories))
    return VolumeLayout(
        _fill_unresolved(directories, foreign_layout.directories),
        foreign_layout.anchor if directories[0] is None else root,
    )


def _resolve_truncated_root(header_paths: list[HeaderPath]) -> VolumeLayout | None:
    """Resolve a root containing a space that only the first header spells in full; the rest truncate it."""
    first_path, *other_paths = header_paths
    if (
        first_path.full == first_path.truncated
        or _get_common_prefix([header_path.truncated for header_path in header_paths]) != first_path.truncated
    ):
        return None
    other_directories = _make_relative(other_paths, first_path.truncated)
    return VolumeLayout(["", *other_directories], first_path.truncated) if all(other_directories) else None


def _resolve_foreign_root(header_paths: list[HeaderPath]) -> VolumeLayout:
    prefix = _get_common_prefix([header_path.full for header_path in header_paths])
    if all(header_path.full != prefix for header_path in header_paths) and (
        truncated_layout := _resolve_truncated_root(header_paths)
    ):
        return truncated_layout
    return (
        VolumeLayout(_make_relative(header_paths, prefix), prefix)
        if prefix
        else VolumeLayout([None] * len(header_paths), "")
    )


def _make_relative(header_paths: list[HeaderPath], base: str) -> list[str | None]:
    prefix = base + "/"
    return [
        full[len(prefix) :] if full == base or full.startswith(prefix) else None for _, full in header_paths
    ]


def _filter_unresolved(header_paths: list[HeaderPath], directories: list[str | None]) -> list[HeaderPath]:
    return [
        header_path
        for header_path, directory in zip(header_paths, directories, strict=True)
        if directory is None
    ]


def _fill_unresolved(directories: list[str | None], replacements: list[str | None]) -> list[str | None]:
    replacement_iterator = iter(replacements)
    return [next(replacement_iterator) if directory is None else directory for directory in directories]


def _get_common_prefix(paths: list[str]) -> str:
    """Return the common prefix in whole segments; "" if `paths` share only `/`."""
    first_path, last_path = (select(path + "/" for path in paths)[:-1].split("/") for select in (min, max))
    common_segments = takewhile(lambda pair: pair[0] == pair[1], zip(first_path, last_path, strict=False))
    return "/".join(segment for segment, _ in common_segments)


def _is_below(path: str, base: str) -> bool:
    return path.startswith(base + "/")


def _normalize_path(path: str) -> str:
    return (path[0].upper() + path[1:]).rstrip("/")

"""Find aicx's files that may still contain forgotten text. They are reported and never modified."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from backstory.archive.indexing.generations import get_derived_directory
from backstory.archive.model.chunks import CHUNK_FILE_NAME
from backstory.archive.storage.legacy_discovery import (
    find_legacy_trees,
    get_relative_path,
    list_files,
    parse_legacy_name,
)
from backstory.archive.storage.legacy_parser import contains_forgotten_text
from backstory.archive.storage.tombstones import TOMBSTONES_FILE, Tombstones
from backstory.core.files import read_text

_INDEX_DIRECTORIES = ("steer_db", "steer_bm25", "indexed")  # binary formats that cannot be searched as text
_MAX_SCANNED_FILE_BYTES = 100_000_000
_MAX_FILES_PER_DIRECTORY = 5  # above this, the directory is reported instead


def find_residual_files(root: Path, tombstones: Tombstones, session_ids: set[str]) -> list[str]:
    """`tombstones` must contain only the new tombstone."""
    residual_paths = [
        path
        for name in _INDEX_DIRECTORIES
        if (path := root / name).is_dir() and _has_foreign_entries(root, path)
    ]
    for tree in find_legacy_trees(root):
        for name in list_files(tree):
            if parse_legacy_name(name) and os.access(tree / name, os.R_OK):
                residual_paths += (
                    [tree / name]
                    if contains_forgotten_text(root, get_relative_path(root, tree / name), tombstones)
                    else []
                )
            elif may_contain_forgotten(tree / name, tombstones, session_ids):
                residual_paths.append(tree / name)
    residual_paths += [
        path for path in _iter_auxiliary_files(root) if may_contain_forgotten(path, tombstones, session_ids)
    ]
    paths_by_directory: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(residual_paths):
        paths_by_directory.setdefault(path.parent, []).append(path)
    return [
        str(path)
        for directory, paths in paths_by_directory.items()
        for path in (paths if len(paths) <= _MAX_FILES_PER_DIRECTORY or directory == root else [directory])
    ]


def _has_foreign_entries(root: Path, directory: Path) -> bool:
    return any(entry != get_derived_directory(root) for entry in directory.iterdir())


def _iter_auxiliary_files(root: Path) -> Iterator[Path]:
    """Yield projection cards, exports, quarantine and reports: all but chunks, indexes and tombstones."""
    for name in list_files(root):
        *directories, file = name.split("/")
        is_chunk = (
            CHUNK_FILE_NAME.fullmatch(file.replace(".meta.json", ".md")) and "quarantine" not in directories
        )
        if not is_chunk and name.partition("/")[0] not in (
            *_INDEX_DIRECTORIES,
            "locks",
            "legacy-store",
            TOMBSTONES_FILE,
        ):
            yield root / name


def may_contain_forgotten(path: Path, tombstones: Tombstones, session_ids: set[str]) -> bool:
    """Return whether the file contains a forgotten phrase or one of `session_ids`, or cannot be checked."""
    try:
        if path.stat().st_size > _MAX_SCANNED_FILE_BYTES:
            return True
        text = read_text(path)
    except OSError:
        return True
    if session_ids and not session_ids.isdisjoint(re.findall(r"[A-Za-z0-9-]{8,}", f"{path.name} {text}")):
        return True
    unescaped = re.sub(r"\\[nrt]", " ", text).replace('\\"', '"').replace("\\\\", "\\")
    return tombstones.contains_phrase(text) or (unescaped != text and tombstones.contains_phrase(unescaped))

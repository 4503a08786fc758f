"""Finds the files of aicx's first store, `~/.ai-contexters`, that have not been migrated."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.core.errors import BackstoryError

SALVAGE_DIRECTORY = "legacy-store"  # where aicx's own `migrate` copies what it cannot rebuild
MANIFEST_FILE = "migration/backstory-manifest.json"
MANIFEST_FORMAT = 1

_DAY = r"(?P<date>\d{4}-\d\d-\d\d)"
_LAYOUTS = (
    rf"(?P<project>[^/]+)/{_DAY}/(?P<run>\d{{6}})_(?P<agent>[^/]+)-(?:(?P<number>\d+)\.md|context\.(?:md|json))",
    rf"contexts/(?P<project>[^/]+)/(?P<agent>[^/]+)/{_DAY}\.md",
    rf"memex/chunks/(?P<project>[^/]+)_(?P<agent>[^/_]+)_{_DAY}_(?P<number>\d+)\.txt",
)


class LegacyFileName(Struct):
    """The fields encoded in a legacy file's path."""

    text: str
    project: str
    agent: str
    date: str
    run: str = ""  # the time of the run that wrote it
    number: str = ""


class MigratedFile(Struct):
    name: str  # within its tree
    bytes: int
    messages: int
    project: str  # as the old store named it
    folder: str  # the repository's, if known
    paths: list[str]  # of the chunks that it became


class MigrationManifest(Struct):
    format: int = MANIFEST_FORMAT
    generated_at: str = ""
    items: list[MigratedFile] = []


def get_legacy_root() -> Path:
    return Path.home() / ".ai-contexters"


def is_legacy_path(path: str) -> bool:
    """Whether a chunk path is in a legacy tree. Such chunks are read-only."""
    return not path.startswith(("store/", "non-repository-contexts/"))


def parse_legacy_name(path: str) -> LegacyFileName | None:
    segments = path.split("/")
    for layout in _LAYOUTS:
        if match := re.fullmatch(layout, "/".join(segments[-4 if layout.startswith("contexts") else -3 :])):
            return LegacyFileName(match[0], **match.groupdict(""))
    return None


def iter_unmigrated_paths(
    root: Path, tree: Path | None = None, migrated: list[MigratedFile] | None = None
) -> Iterator[str]:
    """Yield paths relative to `root`, without files that duplicate another."""
    trees = find_legacy_trees(root, tree)
    seen = {
        (item.name, item.bytes)
        for item in (load_manifest(root).items if migrated is None and trees else migrated or [])
    }
    for directory in trees:
        for name in _iter_original_files(directory):
            if (file := (name, (directory / name).stat().st_size)) not in seen:
                seen.add(file)
                yield get_relative_path(root, directory / name)


def find_legacy_trees(root: Path, tree: Path | None = None) -> list[Path]:
    return [
        directory for directory in (tree or get_legacy_root(), root / SALVAGE_DIRECTORY) if directory.is_dir()
    ]


def get_relative_path(root: Path, file: Path) -> str:
    """Return `file` relative to `root`, or absolute if it is on another Windows drive."""
    return Path(os.path.relpath(file, root) if file.drive == root.drive else file).as_posix()


def get_legacy_signature(root: Path) -> str:
    """Return a value that changes when a tree is created, deleted, written by aicx or migrated."""
    signatures = []
    for path in (
        get_legacy_root(),
        get_legacy_root() / "index.json",
        root / SALVAGE_DIRECTORY,
        root / MANIFEST_FILE,
    ):
        with suppress(OSError):
            signatures.append(f"{path.name}:{path.stat().st_mtime_ns}")
    return " ".join(signatures)


def get_migration_hint(root: Path) -> str | None:
    """Return a sentence for the user if a legacy tree exists and has never been migrated."""
    trees = find_legacy_trees(root)
    if not trees or (root / MANIFEST_FILE).exists():
        return None
    return f"The old store in {trees[0]} is read in place; `backstory migrate` files it by repository."


def load_manifest(root: Path) -> MigrationManifest:
    path = root / MANIFEST_FILE
    try:
        manifest = msgspec.json.decode(
            path.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=MigrationManifest
        )
    except FileNotFoundError, ValueError, RecursionError:  # migrating again gives the same chunks
        return MigrationManifest()
    if manifest.format > MANIFEST_FORMAT:
        raise BackstoryError(f"{path} was written by a newer Backstory.", "Upgrade Backstory.")
    return manifest


def list_files(directory: Path) -> list[str]:
    """Return the relative paths of all files in `directory`, without dotfiles and symlinks."""
    paths = []
    for parent, subdirectories, files in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        prefix = Path(parent).relative_to(directory).as_posix() + "/"
        names = (name for name in files if name[0] != "." and not os.path.islink(f"{parent}/{name}"))
        paths += [prefix.removeprefix("./") + name for name in names]
    return sorted(paths)


def _iter_original_files(directory: Path) -> Iterator[str]:
    """Skip duplicates: a `.md` whose `.json` is complete, and the `memex/` copies of a day's chunks."""
    readable = (path for path in list_files(directory) if os.access(directory / path, os.R_OK))
    names = {path: name for path in readable if (name := parse_legacy_name(path)) and name.text == path}
    days = {(name.project, name.agent, name.date) for name in names.values() if name.run and name.number}
    for path, name in names.items():
        if path.endswith(".txt") and (name.project, name.agent, name.date) in days:
            continue
        json_path = path.removesuffix(".md") + ".json"
        if json_path not in names or not _is_complete_json(directory / json_path):
            yield path


def _is_complete_json(path: Path) -> bool:
    try:
        return bool(msgspec.json.decode(path.read_bytes(), type=list[msgspec.Raw]))
    except OSError, ValueError, RecursionError:
        return False

"""The `[archive] exclude` setting: projects and directories that are never stored."""

import os
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePath

from backstory.archive.model.checkout_registry import CheckoutRegistry
from backstory.archive.model.chunks import Sidecar
from backstory.archive.model.filters import get_project_aliases
from backstory.archive.model.remotes import parse_remote
from backstory.archive.model.repository_identity import RepositoryIdentity
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.storage.tombstones import hash_name
from backstory.core.files import PRIVATE_FILE_MODE, read_text, write_atomic

EXCLUSIONS_FILE = "backstory-excluded.txt"


class ExcludedProjects:
    """An entry matches a repository under every name and path that its checkouts have had."""

    def __init__(self, root: Path, entries: list[str] | None = None) -> None:
        """`entries` defaults to the setting of the store at `root`."""
        self._root = root
        entries = load_archive_settings(root).exclude if entries is None else entries
        self._patterns = {entry: _parse_entry(entry) for entry in entries}

    def contains_repository(self, identity: RepositoryIdentity) -> bool:
        return bool(self._find_entries(identity.root, identity))

    def contains_chunk(self, meta: Sidecar) -> bool:
        identity = RepositoryIdentity(meta.project, meta.repository, meta.worktree)
        return bool(self._find_entries(meta.cwd, identity))

    def contains_directory(self, cwd: str, identity: RepositoryIdentity) -> bool:
        """Requires the writer lock: it records each match, because a deleted directory names no project."""
        if not self._patterns:
            return False
        if entries := self._find_entries(cwd, identity):
            self._record_hashes({hash_name(entry, str(PurePath(identity.root))) for entry in entries})
            self._record_hashes(set(map(hash_name, entries)))
            return True
        directories = [] if os.path.isdir(cwd) else _get_ancestors(cwd)
        hashes = (hash_name(entry, directory) for entry in self._patterns for directory in directories)
        return not self._recorded_hashes.isdisjoint(hashes)

    def find_unmatched_entries(self, stored: list[RepositoryIdentity]) -> list[str]:
        """Return the entries that match none of `stored`, no registered checkout and no excluded session."""
        records = self._registry.records if self._patterns else []
        known = [*stored, *(RepositoryIdentity(r.project, r.repository, r.worktree) for r in records)]
        matched = {entry for identity in known for entry in self._find_entries(identity.root, identity)}
        unmatched = (entry for entry in self._patterns if entry not in matched)
        return [entry for entry in unmatched if hash_name(entry) not in self._recorded_hashes]

    def _find_entries(self, cwd: str, identity: RepositoryIdentity) -> list[str]:
        if not self._patterns:
            return []
        checkout_key = identity.checkout.checkout_key if identity.checkout else ""
        names = get_project_aliases(identity.project, identity.repository)
        names.update(*(get_project_aliases("", alias) for alias in identity.aliases if ":" not in alias))
        names.update(_get_ancestors(cwd), _get_ancestors(identity.root))
        for record in self._registry.find_records(identity.repository, checkout_key):
            names.update(
                get_project_aliases(record.project, record.repository), _get_ancestors(record.worktree)
            )
        lower_names = {name.lower().replace("\\", "/") for name in names}
        return [
            entry
            for entry, patterns in self._patterns.items()
            if any(
                name == pattern or fnmatchcase(name, pattern) for name in lower_names for pattern in patterns
            )
        ]

    @cached_property
    def _registry(self) -> CheckoutRegistry:
        return CheckoutRegistry(self._root)

    @cached_property
    def _recorded_hashes(self) -> set[str]:
        path = self._root / EXCLUSIONS_FILE
        return set(read_text(path).split()) if path.exists() else set()

    def _record_hashes(self, hashes: set[str]) -> None:
        if not hashes <= self._recorded_hashes:
            self._recorded_hashes.update(hashes)
            text = "".join(f"{value}\n" for value in sorted(self._recorded_hashes))
            write_atomic(self._root / EXCLUSIONS_FILE, text.encode(), mode=PRIVATE_FILE_MODE)


def _parse_entry(entry: str) -> set[str]:
    """Return lower-case globs for a project name, a remote URL or a directory."""
    entry = entry.strip()
    if remote := parse_remote(entry):
        return {remote.repository}
    path = os.path.expanduser(entry)
    if not os.path.isabs(path):
        return {entry.lower(), entry.lower().removesuffix(".git")}
    return {name.lower().replace("\\", "/") for name in (os.path.normpath(path), os.path.realpath(path))}


def _get_ancestors(directory: str) -> list[str]:
    return [str(path) for path in (PurePath(directory), *PurePath(directory).parents)] if directory else []

"""Identifies the repository that encloses a directory."""

import os
from pathlib import Path
from typing import NamedTuple

from backstory.archive.model.checkout_registry import CheckoutFingerprint, CheckoutRecord, CheckoutRegistry
from backstory.archive.model.remotes import Remote, read_remotes, to_directory_name
from backstory.core.config import get_store_root
from backstory.core.git import Checkout, find_checkout
from backstory.core.text import strip_control_characters

NO_PROJECT = "non-repository-contexts"


class RepositoryIdentity(NamedTuple):
    project: str  # `org/repo`: a display and directory name, which two repositories can share
    repository: str  # `host/full/path`, else `git:<Git directory>`, else `dir:<directory>`
    root: str  # the worktree
    aliases: tuple[str, ...] = ()  # other values of `repository` under which its history is stored
    checkout: CheckoutRecord | None = None  # set if it is on disk

    @property
    def repositories(self) -> tuple[str, ...]:
        """The values for `Filters.repository` that select all of this repository's history."""
        return tuple(dict.fromkeys((self.repository, *self.aliases)))


def identify_directory(directory: str | Path, registry: CheckoutRegistry | None = None) -> RepositoryIdentity:
    """Return the identity of `directory` as it is on disk now. `registry` defaults to the user's store's."""
    checkout = find_checkout(directory) if directory else None
    if checkout is None:
        repository = f"dir:{os.path.realpath(directory)}" if directory else ""
        return RepositoryIdentity(NO_PROJECT, strip_control_characters(repository), str(directory))
    registry = registry or CheckoutRegistry(get_store_root())
    fingerprint = CheckoutFingerprint.from_git_directory(checkout.common_dir)
    checkout_key = registry.get_checkout_key(fingerprint)
    remotes = [*read_remotes(checkout.common_dir), Remote(_get_local_project(checkout), checkout_key)]
    project, repository = remotes[0]
    root = str(checkout.root)
    record = CheckoutRecord(checkout_key, fingerprint, strip_control_characters(root), project, repository)
    aliases, templates = [remote.repository for remote in remotes], registry.find_templates(record)
    for known in registry.find_records(repository, checkout_key):
        aliases += (alias for alias in (known.repository, known.checkout_key) if alias not in templates)
    return RepositoryIdentity(project, repository, root, tuple(dict.fromkeys(aliases))[1:], record)


def is_within(path: str, directory: str) -> bool:
    """Compare as text, because logs come from other machines and name directories that no longer exist."""
    directory = directory.rstrip("/\\")
    return bool(directory) and path.startswith(directory) and path[len(directory) :][:1] in "/\\"


def _get_local_project(checkout: Checkout) -> str:
    is_bare = checkout.main_root == checkout.root and checkout.git_dir != checkout.common_dir
    name = checkout.common_dir.name.removesuffix(".git") if is_bare else checkout.main_root.name
    return f"local/{to_directory_name(name)}"

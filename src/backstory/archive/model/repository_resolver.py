"""Identifies the directories that logs name, including those since moved, deleted or reused."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from backstory.archive.model.checkout_registry import CheckoutRecord, CheckoutRegistry
from backstory.archive.model.remotes import Remote, parse_remote
from backstory.archive.model.repository_identity import (
    NO_PROJECT,
    RepositoryIdentity,
    identify_directory,
    is_within,
)

_CLAUDE_WORKTREE = r".*[/\\]\.claude[/\\]worktrees[/\\][^/\\]+"  # often deleted when its session ends


class Reassignment(NamedTuple):
    identity: RepositoryIdentity  # its `root` is the old worktree
    directory: str  # the present location of the old directory


class RepositoryResolver:
    def __init__(
        self,
        known_worktrees: Mapping[str, RepositoryIdentity],
        moved: Mapping[str, str],
        registry: CheckoutRegistry | None = None,
    ) -> None:
        """Each checkout that is found on disk is added to `registry`."""
        self.registry = registry or CheckoutRegistry(None)
        self._known_worktrees = {record.worktree: _to_identity(record) for record in self.registry.records}
        self._known_worktrees |= known_worktrees
        self._moved = {os.path.expanduser(old): os.path.expanduser(new) for old, new in moved.items()}
        self._identities_on_disk: dict[str, RepositoryIdentity] = {}
        self._remotes: dict[str, Remote | None] = {}

    def add_recorded_remote(self, cwd: str, remote: str) -> None:
        """Use the remote that one host recorded for the logs of hosts that record none."""
        if (
            cwd not in self._known_worktrees
            and not os.path.isdir(cwd)
            and (parsed := self._parse_remote(remote))
        ):
            self._known_worktrees[cwd] = RepositoryIdentity(*parsed, cwd)

    def get_reassignment(self, directory: str) -> Reassignment | None:
        """Apply the longest matching entry of `[archive.moved]`. An empty value reassigns nothing."""
        old_root = max((old for old in self._moved if is_within(directory, old)), key=len, default="")
        if not (new_root := self._moved.get(old_root)):
            return None
        old_root = _find_claude_worktree(directory, old_root.rstrip("/\\"))
        new_directory = os.path.normpath(new_root + directory[len(old_root) :].replace("\\", "/"))
        identity = self.identify_on_disk(new_root)._replace(root=old_root)
        return Reassignment(identity, new_directory if os.path.isdir(new_directory) else new_root)

    def resolve_directory(self, cwd: str, remote: str = "", log_modified_ns: int = 0) -> RepositoryIdentity:
        """Return the identity that `cwd` had for a log with this recorded `remote` and modification time."""
        if reassignment := self.get_reassignment(cwd):
            return reassignment.identity
        on_disk = self.identify_on_disk(cwd)
        recorded = RepositoryIdentity(*parsed, cwd) if (parsed := self._parse_remote(remote)) else None
        is_same_remote = recorded is not None and recorded.repository in on_disk.repositories
        if not is_same_remote and self.is_newer_than_log(on_disk, log_modified_ns):
            unknown = RepositoryIdentity(NO_PROJECT, f"dir:{cwd}", cwd)
            return recorded or self.find_previous_checkout(on_disk) or unknown
        exists = os.path.isdir(cwd)
        if on_disk.checkout and exists:
            if not recorded or is_same_remote or on_disk.repository.startswith("git:"):
                return on_disk
            is_fork = recorded.repository.rpartition("/")[2] == on_disk.repository.rpartition("/")[2]
            return on_disk if is_fork else recorded
        roots = (cwd[: match.start()] for match in re.finditer(r"[/\\]|\Z", cwd))
        enclosing = [self._known_worktrees[root] for root in roots if root in self._known_worktrees]
        if on_disk.checkout:  # it is newer than any stored entry for the same worktree
            enclosing = [on_disk, *(known for known in enclosing if len(known.root) > len(on_disk.root))]
        likely = recorded or (enclosing[-1] if enclosing and not exists else on_disk)
        identity = next((known for known in enclosing if known.repository == likely.repository), likely)
        return identity._replace(root=_find_claude_worktree(cwd, identity.root))

    def identify_on_disk(self, directory: str) -> RepositoryIdentity:
        if directory not in self._identities_on_disk:
            identity = RepositoryIdentity(NO_PROJECT, directory and f"dir:{directory}", directory)
            with suppress(OSError, RuntimeError, ValueError):  # no permission, or an invalid `.git`
                if os.path.isabs(directory):
                    identity = identify_directory(directory, self.registry)
            if identity.checkout:
                self.registry.add_record(identity.checkout)
            self._identities_on_disk[directory] = identity
        return self._identities_on_disk[directory]

    def is_newer_than_log(self, identity: RepositoryIdentity, log_modified_ns: int) -> bool:
        """Whether the checkout was created after the log's last write, and has not adopted such logs."""
        checkout = identity.checkout
        if not checkout or not 0 < log_modified_ns < checkout.fingerprint.created_ns:
            return False
        return checkout.checkout_key not in self.registry.get_adopting_keys()

    def find_previous_checkout(self, identity: RepositoryIdentity) -> RepositoryIdentity | None:
        """Return the last other checkout that was seen at the path of `identity`."""
        assert identity.checkout
        for record in reversed(self.registry.records):
            if record.worktree == identity.root and record.checkout_key != identity.checkout.checkout_key:
                return _to_identity(record)
        return None

    def adopt_earlier_logs(self, checkout: CheckoutRecord) -> None:
        self.registry.add_record(replace(checkout, owns_earlier_logs=True))

    def _parse_remote(self, url: str) -> Remote | None:
        if url not in self._remotes:  # parsing reads the SSH configuration
            self._remotes[url] = parse_remote(url)
        return self._remotes[url]


def _to_identity(record: CheckoutRecord) -> RepositoryIdentity:
    return RepositoryIdentity(record.project, record.repository, record.worktree)


def _find_claude_worktree(directory: str, default_root: str) -> str:
    match = re.match(_CLAUDE_WORKTREE, directory)
    return match[0] if match and len(match[0]) > len(default_root) else default_root

"""Every file in scope with its role and fingerprint. A file is read again only if it may have changed."""

from collections.abc import Container
from pathlib import Path
from threading import Thread

import msgspec

from backstory.index.formats.hashing import Fingerprint, fingerprint_file, hash_bytes
from backstory.index.formats.paths import STATE_FILES
from backstory.index.formats.settings import IndexSettings
from backstory.index.storage import cache
from backstory.index.worktree.file_signatures import NOT_A_FILE, RECENTLY_CHANGED, get_stat_signatures
from backstory.index.worktree.scope import (
    EXCLUDE_ROLE,
    GUARDED_ROLE,
    INDEX_ROLE,
    OPTIONAL_ROLE,
    READABLE_ROLES,
    IndexScope,
    exclude_symlinked_directories,
    parse_file_listing,
)

UNREADABLE = Fingerprint("", "", 0, 0)

_CACHE_FILE = "files.cache"


class Inventory(msgspec.Struct):
    """Parallel lists, in path order. A fingerprint is None where there is no regular file to open."""

    policy_hash: str = ""
    listing_hash: str = ""
    listed_index_files: list[str] = []
    paths: list[str] = []
    roles: list[str] = []
    signatures: list[int] = []
    fingerprints: list[Fingerprint | None] = []

    def get_files(self, role: str) -> dict[str, Fingerprint]:
        rows = zip(self.paths, self.roles, self.fingerprints, strict=True)
        return {
            path: fingerprint for path, file_role, fingerprint in rows if fingerprint and file_role == role
        }


class InventoryScanner:
    """Git lists the files in a background thread, from construction until `finish_scan`."""

    def __init__(self, root: Path, settings: IndexSettings) -> None:
        self.root = root
        self.scope = IndexScope(root, settings)
        self._listing: bytes | Exception = b""
        self._listing_thread = Thread(target=self._list_files)
        self._listing_thread.start()

    def finish_scan(
        self, entry_paths: Container[str], *, write: bool = True, ignore_cache: bool = False
    ) -> tuple[Inventory, dict[str, Fingerprint]]:
        """Return the inventory and the files with the index role. `ignore_cache` reads every file."""
        old = (None if ignore_cache else cache.read_cache(self.root, _CACHE_FILE, Inventory)) or Inventory()
        signatures = get_stat_signatures(self.root, old.paths)
        self._listing_thread.join()
        if isinstance(self._listing, Exception):
            raise self._listing
        new = self._update_paths(old, self._listing)
        if new is not old:
            known_signatures = dict(zip(old.paths, signatures, strict=True))
            new_signatures = iter(
                get_stat_signatures(self.root, [path for path in new.paths if path not in known_signatures])
            )
            signatures = [
                known_signatures[path] if path in known_signatures else next(new_signatures)
                for path in new.paths
            ]
        if signatures != new.signatures or RECENTLY_CHANGED in signatures:
            new = self._update_fingerprints(new, signatures)
        if write and new is not old:
            cache.write_cache(self.root, _CACHE_FILE, new)
        files = new.get_files(INDEX_ROLE)
        if OPTIONAL_ROLE in new.roles:
            files |= {
                path: source for path, source in new.get_files(OPTIONAL_ROLE).items() if path in entry_paths
            }
        if GUARDED_ROLE in new.roles:
            rows = zip(new.paths, new.roles, signatures, strict=True)
            guarded_paths = [
                path
                for path, role, signature in rows
                if role == GUARDED_ROLE and signature != NOT_A_FILE and path in entry_paths
            ]
            files |= {
                path: self._fingerprint_path(path)
                for path in exclude_symlinked_directories(self.root, guarded_paths)
            }
        return new, files

    def _list_files(self) -> None:
        try:
            self._listing = self.scope.list_files()
        except Exception as error:
            self._listing = error

    def _update_paths(self, old: Inventory, listing: bytes) -> Inventory:
        policy_hash = hash_bytes(msgspec.json.encode([self.scope.settings, self.scope.allowed_secret_files]))
        new = Inventory(policy_hash, hash_bytes(listing))
        if (new.policy_hash, new.listing_hash) == (old.policy_hash, old.listing_hash):
            return old
        old_indexes = {path: index for index, path in enumerate(old.paths)}
        for path in parse_file_listing(listing):
            index = old_indexes.get(path)
            role = (
                old.roles[index]
                if index is not None and policy_hash == old.policy_hash
                else self.scope.get_role(path)
            )
            if role != EXCLUDE_ROLE:
                has_same_role = index is not None and role == old.roles[index]
                new.paths.append(path)
                new.roles.append(role)
                new.signatures.append(
                    old.signatures[index] if index is not None and has_same_role else RECENTLY_CHANGED
                )
                new.fingerprints.append(
                    old.fingerprints[index] if index is not None and has_same_role else None
                )
            elif path in STATE_FILES:
                new.listed_index_files.append(path)
        return new

    def _update_fingerprints(self, old: Inventory, signatures: list[int]) -> Inventory:
        changed_indexes = {
            old.paths[index]: index
            for index, (signature, old_signature) in enumerate(zip(signatures, old.signatures, strict=True))
            if signature != old_signature or signature == RECENTLY_CHANGED
        }
        signatures, fingerprints = signatures.copy(), old.fingerprints.copy()
        for index in changed_indexes.values():
            fingerprints[index] = None
        for path in exclude_symlinked_directories(self.root, changed_indexes):
            index = changed_indexes[path]
            if signatures[index] != NOT_A_FILE and old.roles[index] in READABLE_ROLES:
                fingerprints[index] = self._fingerprint_path(path)
                if fingerprints[index] is UNREADABLE:
                    signatures[index] = RECENTLY_CHANGED
        return msgspec.structs.replace(old, signatures=signatures, fingerprints=fingerprints)

    def _fingerprint_path(self, path: str) -> Fingerprint:
        try:
            return fingerprint_file(f"{self.root}/{path}")
        except OSError:
            return UNREADABLE

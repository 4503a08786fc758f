"""Decide which entries to ask an agent for: those affected by recent changes, or all that are missing."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.baseline import is_same_source
from backstory.index.formats.entry import get_domain
from backstory.index.storage.cache import read_cache, write_cache
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.verification.drift import DriftScan
from backstory.index.worktree.git_changes import list_recent_paths, resolve_commit

_REQUEST_CACHE_FILE = "request.cache"


class WorkShard(NamedTuple):
    """The part of the work that one agent does. A key stays in the same shard for the whole build."""

    scope: str = "all"
    number: int = 1
    shard_count: int = 1

    @classmethod
    def parse(cls, scope: str, shard: str) -> WorkShard:
        match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", shard.strip() or "1/1")
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise BackstoryError(
                f"shard is {shard!r}; expected N/M with 1 <= N <= M.",
                'Write "2/4" for the second of four agents.',
            )
        return cls(scope, int(match[1]), int(match[2]))

    def filter_keys(self, keys: list[str]) -> list[str]:
        if self.scope != "all":
            keys = [key for key in keys if get_domain(key) == self.scope]
        return (
            [key for key in keys if crc32(key.encode()) % self.shard_count == self.number - 1]
            if self.shard_count > 1
            else keys
        )


class Workload(NamedTuple):
    """The keys to write or remove. `deferred_count` counts the files that lack an entry and are left out."""

    stale: list[str]
    missing: list[str]
    tables: list[str]
    orphans: list[str]
    deferred_count: int
    is_build: bool


class _Request(Struct):
    """The last maintain call in this worktree, which the following updates continue.

    A build lasts until HEAD moves, or until there is work that is not among its `known_changes`.
    """

    keys: list[str] = []
    build_commit: str | None = None
    known_changes: list[str] = []


class WorkloadPlanner:
    def __init__(
        self, index: RepositoryIndex, drift_scan: DriftScan, tables: TableEntries, shard: WorkShard
    ) -> None:
        self.index, self.drift_scan, self.tables, self.shard = index, drift_scan, tables, shard
        self._request = read_cache(index.root, _REQUEST_CACHE_FILE, _Request) or _Request()

    def plan_first_batch(self, keys: Sequence[str], *, is_build: bool) -> Workload:
        """`keys` are files, tables or directories that the work is restricted to."""
        if keys:
            request, workload = _Request(list(keys)), self._select_keys(keys)
        else:
            request, workload = _Request(), self._select_changed()
            changes = self._list_changes(workload)
            is_resumed = self._is_building() and set(changes) <= set(self._request.known_changes)
            if is_build or is_resumed or not self.drift_scan.format_check.source_hashes:
                request, workload = _Request([], resolve_commit(self.index.root), changes), self._select_all()
        if request != self._request:
            write_cache(self.index.root, _REQUEST_CACHE_FILE, request)
        return workload

    def plan_next_batch(self, written_keys: Collection[str]) -> Workload:
        keys = self._request.keys
        if keys and len(_filter_under(written_keys, keys)) == len(written_keys):
            return self._select_keys(keys)
        return self._select_all() if self._is_building() else self._select_changed()

    def _is_building(self) -> bool:
        commit = self._request.build_commit
        return self.shard.shard_count > 1 or (
            commit is not None and commit == resolve_commit(self.index.root)
        )

    def _select_all(self) -> Workload:
        drift, filter_keys = self.drift_scan.drift, self.shard.filter_keys
        return Workload(
            stale=filter_keys(drift.stale + drift.unbaselined),
            missing=filter_keys(drift.missing),
            tables=filter_keys(self.tables.get_refs_to_write(self.drift_scan.format_check.entry_errors)),
            orphans=filter_keys(drift.orphan + self.tables.get_drift().orphan),
            deferred_count=0,
            is_build=True,
        )

    def _select_keys(self, keys: Sequence[str]) -> Workload:
        workload = self._select_all()
        stale, missing, tables, orphans = (_filter_under(class_keys, keys) for class_keys in workload[:4])
        return Workload(stale, missing, tables, orphans, len(workload.missing) - len(missing), False)

    def _select_changed(self) -> Workload:
        workload = self._select_all()
        missing = self._filter_recently_changed(workload.missing)
        return workload._replace(
            missing=missing, deferred_count=len(workload.missing) - len(missing), is_build=False
        )

    def _filter_recently_changed(self, paths: list[str]) -> list[str]:
        """The index is partial if a file is unchanged since the first baseline and still has no entry.

        Otherwise the index was completed, and every one of `paths` is a later addition.
        """
        get_record, files = self.index.baseline.get_record_getter(len(paths)), self.drift_scan.files
        changed_paths = [
            path
            for path in paths
            if not ((record := get_record(path)) and is_same_source(record, files[path], True))
        ]
        if len(changed_paths) in (0, len(paths)):
            return changed_paths
        recent_paths = list_recent_paths(self.index.root)
        return [path for path in changed_paths if recent_paths is None or path in recent_paths]

    def _list_changes(self, workload: Workload) -> list[str]:
        file_hashes = [self.drift_scan.files[path].sha256 for path in workload.stale + workload.missing]
        return [*file_hashes, *workload.tables, *workload.orphans]


def _filter_under(keys: Collection[str], selected_keys: Sequence[str]) -> list[str]:
    """Return the `keys` that are one of `selected_keys`, or are in a directory that is."""
    prefixes = tuple(f"{key.rstrip('/')}/" if key else "" for key in selected_keys)
    return [key for key in keys if f"{key}/".startswith(prefixes)]

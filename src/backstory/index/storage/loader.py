"""Load an index. Everything is parsed on first use, so that one lookup stays cheap."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.core.errors import NotInitialisedError
from backstory.index.formats import manifest
from backstory.index.formats.baseline import Baseline
from backstory.index.formats.conflict_markers import has_conflict_markers
from backstory.index.formats.entry import is_table_key
from backstory.index.formats.errors import InvalidIndexError, WriteConflictError
from backstory.index.formats.hashing import hash_bytes, hash_bytes_cached
from backstory.index.formats.paths import (
    BASELINE_FILE,
    CODE_FILE,
    DATABASE_FILE,
    INDEX_FILES,
    JOURNAL_FILE,
    MANIFEST_FILE,
    MERGED_FILES,
    META_FILE,
    STATE_FILES,
    decode_index_file,
    has_index,
    read_index_file,
)
from backstory.index.formats.volume import TableVolume, Volume
from backstory.index.storage import journal

if TYPE_CHECKING:
    from backstory.index.formats.settings import IndexSettings
    from backstory.index.formats.tag_dictionary import TagDictionary


VOLUME_FILES_BY_DOMAIN = {"code": CODE_FILE, "database": DATABASE_FILE}

_MAX_CACHE_ENTRIES = 64
_parse_cache: dict[tuple[Path, str], tuple[bytes, Any]] = {}


class RepositoryIndex:
    """A consistent snapshot of the index files.

    `on_disk` holds their raw bytes. `files` holds them after converting a legacy index and resolving conflict
    markers. A write stores every file in which the two differ.
    """

    def __init__(self, root: Path, on_disk: dict[str, bytes], interrupted: bool = False) -> None:
        self.root = root
        self.on_disk = on_disk
        self.interrupted = interrupted
        self.is_legacy = manifest.is_legacy(on_disk[MANIFEST_FILE])
        self.files = dict(on_disk)
        if self.is_legacy:
            self._convert_legacy()
        self.conflicted_files = [
            name for name in MERGED_FILES if has_conflict_markers(self.files.get(name, b""))
        ]
        if self.conflicted_files:
            from backstory.index.storage.merge import resolve_conflict_markers

            self.files |= resolve_conflict_markers(root, self.files, self.conflicted_files)
        self.manifest = manifest.parse_manifest(self.get_text(MANIFEST_FILE))
        if missing_files := sorted(self.manifest.enabled - self.files.keys()):
            raise InvalidIndexError(
                f"{MANIFEST_FILE} declares {missing_files[0]}, which is missing.", "Restore it from Git."
            )

    @property
    def locale(self) -> str:
        return self.manifest.locale

    @cached_property
    def code(self) -> Volume:
        return self._load_volume(Volume)

    @cached_property
    def database(self) -> Volume:
        return self._load_volume(TableVolume)

    @cached_property
    def baseline(self) -> Baseline:
        data = self.files.get(BASELINE_FILE)
        return (
            get_or_parse(self.root, BASELINE_FILE, data, lambda: Baseline(data))
            if data
            else Baseline(b'{"version":1}')
        )

    @cached_property
    def dictionaries(self) -> dict[str, TagDictionary]:
        from backstory.index.formats.tag_dictionary import parse_meta

        return parse_meta(
            self.get_text(META_FILE),
            [name for name, file in VOLUME_FILES_BY_DOMAIN.items() if file in self.manifest.enabled],
        )

    @cached_property
    def settings(self) -> IndexSettings:
        from backstory.index.formats.settings import load_index_settings

        return load_index_settings(self.root)

    @cached_property
    def lines(self) -> dict[str, str]:
        """Every file and table entry by key."""
        return self.code.lines | self.database.lines if self.database.sections else self.code.lines

    @cached_property
    def identity(self) -> str:
        return hash_bytes(
            b"".join(self.get_file_hash(name).encode() for name in INDEX_FILES if name in self.active_files)
        )

    @property
    def active_files(self) -> frozenset[str]:
        return self.manifest.enabled | {MANIFEST_FILE}

    @property
    def token_count(self) -> int:
        return sum(len(self.files[name]) for name in self.active_files) // 3

    def get_file_hash(self, name: str) -> str:
        return hash_bytes_cached(self.files[name])

    def get_volume(self, key: str) -> Volume:
        return self.database if is_table_key(key) else self.code

    def get_line(self, key: str) -> str | None:
        return self.get_volume(key).get_line(key)

    def get_text(self, name: str) -> str:
        return decode_index_file(name, self.files[name])

    def _load_volume(self, volume_type: type[Volume]) -> Volume:
        name, root = volume_type.file_name, self.root.as_posix()
        if name not in self.manifest.enabled:
            return volume_type.create_empty(root)
        return get_or_parse(
            self.root, name, self.files[name], lambda: volume_type.parse(self.get_text(name), root)
        )

    def _convert_legacy(self) -> None:
        from backstory.index.storage.legacy_import import convert_legacy_index

        for name, text in convert_legacy_index(
            self.get_text(MANIFEST_FILE), self.root.as_posix(), self.root.name
        ).items():
            if name != MANIFEST_FILE and self.on_disk.get(name, text.encode()) != text.encode():
                raise manifest.make_invalid_file_error(
                    MANIFEST_FILE, f"does not start with `{manifest.MANIFEST_MARKER}`, yet {name} exists"
                )
            self.files[name] = text.encode()


def require_index(root: Path) -> None:
    if not has_index(root):
        raise _make_no_index_error(root)


def load_index(root: Path) -> RepositoryIndex:
    """Load the state of the last committed write, including one that was interrupted while publishing."""
    for _ in range(20):  # retry while a writer is publishing
        signatures, pending_steps = _get_stat_signatures(root), None
        with suppress(WriteConflictError):  # a conflicting write is never published
            pending_steps = journal.read_pending_steps(root)
        files = {name: data for name in STATE_FILES if (data := read_index_file(root, name)) is not None}
        files |= {step.name: data for step, data in (pending_steps or {}).items() if step.name in STATE_FILES}
        if _get_stat_signatures(root) == signatures:
            break
    if MANIFEST_FILE not in files:
        raise _make_no_index_error(root)
    return RepositoryIndex(root, files, interrupted=signatures[-1] is not None)


def load_entry_lines(root: Path) -> dict[str, str]:
    """File entries by path, unredacted. Empty where there is no index."""
    return load_index(root).code.lines if has_index(root) else {}


def get_or_parse[T](root: Path, label: str, data: bytes, parse: Callable[[], T]) -> T:
    """Return the cached result for `data`, else call `parse`. A server rereads the files on every call."""
    cached = _parse_cache.get((root, label))
    if cached is None or cached[0] != data:
        return cache_parsed(root, label, data, parse())
    value: T = cached[1]
    return value


def cache_parsed[T](root: Path, label: str, data: bytes, value: T) -> T:
    if len(_parse_cache) > _MAX_CACHE_ENTRIES:
        _parse_cache.clear()
    _parse_cache[root, label] = data, value
    return value


def _make_no_index_error(root: Path) -> NotInitialisedError:
    return NotInitialisedError(f"{root} has no index.", "Run `backstory init --index` to create one.")


def _get_stat_signatures(root: Path) -> list[tuple[int, int] | None]:
    def get_signature(name: str) -> tuple[int, int] | None:
        with suppress(OSError):
            stat_result = os.lstat(f"{root}/{name}")
            return stat_result.st_ino, stat_result.st_mtime_ns
        return None

    return [get_signature(name) for name in (*STATE_FILES, JOURNAL_FILE)]

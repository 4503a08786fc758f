"""Read and write the files of one records directory without following symlinks."""

import os
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from backstory.continuity.storage import layout
from backstory.continuity.storage.fragments import get_log_name
from backstory.core.files import safe_join, write_atomic

_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class RecordDirectory:
    def __init__(self, root: Path, name: str = layout.RECORDS_DIRECTORY) -> None:
        self._root = root
        self._name = name
        self._prefix = f"{root}/{name}/"
        self._checked_parents: set[str] = set()

    def get_path(self, name: str) -> Path:
        return safe_join(self._root, f"{self._name}/{name}")

    def exists(self) -> bool:
        return os.path.lexists(self._root / self._name)

    def read(self, name: str, max_bytes: int = 0) -> bytes:
        """Return the file's content, or its last `max_bytes`; `b""` if it does not exist."""
        path, parent = self._prefix + name, name.rpartition("/")[0]
        try:
            status = os.lstat(path)
        except OSError:
            return b""
        if parent not in self._checked_parents or stat.S_ISLNK(status.st_mode):
            self.get_path(name)  # raises for a symlink; slower than the read, so each parent is checked once
            self._checked_parents.add(parent)
        if not stat.S_ISREG(status.st_mode):
            return b""
        descriptor = os.open(path, _READ_FLAGS)  # a file object would double the cost of a small file
        try:
            if 0 < max_bytes < status.st_size:
                os.lseek(descriptor, -max_bytes, os.SEEK_END)
            parts = []
            while part := os.read(descriptor, min(status.st_size, max_bytes or status.st_size) + 1):
                parts.append(part)
            return b"".join(parts)
        finally:
            os.close(descriptor)

    def read_with_fragments(self, name: str, max_bytes: int = 0) -> bytes:
        """Like `read`, followed by the rows that branches added to the log `name`."""
        if name not in self.fragments:
            return self.read(name, max_bytes)
        parts = (self.read(part, max_bytes) for part in (name, *self.fragments[name]))
        return b"\n".join(filter(None, parts))

    @cached_property
    def fragments(self) -> dict[str, list[str]]:
        """Map the name of each log to the names of its fragments."""
        fragments_by_log: dict[str, list[str]] = {}
        for name in self.list_files(f"{layout.FRAGMENTS}/*.jsonl"):
            if log_name := get_log_name(name):
                fragments_by_log.setdefault(log_name, []).append(name)
        return fragments_by_log

    def clear_cache(self) -> None:
        self.__dict__.pop("fragments", None)

    def list_files(self, *patterns: str) -> list[str]:
        """Return the existing files that match `patterns`, such as `a/b.json` and `a/*.json`."""
        file_names = []
        for pattern in patterns:
            parent, wildcard, suffix = pattern.partition("/*")
            path = self.get_path(parent)
            if wildcard and path.is_dir():
                file_names += [
                    f"{parent}/{name}" for name in sorted(os.listdir(path)) if name.endswith(suffix)
                ]
            elif not wildcard and path.is_file():
                file_names.append(pattern)
        return file_names

    def stat_files(self, parent: str) -> list[tuple[str, os.stat_result]]:
        """Return the name and metadata of each entry of the directory `parent`, sorted by name."""
        path, entries = self.get_path(parent), []
        for file_name in sorted(os.listdir(path)) if path.is_dir() else ():
            name = f"{parent}/{file_name}"
            try:
                entries.append((name, os.lstat(self._prefix + name)))
            except FileNotFoundError:  # a concurrent writer's temporary file
                continue
        return entries

    def is_ahead_of(self, other: RecordDirectory) -> bool:
        """Return whether this directory has a record file that `other` lacks, or a longer log."""
        if not self.exists():
            return False
        patterns = (*layout.ALL_LOGS, *layout.VIEWS)
        if not set(self.list_files(*patterns)).issubset(other.list_files(*patterns)):
            return True
        log_names = self.list_files(*layout.ROW_LOGS)
        return any(
            self.get_path(name).stat().st_size > other.get_path(name).stat().st_size for name in log_names
        )

    def copy_missing(self, source: RecordDirectory, name: str, source_name: str = "") -> None:
        """Add the lines of a log that only `source` has, or a view that only `source` has."""
        data, existing_data = source.read(source_name or name), self.read(name)
        if name.endswith(".jsonl"):
            existing_lines = set(existing_data.splitlines())
            if missing_lines := [line for line in data.splitlines() if line not in existing_lines]:
                self.append(name, b"\n".join([*missing_lines, b""]))
        elif not existing_data:
            self.replace(name, data)

    def delete(self, name: str) -> None:
        self.clear_cache()
        self.get_path(name).unlink(missing_ok=True)

    def replace(self, name: str, data: bytes, *, durable: bool = True) -> None:
        path = self.get_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, data, durable=durable)

    def append(self, name: str, data: bytes) -> None:
        self.clear_cache()
        path = self.get_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        original_size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("a+b") as file:
                file.seek(max(original_size - 1, 0))
                lacks_newline = file.read(1) not in (b"", b"\n")  # keep the new row off a truncated last line
                file.write(b"\n" * lacks_newline + data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:  # a full disk can leave a partial row
            with suppress(OSError):
                os.truncate(path, original_size)
            raise

"""Edits to several config files. All are validated before any is written, and all can be undone."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Literal

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, safe_join, write_atomic
from backstory.core.locks import file_lock
from backstory.setup import backups
from backstory.setup.config_files import managed_entries, text_file

TextEdit = Callable[[str], str]

# The content of a file that held only our entries, after their removal: the keys that a host requires.
_EMPTY_CONFIGS = (b"", b"{}", b'{"version":1}', b'{"$schema":"https://opencode.ai/config.json"}')


class FileChange(msgspec.Struct):
    path: str
    action: Literal["create", "update", "delete"]


def resolve_destination(root: Path | None, path: Path) -> Path | None:
    """Return the file that a write to `path` modifies; None for an instruction file outside `root`.

    The user's own symlinks (dotfile managers) are followed. A repository's are not, except that
    `CLAUDE.md -> AGENTS.md` resolves to its target.
    """
    if root is None:
        return Path(os.path.realpath(path))
    if path.suffix != ".md":
        return safe_join(root, path.relative_to(root).as_posix())
    target = Path(os.path.realpath(path))
    is_in_worktree = target.is_relative_to(root) and ".git" not in target.relative_to(root).parts
    return target if is_in_worktree and target.suffix == ".md" else None


class EditPlan:
    def __init__(self, root: Path | None) -> None:
        self.root = root
        self._edits: dict[Path, list[TextEdit]] = {}

    def add_edit(self, path: Path, edit: TextEdit) -> None:
        self._edits.setdefault(path, []).append(edit)

    def list_changes(self) -> list[FileChange]:
        """Raise `BackstoryError` if any file is invalid."""
        return [change for change, *_ in self._iter_results()]

    def apply(self, *, added_git_rules: bool = False) -> None:
        # Edits run again on fresh reads: a running host rewrites its config at any time.
        with file_lock(make_private_directory(backups.get_backup_directory()) / "lock"):
            saved = backups.load_backups(self.root)
            saved.added_git_rules |= added_git_rules
            saved.save()
            for _, path, before, after in self._iter_results():
                if after is None:
                    path.unlink()
                    continue
                saved.files[str(path)] = _create_backup(path, before, after, saved.files.get(str(path)))
                saved.save()
                path.parent.mkdir(parents=True, exist_ok=True)
                # Hosts later put tokens in the user's configs, and keep the mode that they find.
                write_atomic(
                    path, after, mode=PRIVATE_FILE_MODE if before is None and not self.root else None
                )

    def _iter_results(self) -> Iterator[tuple[FileChange, Path, bytes | None, bytes | None]]:
        saved = backups.load_backups(self.root).files
        for path, edits in self._edits.items():
            before = text_file.read_if_exists(path)
            after = reduce(partial(text_file.apply_edit, path), edits, before or b"")
            if after == (before or b""):
                continue
            _require_writable(path)
            only_removes = before is not None and after == _strip_managed_entries(path, before)
            if only_removes and _restore_content(path, before or b"", saved.get(str(path))) is None:
                yield FileChange(str(path), "delete"), path, before, None
            else:
                text_file.parse_file(
                    path, after, partial(managed_entries.find_entries, path)
                )  # never write an invalid file
                yield FileChange(str(path), "create" if before is None else "update"), path, before, after


def undo_edits(root: Path | None, paths: Iterable[Path], *, dry_run: bool) -> list[FileChange]:
    """Remove our entries from `paths`, restoring each file that nobody else has edited since."""
    saved = backups.load_backups(root)
    changes = []
    for path in dict.fromkeys(paths):
        before = text_file.read_if_exists(path)
        after = None if before is None else _restore_content(path, before, saved.files.get(str(path)))
        if after == before:
            continue
        changes.append(FileChange(str(path), "delete" if after is None else "update"))
        if dry_run:
            _require_writable(path)
        elif after is None:
            path.unlink()
        else:
            write_atomic(path, after)
    if not dry_run:
        directories = {name for file in saved.files.values() for name in file.new_directories}
        for directory in sorted(directories, reverse=True):
            with suppress(OSError):  # the directory is not empty
                os.rmdir(directory)
        saved.discard()
    return changes


def _require_writable(path: Path) -> None:
    directory = next(parent for parent in path.parents if parent.exists())
    if not directory.is_dir():
        raise BackstoryError(f"{directory} is a file; expected a directory.", "Rename or remove it.")
    if not os.access(directory, os.W_OK):
        raise BackstoryError(f"{path} is in a read-only directory.", "Make it writable, or omit that agent.")


def _strip_managed_entries(path: Path, data: bytes) -> bytes:
    return text_file.apply_edit(path, data, partial(managed_entries.remove_entries, path))


def _create_backup(
    path: Path, before: bytes | None, after: bytes, previous: backups.FileBackup | None
) -> backups.FileBackup:
    directories = [str(directory) for directory in path.parents if not directory.exists()]
    original = None if before is None else _restore_content(path, before, previous)
    remainder = backups.hash_bytes(_strip_managed_entries(path, after))
    return backups.FileBackup(
        original, remainder, directories or (previous.new_directories if previous else [])
    )


def _restore_content(path: Path, data: bytes, backup: backups.FileBackup | None) -> bytes | None:
    remainder = _strip_managed_entries(path, data)
    if backup and backup.remainder == backups.hash_bytes(remainder):
        return backup.original
    was_created = remainder != data and (backup is None or backup.original is None)
    return None if was_created and b"".join(remainder.split()) in _EMPTY_CONFIGS else remainder

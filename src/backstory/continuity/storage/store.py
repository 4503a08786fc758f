"""Select the directories in which one worktree's records are read and written."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec

from backstory.continuity.storage import (
    fragments,
    git_state,
    json_parsing,
    layout,
    policy,
    privacy,
    signature,
)
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import (
    encode_document,
    encode_row,
    generate_id,
    hash_value,
    sanitize_fields,
)
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.reviews import Review, ReviewIndex
from backstory.core.errors import BackstoryError
from backstory.core.git import GitError, find_checkout
from backstory.core.managed_block import ManagedBlock
from backstory.core.redaction import redact
from backstory.core.text import strip_control_characters

_EXCLUDE_BLOCK = ManagedBlock("# BACKSTORY:START continuity", "# BACKSTORY:END continuity")
_MAX_ARCHIVED_LOG_BYTES = 32_000_000


class RecordStore:
    """The records visible from one worktree.

    Shared records are written in the worktree, to be committed with its branch. All others are written in
    the main worktree, because `git worktree remove` deletes ignored files, and are backed up in the Git
    directory, because `git clean -x`, a pull and a checkout delete or overwrite ignored files.
    """

    def __init__(
        self, root: Path, *, agent: str = "", session_id: str = "", for_maintenance: bool = False
    ) -> None:
        """New records are attributed to `agent` and `session_id`.

        With `for_maintenance`, the shared files are the primary ones even before the user agrees to share.
        """
        self.root, self._agent, self._session_id = root, agent, session_id
        self.checkout = checkout = find_checkout(root)
        self.is_linked_worktree = checkout is not None and checkout.git_dir != checkout.common_dir
        self._main_root = (
            git_state.get_main_worktree(checkout) if checkout and self.is_linked_worktree else root
        )
        self.worktree_directory = RecordDirectory(root)
        self._main_directory = (
            RecordDirectory(self._main_root) if self.is_linked_worktree else self.worktree_directory
        )
        self._worktree_copies = RecordDirectory(
            self._main_root, f"{layout.RECORDS_DIRECTORY}/{layout.WORKTREE_COPIES}"
        )
        self.private_backup = (
            RecordDirectory(checkout.common_dir, layout.PRIVATE_COPIES) if checkout else None
        )
        self._is_sharing_enabled = bool(policy.get_sharing_choice(root))
        self.awaits_consent = bool(
            self._is_sharing_enabled
            and checkout
            and privacy.has_guard(self._main_directory)
            and not privacy.has_consent(checkout)
        )
        self.portable = self._is_sharing_enabled and (for_maintenance or not self.awaits_consent)
        self._written_files: dict[str, None] = {}
        self.damaged_files: set[str] = set()  # files that could be read only in part

    @cached_property
    def write_directories(self) -> list[RecordDirectory]:
        """The primary directory, followed by backup directories wherever Git could delete the primary."""
        if self.portable:
            return [self.worktree_directory, *([self._worktree_copies] if self.is_linked_worktree else [])]
        if self._is_sharing_enabled:
            return [self.private_directory]
        if self.is_linked_worktree and policy.get_sharing_choice(self._main_root):
            return [self._worktree_copies]
        return [self._main_directory, *filter(None, [self.writable_backup])]

    @property
    def primary_directory(self) -> RecordDirectory:
        return self.write_directories[0]

    @property
    def private_directory(self) -> RecordDirectory:
        """Where private records are written while the worktree holds shared ones."""
        return self.writable_backup or self._worktree_copies

    @cached_property
    def writable_backup(self) -> RecordDirectory | None:
        """An agent's sandbox may allow writes everywhere in a repository except the Git directory."""
        return self.private_backup if self.checkout and os.access(self.checkout.common_dir, os.W_OK) else None

    @property
    def backup_directories(self) -> list[RecordDirectory]:
        return [self._worktree_copies, *filter(None, [self.private_backup])]

    @property
    def all_directories(self) -> list[RecordDirectory]:
        return list(dict.fromkeys([self.worktree_directory, self._main_directory, *self.backup_directories]))

    @cached_property
    def read_directories(self) -> list[RecordDirectory]:
        """Every directory to read, the primary one first."""
        directories = [directory for directory in self.all_directories if directory.exists()]
        if self.private_backup in directories and not (
            self.primary_directory is not self._main_directory
            or self._is_sharing_enabled
            or self._was_cleaned()
            or self.git_took_records
        ):
            directories.remove(self.private_backup)
        return list(dict.fromkeys([self.primary_directory, *directories]))

    @property
    def has_private_records(self) -> bool:
        """Whether private records exist beside shared ones. Nothing shared may be derived from both."""
        return self.portable and self.private_backup is not None and self.private_backup.exists()

    @cached_property
    def writes_fragments(self) -> bool:
        """Whether writes must avoid every file that another branch may change."""
        return bool(
            self.portable and self.checkout and not git_state.is_default_branch(self.checkout, self.branch)
        )

    def _was_cleaned(self) -> bool:
        """Return whether all of `.aictx/` was deleted. Deleting single records leaves the lock file."""
        return self.private_backup is not None and (
            not self._main_directory.list_files(layout.LOCK)
            or bool(self.private_backup.list_files(layout.RESTORE_MARKER))
        )

    @cached_property
    def git_took_records(self) -> bool:
        """Whether local records are missing because a branch that shares its own was checked out.

        If no branch shares records, the user deleted them, and the backup must not restore them.
        """
        if not (
            self.checkout and self.private_backup and self.private_backup.is_ahead_of(self._main_directory)
        ):
            return False
        with suppress(GitError):
            return git_state.has_sharing_branch(self.checkout)
        return False

    @cached_property
    def branch(self) -> str:
        """The working branch, redacted as in stored records so that the two can be compared."""
        return (
            redact(strip_control_characters(git_state.get_working_branch(self.checkout)))
            if self.checkout
            else ""
        )

    @cached_property
    def attribution(self) -> Fields:
        """The fields that name who writes a record."""
        author = git_state.get_user_name(self.root)
        return {"author": author, "author_agent": self._agent, "author_session": self._session_id}

    @cached_property
    def reviews(self) -> ReviewIndex:
        return ReviewIndex(self.load_rows(layout.REVIEWS, Review))

    def load_rows[StructT: msgspec.Struct](self, name: str, struct_type: type[StructT]) -> list[StructT]:
        """Return the rows of the log `name`, including duplicates."""
        return [row for data in self.read_versions(name) for row in self.decode_rows(name, data, struct_type)]

    def decode_rows[StructT: msgspec.Struct](
        self, name: str, data: bytes, struct_type: type[StructT]
    ) -> list[StructT]:
        return json_parsing.parse_rows(data, struct_type, partial(self.damaged_files.add, name))

    def read_archived_parts(self, name: str) -> list[bytes]:
        """Return the rows that aictx archived from the log `name`. Oversized parts are skipped."""
        parent, _, stem = name.removesuffix(".jsonl").rpartition("/")
        parts, remaining_bytes = [], _MAX_ARCHIVED_LOG_BYTES
        for part_name in reversed(self.list_files(f"{layout.ARCHIVE}/{parent}/*.jsonl.gz")):
            if not part_name.startswith(f"{layout.ARCHIVE}/{parent}/{stem}-"):
                continue
            for compressed_data in self.read_versions(part_name):
                max_bytes = max(min(remaining_bytes, layout.MAX_ARCHIVED_PART_BYTES), 0)
                data = json_parsing.decompress_gzip(compressed_data, max_bytes + 1)
                remaining_bytes -= len(data)
                if len(data) > max_bytes:
                    self.damaged_files.add(part_name)
                else:
                    parts.append(data)
        return [self._limit_log(name, b"\n".join(reversed(parts)))] if parts else []

    def load_documents(self, name: str) -> list[Fields]:
        return [fields for data in self.read_versions(name) for fields in json_parsing.parse_documents(data)]

    def read_versions(self, name: str) -> list[bytes]:
        """Return the distinct contents of the file `name` in all directories, within the size limits."""
        versions: list[bytes] = []
        for directory in self.read_directories:
            data = directory.read_with_fragments(name, layout.MAX_FILE_BYTES)
            if len(data) >= layout.MAX_FILE_BYTES:
                self.damaged_files.add(name)
            if name.endswith(".jsonl"):
                data = self._limit_log(name, data)
            if data and data not in versions:
                versions.append(data)
        return versions

    def _limit_log(self, name: str, data: bytes) -> bytes:
        limited_data = json_parsing.limit_log(data)
        if limited_data is not data:
            self.damaged_files.add(name)
        return limited_data

    def list_files(self, *patterns: str) -> list[str]:
        return sorted(
            {name for directory in self.read_directories for name in directory.list_files(*patterns)}
        )

    def list_logs(self) -> list[str]:
        """Return the names of all logs, including those that exist only as fragments."""
        fragmented_logs = (name for directory in self.read_directories for name in directory.fragments)
        return sorted({*self.list_files(*layout.LOGS, layout.REVIEWS), *fragmented_logs})

    @contextmanager
    def write_lock(self, *, timeout_seconds: float = 60) -> Iterator[None]:
        """Hold the lock that all worktrees share. Every write requires it."""
        from backstory.core.locks import file_lock

        policy.check_format_version(
            policy.load_policy(self.root).get("policy_version"), policy.VERSION, layout.POLICY
        )
        lock_path, backup = self._main_directory.get_path(layout.LOCK), self.writable_backup
        if backup and backup.exists() and not lock_path.exists():
            backup.replace(layout.RESTORE_MARKER, b"")  # taking the lock erases the sign of `git clean`
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        with file_lock(lock_path, timeout_seconds=timeout_seconds):
            self.exclude_from_git()
            self._protect_private_records()
            self.clear_cache()  # the previous lock holder may have written
            checkout = self.checkout
            is_backed_up = checkout is not None and signature.is_signature_current(checkout)
            yield
            if checkout and is_backed_up:  # this object has backed up its own writes
                signature.save_signature(checkout, signature.compute_signature(checkout))

    def clear_cache(self) -> None:
        for name in ("read_directories", "reviews"):
            self.__dict__.pop(name, None)
        for directory in self.all_directories:
            directory.clear_cache()

    def _protect_private_records(self) -> None:
        """Put private records where the current sharing mode keeps them out of Git."""
        checkout, main_directory, backup = self.checkout, self._main_directory, self.writable_backup
        if checkout is None:
            return
        if not self._is_sharing_enabled and self.primary_directory is main_directory:
            privacy.add_guard(main_directory)
            if backup and backup.list_files(layout.RESTORE_MARKER):
                for name in backup.list_files(*layout.BACKED_UP):
                    main_directory.copy_missing(backup, name)
                backup.delete(layout.RESTORE_MARKER)
        elif self._is_sharing_enabled and backup and not self.awaits_consent:
            privacy.set_consent(checkout, is_given=True)
            if privacy.has_guard(self.worktree_directory):
                privacy.move_private_files(checkout, self.worktree_directory, backup)

    def exclude_from_git(self) -> None:
        """Ignore `.aictx/` without editing a tracked file. The `.gitignore` block takes precedence."""
        if self.checkout and (self.writable_backup or policy.get_sharing_choice(self.root) is None):
            _EXCLUDE_BLOCK.write_body(
                self.checkout.common_dir / "info" / "exclude", f"/{layout.RECORDS_DIRECTORY}/"
            )

    def append(self, name: str, rows: Sequence[msgspec.Struct | Fields], *, private: bool = False) -> None:
        """Append `rows` to the log `name`. `private` keeps them out of the shared files."""
        data = b"".join(encode_row(sanitize_fields(msgspec.to_builtins(row))) + b"\n" for row in rows)
        if private:
            self.private_directory.append(name, data)
            return
        # aictx's rules neither share nor merge the review log, so its shared rows are always in fragments.
        is_fragment = self.writes_fragments or (self.portable and name == layout.REVIEWS)
        primary_name = self._prepare_fragment(name) if is_fragment else name
        self.primary_directory.append(primary_name, data)
        self._written_files[primary_name] = None
        for directory in self.write_directories[1:]:
            directory.append(name, data)

    def _prepare_fragment(self, log_name: str) -> str:
        """Write the Git rules that share fragments, and return this branch's fragment of `log_name`."""
        for name, content in fragments.GIT_RULE_FILES.items():
            if not self.primary_directory.read(name):
                self.primary_directory.replace(name, content)
                self._written_files[name] = None
        is_detached = self.branch == git_state.DETACHED
        writer_id = generate_id() if is_detached else hash_value([self.attribution["author"], self.branch])
        return fragments.get_fragment_name(log_name, writer_id)

    def is_private_row(self, name: str, row_id: str) -> bool:
        """Return whether the row `row_id` of the log `name` is private although new records are shared."""
        return (
            self.has_private_records
            and row_id.encode() in self.private_directory.read(name)
            and row_id.encode() not in self.primary_directory.read_with_fragments(name)
        )

    def save(
        self, name: str, fields: Fields, *, directory: RecordDirectory | None = None, durable: bool = False
    ) -> None:
        """Write a JSON file. A file that can be derived from a log need not be `durable`."""
        directory = directory or self.primary_directory
        old_data, new_data = directory.read(name), encode_document(sanitize_fields(fields))
        if old_data != new_data:
            if old_data.strip() and any(
                json_parsing.parse_document(side) is None
                for side in json_parsing.split_conflict_sides(old_data)
            ):
                self.quarantine(name, old_data)
            directory.replace(name, new_data, durable=durable)
            if directory is self.primary_directory:
                self._written_files[name] = None

    def quarantine(self, name: str, data: bytes) -> Path:
        """Append damaged text to an ignored file, for manual recovery, and return that file's path."""
        name = f"{layout.QUARANTINE}/{name}.txt"
        self._main_directory.append(name, redact(data.decode(errors="replace")).encode() + b"\n")
        return self._main_directory.get_path(name)

    def list_damaged_paths(self) -> list[str]:
        """Return the files that the reads so far could parse only in part."""
        return [redact(path) for path in layout.to_repository_paths(*sorted(self.damaged_files))]

    def get_paths_to_commit(self) -> list[str]:
        """Return the shared files written through this object."""
        names = [name for name in self._written_files if name not in layout.SNAPSHOTS]
        return layout.to_repository_paths(*names) if self.portable else []

    def to_relative_paths(self, paths: Sequence[str]) -> list[str]:
        """Return `paths` relative to the repository root. A single string is treated as one path."""
        paths = [paths] if isinstance(paths, str) else paths
        if outside_paths := self.find_outside_paths(paths):
            raise BackstoryError(
                f"{outside_paths[0]} is outside {self.root}.", "Pass a path inside the repository."
            )
        relative_paths = (
            self._resolve_path(path).relative_to(self.root).as_posix() for path in paths if path
        )
        return list(dict.fromkeys(relative_paths))

    def find_outside_paths(self, paths: Sequence[str]) -> list[str]:
        return [path for path in paths if not self._resolve_path(path).is_relative_to(self.root)]

    def _resolve_path(self, input_path: str) -> Path:
        """Resolve a relative path against the current directory, then against the repository root."""
        input_path = strip_control_characters(str(input_path))
        path = Path(os.path.abspath(input_path))
        path = path.parent.resolve() / path.name
        if path.is_relative_to(self.root) and (os.path.exists(path) or os.path.isabs(input_path)):
            return path
        return Path(os.path.normpath(self.root / input_path))

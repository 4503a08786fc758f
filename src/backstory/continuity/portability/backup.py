"""Give private records that aictx or version 0.1.0 wrote the guard and the backup that new records get."""

import time
from collections.abc import Iterable, Iterator

from backstory.continuity.portability.compaction import redact_lines
from backstory.continuity.storage import git_state, json_parsing, layout, policy, privacy
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.encoding import encode_document, encode_row, redact_fields
from backstory.continuity.storage.signature import compute_signature, save_signature
from backstory.continuity.storage.store import RecordStore
from backstory.core.git import Checkout, run_git

_MAX_BATCH_BYTES = 64_000  # redacting this much takes at most a tenth of a second


def back_up_records(checkout: Checkout, timeout_seconds: float | None) -> None:
    """Raise `BusyError` if another process is writing.

    After a timeout, the next call continues. Only a call without one copies large rows and documents.
    """
    store = RecordStore(checkout.main_root)
    source, backup = store.worktree_directory, store.writable_backup
    if not (backup and _has_private_records(checkout, source)):
        save_signature(checkout, compute_signature(checkout))
        return
    copier = _BackupCopier(backup, timeout_seconds)
    with store.write_lock(timeout_seconds=0):  # this adds the guard
        signature = compute_signature(checkout)
        for name in source.list_files(*layout.BACKED_UP):
            if not copier.admit_work(0):
                return
            if (data := source.read(name, layout.MAX_FILE_BYTES)) != backup.read(name, layout.MAX_FILE_BYTES):
                copier.copy_file(name, data)
        if copier.is_complete:
            save_signature(checkout, signature)


def _has_private_records(checkout: Checkout, directory: RecordDirectory) -> bool:
    if policy.get_sharing_choice(checkout.main_root) or not directory.list_files(*layout.BACKED_UP):
        return False
    if privacy.has_guard(directory):
        return True
    # A guard would change `git status` unless the records are ignored, and not left over from another branch.
    arguments = "ls-files", "--cached", "--others", "--exclude-standard", "--", layout.RECORDS_DIRECTORY
    return not (run_git(checkout.main_root, *arguments) or git_state.has_sharing_branch(checkout))


class _BackupCopier:
    def __init__(self, backup: RecordDirectory, timeout_seconds: float | None) -> None:
        self._backup = backup
        self._deadline = None if timeout_seconds is None else time.monotonic() + timeout_seconds
        self.is_complete = True

    def admit_work(self, byte_count: int) -> bool:
        """Return whether there is time to redact `byte_count` bytes. If not, the backup is incomplete."""
        if self._deadline and (byte_count > _MAX_BATCH_BYTES or time.monotonic() > self._deadline):
            self.is_complete = False
            return False
        return True

    def copy_file(self, name: str, data: bytes) -> None:
        if name.endswith(".jsonl"):
            self._copy_log(name, data)
        elif name.endswith(".gz"):
            import gzip

            data = json_parsing.decompress_gzip(data, layout.MAX_ARCHIVED_PART_BYTES)
            if self.admit_work(len(data)):
                self._backup.replace(name, gzip.compress(b"\n".join(_redact_log(data))), durable=False)
        elif self.admit_work(len(data)) and (document := json_parsing.parse_document(data)) is not None:
            redacted = redact_fields(document)
            self._backup.replace(
                name, data if redacted == document else encode_document(redacted), durable=False
            )

    def _copy_log(self, name: str, data: bytes) -> None:
        lines = self._backup.read(name).splitlines()
        existing_lines = set(lines)
        batches = _join_batches(line for line in data.splitlines() if line not in existing_lines)
        missing_lines = [
            line
            for batch in batches
            if self.admit_work(len(batch))
            for line in _redact_log(batch)
            if line not in existing_lines
        ]
        if missing_lines:
            self._backup.replace(name, b"\n".join([*lines, *missing_lines, b""]), durable=bool(lines))


def _join_batches(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A batch exceeds `_MAX_BATCH_BYTES` only if it is a single line."""
    batch = b""
    for line in lines:
        if batch and len(batch) + len(line) >= _MAX_BATCH_BYTES:
            yield batch
            batch = b""
        batch += line + b"\n"
    if batch:
        yield batch


def _redact_log(data: bytes) -> list[bytes]:
    """Return a line for each readable row."""
    return [
        line.data if redacted_row is row and not line.error else encode_row(redacted_row)
        for line, row, redacted_row in redact_lines(list(json_parsing.parse_lines(data)))
    ]

"""The store's record of each checkout's paths and remotes, which lets history follow a change of either."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.core.files import PRIVATE_FILE_MODE, write_atomic
from backstory.core.text import strip_control_characters

CHECKOUTS_FILE = "backstory-checkouts.jsonl"

_NANOSECONDS_PER_SECOND = 10**9


class CheckoutFingerprint(Struct, frozen=True):
    """Distinguishes a moved checkout from a new one at the same path, without writing to either."""

    git_directory: str
    inode: int
    created_ns: int  # 0 if unknown

    @classmethod
    def from_git_directory(cls, path: Path) -> CheckoutFingerprint:
        name = strip_control_characters(str(path))
        try:
            stat = os.stat(path / "description")  # written by `git init` and `git clone`, then never again
        except OSError:
            return cls(name, 0, 0)
        return cls(name, stat.st_ino % 2**63, stat.st_mtime_ns)

    def matches(self, earlier: CheckoutFingerprint) -> bool:
        seconds, fraction = divmod(self.created_ns, _NANOSECONDS_PER_SECOND)
        if self.git_directory == earlier.git_directory:  # restoring a backup can drop the fraction
            is_rounded = not fraction and seconds == earlier.created_ns // _NANOSECONDS_PER_SECOND
            return is_rounded or self.created_ns == earlier.created_ns
        if not self.created_ns or self.created_ns != earlier.created_ns:
            return False
        # A move to another file system changes the inode. So does a copy, but its original still exists.
        return self.inode == earlier.inode or bool(fraction and not os.path.exists(earlier.git_directory))


class CheckoutRecord(Struct, frozen=True, omit_defaults=True):
    """One worktree and remote that a checkout was seen with."""

    checkout_key: str  # also the `repository` of its sessions while it has no remote
    fingerprint: CheckoutFingerprint
    worktree: str
    project: str
    repository: str
    owns_earlier_logs: bool = False  # logs from before its creation were shown to concern the same code


class CheckoutRegistry:
    def __init__(self, root: Path | None) -> None:
        """Load the registry of the store at `root`. With None, it is empty and is never saved."""
        self._path = root and root / CHECKOUTS_FILE
        self.records: list[CheckoutRecord] = []
        decoder = msgspec.json.Decoder(CheckoutRecord)
        for line in self._path.read_bytes().splitlines() if self._path and self._path.is_file() else ():
            with suppress(ValueError, RecursionError):  # a blank line, or one truncated by a kill
                self.records.append(decoder.decode(line.removeprefix(b"\xef\xbb\xbf")))

    def get_checkout_key(self, fingerprint: CheckoutFingerprint) -> str:
        latest = {record.checkout_key: record.fingerprint for record in self.records}
        for key, known in latest.items():
            if fingerprint.matches(known):
                return key
        key = f"git:{fingerprint.git_directory}"
        return f"{key}#{fingerprint.created_ns:x}" if key in latest else key

    def find_records(self, repository: str, checkout_key: str = "") -> list[CheckoutRecord]:
        """Return all records of `checkout_key` and of the checkouts whose latest remote is `repository`."""
        latest = {record.checkout_key: record.repository for record in self.records}
        keys = {checkout_key, *(key for key in latest if latest[key] == repository)}
        return [record for record in self.records if record.checkout_key in keys]

    def get_adopting_keys(self) -> list[str]:
        """Return the keys of the checkouts that own the logs from before their creation."""
        return [record.checkout_key for record in self.records if record.owns_earlier_logs]

    def find_templates(self, *unsaved: CheckoutRecord) -> dict[str, list[str]]:
        """Return each former remote whose checkouts now have several different names, with those names."""
        records = [*self.records, *unsaved]
        latest = {record.checkout_key: record.repository for record in records}
        new_names: dict[str, set[str]] = {}
        for record in records:
            if (name := _get_name(latest[record.checkout_key])) != _get_name(record.repository):
                new_names.setdefault(record.repository, set()).add(name)
        return {repository: sorted(names) for repository, names in new_names.items() if len(names) > 1}

    def find_successor(self, repository: str, worktree: str) -> CheckoutRecord | None:
        """If `repository` is a template, return the latest record of its former checkout at `worktree`."""
        keys = {r.checkout_key for r in self.records if (r.repository, r.worktree) == (repository, worktree)}
        latest = next((record for record in reversed(self.records) if record.checkout_key in keys), None)
        return (
            latest
            if latest and latest.repository != repository and repository in self.find_templates()
            else None
        )

    def add_record(self, record: CheckoutRecord) -> None:
        """Requires the writer lock. One append per record is safe among the lock holder's workers."""
        own_records = [known for known in self.records if known.checkout_key == record.checkout_key]
        last = own_records[-1] if record in own_records else None
        if last and (last.repository, last.fingerprint) == (record.repository, record.fingerprint):
            return
        self.records.append(record)
        if self._path:
            with open(
                self._path, "ab", opener=lambda name, flags: os.open(name, flags, PRIVATE_FILE_MODE)
            ) as file:
                file.write(b"\n" + msgspec.json.encode(record))

    def replace_records(self, records: Iterable[CheckoutRecord]) -> None:
        """Requires the writer lock."""
        self.records = list(records)
        if self._path:
            write_atomic(
                self._path, msgspec.json.Encoder().encode_lines(self.records), mode=PRIVATE_FILE_MODE
            )


def _get_name(repository: str) -> str:
    return repository.rpartition("/")[2]

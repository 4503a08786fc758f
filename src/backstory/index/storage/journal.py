"""The write-ahead journal. A write is committed once its journal exists, even if no file is replaced yet."""

from pathlib import Path
from typing import NamedTuple

from backstory.index.formats import json_codec
from backstory.index.formats.errors import WriteConflictError
from backstory.index.formats.hashing import hash_bytes_cached
from backstory.index.formats.paths import (
    BASELINE_FILE,
    CODE_FILE,
    CONFIG_FILE,
    DATABASE_BASELINE_FILE,
    DATABASE_FILE,
    JOURNAL_FILE,
    MANIFEST_FILE,
    META_FILE,
    PENDING_DIRECTORY,
    read_index_file,
)

LEGACY_COPY_FILE = ".aoci/aoci.legacy.txt"

# The manifest activates the other files, so it is published last.
PUBLISH_ORDER = (
    LEGACY_COPY_FILE,
    CONFIG_FILE,
    META_FILE,
    CODE_FILE,
    DATABASE_FILE,
    DATABASE_BASELINE_FILE,
    BASELINE_FILE,
    MANIFEST_FILE,
)

_JOURNAL_VERSION = 1


class JournalStep(NamedTuple):
    """One file's hash before and after. `before` is empty for a new file."""

    name: str
    before: str
    after: str

    @property
    def staged_path(self) -> str:
        return f"{PENDING_DIRECTORY}/{self.name.rpartition('/')[2]}.new"


def encode_journal(steps: list[JournalStep]) -> bytes:
    return json_codec.encode_json(
        {"version": _JOURNAL_VERSION, "files": {name: hashes for name, *hashes in steps}}
    )


def hash_file_state(data: bytes | None) -> str:
    return "" if data is None else hash_bytes_cached(data)


def read_pending_steps(root: Path) -> dict[JournalStep, bytes] | None:
    """Return the unpublished steps of an interrupted write with their data, or None without a journal."""
    data = read_index_file(root, JOURNAL_FILE)
    if data is None:
        return None
    journal = json_codec.decode_object(data, JOURNAL_FILE, WriteConflictError)
    if journal.get("version") != _JOURNAL_VERSION:
        raise WriteConflictError(
            f"{JOURNAL_FILE} was written by another version of Backstory.", "Finish that write with it."
        )
    pending_steps = {}
    for step in (
        JournalStep(name, *journal["files"][name]) for name in PUBLISH_ORDER if name in journal["files"]
    ):
        staged_data = read_index_file(
            root, step.staged_path
        )  # read first: a live writer may be about to move it
        current_hash = hash_file_state(read_index_file(root, step.name))
        if current_hash == step.after:
            continue
        if current_hash != step.before or staged_data is None or hash_file_state(staged_data) != step.after:
            raise WriteConflictError(
                f"A write to the index was interrupted, and {step.name} has been changed since.",
                "Run `backstory repair` to keep the files as they are and discard that write.",
            )
        pending_steps[step] = staged_data
    return pending_steps

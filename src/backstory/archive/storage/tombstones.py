"""Hashes of forgotten content, so that no later read of a log or chunk restores it."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from backstory.archive.model.chunks import FREE_TEXT_FIELDS, Chunk, Sidecar
from backstory.archive.model.messages import FORGOTTEN_TEXT, Message
from backstory.archive.storage.phrase_hashes import PhraseHash, contains_any_phrase
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, read_text, write_atomic

TOMBSTONES_FILE = "backstory-forgotten.jsonl"

_TOMBSTONE_FORMAT = 1


class SessionDeletion(Struct, omit_defaults=True):
    """The content deleted from one session."""

    session: str  # `hash_name` of its agent and id
    whole: bool = False  # the entire session, including later messages
    projects: list[str] = []  # from `hash_name`; with `before`, only their older messages
    before: str = ""  # a UTC time
    marks: str = ""  # from `hash_message`, joined by spaces


class Tombstone(Struct, kw_only=True, omit_defaults=True):
    """One run of `forget`, and one line of the file."""

    format: int = 0
    at: str = ""
    phrase: PhraseHash | None = None
    losses: list[SessionDeletion] = []


class Tombstones:
    def __init__(self, root: Path, tombstones: Iterable[Tombstone] | None = None) -> None:
        """Load the tombstones of the store at `root`, unless `tombstones` is given."""
        self._tombstones, self._deletions = (
            _read_tombstones(root) if tombstones is None else _index_tombstones(list(tombstones))
        )
        self._phrases = [tombstone.phrase for tombstone in self._tombstones if tombstone.phrase]

    @property
    def has_phrases(self) -> bool:
        return bool(self._phrases)

    def erase_forgotten(self, chunk: Chunk) -> Chunk | None:
        """Return `chunk` itself if nothing is forgotten, None if everything is, and otherwise a copy.

        A forgotten message leaves a hidden placeholder, because a cursor counts its chunk's messages.
        """
        if not self._tombstones:
            return chunk
        meta = chunk.meta
        if self.is_session_forgotten(meta.agent, meta.session_id, "" if meta.forked else meta.parent_id):
            return None
        deletions = self._deletions.get(hash_name(meta.agent, meta.session_id), [])
        cutoff_time = max((_get_cutoff_time(deletion, meta) for deletion in deletions), default="")
        message_hashes = {message_hash for deletion in deletions for message_hash in deletion.marks.split()}
        messages = [
            _to_placeholder(message)
            if message.time[:19] < cutoff_time
            or (message_hashes and hash_message(message) in message_hashes)
            or self._message_contains_phrase(message)
            else message
            for message in chunk.messages
        ]
        cleared_fields = {name: "" for name in FREE_TEXT_FIELDS if self.contains_phrase(getattr(meta, name))}
        if messages == chunk.messages and not cleared_fields:
            return chunk
        if all(map(is_placeholder, messages)):
            return None
        return structs.replace(chunk, meta=structs.replace(meta, **cleared_fields), messages=messages)

    def is_session_forgotten(self, agent: str, session_id: str, parent_id: str = "") -> bool:
        """Whether the entire session is forgotten, so that its log need not be read."""
        session_ids = filter(None, (session_id, parent_id)) if self._tombstones else ()
        return any(
            deletion.whole
            for candidate_id in session_ids
            for deletion in self._deletions.get(hash_name(agent, candidate_id), [])
        )

    def is_forgotten_copy(self, meta: Sidecar, message: Message) -> bool:
        """Whether a fork copied `message` from the forgotten content of another session."""
        if not (self._tombstones and message.key and (meta.forked or meta.first_key)):
            return False
        session_hash, message_hashes = hash_name(meta.agent, meta.session_id), [hash_message(message)]
        if message.subtype == "approved":  # format 1 stored an approved plan as a prompt
            message_hashes.append(hash_message(structs.replace(message, role="user")))
        return any(
            message_hash in deletion.marks and deletion.session != session_hash
            for tombstone in self._tombstones
            for deletion in tombstone.losses
            for message_hash in message_hashes
        )

    def contains_phrase(self, text: str) -> bool:
        """Whether `text` contains a forgotten phrase."""
        return bool(self._phrases and text) and contains_any_phrase(text, self._phrases)

    def _message_contains_phrase(self, message: Message) -> bool:
        if not self._phrases:
            return False
        # A phrase of several lines is interrupted by a hunk's line prefixes, and by its other side's lines.
        sides = [
            "\n".join(line[1:] for line in edit.diff.split("\n") if not line.startswith(other_side))
            for edit in message.edits
            for other_side in "+-"
        ]
        return any(map(self.contains_phrase, [*message.get_texts(), *sides]))


def hash_name(*parts: str) -> str:
    return blake2b("\0".join(parts).lower().encode(errors="replace"), digest_size=8).hexdigest()


def hash_message(message: Message) -> str:
    """Return a hash that is the same for every copy of a message, however it was redacted or truncated."""
    return hash_name(message.key or message.time[:19], message.role, message.call)


def is_placeholder(message: Message) -> bool:
    return message.text == FORGOTTEN_TEXT


def _to_placeholder(message: Message) -> Message:
    return Message(message.role, FORGOTTEN_TEXT, message.time, message.key, message.call, hidden=True)


def _get_cutoff_time(deletion: SessionDeletion, meta: Sidecar) -> str:
    """Return the time before which the messages of a chunk with `meta` are forgotten."""
    if not deletion.projects:
        return deletion.before
    return (deletion.before or "9999") if hash_name(meta.project) in deletion.projects else ""


def get_purge_marker_path(root: Path) -> Path:
    """The marker exists while files may contain forgotten text, and so after `forget` was killed."""
    return root / "locks" / "backstory-forgetting"


def add_tombstone(root: Path, tombstone: Tombstone) -> None:
    """Append `tombstone` to the store's file. Requires the writer lock."""
    tombstones = [*_read_tombstones(root)[0], structs.replace(tombstone, format=_TOMBSTONE_FORMAT)]
    write_atomic(get_purge_marker_path(root), b"", mode=PRIVATE_FILE_MODE)
    write_atomic(
        root / TOMBSTONES_FILE, msgspec.json.Encoder().encode_lines(tombstones), mode=PRIVATE_FILE_MODE
    )


_TombstoneIndex = tuple[list[Tombstone], dict[str, list[SessionDeletion]]]


def _index_tombstones(tombstones: list[Tombstone]) -> _TombstoneIndex:
    by_session: dict[str, list[SessionDeletion]] = {}
    for deletion in (deletion for tombstone in tombstones for deletion in tombstone.losses):
        by_session.setdefault(deletion.session, []).append(deletion)
    return tombstones, by_session


def _read_tombstones(root: Path) -> _TombstoneIndex:
    path = root / TOMBSTONES_FILE
    try:
        stat = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return [], {}
    return _parse_tombstone_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns))


class _TombstoneVersion(Struct):
    format: int


@lru_cache(maxsize=1)
def _parse_tombstone_file(path: Path, _stat_signature: object) -> _TombstoneIndex:
    tombstones = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip() and msgspec.json.decode(line, type=_TombstoneVersion).format > _TOMBSTONE_FORMAT:
                raise BackstoryError(f"{path} was written by a newer Backstory.", "Upgrade Backstory.")
            tombstones += [msgspec.json.decode(line, type=Tombstone)] if line.strip() else []
        except (ValueError, RecursionError) as error:  # skipping the line would restore its text
            fix = "Restore it from a backup, or delete the line and run that `backstory forget` again."
            raise BackstoryError(f"{path}, line {line_number}, is damaged: {error}.", fix) from None
    return _index_tombstones(tombstones)

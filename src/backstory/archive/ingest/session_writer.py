"""Writes one session's chunks. A stored prompt or answer is never overwritten."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.indexing.documents import IndexDocument, build_index_document
from backstory.archive.ingest.archived_turns import ConversationIndex, find_superseded_messages
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.model.chunks import Chunk, compute_stable_id
from backstory.archive.model.repository_identity import RepositoryIdentity
from backstory.archive.storage.chunk_codec import encode_chunk
from backstory.archive.storage.chunk_files import load_chunk, remove_chunk_files, write_chunk_files
from backstory.archive.storage.excluded_projects import ExcludedProjects
from backstory.archive.storage.message_redaction import redact_chunk
from backstory.archive.storage.tombstones import is_placeholder
from backstory.core.session_redaction import SessionRedactor


class StoredSessionState(Struct):
    """The stored data that concerns one session."""

    paths: list[tuple[int, str]] = []  # the number and path of each of its chunks
    identities: dict[str, RepositoryIdentity] = {}  # by directory, as first resolved
    related_chunk_paths: list[str] = []  # of the sessions whose history it may have copied


class SessionWriter:
    """Chunks that replace stored ones stay in memory until they cover them: a partial read hides nothing."""

    def __init__(self, context: JobContext, stored_state: StoredSessionState) -> None:
        self._root, self._related_chunk_paths = context.root, stored_state.related_chunk_paths
        self.tombstones = context.tombstones
        self._excluded_projects = ExcludedProjects(context.root, context.settings.exclude)
        self._numbers = {path: number for number, path in stored_state.paths}  # without `old_chunks`
        self.old_chunks: list[Chunk] = []
        self._pending_chunks: list[Chunk] = []
        self.has_rewind = False
        self.written: list[IndexDocument] = []
        self._removed_paths: list[str] = []

    @property
    def last_number(self) -> int:
        return max(self._numbers.values(), default=0)

    @property
    def has_pending_chunks(self) -> bool:
        return bool(self._pending_chunks)

    @cached_property
    def copied_key_owners(self) -> dict[str, str]:
        """The id of the related session that stores each message key, or "" if all of them rewound it."""
        owners: dict[str, str] = {}
        for chunk in self._load_chunks(self._related_chunk_paths):
            for message in chunk.messages:
                if message.hidden and not is_placeholder(message):
                    owners.setdefault(message.key, "")
                else:
                    owners[message.key] = chunk.meta.session_id
        return owners

    def load_chunk(self, path: str) -> Chunk | None:
        try:
            return self.tombstones.erase_forgotten(load_chunk(self._root, path))
        except FileNotFoundError:
            return None

    def replace_from(self, number: int) -> None:
        """Declare that the chunks to come replace those stored with `number` or a higher one."""
        self.keep_old_chunks()
        paths = sorted(
            (path for path in self._numbers if self._numbers[path] >= number), key=self._get_number
        )
        chunks = self._load_chunks(paths)
        self.old_chunks = [
            chunk for chunk in chunks if not self._excluded_projects.contains_chunk(chunk.meta)
        ]
        for chunk in self.old_chunks:
            del self._numbers[chunk.path]

    def keep_old_chunks(self) -> None:
        """Undo `replace_from`."""
        self._numbers |= {chunk.path: chunk.meta.number for chunk in self.old_chunks}
        self.old_chunks, self._pending_chunks = [], []

    def put_chunk(self, chunk: Chunk) -> None:
        if self._excluded_projects.contains_chunk(chunk.meta):
            return
        if remaining := self.tombstones.erase_forgotten(chunk):
            self._pending_chunks.append(remaining)
            old_times = (message.time for old_chunk in self.old_chunks for message in old_chunk.messages)
            if chunk.messages[-1].time > max(old_times, default=""):
                self.flush_chunks()

    def flush_chunks(self) -> None:
        """Write the pending chunks and remove the old ones."""
        old_chunks = {chunk.path.lower(): chunk for chunk in self.old_chunks}
        if old_chunks:
            self._write_superseded_chunks()
        for chunk in self._pending_chunks:
            old_chunk = old_chunks.pop(chunk.path.lower(), None)
            # On a case-insensitive file system, both paths are one file.
            chunk.path = old_chunk.path if old_chunk else chunk.path
            if not (old_chunk and old_chunk.is_intact and encode_chunk(old_chunk) == encode_chunk(chunk)):
                self._write_chunk(chunk)
            self._numbers[chunk.path] = chunk.meta.number
        for old_chunk in old_chunks.values():
            remove_chunk_files(self._root, old_chunk.path)
            self._removed_paths.append(old_chunk.path)
        self.old_chunks, self._pending_chunks = [], []

    def hide_from(self, key: str, open_chunk: Chunk | None) -> None:
        """Hide the first message with `key` and all later messages."""
        unwritten = [*filter(None, [open_chunk]), *reversed(self._pending_chunks)]
        stored_paths = sorted(self._numbers, key=self._get_number, reverse=True)
        stored = self._load_chunks(path for path in stored_paths if not open_chunk or path != open_chunk.path)
        start_indexes: list[tuple[Chunk, int]] = []
        for chunk in chain(unwritten, stored):
            keys = [message.key for message in chunk.messages]
            start_indexes.append((chunk, keys.index(key) if key in keys else 0))
            if key in keys:
                break
        else:
            if key not in self.copied_key_owners:
                return
        for position, (chunk, start_index) in enumerate(start_indexes):
            self.has_rewind = True
            for message in chunk.messages[start_index:]:
                message.hidden = True
            if position >= len(unwritten):
                self._write_chunk(chunk)

    def redact_stored_chunks(self, redactor: SessionRedactor) -> None:
        for chunk in self._load_chunks(list(self._numbers)):
            if chunk.is_intact and (redacted := redact_chunk(redactor, chunk)) != chunk:
                self._write_chunk(redacted)

    def take_changes(self) -> tuple[list[IndexDocument], list[str]]:
        """Return the chunks written and the paths removed since the last call."""
        changes = self.written, self._removed_paths
        self.written, self._removed_paths = [], []
        return changes

    def _write_superseded_chunks(self) -> None:
        """Keep the turns that a rewritten log lacks as hidden messages, in a file beside their chunk."""
        new_messages = [message for chunk in self._pending_chunks for message in chunk.messages]
        index, new_texts = ConversationIndex(new_messages), {(m.role, m.time, m.text) for m in new_messages}
        for chunk in self.old_chunks:
            superseded = find_superseded_messages(chunk, index)
            lost_texts = [m.text for m in superseded if not (m.key and self.copied_key_owners.get(m.key))]
            if lost_texts:
                path = f"{chunk.path.removesuffix('.md')}-c{compute_stable_id(*lost_texts) & 0xFFFFFF:06x}.md"
                lost = [m for m in chunk.messages if (m.role, m.time, m.text) not in new_texts]
                hidden = [replace(message, hidden=True) for message in lost]
                self._write_chunk(Chunk(path, replace(chunk.meta, is_superseded=True, usage=()), hidden))
                self.has_rewind = True

    def _get_number(self, path: str) -> int:
        return self._numbers[path]

    def _load_chunks(self, paths: Iterable[str]) -> Iterable[Chunk]:
        return filter(None, map(self.load_chunk, paths))

    def _write_chunk(self, chunk: Chunk) -> None:
        write_chunk_files(self._root, chunk.path, *encode_chunk(chunk))
        self.written.append(build_index_document(self._root, chunk))

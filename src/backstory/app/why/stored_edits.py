"""Load the edits that sessions made to given files, and match lines against them."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING
from zlib import crc32

from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.messages import FileEdit, Message

if TYPE_CHECKING:
    from backstory.app.scoped_archive import ScopedArchive
    from backstory.archive.model.results import Session
    from backstory.archive.model.summaries import ChunkSummary
    from backstory.archive.search.views import ArchiveView

MIN_LINE_CHARS = 4  # after `normalize_line`; shorter lines occur everywhere
_MIN_REFLOWED_CHARS = 16
_MIN_FRAGMENT_CHARS = 8
_MAX_FILTERED_PATHS = 30
_MAX_CHUNKS = 400
_FORMATTING = str.maketrans("'", '"', " \t\r\f\v,;\ufeff")


@lru_cache(maxsize=20_000)  # a line is compared with many edits
def normalize_line(line: str) -> str:
    """Remove what formatters change: whitespace, separators and the style of quotes."""
    return line.translate(_FORMATTING)


class StoredEdit:
    def __init__(
        self, session: Session, position: int, timestamp: str, edit: FileEdit, command: str = ""
    ) -> None:
        """`command` is the shell command that made an edit whose diff is unknown."""
        self._command = command
        self.session, self.position, self.timestamp, self.edit = session, position, timestamp, edit

    @cached_property
    def removed_lines(self) -> set[str]:
        return set(self._get_lines("-"))

    def adds_line(self, line: str) -> bool:
        """Return whether the edit wrote `line`, even if a formatter has since split or joined it."""
        normalized = normalize_line(line)
        if normalized in self._added_lines:
            return normalized not in self.removed_lines  # otherwise it was only moved or indented
        if self.edit.omitted_line_hashes and crc32(line.strip().encode()) in self.edit.omitted_line_hashes:
            return True
        if any(fragment in normalized for fragment in self._added_fragments):
            return True
        added_text, removed_text = self._joined_texts
        return (
            len(normalized) >= _MIN_REFLOWED_CHARS
            and normalized in added_text
            and normalized not in removed_text
        )

    def moves_line(self, line: str) -> bool:
        normalized = normalize_line(line)
        return normalized in self._added_lines and normalized in self.removed_lines

    @cached_property
    def _added_lines(self) -> set[str]:
        return set(self._get_lines("+"))

    @cached_property
    def _added_fragments(self) -> list[str]:
        """Without line numbers, a replacement within one line is logged without the rest of that line."""
        if not re.fullmatch(r"@@\n-.*\n\+.*\n", self.edit.diff):
            return []
        [added], [removed] = self._get_lines("+"), self._get_lines("-")
        return [added] if len(added) >= _MIN_FRAGMENT_CHARS and added not in removed else []

    @cached_property
    def _joined_texts(self) -> tuple[str, str]:
        added_text = "".join(self._get_lines("+")) or normalize_line(self._command.replace("\n", ""))
        return added_text, "".join(self._get_lines("-"))

    def _get_lines(self, sign: str) -> list[str]:
        return [normalize_line(line[1:]) for line in self.edit.diff.split("\n") if line.startswith(sign)]


class EditFinder:
    """Caches the edits of each chunk, since the lines of one file lead to the same chunks many times."""

    def __init__(self, archive: ScopedArchive, max_chunks: int = _MAX_CHUNKS) -> None:
        self.archive, self._max_chunks = archive, max_chunks
        self._edits_by_chunk: dict[str, list[StoredEdit]] = {}
        self._listings: dict[tuple[str, ...], ChunkListing] = {}  # by file filter

    def find_edits(
        self, paths: Collection[str], since: datetime | None = None, until: datetime | None = None
    ) -> list[StoredEdit]:
        """Return the edits of files with the same name as one of `paths`, the oldest first."""
        names = {get_file_name(path) for path in paths}
        period = Period(since, until)

        def has_name(stored_paths: list[str]) -> bool:
            return not names.isdisjoint(map(get_file_name, stored_paths))

        def read(view: ArchiveView) -> list[StoredEdit]:
            edits: list[StoredEdit] = []
            if file_filter not in self._listings:
                self._listings[file_filter] = ChunkListing(view)
            chunks = self._listings[file_filter].iter_chunks(period, has_name)
            for _, (session, chunk, start) in zip(range(self._max_chunks), chunks, strict=False):
                if chunk.path not in self._edits_by_chunk:
                    messages = load_messages(view, chunk.path)
                    commands = {
                        message.call: message.text for message in messages if message.role == "command"
                    }
                    self._edits_by_chunk[chunk.path] = [
                        StoredEdit(session, position, message.time, edit, commands.get(message.call, ""))
                        for position, message in enumerate(messages, start)
                        if message.role == "edit"
                        for edit in message.edits or map(FileEdit, message.files)
                    ]
                edits += self._edits_by_chunk[chunk.path]
            return [
                edit
                for edit in edits
                if get_file_name(edit.edit.path) in names and period.contains(edit.timestamp)
            ]

        file_filter = tuple(sorted(names)) if len(names) <= _MAX_FILTERED_PATHS else ()
        # Only the listing depends on the filter, and resolving it is most of the cost of a view.
        view_filter = () if file_filter in self._listings else file_filter
        edits = self.archive.query(read, file=view_filter, include_automated=True) or []
        return sorted(edits, key=lambda edit: (edit.timestamp, edit.position))

    def is_same_file(self, stored_path: str, path: str) -> bool:
        """A stored path of the same name that no longer exists is a former location or another worktree."""
        if stored_path == path:
            return True
        is_namesake = get_file_name(stored_path) == get_file_name(path)
        return is_namesake and not os.path.lexists(self.archive.repository_root / stored_path)


class Period:
    """Compares as text, since stored timestamps are UTC in one format."""

    def __init__(self, since: datetime | None, until: datetime | None) -> None:
        self._since = f"{since:%Y-%m-%dT%H:%M:%S}" if since else ""
        self._until = f"{until:%Y-%m-%dT%H:%M:%S}" if until else "9"

    def overlaps(self, first: str, last: str) -> bool:
        return self._since <= last[:19] and first[:19] <= self._until

    def contains(self, timestamp: str) -> bool:
        return self.overlaps(timestamp, timestamp)


class ChunkListing:
    """The sessions of a view, whose chunk summaries are read once, on first use."""

    def __init__(self, view: ArchiveView) -> None:
        self._view, self.sessions = view, view.list_sessions(None)
        self._chunks_by_session: dict[tuple[str, str], list[tuple[ChunkSummary, int]]] = {}

    def iter_chunks(
        self, period: Period, accepts_edited_files: Callable[[list[str]], bool]
    ) -> Iterator[tuple[Session, ChunkSummary, int]]:
        """Yield each matching chunk with its session and its first position, the newest first."""
        for session in self.sessions:
            if period.overlaps(session.started_at, session.updated_at) and accepts_edited_files(
                session.files_edited
            ):
                for chunk, start in self._get_chunks(session):
                    if period.overlaps(chunk.first_at, chunk.last_at) and accepts_edited_files(
                        chunk.meta.files_edited
                    ):
                        yield session, chunk, start

    def _get_chunks(self, session: Session) -> list[tuple[ChunkSummary, int]]:
        key = session.agent, session.name
        if key not in self._chunks_by_session:
            chunks = self._chunks_by_session[key] = []
            summary, start = self._view.get_summary_for(session), session.messages
            for chunk_ref in reversed(summary.chunks if summary else []):
                start -= chunk_ref.message_count
                if chunk := self._view.get_chunk_summary(compute_stable_id(chunk_ref.path)):
                    chunks.append((chunk, start))
        return self._chunks_by_session[key]


def load_messages(view: ArchiveView, chunk_path: str) -> list[Message]:
    chunk = view.load_chunk(chunk_path)
    return chunk.get_visible_messages() if chunk else []


def get_file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]

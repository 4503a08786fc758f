"""Read access to the archive: sessions and transcripts, after filters and ignore rules."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from backstory.agents import AGENTS
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.engine import Candidate, PassageFilter, SearchEngine
from backstory.archive.model.chunks import Chunk, compute_stable_id, get_absolute_path
from backstory.archive.model.filters import (
    AUTOMATED_TAG,
    Filters,
    build_chunk_filter_tags,
    build_filter_tags,
    build_passage_tags,
    check_choice,
    parse_time_range,
)
from backstory.archive.model.messages import Message
from backstory.archive.model.passages import Passage, split_passages
from backstory.archive.model.results import Session, Transcript
from backstory.archive.model.summaries import ChunkSummary, SessionSummary, summarize_session
from backstory.archive.storage.chunk_files import load_chunk, stat_chunk
from backstory.archive.storage.ignore_rules import IgnoreRules
from backstory.archive.storage.legacy_discovery import is_legacy_path
from backstory.archive.storage.tombstones import Tombstones
from backstory.core.errors import BackstoryError

if TYPE_CHECKING:
    from backstory.archive.indexing.tantivy_engine import SearchIndex, SearchSnapshot

_NO_KEY = -1  # Matches no session or chunk
_MAX_FILTERED_CHUNKS = 60_000  # The newest are used. OpenSearch accepts 65,536 terms in a query
_MAX_PARTIAL_TAGS = 4
_MAX_PARTIAL_TAG_CHARS = 80  # Bounds the size of the automaton
_MAX_CACHED_CHUNKS = 256  # About 25 MB
_MAX_CACHED_SUMMARIES = 256


class NotFoundError(BackstoryError):
    pass


class ArchiveReader:
    def __init__(self, root: Path, generation: Path) -> None:
        self.root, self.generation = root, generation
        self.catalog = Catalog(generation / "catalog.db")

    @cached_property
    def index(self) -> SearchIndex:
        """Opened on first use: a brief or a transcript needs only the catalog."""
        from backstory.archive.indexing.tantivy_engine import SearchIndex

        return SearchIndex(self.generation / "index")

    def open_view(self, filters: Filters, *, is_scoped: bool = False) -> LocalView:
        return LocalView(self, filters, is_scoped=is_scoped)


class ArchiveView(ABC):
    """The part of the local or team archive that one request may read."""

    engine: SearchEngine
    scope: PassageFilter
    filters: Filters
    _chunk_sessions: Mapping[int, int] = {}

    def _build_scope(self, excluded_chunks: Sequence[int] = ()) -> PassageFilter:
        """Translate `filters`. `file`, `branch` and `frame_kind` are resolved to the matching chunks."""
        filters = self.filters
        since, until = parse_time_range(filters)
        self._check_agents()
        scope = PassageFilter(
            tags=tuple(build_filter_tags(filters)),
            sessions=(self.find_session_keys(filters.session_id) or [_NO_KEY]) if filters.session_id else (),
            excluded_tags=() if filters.include_automated or filters.session_id else [AUTOMATED_TAG],
            excluded_chunks=tuple(excluded_chunks),
        )
        chunks: set[int] | None = None
        for tags in build_chunk_filter_tags(filters):
            matches = self._find_tagged_chunks(scope, tags)
            chunks = set(matches) if chunks is None else chunks & set(matches)
            self._chunk_sessions = {**self._chunk_sessions, **matches}
        chunk_keys = () if chunks is None else sorted(chunks) or [_NO_KEY]
        return structs.replace(scope, since=since, until=until, chunks=chunk_keys)

    def _check_agents(self) -> None:
        """Chunks that aicx stored can belong to agents that have no reader."""
        for agent in self.filters.agent:
            if agent not in AGENTS and not self.engine.count_matches(
                None, PassageFilter([[f"agent={agent}"]])
            ):
                check_choice("agent", agent, AGENTS)

    def _find_tagged_chunks(self, scope: PassageFilter, tags: list[str]) -> dict[int, int]:
        """Map chunk keys to session keys. `tags` match partially only if none matches exactly."""
        exact_scope = structs.replace(scope, tags=[*scope.tags, tags])
        candidates = self.engine.search_by_time([], exact_scope, _MAX_FILTERED_CHUNKS, newest=True)
        partial_tags = [tag for tag in tags[:_MAX_PARTIAL_TAGS] if len(tag) <= _MAX_PARTIAL_TAG_CHARS]
        if not candidates and partial_tags:
            partial_scope = structs.replace(scope, partial_tags=partial_tags)
            candidates = self.engine.search_by_time([], partial_scope, _MAX_FILTERED_CHUNKS, newest=True)
        return {candidate.chunk: candidate.session for candidate in candidates}

    def matches_chunk(self, chunk: ChunkSummary) -> bool:
        """Return whether `chunk` satisfies the filters other than time."""
        tags = set(build_passage_tags(chunk.path, chunk.meta))
        is_selected = not self.scope.chunks or chunk.id in self.scope.chunks
        return is_selected and not any(map(tags.isdisjoint, self.scope.tags))

    def is_listed(self, session: Session) -> bool:
        """A session can be marked as automated after its first chunks were indexed."""
        return not (session.automated and self.scope.excluded_tags)

    def get_session_scope(self) -> PassageFilter:
        """Return `scope` extended from the matching chunks to their whole sessions."""
        sessions = {self._chunk_sessions.get(chunk, _NO_KEY) for chunk in self.scope.chunks}
        return structs.replace(self.scope, chunks=(), sessions=sorted(sessions) or self.scope.sessions)

    @abstractmethod
    def get_session_summary(self, session: int) -> SessionSummary | None: ...

    @abstractmethod
    def get_summary_for(self, session: Session) -> SessionSummary | None: ...

    @abstractmethod
    def get_chunk_summary(self, chunk: int) -> ChunkSummary | None:
        """Return None if the chunk is deleted or not allowed."""

    @abstractmethod
    def load_chunk(self, path: str) -> Chunk | None: ...

    @abstractmethod
    def get_display_path(self, path: str) -> str:
        """Return the chunk path as it is shown to the user."""

    @abstractmethod
    def get_passage_counts(self, sessions: Sequence[int]) -> dict[int, int]: ...

    @abstractmethod
    def list_sessions(self, limit: int | None) -> list[Session]:
        """Return sessions, the most recently active first."""

    @abstractmethod
    def find_session_keys(self, name: str) -> list[int]:
        """Return the session whose id is `name`, else all sessions whose id starts with it."""

    def prefetch(self, candidates: Sequence[Candidate], *, text: bool) -> None:  # noqa: B027
        """Load the sessions of `candidates` in one batch, and their messages if `text` is true."""

    def load_chunks(self, paths: Sequence[str]) -> Iterable[Chunk | None]:
        return map(self.load_chunk, paths)

    def load_passages(self, path: str) -> Sequence[Passage]:
        """The result may be shared between requests, so it must not be modified."""
        return _split_chunk(self.load_chunk(path))

    def find_session(self, name: str) -> SessionSummary:
        matches = [
            summary
            for session in self.find_session_keys(name)[:50]
            if name and (summary := self.get_session_summary(session))
        ]
        matches = [
            match for match in matches if match.session.agent in (self.filters.agent or [match.session.agent])
        ]
        if not matches:
            raise NotFoundError(
                f"No session has an id that starts with {name!r}.", "See `backstory sessions list`."
            )
        if len(matches) > 1:
            names = ", ".join(f"{match.session.name} ({match.session.agent})" for match in matches[:5])
            raise BackstoryError(
                f"Several sessions match {name!r}: {names}.", "Give more of the id, or the agent."
            )
        return matches[0]

    def read_transcript(self, name: str, start: int, limit: int | None) -> Transcript:
        """Read only the chunks that contain the requested messages."""
        summary = self.find_session(name)
        start = max(0, start + summary.session.messages if start < 0 else start)
        stop = summary.session.messages if limit is None else start + limit
        positions, position = {}, 0
        for part in summary.chunks:
            if position < stop and position + part.message_count > start:
                positions[part.path] = position
            position += part.message_count
        messages: list[Message] = []
        for chunk, position in zip(self.load_chunks(list(positions)), positions.values(), strict=True):
            messages += (
                chunk.get_visible_messages()[max(0, start - position) : stop - position] if chunk else []
            )
        return Transcript(summary.session, messages, start)

    def read_rewound(self, name: str) -> Transcript:
        """Return the rewound messages, which exist only in the local archive."""
        return Transcript(self.find_session(name).session, [])


class LocalView(ArchiveView):
    def __init__(self, reader: ArchiveReader, filters: Filters, *, is_scoped: bool) -> None:
        self._is_scoped = is_scoped
        self.root, self._catalog, self.filters = reader.root, reader.catalog, filters
        self._reader = reader
        self._load_chunk_summary = lru_cache(_MAX_CACHED_SUMMARIES)(reader.catalog.get_chunk_summary)
        self._ignore = IgnoreRules(self.root)
        self._repositories = set(filters.repository)
        # A sync applies changed ignore rules to the index. Until then, they are applied here.
        has_new_rules = self._ignore.text != self._catalog.get_metadata().get("ignore", "")
        paths = [row.path for row in self._catalog.get_chunk_rows()] if has_new_rules else []
        self.scope = self._build_scope(
            [compute_stable_id(path) for path in paths if self._ignore.is_ignored(path)]
        )

    @cached_property
    def engine(self) -> SearchSnapshot:  # type: ignore[override]
        return self._reader.index.get_snapshot()

    @property
    def catalog(self) -> Catalog:
        """The unfiltered catalog, which a scoped view does not expose."""
        if self._is_scoped:
            raise TypeError("a scoped view has no access to the catalog")
        return self._catalog

    def list_chunk_paths(self) -> list[str]:
        """Return every stored path. Use `get_chunk_summary` to check that one is allowed."""
        return [row.path for row in self._catalog.get_chunk_rows()]

    def get_chunk_versions(self) -> dict[int, int]:
        from backstory.archive.indexing.vector_file import get_chunk_versions

        return get_chunk_versions(self._catalog)

    @cached_property
    def _tombstones(self) -> Tombstones:
        return Tombstones(self.root)

    def is_allowed(self, path: str, repository: str) -> bool:
        return not self._ignore.is_ignored(path) and (
            not self._repositories or repository in self._repositories
        )

    def get_session_summary(self, session: int) -> SessionSummary | None:
        """Summarize the allowed chunks only: a session can move from one repository to another."""
        summary = self._catalog.get_session_summary(session)
        within = summary and (not self._repositories or self._repositories.issuperset(summary.repositories))
        if summary is None or (within and not self.scope.excluded_chunks):
            return summary
        return summarize_session(
            [
                o
                for o in self._catalog.get_chunk_summaries(session)
                if self.is_allowed(o.path, o.meta.repository)
            ]
        )

    def get_summary_for(self, session: Session) -> SessionSummary | None:
        return self.get_session_summary(compute_stable_id(session.agent, session.session_id))

    def get_chunk_summary(self, chunk: int) -> ChunkSummary | None:
        chunk_summary = self._load_chunk_summary(chunk)
        return (
            chunk_summary
            if chunk_summary and self.is_allowed(chunk_summary.path, chunk_summary.meta.repository)
            else None
        )

    def get_display_path(self, path: str) -> str:
        return get_absolute_path(self.root, path)

    def get_passage_counts(self, sessions: Sequence[int]) -> dict[int, int]:
        return self._catalog.get_passage_counts(sessions)

    def load_chunk(self, path: str) -> Chunk | None:
        with suppress(FileNotFoundError):  # removed since it was indexed
            if self.get_chunk_summary(compute_stable_id(path)):
                return self._tombstones.erase_forgotten(load_chunk(self.root, path))
        return None

    def load_passages(self, path: str) -> Sequence[Passage]:
        if is_legacy_path(path):  # Its content also depends on the tombstones
            return super().load_passages(path)
        with suppress(FileNotFoundError):
            if self.get_chunk_summary(compute_stable_id(path)):
                chunk, passages = _load_split_chunk(self.root, path, stat_chunk(self.root, path))
                remaining_chunk = self._tombstones.erase_forgotten(chunk)
                return passages if remaining_chunk is chunk else _split_chunk(remaining_chunk)
        return []

    def list_sessions(self, limit: int | None) -> list[Session]:
        matching_keys = self._find_matching_sessions()
        keys = (
            key
            for key in self._catalog.get_newest_session_keys(-1)
            if matching_keys is None or key in matching_keys
        )
        sessions = (summary.session for summary in map(self.get_session_summary, keys) if summary)
        return list(islice(filter(self.is_listed, sessions), limit))

    def _find_matching_sessions(self) -> Container[int] | None:
        """Return None if the filters match every session. `is_listed` applies the excluded tags."""
        scope, repositories = structs.replace(self.scope, excluded_tags=()), self.filters.repository
        if scope == PassageFilter():
            return None
        if scope == PassageFilter(tuple(build_filter_tags(Filters(repository=repositories)))):
            return self._catalog.find_repository_sessions(repositories)
        return self.engine.count_by_session(None, self.scope)

    def list_children(self, session_id: str) -> list[Session]:
        """A session's sub-agents and forks."""
        return [
            summary.session
            for summary in map(self.get_session_summary, self._catalog.get_child_keys(session_id))
            if summary
        ]

    def find_session_keys(self, name: str) -> list[int]:
        matches = self._catalog.find_sessions_by_prefix(name)
        return [session for session, session_id in matches if session_id == name] or [
            session for session, _ in matches
        ]

    def read_rewound(self, name: str) -> Transcript:
        session = self.find_session(name).session
        chunk_summaries = self._catalog.get_chunk_summaries(
            compute_stable_id(session.agent, session.session_id)
        )
        allowed = [
            chunk_summary
            for chunk_summary in chunk_summaries
            if self.is_allowed(chunk_summary.path, chunk_summary.meta.repository)
        ]
        chunks = [
            self.load_chunk(chunk_summary.path)
            for chunk_summary in sorted(allowed, key=lambda o: (o.meta.number, o.path))
        ]
        return Transcript(session, [m for chunk in chunks if chunk for m in chunk.messages if m.hidden])


@lru_cache(_MAX_CACHED_CHUNKS)
def _load_split_chunk(root: Path, path: str, _stat_signature: object) -> tuple[Chunk, list[Passage]]:
    """A refined query, as on each keystroke, mostly matches the same chunks again."""
    chunk = load_chunk(root, path)
    return chunk, _split_chunk(chunk)


def _split_chunk(chunk: Chunk | None) -> list[Passage]:
    return split_passages(chunk.get_visible_messages(), chunk.meta.title) if chunk else []

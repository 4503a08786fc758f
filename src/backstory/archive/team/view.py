"""A view of the team's history for one request. It fetches in batches and caches the results."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from backstory.archive.indexing.engine import Candidate, PassageFilter
from backstory.archive.model.chunks import Chunk, compute_stable_id
from backstory.archive.model.filters import Filters, build_filter_tags
from backstory.archive.model.messages import Message
from backstory.archive.model.results import ChunkText, Session
from backstory.archive.model.summaries import ChunkSummary, SessionSummary, summarize_session
from backstory.archive.search.chunk_lookup import build_chunk_text, load_unique_chunk
from backstory.archive.search.views import ArchiveView
from backstory.archive.team.client import ClusterClient
from backstory.archive.team.documents import (
    build_name_tag,
    get_machine,
    get_team_repository,
    get_team_session_key,
)
from backstory.archive.team.engine import ClusterEngine
from backstory.archive.team.query_dsl import MATCH_ALL, apply_filter
from backstory.archive.team.schema import check_index
from backstory.core.text import strip_control_characters

_MAX_LISTED_SESSIONS = 1000
_MAX_PREFIX_MATCHES = 50


class TeamView(ArchiveView):
    engine: ClusterEngine

    def __init__(self, cluster: ClusterClient, filters: Filters) -> None:
        check_index(cluster)
        self.engine = ClusterEngine(cluster)
        self._repositories = {
            get_team_repository(cluster.settings.machine, repository) for repository in filters.repository
        }
        self.filters = structs.replace(filters, repository=tuple(self._repositories))
        self._repository_filter = PassageFilter(
            build_filter_tags(Filters(repository=self.filters.repository))
        )
        self._chunk_summaries: dict[int, ChunkSummary] = {}
        self._session_summaries: dict[int, SessionSummary | None] = {}
        self._messages: dict[int, list[Message]] = {}
        self.scope = self._build_scope()

    @property
    def partial_result_warning(self) -> str | None:
        return (
            f"Partial result: {', and '.join(sorted(self.engine.partial_result_reasons))}."
            if self.engine.partial_result_reasons
            else None
        )

    def prefetch(self, candidates: Sequence[Candidate], *, text: bool) -> None:
        self._fetch_sessions(candidate.session for candidate in candidates)
        if text:
            self._fetch_messages(candidate.chunk for candidate in candidates)

    def get_session_summary(self, session: int) -> SessionSummary | None:
        self._fetch_sessions([session])
        return self._session_summaries[session]

    def get_summary_for(self, session: Session) -> SessionSummary | None:
        return self.get_session_summary(
            get_team_session_key(session.machine or "", session.agent, session.session_id)
        )

    def get_chunk_summary(self, chunk: int) -> ChunkSummary | None:
        if chunk not in self._chunk_summaries:
            self._fetch_chunk_summaries({"term": {"chunk": chunk}})
        return self._chunk_summaries.get(chunk)

    def get_display_path(self, path: str) -> str:
        return path

    def load_chunk(self, path: str) -> Chunk | None:
        return next(iter(self.load_chunks([path])))

    def load_chunks(self, paths: Sequence[str]) -> Iterable[Chunk | None]:
        chunk_summaries = [self.get_chunk_summary(compute_stable_id(path)) for path in paths]
        self._fetch_messages(chunk_summary.id for chunk_summary in chunk_summaries if chunk_summary)
        return [
            Chunk(o.path, o.meta, self._messages[o.id], o.is_intact) if o and self._messages[o.id] else None
            for o in chunk_summaries
        ]

    def read_chunk(self, reference: str, max_chars: int | None) -> ChunkText:
        """Read a chunk by its team path or a suffix of it."""
        suffix = f"/{strip_control_characters(reference).removesuffix('.md')}.md"
        same_name = self._fetch_chunk_summaries({"term": {"tags": build_name_tag(suffix)}})
        chunk = load_unique_chunk(
            self, reference, [summary for summary in same_name if f"/{summary.path}".endswith(suffix)]
        )
        return structs.replace(build_chunk_text(self, chunk, max_chars), machine=get_machine(chunk.path))

    def get_passage_counts(self, sessions: Sequence[int]) -> dict[int, int]:
        return self.engine.count_by_session(None, PassageFilter(sessions=sessions))

    def list_sessions(self, limit: int | None) -> list[Session]:
        size = min(limit or _MAX_LISTED_SESSIONS, _MAX_LISTED_SESSIONS)
        latest = self.engine.find_latest_sessions(apply_filter(self.scope, MATCH_ALL), size)
        if len(latest) == _MAX_LISTED_SESSIONS != limit:
            self.engine.partial_result_reasons.add(
                f"only the latest {_MAX_LISTED_SESSIONS:,} sessions were read"
            )
        matches = [summary.session for summary in self._get_session_summaries(latest)]
        return sorted(filter(self.is_listed, matches), key=lambda session: session.updated_at, reverse=True)

    def find_session_keys(self, name: str) -> list[int]:
        """`ID`, or `ID@MACHINE`."""
        prefix, _, machine = strip_control_characters(name).partition("@")
        machine_filter = [{"term": {"machine": machine}}] if machine else []
        for kind in ("term", "prefix") if prefix else ():
            query = {"bool": {"filter": [{kind: {"session_id": prefix[:200]}}, *machine_filter]}}
            if matches := self.engine.find_latest_sessions(
                apply_filter(self._repository_filter, query), _MAX_PREFIX_MATCHES
            ):
                self._fetch_sessions(matches)
                return matches
        return []

    def _get_session_summaries(self, sessions: Sequence[int]) -> list[SessionSummary]:
        self._fetch_sessions(sessions)
        return [summary for session in sessions if (summary := self._session_summaries[session])]

    def _fetch_sessions(self, sessions: Iterable[int]) -> None:
        missing: dict[int, list[ChunkSummary]] = {
            key: [] for key in sessions if key not in self._session_summaries
        }
        for chunk_summary in (
            self._fetch_chunk_summaries({"terms": {"session": list(missing)}}) if missing else ()
        ):
            session_key = get_team_session_key(
                get_machine(chunk_summary.path), chunk_summary.meta.agent, chunk_summary.meta.session_id
            )
            missing.get(session_key, []).append(chunk_summary)
        for session_key, chunk_summaries in missing.items():
            self._session_summaries[session_key] = summary = summarize_session(chunk_summaries)
            if summary:
                summary.session.machine, summary.session.reopen = get_machine(chunk_summaries[0].path), None

    def _fetch_chunk_summaries(self, query: dict[str, object]) -> list[ChunkSummary]:
        matches = self.engine.fetch_chunk_summaries(apply_filter(self._repository_filter, query))
        allowed = [o for o in matches if not self._repositories or o.meta.repository in self._repositories]
        self._chunk_summaries.update((chunk_summary.id, chunk_summary) for chunk_summary in allowed)
        return allowed

    def _fetch_messages(self, chunks: Iterable[int]) -> None:
        missing = [
            chunk for chunk in set(chunks) if chunk in self._chunk_summaries and chunk not in self._messages
        ]
        self._messages |= {chunk: [] for chunk in missing} | self.engine.fetch_messages(missing)

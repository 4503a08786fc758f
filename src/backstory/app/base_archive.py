"""The read operations that `Archive` and `ScopedArchive` share."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from backstory.agents import AGENTS
from backstory.app.search_request import (
    SearchArguments,
    build_search_request,
    check_positive,
    resolve_filters,
)
from backstory.archive.indexing import generations
from backstory.archive.indexing.errors import is_corruption_error
from backstory.archive.model.filters import FilterOptions, Filters
from backstory.archive.model.reports import SyncReport
from backstory.archive.model.results import (
    TEAM_PATH_PREFIX,
    ChunkText,
    SearchHit,
    SearchRequest,
    SearchResults,
    Session,
    SortOrder,
    Transcript,
)
from backstory.archive.search.views import ArchiveReader, ArchiveView, LocalView, NotFoundError
from backstory.archive.storage.legacy_discovery import get_legacy_root
from backstory.core.config import get_store_root
from backstory.core.errors import BackstoryError, BusyError, require_extra

if TYPE_CHECKING:
    from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
    from backstory.archive.operations.intents.command import Intent
    from backstory.archive.readers.discovery import LogFile
    from backstory.archive.team.client import ClusterClient
    from backstory.archive.team.view import TeamView

_EMBED_TIMEOUT_SECONDS = 1.0  # Before a search


class BaseArchive:
    """Each read first syncs new log records, unless `sync` is false.

    A read never waits for another process that is syncing; `sync_warning` then describes what may be missing.
    With `team`, every method except `intents` and `query_local` reads from the team cluster.
    """

    _is_scoped = False

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        sync: bool = True,
        team: bool = False,
        progress: ProgressCallback | None = None,
    ) -> None:
        self.root = Path(root).expanduser().absolute() if root else get_store_root()
        self.last_sync = SyncReport()
        self._auto_sync, self._progress = sync, progress
        self._reader: ArchiveReader | None = None
        self.team = team
        self._cluster: ClusterClient | None = None
        self._partial_result_warning: str | None = None

    @property
    def sync_warning(self) -> str | None:
        """Why the last result may be incomplete."""
        return self._partial_result_warning or self.last_sync.sync_warning

    @property
    def is_partial(self) -> bool:
        """Whether part of the team cluster did not respond to the last read."""
        return bool(self._partial_result_warning)

    def search(self, query: str, **options: Unpack[SearchArguments]) -> list[SearchHit]:
        """Return the best `limit` sessions or, with `budget`, the best passages. See `SearchRequest`."""
        options.setdefault("semantic", False)
        return self.run_request(build_search_request(query, **options)).items

    def run_request(self, request: SearchRequest) -> SearchResults:
        from backstory.archive.search.service import search_archive

        if request.semantic is not False and not self.team:
            self._update_vectors(_EMBED_TIMEOUT_SECONDS)
        results = self._query(lambda view: search_archive(view, request), request.filters)
        results = results or SearchResults([])
        results.lag = " ".join(filter(None, (self.sync_warning, results.lag))) or None
        results.partial = self.is_partial
        return results

    def steer(
        self, *, limit: int | None = 10, sort: SortOrder = "newest", **filters: Unpack[FilterOptions]
    ) -> list[SearchHit]:
        """The chunks that the filters select."""
        from backstory.archive.search.service import list_chunk_hits

        check_positive("limit", limit)
        return self.query(lambda view: list_chunk_hits(view, limit=limit, order=sort), **filters) or []

    def sessions(self, *, limit: int | None = 20, **filters: Unpack[FilterOptions]) -> list[Session]:
        """The most recently active first."""
        check_positive("limit", limit)
        return self.query(lambda view: view.list_sessions(limit), **filters) or []

    def transcript(
        self,
        session_id: str,
        *,
        start: int = 0,
        limit: int | None = None,
        rewound: bool = False,
        agent: str = "",
        repository: str | Sequence[str] = (),
    ) -> Transcript:
        """A session's messages, or its `rewound` ones. A negative `start` counts from the end."""

        def read(view: ArchiveView) -> Transcript:
            return (
                view.read_rewound(session_id) if rewound else view.read_transcript(session_id, start, limit)
            )

        return self._require_result(self.query(read, repository=repository, agent=agent))

    def read(
        self, reference: str, *, max_chars: int | None = None, **filters: Unpack[FilterOptions]
    ) -> ChunkText:
        """Read one chunk by its path or file name. A team path is always read from the cluster."""
        from backstory.archive.search.chunk_lookup import read_chunk

        if self.team or reference.startswith(TEAM_PATH_PREFIX):
            return self._query_team(
                lambda view: view.read_chunk(reference, max_chars), resolve_filters(filters)
            )
        return self._require_result(
            self.query_local(lambda view: read_chunk(view, reference, max_chars), **filters)
        )

    def intents(
        self,
        kind: str = "",
        *,
        unresolved: bool = False,
        limit: int | None = 20,
        **filters: Any,
    ) -> list[Intent]:
        """Requests (`intent`), each `decision`, open `task` and `outcome`, the newest first."""
        from backstory.archive.operations.intents.command import IntentQuery, list_intents

        check_positive("limit", limit)
        request = IntentQuery(kind=kind, unresolved=unresolved, limit=limit)
        return self.query_local(lambda view: list_intents(view, request), **filters) or []

    def query[T](self, read: Callable[[ArchiveView], T], **filters: Unpack[FilterOptions]) -> T | None:
        """Call `read` with a team view if `team` is set, else as `query_local` does."""
        return self._query(read, resolve_filters(filters))

    def query_local[T](self, read: Callable[[LocalView], T], **filters: Unpack[FilterOptions]) -> T | None:
        """Call `read` with a current view, or return None if the archive is empty."""
        return self._query_local(read, resolve_filters(filters))

    def _restrict_filters(self, filters: Filters) -> Filters:
        """Return the filters that a view is opened with. Every read passes through this method."""
        return filters

    def _query[T](self, read: Callable[[ArchiveView], T], filters: Filters) -> T | None:
        return self._query_team(read, filters) if self.team else self._query_local(read, filters)

    def _query_local[T](self, read: Callable[[LocalView], T], filters: Filters) -> T | None:
        """Rebuild the indexes and retry once if they are corrupt."""
        request_filters, self._partial_result_warning = self._restrict_filters(filters), None
        try:
            self._sync_if_stale()
            reader = self._open_reader()
            return read(reader.open_view(request_filters, is_scoped=self._is_scoped)) if reader else None
        except BaseException as error:
            if not is_corruption_error(error):
                raise
        self._sync_if_stale(rebuild=True)
        reader = self._open_reader()
        return read(reader.open_view(request_filters, is_scoped=self._is_scoped)) if reader else None

    def _query_team[T](self, read: Callable[[TeamView], T], filters: Filters) -> T:
        from backstory.archive.team.settings import require_team_settings

        settings = require_team_settings(self.root)  # Reported before a missing extra
        from backstory.archive.team.client import ClusterClient
        from backstory.archive.team.view import TeamView

        if not self._cluster or self._cluster.settings != settings:
            self._cluster = ClusterClient(settings)
        view = TeamView(self._cluster, self._restrict_filters(filters))
        result = read(view)
        self._partial_result_warning = view.partial_result_warning
        return result

    def _sync_if_stale(self, *, rebuild: bool = False) -> None:
        unindexed = not generations.get_current_generation(self.root) and self._has_chunks()
        if not (self._auto_sync or unindexed or rebuild):
            return
        log_files = self._find_logs() if self._auto_sync and not rebuild else None
        if log_files is not None:
            self.last_sync = self._get_sync_state(log_files)
            if not self.last_sync.sync_warning:
                return
        from backstory.archive.ingest.sync import UnwritableArchiveError
        from backstory.archive.ingest.sync_run import SyncOptions

        agents = AGENTS if self._auto_sync else ()
        try:
            self._run_sync(
                SyncOptions(
                    agents=agents, wait=False, verify_chunks=False, rebuild=rebuild, discovered_logs=log_files
                )
            )
        except UnwritableArchiveError as error:
            if rebuild or not generations.get_current_generation(self.root):
                raise
            self.last_sync.error = error.cause  # The stored history is still readable

    def _run_sync(self, options: SyncOptions) -> SyncReport:
        from backstory.archive.ingest.sync import sync_archive

        options.progress = self._progress
        try:
            self.last_sync = sync_archive(self.root, options)
        except BusyError:
            self.last_sync = self._get_sync_state(options.discovered_logs or self._find_logs())
            self.last_sync.busy = True
        return self.last_sync

    def _update_vectors(self, timeout_seconds: float | None) -> None:
        """Embed new passages if semantic search is enabled. A failure is reported by the next search."""
        if generations.get_vectors_path(self.root).exists():
            with suppress(BackstoryError, OSError), require_extra("semantic"):
                from backstory.archive.operations.embed import update_vectors

                self.query_local(lambda view: update_vectors(view, timeout_seconds, self._progress))

    def _get_sync_state(self, log_files: list[LogFile], ignored_logs: Sequence[str] = ()) -> SyncReport:
        from backstory.archive.indexing.change_detection import get_sync_state

        return get_sync_state(self.root, log_files, ignored_logs)

    def _find_logs(self) -> list[LogFile]:
        from backstory.archive.model.settings import load_archive_settings
        from backstory.archive.readers.discovery import find_logs

        return list(find_logs(load_archive_settings(self.root).extra_roots))

    def _has_chunks(self) -> bool:
        return self.root.is_dir() or get_legacy_root().is_dir()

    def _open_reader(self) -> ArchiveReader | None:
        generation = generations.get_current_generation(self.root)
        if generation is None:
            return None
        if not self._reader or self._reader.generation != generation:
            self._reader = ArchiveReader(self.root, generation)
        return self._reader

    def _require_result[T](self, result: T | None) -> T:
        if result is None:
            raise NotFoundError(
                f"The archive in {self.root} is empty.", "`backstory list` shows the log directories."
            )
        return result

"""The Python interface to the archive of agent logs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from backstory.agents import AGENTS
from backstory.app.base_archive import BaseArchive
from backstory.archive.model.reports import ArchiveStatus, SyncReport
from backstory.core.errors import require_extra

if TYPE_CHECKING:
    from backstory.app.usage.report import Dimension, UsageReport
    from backstory.archive.model.filters import FilterOptions
    from backstory.archive.operations.embed import EmbedReport
    from backstory.archive.operations.forget.command import ForgetResult
    from backstory.archive.operations.migrate.command import MigrationReport


class Archive(BaseArchive):
    """The history of every repository on this machine, and the operations that modify the archive."""

    def embed(self, model: str | None = None) -> EmbedReport:
        """Build the vectors that semantic search needs, for what is new since the last time."""
        with require_extra("semantic"):
            from backstory.archive.operations.embed import embed_chunks

            return self._require_result(
                self.query_local(lambda view: embed_chunks(view, model, self._progress))
            )

    def forget(
        self,
        *,
        session_id: str | None = None,
        project: str = "",
        before: str = "",
        match: str | None = None,
        exclude: bool = False,
        dry_run: bool = False,
    ) -> ForgetResult:
        """Remove a session, a project, older messages or those that hold `match`, permanently."""
        from backstory.app.forget import forget_everywhere
        from backstory.archive.operations.forget.selection import ForgetSelection

        sessions = () if session_id is None else (session_id,)
        selection = ForgetSelection(sessions=sessions, project=project, before=before, match=match)
        return forget_everywhere(
            self.root, None, selection, exclude=exclude, dry_run=dry_run, progress=self._progress
        )

    def migrate(self, *, dry_run: bool = False) -> MigrationReport:
        """Convert `~/.ai-contexters` into repository-named directories."""
        from backstory.archive.operations.migrate.command import migrate_legacy_store

        return migrate_legacy_store(self.root, dry_run=dry_run, progress=self._progress)

    def usage(self, by: Dimension = "day", **filters: Unpack[FilterOptions]) -> UsageReport:
        """Return tokens and estimated cost, grouped by day, model, project, agent, branch or session."""
        from backstory.app.usage.report import summarize_usage

        return summarize_usage(self, by, **filters)

    def status(self) -> ArchiveStatus:
        """Return log counts and disk usage, without modifying the archive."""
        from backstory.archive.operations.status import get_archive_status

        return get_archive_status(self.root)

    def sync(
        self,
        *,
        agents: Sequence[str] = AGENTS,
        project: str = "",
        rescan: bool = False,
        timeout_seconds: float | None = None,
        priority_repository: tuple[str, ...] = (),
        priority_logs: Sequence[str] = (),
        ignored_logs: Sequence[str] = (),
        wait: bool = True,
    ) -> SyncReport:
        """Read new log records; with `rescan`, all records again.

        With `timeout_seconds`, read `priority_logs` and the logs of `priority_repository` first, and do
        nothing if only `ignored_logs` have changed. Without `wait`, return at once if another process is
        syncing.
        """
        log_files = self._find_logs() if timeout_seconds is not None and not rescan else None
        if (
            log_files is not None
            and not (pending_report := self._get_sync_state(log_files, ignored_logs)).sync_warning
        ):
            return pending_report
        from backstory.archive.ingest.sync_run import SyncOptions

        options = SyncOptions(
            agents=tuple(agents),
            project=project,
            rescan=rescan,
            timeout_seconds=timeout_seconds,
            priority_scope=priority_repository,
            priority_logs=tuple(priority_logs),
            wait=wait,
            verify_chunks=timeout_seconds is None,
            discovered_logs=None if wait else log_files,
        )
        report = self._run_sync(options)
        if timeout_seconds is None:
            self._update_vectors(timeout_seconds=None)
        return report

    def rebuild(self) -> SyncReport:
        """Build the indexes again from the chunk files."""
        from backstory.archive.ingest.sync_run import SyncOptions

        return self._run_sync(SyncOptions(rebuild=True))

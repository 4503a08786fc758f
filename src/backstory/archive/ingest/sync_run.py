"""One sync: indexes changed chunk files, then reads changed logs."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from backstory.agents import AGENTS
from backstory.archive.indexing.change_detection import find_changed_logs, get_store_metadata
from backstory.archive.indexing.indexer import Indexer
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_runner import JobRunner
from backstory.archive.ingest.reconciliation import ChunkReconciler
from backstory.archive.ingest.settings_warnings import find_settings_warnings
from backstory.archive.model.checkout_registry import CheckoutRegistry
from backstory.archive.model.filters import get_project_aliases
from backstory.archive.model.reports import EXCLUDED_PROJECT, FORGOTTEN_SESSION, SyncReport
from backstory.archive.model.repository_identity import RepositoryIdentity
from backstory.archive.model.repository_resolver import RepositoryResolver
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.readers.discovery import LogFile, find_logs
from backstory.archive.storage.excluded_projects import ExcludedProjects

if TYPE_CHECKING:  # imported once a log has changed
    from backstory.archive.ingest.planner import SessionTask, SyncPlan
    from backstory.archive.ingest.progress import SyncProgress
    from backstory.archive.ingest.read_job import ReadJob

ProgressCallback = Callable[[str, int, int], None]  # activity, units done, total units

_MAX_TIMED_ATTEMPTS = 2  # after this many reads without progress, a log waits for a sync without a timeout
_LARGE_LOG_BYTES = 100_000


class SyncOptions(Struct, kw_only=True):
    agents: tuple[str, ...] = AGENTS
    project: str = ""
    timeout_seconds: float | None = None  # approximate
    priority_scope: tuple[str, ...] = ()  # repositories to read before the others
    priority_logs: tuple[str, ...] = ()  # paths to read before the others
    discovered_logs: list[LogFile] | None = None  # every log, if the caller has just listed them
    wait: bool = True  # for another writer; else raise `BusyError`
    verify_chunks: bool = True  # stat every chunk file, and retry unreadable logs
    rescan: bool = False  # read every log from its start
    rebuild: bool = False  # build new indexes from the chunk files
    progress: ProgressCallback | None = None


class SyncRun:
    def __init__(self, indexer: Indexer, runner: JobRunner, options: SyncOptions) -> None:
        self._indexer, self._runner, self._options = indexer, runner, options
        self._root, self._catalog, self._cursors = indexer.root, indexer.catalog, indexer.cursors
        self._settings = load_archive_settings(self._root)
        self._report = SyncReport()
        self._excluded_projects = ExcludedProjects(self._root, self._settings.exclude)
        self._context = self._build_context()

    def run(self) -> SyncReport:
        options, report, settings = self._options, self._report, self._settings
        logs = options.discovered_logs or list(find_logs(settings.extra_roots))
        self._cursors.apply_settings(
            msgspec.json.encode((settings.keep_all_output, settings.exclude)).decode()
        )
        if options.rescan:
            self._cursors.reset_all_cursors()
        self._update_index()
        self._forget_deleted_logs(logs)
        signatures = self._cursors.get_log_signatures(with_failed=not options.verify_chunks)
        changed_logs = [log for log in find_changed_logs(logs, signatures) if log.agent in options.agents]
        report.logs_found, report.pending = len(logs), len(changed_logs)
        if report.indexing:  # logs can only be read against a complete catalog
            self._indexer.commit()
            return report
        reopened_paths: set[str] = set()
        while changed_logs:
            plan = self._read_logs(changed_logs)
            paths = (plan.reopened_paths - reopened_paths) | plan.postponed_paths
            reopened_paths |= paths
            changed_logs = [log for log in logs if log.path in paths]
            report.pending += len(changed_logs)
        self._indexer.finish_update(skip_merge=not options.verify_chunks)
        if options.verify_chunks and not report.pending:
            report.warnings = find_settings_warnings(self._root, self._catalog)
        return report

    def _update_index(self) -> None:
        metadata = get_store_metadata(self._root, self._indexer.ignore_rules, self._settings)
        old_metadata = self._catalog.get_metadata()
        if not (self._options.verify_chunks or self._indexer.was_interrupted or metadata != old_metadata):
            return
        reconciler = ChunkReconciler(self._indexer, self._context)
        if metadata["assignments"] != old_metadata.get("assignments"):
            reconciler.find_reassigned_chunks()
        reconciler.reconcile_chunks(
            self._runner, self._report, partial(self._show_progress, "Indexing the store")
        )
        if metadata != old_metadata and not self._report.indexing:
            self._catalog.set_metadata(**metadata)

    def _forget_deleted_logs(self, logs: list[LogFile]) -> None:
        if deleted_paths := self._cursors.get_log_signatures().keys() - {log.path for log in logs}:
            self._cursors.delete_logs(deleted_paths)
            for session_key, path in self._cursors.get_log_paths().items():
                if path in deleted_paths:
                    self._indexer.refresh_session(session_key)

    def _read_logs(self, logs: list[LogFile]) -> SyncPlan:
        from backstory.archive.ingest.planner import SyncPlan, get_modified_ns
        from backstory.archive.ingest.progress import SyncProgress

        deadline, priority_logs = self._runner.deadline, self._options.priority_logs
        bytes_read = self._cursors.get_bytes_read(log.path for log in logs)
        self._runner.start_workers(len(logs), sum(log.size for log in logs) - bytes_read)
        if deadline:
            logs.sort(key=lambda log: (log.path in priority_logs, get_modified_ns(log)), reverse=True)
        self._context = self._build_context()
        plan = SyncPlan(self._catalog, self._cursors, self._context.resolver)
        plan.examine_logs(logs, deadline and (time.time() + deadline) / 2)
        progress = SyncProgress(self._cursors, plan, self._report)
        self._indexer.begin_update()
        for batch in plan.iter_batches():
            tasks = [task for task in batch if self._should_read(task, progress)]
            for update in self._runner.run_jobs(self._context, self._iter_read_jobs(tasks, plan)):
                self._indexer.apply_changes(update.written, update.removed)
                self._indexer.refresh_session(update.session_key)
                progress.record_update(update)
                self._show_progress("Reading logs", progress.bytes_done, progress.bytes_total)
                self._indexer.commit_if_due()
        return plan

    def _should_read(self, task: SessionTask, progress: SyncProgress) -> bool:
        source, identity = task.source, self._identify_task(task)
        if self._excluded_projects.contains_directory(source.cwd, identity):
            progress.skip_session(task, EXCLUDED_PROJECT)
            return False
        delegator_id = "" if source.forked else source.parent_id
        if self._context.tombstones.is_session_forgotten(source.agent, source.session_id, delegator_id):
            progress.skip_session(task, FORGOTTEN_SESSION)
            return False
        if not (projects := self._options.project.lower()):
            return True
        return not get_project_aliases(identity.project, identity.repository).isdisjoint(projects.split(","))

    def _iter_read_jobs(self, tasks: list[SessionTask], plan: SyncPlan) -> Iterator[ReadJob]:
        if not self._runner.deadline:  # largest first, so that the workers finish together
            tasks.sort(key=lambda task: task.log.size, reverse=True)
            yield from (self._build_read_job(task, plan) for task in tasks)
            return
        has_uncommitted_priority_work = False
        for task in sorted(tasks, key=self._get_priority, reverse=True):
            is_priority_log, is_in_scope, _ = self._get_priority(task)
            # The caller stops waiting at its timeout, and must then find what was read for it.
            if has_uncommitted_priority_work and (not is_in_scope or task.log.size > _LARGE_LOG_BYTES):
                self._indexer.commit()
            has_uncommitted_priority_work = is_priority_log or is_in_scope
            is_risky = task.log.size > _LARGE_LOG_BYTES and not is_priority_log
            if not is_risky or self._cursors.record_attempt(task.log.path) <= _MAX_TIMED_ATTEMPTS:
                yield self._build_read_job(task, plan)

    def _get_priority(self, task: SessionTask) -> tuple[bool, bool, int]:
        is_in_scope = self._identify_task(task).repository in self._options.priority_scope
        return task.log.path in self._options.priority_logs, is_in_scope, task.log_modified_ns

    def _identify_task(self, task: SessionTask) -> RepositoryIdentity:
        return self._context.resolver.resolve_directory(
            task.source.cwd, task.source.remote, task.log_modified_ns
        )

    def _build_read_job(self, task: SessionTask, plan: SyncPlan) -> ReadJob:
        from backstory.archive.ingest.read_job import ReadJob

        return ReadJob(
            source=task.source,
            host_ids=task.host_ids,
            session_key=task.session_key,
            log_bytes=task.log.size,
            log_modified_ns=task.log_modified_ns,
            cursor=task.cursor.chunker_cursor
            if task.cursor and task.source.rank >= task.cursor.rank
            else b"",
            deletes_undone_turns=task.deletes_undone_turns,
            is_duplicate_log=task.is_duplicate_log,
            stored_state=plan.get_stored_state(task),
            deadline=self._runner.deadline,
            is_priority=task.log.path in self._options.priority_logs,
        )

    def _build_context(self) -> JobContext:
        known_worktrees = self._catalog.get_known_worktrees()
        resolver = RepositoryResolver(known_worktrees, self._settings.moved, CheckoutRegistry(self._root))
        return JobContext(self._root, self._settings, resolver)

    def _show_progress(self, activity: str, done_count: int, total_count: int) -> None:
        if self._options.progress:
            self._options.progress(activity, done_count, total_count)

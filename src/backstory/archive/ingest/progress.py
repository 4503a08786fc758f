"""Records a sync's progress: cursors as sessions advance, and a log's signature once it is fully stored."""

import os
from collections import Counter

from backstory.archive.indexing.log_cursors import LogCursors, SessionCursor
from backstory.archive.ingest.job_update import JobUpdate
from backstory.archive.ingest.planner import SessionTask, SyncPlan
from backstory.archive.model.reports import NO_CONVERSATION, SkippedInput, SyncReport
from backstory.core.redaction import sanitize_text


class SyncProgress:
    def __init__(self, cursors: LogCursors, plan: SyncPlan, report: SyncReport) -> None:
        self._cursors, self._plan, self._report = cursors, plan, report
        self._logs = {log.path: log for log in plan.examined_logs}
        self._session_counts = Counter(task.log.path for task in plan.tasks.values())
        self._unread_counts = self._session_counts.copy()
        self._skips: dict[str, list[SkippedInput]] = {path: [] for path in self._logs}
        for path in plan.empty_logs:
            self._skips[path].append(SkippedInput(sanitize_text(path), NO_CONVERSATION))
        self._failures = dict(plan.failures)
        self._restarted_paths: set[str] = set()
        self._changed_sessions: set[int] = set()
        self._session_bytes: Counter[int] = Counter()
        self.bytes_done = 0
        self.bytes_total = sum(self._logs[path].size for path in self._unread_counts)
        for path in self._logs.keys() - self._unread_counts.keys():
            self._finish_log(path)

    def record_update(self, update: JobUpdate) -> None:
        task, report = self._plan.tasks[update.session_key], self._report
        log = task.log
        is_redundant_copy = update.lacks_stored_turns and update.cursor is None and task.is_duplicate_log
        if (update.cursor is not None or update.reached_end) and not is_redundant_copy:
            self._cursors.put_cursor(update.session_key, _build_cursor(task, update))
        if update.written:
            self._changed_sessions.add(update.session_key)
            paths = dict.fromkeys(document.summary.path for document in update.written)
            report.paths += paths
            report.sessions, report.chunks_written = len(self._changed_sessions), len(report.paths)
        byte_count = log.size // self._session_counts[log.path] if update.reached_end else update.offset
        self.bytes_done += byte_count - self._session_bytes[update.session_key]
        self._session_bytes[update.session_key] = byte_count
        if update.has_rewind or (update.reached_end and not task.cursor):
            self._plan.reopen_forks(task)
        if update.failure:
            self._failures[log.path] = update.failure
        if update.was_restarted:
            self._restarted_paths.add(log.path)
        if update.reached_end or update.failure:
            self._finish_session(task, update.skips)

    def skip_session(self, task: SessionTask, reason: str) -> None:
        self._restarted_paths.add(task.log.path)
        self._finish_session(task, [SkippedInput(sanitize_text(task.log.path), reason)])

    def _finish_session(self, task: SessionTask, skips: list[SkippedInput]) -> None:
        task.is_done, path = True, task.log.path
        self._skips[path] += skips
        self._unread_counts[path] -= 1
        if not self._unread_counts[path]:
            self._finish_log(path)

    def _finish_log(self, path: str) -> None:
        log, failure = self._logs[path], self._failures.get(path)
        new_skips = self._skips[path] + ([SkippedInput(sanitize_text(path), failure)] if failure else [])
        earlier_skips = (
            [] if path in self._restarted_paths or failure else self._cursors.get_skipped_inputs(path)
        )
        merged: dict[str, SkippedInput] = {}
        for skip in [*(skip for skip in earlier_skips if skip.offset is not None), *new_skips]:
            merged.setdefault(
                skip.reason, SkippedInput(skip.path, skip.reason, 0, skip.offset)
            ).count += skip.count
        self._cursors.put_log(
            path, log.stat_signature, log.size, list(merged.values()), failed=failure is not None
        )
        self._report.skipped += new_skips
        self._report.logs_read += failure is None
        self._report.pending -= 1


def _build_cursor(task: SessionTask, update: JobUpdate) -> SessionCursor:
    source = task.source
    lacked_stored_turns = task.cursor is not None and task.cursor.lacks_stored_turns
    return SessionCursor(
        path=os.fsencode(source.path),
        rank=source.rank,
        size=task.log.size,
        version=source.version if update.reached_end else "",
        is_fallback=source.is_fallback,
        chunker_cursor=update.cursor or b"",
        lacks_stored_turns=update.lacks_stored_turns if update.was_restarted else lacked_stored_turns,
    )

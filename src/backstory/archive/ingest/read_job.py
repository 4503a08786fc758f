"""Reads one session's log into chunk files. It can run in a worker process."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.ingest.archived_turns import ArchivedTurns
from backstory.archive.ingest.chunker import Chunker, ChunkerCursor
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_update import JobUpdate
from backstory.archive.ingest.sanitizer import Sanitizer
from backstory.archive.ingest.session_location import LocationTracker
from backstory.archive.ingest.session_writer import SessionWriter, StoredSessionState
from backstory.archive.model.events import Checkpoint, Event, LogSource, RewrittenError, SkippedRecord, Usage
from backstory.archive.model.messages import Message
from backstory.archive.model.reports import NO_CONVERSATION, SkippedInput
from backstory.archive.readers.registry import get_reader
from backstory.core.redaction import sanitize_text

_MAX_CHUNKS_PER_UPDATE = 50
_MIN_POSTPONED_BYTES = 100_000  # a smaller remainder is read despite the deadline
_MAX_SKIP_REASONS = 100
_MAX_REASON_CHARS = 200


class ReadJob(Struct, kw_only=True):
    source: LogSource
    host_ids: tuple[str, str] | None = None  # the session's and its parent's, if `source` has redacted ones
    session_key: int = 0
    log_bytes: int = 0
    log_modified_ns: int = 0
    cursor: bytes = b""
    deletes_undone_turns: bool = False  # a stored turn that the log lacks was undone, not lost
    is_duplicate_log: bool = False  # the session was last read from another copy, which still exists
    stored_state: StoredSessionState = msgspec.field(default_factory=StoredSessionState)
    deadline: float | None = None
    is_priority: bool = False  # read past the deadline until some progress can be stored


def run_read_job(context: JobContext, job: ReadJob) -> Iterator[JobUpdate]:
    writer = SessionWriter(context, job.stored_state)
    if job.cursor:
        with suppress(RewrittenError):
            cursor = msgspec.msgpack.decode(job.cursor, type=ChunkerCursor)
            session_read = _SessionRead(context, job, writer, cursor.checkpoint_state)
            if session_read.chunker.resume_at(cursor):
                yield from session_read.store_events()
                return
    writer.replace_from(0)
    yield from _SessionRead(context, job, writer, None).store_events()


def describe_failure(error: Exception) -> str:
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return sanitize_text(f"cannot be read: {cause}")[:_MAX_REASON_CHARS]


class _SessionRead:
    def __init__(
        self, context: JobContext, job: ReadJob, writer: SessionWriter, checkpoint_state: bytes | None
    ) -> None:
        self._job, self._writer, self._is_restart = job, writer, checkpoint_state is None
        self._context, all_output = context, context.settings.keep_all_output
        self._sanitizer = Sanitizer(checkpoint_state, all_output=all_output)
        self._stream = _LogEventStream(job, all_output, lambda: not (job.is_priority and writer.old_chunks))
        self._is_appending = False
        tracker = LocationTracker(context.resolver, job.stored_state.identities, job.log_modified_ns)
        self.chunker = Chunker(job.source, writer, tracker)

    def store_events(self) -> Iterator[JobUpdate]:
        stream, writer = self._stream, self._writer
        batches = self._sanitizer.iter_batches(stream.iter_events(self._sanitizer.reader_state))
        if self._is_restart and writer.old_chunks:
            batches = self._compare_with_archive(batches)
        for batch in batches:
            self.chunker.add_events(batch)
            if len(writer.written) >= _MAX_CHUNKS_PER_UPDATE:
                yield self._build_update()
        self.chunker.close_chunk()
        if stream.reached_end:
            writer.flush_chunks()
            if self._is_restart and not stream.has_messages:
                has_content = stream.skips or stream.has_usage
                stream.add_skip("holds no message that could be read" if has_content else NO_CONVERSATION)
        if self._sanitizer.has_new_secrets:  # they may have occurred earlier, where no rule matched
            writer.redact_stored_chunks(self._sanitizer.redactor)
        update = self._build_update()
        update.reached_end, update.was_restarted = stream.reached_end, self._is_restart
        update.lacks_stored_turns = self._is_appending
        update.failure, update.skips = stream.failure, list(stream.skips.values())
        update.has_rewind = writer.has_rewind
        yield update

    def _compare_with_archive(self, batches: Iterator[list[Event]]) -> Iterator[list[Event]]:
        """If the log lacks stored turns, keep the stored chunks and pass on only the later events."""
        job, old_chunks = self._job, self._writer.old_chunks
        archived = ArchivedTurns(old_chunks)
        events: list[Event] = []
        for batch in batches:
            events += batch
            if any(type(event) is Message and event.time[:19] > archived.last_time[:19] for event in batch):
                break
        else:
            if not self._stream.reached_end:
                return
        messages = [event for event in events if type(event) is Message]
        replaces_prompt_history = old_chunks[0].meta.prompts_only and not job.source.is_fallback
        self._is_appending = (
            not (job.deletes_undone_turns or replaces_prompt_history)
            and archived.has_turns_missing_from(messages)
            and (job.is_duplicate_log or not archived.is_contradicted_by(messages))
        )
        if self._is_appending:
            self._writer.keep_old_chunks()
            self.chunker.append_after(old_chunks[-1].meta)
        for batch in chain([events], batches):
            yield list(filter(archived.is_new, batch)) if self._is_appending else batch

    def _build_update(self) -> JobUpdate:
        job, (written, removed) = self._job, self._writer.take_changes()
        update = JobUpdate(
            written=written, removed=removed, session_key=job.session_key, offset=self._stream.offset
        )
        if cursor := self.chunker.stored_cursor:
            update.cursor = msgspec.msgpack.encode(cursor)
            # A cursor has a title and open commands, which must not outlast forgotten or excluded text.
            is_forgotten = self._context.tombstones.contains_phrase(update.cursor.decode(errors="replace"))
            if is_forgotten or not os.path.exists(f"{self._context.root}/{cursor.path}"):
                update.cursor = b""
        return update


class _LogEventStream:
    """A reader's events up to the deadline. An error in one log must not stop the others."""

    def __init__(self, job: ReadJob, all_output: bool, can_stop: Callable[[], bool]) -> None:
        self._job, self._all_output, self._can_stop = job, all_output, can_stop
        self.skips: dict[str, SkippedInput] = {}
        self.offset = 0
        self.has_messages = self.has_usage = self.reached_end = False
        self.failure: str | None = None

    def iter_events(self, reader_state: bytes | None) -> Iterator[Event]:
        job = self._job
        try:
            reader = get_reader(job.source.agent)
            session_id, parent_id = job.host_ids or (job.source.session_id, job.source.parent_id)
            source = replace(job.source, session_id=session_id, parent_id=parent_id)
            for event in reader.read_events(source, reader_state, all_output=self._all_output):
                if type(event) is SkippedRecord:
                    self.add_skip(event.reason, event.offset)
                    continue
                yield event
                self.has_messages |= type(event) is Message
                self.has_usage |= type(event) is Usage
                if type(event) is Checkpoint:
                    self.offset = event.offset
                    is_overdue = job.deadline and time.time() > job.deadline
                    if (
                        is_overdue
                        and 0 < event.offset < job.log_bytes - _MIN_POSTPONED_BYTES
                        and self._can_stop()
                    ):
                        return
            self.reached_end = True
        except RewrittenError:
            raise
        except Exception as error:
            self.failure = describe_failure(error)

    def add_skip(self, reason: str, offset: int | None = None) -> None:
        if reason in self.skips:
            self.skips[reason].count += 1
        elif len(self.skips) < _MAX_SKIP_REASONS:
            path = sanitize_text(self._job.source.path)
            self.skips[reason] = SkippedInput(path, sanitize_text(reason)[:_MAX_REASON_CHARS], 1, offset)

"""Groups one session's events into chunks. The same events give the same chunks, however they are batched."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import astuple, replace

from backstory.archive.ingest.chunk_kinds import get_content_kind, get_directory_kind
from backstory.archive.ingest.front_matter import split_front_matter
from backstory.archive.ingest.name_sanitizer import sanitize_name
from backstory.archive.ingest.session_location import Location, LocationState, LocationTracker
from backstory.archive.ingest.session_writer import SessionWriter
from backstory.archive.model.chunks import PRODUCER, Chunk, ResponseUsage, Sidecar, build_chunk_path
from backstory.archive.model.events import Checkpoint, ContextChange, Event, LogSource, Rewind, TurnEnd, Usage
from backstory.archive.model.messages import Message
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.model.results import TokenCounts

_TARGET_CHUNK_CHARS = 16_000  # past this, the next prompt starts a new chunk
_MAX_CHUNK_CHARS = 64_000  # past this, any message does
_MESSAGE_OVERHEAD_CHARS = 20


class ChunkerState(Struct):
    meta: Sidecar  # the template for the next chunk
    last_time: str
    char_count: int = 0  # of the open chunk
    has_own_prompt: bool = False  # copied history can only precede the session's first own prompt
    branches: dict[str, str] = {}  # the last branch in each repository that the session has left
    response_id: str = ""  # of the open chunk's last usage entry


class ChunkerCursor(Struct):
    """The position where a read stopped, and the open chunk at that position."""

    checkpoint_state: bytes
    chunker_state: ChunkerState
    location_state: LocationState
    path: str
    meta: Sidecar
    message_count: int


class Chunker:
    def __init__(self, source: LogSource, writer: SessionWriter, tracker: LocationTracker) -> None:
        self._source, self._writer, self._tracker = source, writer, tracker
        meta = Sidecar(
            project=NO_PROJECT,
            agent=source.agent,
            date="",
            session_id=source.session_id,
            kind="",
            producer=PRODUCER,
            parent_id=source.parent_id,
            forked=source.forked,
            first_key=source.first_key,
            prompts_only=source.is_fallback,
        )
        self._state = ChunkerState(meta, source.started_at or "1970-01-01T00:00:00Z")
        self._chunk: Chunk | None = None
        self._cursor: ChunkerCursor | None = None
        self._is_copying = self._is_copying_forgotten = False
        tracker.change_directory(sanitize_name(source.cwd), source.remote)

    @property
    def stored_cursor(self) -> ChunkerCursor | None:
        """The last cursor, once everything before it is on disk."""
        is_open = self._cursor and self._chunk and self._cursor.path == self._chunk.path
        return None if is_open or self._writer.has_pending_chunks else self._cursor

    def resume_at(self, cursor: ChunkerCursor) -> bool:
        """Return False if the open chunk or its directory's assignment has changed since `cursor`."""
        stored = self._writer.load_chunk(cursor.path)
        if not stored or not stored.is_intact or len(stored.messages) < cursor.message_count:
            return False
        if not self._tracker.is_state_current(cursor.location_state):
            return False
        self._chunk = Chunk(cursor.path, replace(cursor.meta), stored.messages[: cursor.message_count])
        self._state, self._tracker.state = _copy_state(cursor.chunker_state), cursor.location_state.copy()
        self._cursor = cursor
        self._writer.replace_from(cursor.meta.number)
        return True

    def append_after(self, last_meta: Sidecar) -> None:
        """Number the new chunks after the stored ones, of which `last_meta` is the last."""
        number = self._writer.last_number
        self._state.meta = replace(
            last_meta, number=number, original_format=0, tokens=TokenCounts(), usage=()
        )
        self._tracker.state.spans_repositories |= (
            last_meta.repository != self._tracker.state.current.repository
        )

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if type(event) is Message:
                self._add_message(event)
            elif type(event) is Usage:
                self._add_usage(event)
            elif type(event) is ContextChange:
                self._apply_context(event)
            elif type(event) is Rewind:
                self._writer.hide_from(event.key, self._chunk)
            elif type(event) is TurnEnd and self._chunk:
                self._chunk.meta.finished = True
            elif type(event) is Checkpoint and (chunk := self._chunk):
                states = event.state, _copy_state(self._state), self._tracker.state.copy()
                self._cursor = ChunkerCursor(*states, chunk.path, replace(chunk.meta), len(chunk.messages))

    def close_chunk(self) -> None:
        if chunk := self._chunk:
            meta = replace(chunk.meta, kind=get_content_kind(chunk))
            self._writer.put_chunk(Chunk(chunk.path, meta, chunk.messages))
            self._chunk = None

    def _add_message(self, message: Message) -> None:
        state = self._state
        if not state.has_own_prompt and self._track_copied_history(message):
            return
        state.last_time = message.time = message.time or state.last_time
        has_front_matter = _starts_turn(message) and self._apply_front_matter(message)
        for location, part in self._tracker.assign_message(message):
            chunk = self._chunk
            if chunk is None or has_front_matter or self._needs_new_chunk(chunk.meta, location, part):
                chunk = self._open_chunk(location, part)
            if location.repository == self._tracker.state.current.repository:
                chunk.meta.branch = state.meta.branch
            chunk.meta.model = state.meta.model
            chunk.messages.append(part)
            state.char_count += len(part.text) + _MESSAGE_OVERHEAD_CHARS
            state.char_count += sum(len(edit.diff) for edit in part.edits)
            if part.role not in ("command", "output", "summary", "shell"):  # may be logged after a turn ends
                chunk.meta.finished = part.final

    def _needs_new_chunk(self, meta: Sidecar, location: Location, message: Message) -> bool:
        if meta.repository != location.repository or self._state.char_count >= _MAX_CHUNK_CHARS:
            return True
        return _starts_turn(message) and (
            self._state.char_count >= _TARGET_CHUNK_CHARS
            or not message.time.startswith(meta.date)
            or meta.branch not in ("", self._state.meta.branch)
        )

    def _open_chunk(self, location: Location, first_message: Message) -> Chunk:
        state, is_finished = self._state, bool(self._chunk and self._chunk.meta.finished)
        self.close_chunk()
        state.meta.number += 1
        meta = replace(state.meta, date=first_message.time[:10], kind=get_directory_kind(first_message))
        meta.project, meta.repository, meta.worktree, meta.cwd, meta.moved_to = astuple(location)
        meta.finished = is_finished
        if location.repository != self._tracker.state.current.repository:
            meta.branch = meta.title = ""
        state.meta.tokens, state.meta.usage, state.char_count = TokenCounts(), (), 0
        self._chunk = Chunk(build_chunk_path(meta), meta, [])
        return self._chunk

    def _track_copied_history(self, message: Message) -> bool:
        """Return whether a fork copied `message` from a session that stores it or has forgotten it."""
        meta = self._state.meta
        owner_id = self._writer.copied_key_owners.get(message.key) if message.key else None
        if owner_id and not self._source.parent_id and not meta.number:
            meta.parent_id, meta.forked = owner_id, True
        self._is_copying_forgotten = self._writer.tombstones.is_forgotten_copy(meta, message) or (
            self._is_copying_forgotten and not _starts_turn(message)
        )
        if self._is_copying_forgotten and self._chunk:
            # Copies are a prefix of a fork, so this has a goal or command that format 1 had no hash for.
            self._chunk = self._cursor = None
            meta.number -= 1
        self._is_copying = bool(owner_id) or self._is_copying_forgotten
        # Format 1 did not store the other kinds of request, so their absence from the parent proves nothing.
        is_prompt = message.role == "user" and not message.subtype
        self._state.has_own_prompt = owner_id is None and not self._is_copying and is_prompt
        return self._is_copying

    def _add_usage(self, usage: Usage) -> None:
        if self._is_copying:
            return
        state = self._state
        meta = self._chunk.meta if self._chunk else state.meta
        tokens = meta.tokens
        meta.tokens = TokenCounts(
            tokens.input + usage.input + usage.cache_write,
            tokens.cached + usage.cached,
            tokens.output + usage.output,
        )
        time, model = usage.time or state.last_time, usage.model or state.meta.model
        counts = [usage.input, usage.cache_write, usage.cache_write_1h, usage.cached, usage.output]
        entries = list(meta.usage)
        if (
            entries
            and usage.response_id
            and (usage.response_id, model) == (state.response_id, entries[-1].model)
        ):
            time, _, *earlier_counts = astuple(entries.pop())
            counts = list(map(sum, zip(earlier_counts, counts, strict=True)))
        meta.usage, state.response_id = (*entries, ResponseUsage(time, model, *counts)), usage.response_id

    def _apply_context(self, context: ContextChange) -> None:
        meta, location = self._state.meta, self._tracker.state.current
        if context.cwd and context.cwd != location.cwd:
            self._tracker.change_directory(context.cwd)
            if (repository := self._tracker.state.current.repository) != location.repository:
                self._state.branches = self._state.branches | {location.repository: meta.branch}
                meta.branch, meta.title = self._state.branches.get(repository, ""), ""
        meta.branch, meta.model = context.branch or meta.branch, context.model or meta.model
        for target in (meta, self._chunk.meta) if self._chunk else (meta,):
            if context.title and not self._tracker.state.spans_repositories:  # it could describe either
                target.title = context.title
            if context.automated is not None:
                target.automated = context.automated

    def _apply_front_matter(self, prompt: Message) -> bool:
        fields, remaining_text = split_front_matter(prompt.text)
        has_id = bool({"run_id", "prompt_id"} & fields.keys())
        if not fields or (self._state.meta.number and not has_id):
            return False
        self._state.meta = replace(self._state.meta, **fields)
        if has_id:  # without an id the block may be a pasted file, so it stays
            prompt.text = remaining_text
        return True


def _starts_turn(message: Message) -> bool:
    if message.role == "user":
        return message.subtype in ("", "command", "goal")
    return message.role == "delegation" or (message.subtype == "approved" and bool(message.source_session))


def _copy_state(state: ChunkerState) -> ChunkerState:
    return replace(state, meta=replace(state.meta))

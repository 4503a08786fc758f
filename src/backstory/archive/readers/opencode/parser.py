"""OpenCode: sessions of messages that are updated in place, in a database or a tree of JSON files."""

from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from backstory.archive.model.events import (
    ContextChange,
    Event,
    LogSource,
    Rewind,
    RewrittenError,
    SkippedRecord,
)
from backstory.archive.model.messages import Message
from backstory.archive.readers.checkpoints import decode_checkpoint
from backstory.archive.readers.drivers import read_record_list
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.opencode.messages import OpenCodeMessageParser
from backstory.archive.readers.opencode.schema import MESSAGE_DECODER, PART_DECODER
from backstory.archive.readers.opencode.storage import (
    MessageRow,
    OpenCodeSession,
    OpenCodeStorage,
    open_storages,
)
from backstory.archive.readers.parser_state import ParserState

_DEFAULT_TITLE_PREFIXES = ("New session - ", "Child session - ")
_UNKNOWN_TABLE_PREFIX = "table:"


def list_sources(path: str, agent: str = "opencode") -> Iterator[LogSource]:
    sources: dict[str, LogSource] = {}
    with open_storages(path) as (storages, unknown_tables):
        for storage in storages:
            for session in storage.list_sessions():
                if _select_storage(storages, session.id) is storage and (
                    source := _build_source(storage, session, agent, path)
                ):
                    sources[session.id] = source
    yield from sources.values()
    for table, row_count in unknown_tables.items():  # reading one of these reports it
        yield LogSource(
            agent=agent, session_id=_UNKNOWN_TABLE_PREFIX + table, path=path, version=str(row_count)
        )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if source.session_id.startswith(_UNKNOWN_TABLE_PREFIX):
        table = source.session_id.removeprefix(_UNKNOWN_TABLE_PREFIX)
        yield SkippedRecord(f"the sessions in table {table} have a newer schema and were not read")
        return
    with open_storages(source.path) as (storages, _):
        storage = _select_storage(storages, source.session_id)
        if not storage or not (session := storage.get_session(source.session_id)):
            raise ValueError("the session was deleted while it was being read")
        yield from _read_session(storage, session, state, all_output)


def _select_storage(storages: list[OpenCodeStorage], session_id: str) -> OpenCodeStorage | None:
    """An upgrade copies each session to the new tables. The copy that was updated last is current."""
    if len(storages) == 1:
        return storages[0]
    copies = [
        (session.time.updated, storage)
        for storage in storages
        if (session := storage.get_session(session_id))
    ]
    return max(copies, key=lambda copy: copy[0])[1] if copies else None


def _build_source(
    storage: OpenCodeStorage, session: OpenCodeSession, agent: str, path: str
) -> LogSource | None:
    if not (rows := storage.list_message_rows(session.id, limit=1)):
        return None
    source = LogSource(
        agent=agent,
        session_id=session.id,
        path=path,
        version=str(crc32(f"{session} {storage.get_version(session)}".encode())),
        rank=2 * int(session.time.updated) + (not path.endswith(".json")),
        cwd=session.directory,
        started_at=to_utc_timestamp(session.time.created),
        parent_id=session.parent_id or "",
    )
    if not session.parent_id:
        source.first_key = _get_message_key(storage, session, rows, 0)
        if rows[0].created < session.time.created:
            source.parent_id = session.fork_parent_id or _find_fork_parent_id(storage, session)
            source.forked = bool(source.parent_id)
    return source


def _find_fork_parent_id(storage: OpenCodeStorage, fork: OpenCodeSession) -> str:
    """Copied messages keep their times, so the parent is the oldest session that has all of those times."""
    copied_times = [
        row.created for row in storage.list_message_rows(fork.id) if row.created < fork.time.created
    ]
    for other in storage.list_fork_candidates():
        if other.time.created < fork.time.created and other.time.updated >= copied_times[0]:
            rows = storage.list_message_rows(other.id, limit=len(copied_times))
            if [row.created for row in rows] == copied_times:
                return other.id
    return ""


def _get_message_key(
    storage: OpenCodeStorage, session: OpenCodeSession, rows: list[MessageRow], index: int
) -> str:
    """A fork's copies have new ids. The first key also distinguishes sessions that started at one time."""
    row = rows[index]
    key = f"{row.created}-{index}"
    if index == 0:
        with suppress(*RECORD_ERRORS):
            if row.type:
                text = decode_json(MESSAGE_DECODER, storage.read_message(session.id, row.id)).text
            else:
                text = decode_json(PART_DECODER, next(storage.iter_parts(row.id), b"{}")).text
            key += f"-{crc32(text.encode())}"
    return key


def _read_session(
    storage: OpenCodeStorage, session: OpenCodeSession, state: bytes | None, all_output: bool
) -> Iterator[Event]:
    rows = storage.list_message_rows(session.id)

    def compute_fingerprint(end: int) -> int:
        return crc32(str([(row, storage.get_parts_signature(row.id)) for row in rows[:end]]).encode())

    start, parser_state = (
        decode_checkpoint(state, ParserState, compute_fingerprint) if state else (0, ParserState())
    )
    undone_index = _find_first_undone_index(session, rows)
    if undone_index < start:
        raise RewrittenError
    parser = OpenCodeMessageParser(parser_state, all_output=all_output)
    parser.prompt_role = "delegation" if session.parent_id else "user"
    undone_keys: list[str] = []

    def parse_row(index: int) -> None:
        row = rows[index]
        parser.time, parser.key = (
            to_utc_timestamp(row.created),
            _get_message_key(storage, session, rows, index),
        )
        parser.parse_message(row.type, storage.read_message(session.id, row.id), storage.iter_parts(row.id))
        if index >= undone_index and any(isinstance(event, Message) for event in parser.events):
            undone_keys.append(parser.key)

    yield from read_record_list(
        range(start, len(rows)),
        parser,
        parse_row,
        last_turn_index=_find_last_turn_index(storage, session, rows[: undone_index + 2], start),
        compute_fingerprint=compute_fingerprint,
    )
    if session.title and not session.title.startswith(_DEFAULT_TITLE_PREFIXES):
        yield ContextChange(title=session.title)
    yield from map(Rewind, undone_keys[:1])


def _find_first_undone_index(session: OpenCodeSession, rows: list[MessageRow]) -> int:
    """Undone messages stay until the next prompt, and can be redone until then."""
    for index, row in enumerate(rows):
        if session.revert and row.id == session.revert.message_id:
            return index + bool(session.revert.part_id)
    return len(rows)


def _find_last_turn_index(
    storage: OpenCodeStorage, session: OpenCodeSession, rows: list[MessageRow], start: int
) -> int:
    """Find the last prompt that the model began to answer. A queued prompt can follow unfinished messages."""
    is_answered = False
    for index in range(len(rows) - 1, start, -1):
        row = rows[index]
        with suppress(*RECORD_ERRORS):
            role = row.type or decode_json(MESSAGE_DECODER, storage.read_message(session.id, row.id)).role
            if role == "user" and is_answered:
                return index
            is_answered |= role == "assistant"
    return start

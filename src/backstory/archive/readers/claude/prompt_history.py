"""Claude Code's `history.jsonl`, which keeps the prompts of sessions whose transcripts were deleted."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from glob import escape, iglob
from zlib import crc32

from msgspec import Struct
from msgspec.json import Decoder

from backstory.archive.model.events import Event, LogSource
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import open_jsonl
from backstory.archive.readers.parser_state import ParserState

FILE_NAME = "history.jsonl"

_SLASH_COMMAND = re.compile(r"/[\w:-]+(?:\s|$)")
_PASTE_PLACEHOLDER = re.compile(r"\[Pasted text #(\d{1,6})(?: \+\d{1,9} lines)?\]")


class _PastedContent(Struct):
    content: str | None = None


class _HistoryEntry(Struct, rename="camel"):
    display: str
    timestamp: float
    project: str = ""
    session_id: str = ""  # old versions omit it
    pasted_contents: dict[str, _PastedContent] = {}


_ENTRY_DECODER = Decoder(_HistoryEntry)


def list_sources(path: str) -> Iterator[LogSource]:
    pattern = os.path.join(escape(os.path.dirname(path)), "projects", "*", "*.jsonl")
    transcript_ids = {os.path.basename(transcript).removesuffix(".jsonl") for transcript in iglob(pattern)}
    for session_id, entries in _get_sessions(path).items():
        if session_id not in transcript_ids:
            yield LogSource(
                agent="claude",
                session_id=session_id,
                path=path,
                version=f"{len(entries)} {entries[-1].timestamp}",
                rank=-1,
                cwd=entries[0].project,
                started_at=to_utc_timestamp(entries[0].timestamp),
                is_fallback=True,
            )


def read_events(source: LogSource) -> Iterator[Event]:
    builder = EventBuilder(ParserState(), all_output=False)
    for entry in _get_sessions(source.path).get(source.session_id, ()):
        builder.time, builder.key = to_utc_timestamp(entry.timestamp), f"history-{entry.timestamp:.0f}"
        builder.update_context(cwd=entry.project)
        builder.add_message("user", _expand_pastes(entry))
    builder.end_turn()  # the answers are unknown, so the session must not look interrupted
    yield from builder.take_events()


def _expand_pastes(entry: _HistoryEntry) -> str:
    pastes = dict(entry.pasted_contents)  # each is expanded once, which bounds the size of the result
    return _PASTE_PLACEHOLDER.sub(
        lambda match: pastes.pop(match[1], _PastedContent()).content or match[0], entry.display
    )


def _get_sessions(path: str) -> dict[str, list[_HistoryEntry]]:
    stat = os.stat(path)
    return _load_sessions(path, stat.st_size, stat.st_mtime_ns)


@lru_cache(maxsize=1)  # each of the file's sessions is read separately
def _load_sessions(path: str, _size: int, _mtime_ns: int) -> dict[str, list[_HistoryEntry]]:
    sessions: dict[str, list[_HistoryEntry]] = {}
    with open_jsonl(path) as log:
        for line in log.iter_with_partial_line():
            with suppress(*RECORD_ERRORS):
                entry = decode_json(_ENTRY_DECODER, line)
                text = entry.display.strip()
                if text and not text.startswith("!") and not _SLASH_COMMAND.match(text):
                    sessions.setdefault(entry.session_id or _derive_session_id(entry), []).append(entry)
    return sessions


def _derive_session_id(entry: _HistoryEntry) -> str:
    """Group the prompts that have no session id by project and day."""
    return f"history-{to_utc_timestamp(entry.timestamp)[:10]}-{crc32(entry.project.encode()):08x}"

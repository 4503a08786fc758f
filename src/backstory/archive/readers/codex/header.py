"""Identify a Codex rollout: its thread, its message format, and its position among the thread's rollouts."""

import re
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Literal

from msgspec import Struct

from backstory.archive.readers.codex.rollout_files import (
    find_codex_home,
    list_thread_rollouts,
    parse_rollout_name,
    read_title_records,
)
from backstory.archive.readers.codex.schema import (
    BARE_ITEM_DECODER,
    BARE_META_DECODER,
    META_RECORD_DECODER,
    RECORD_DECODER,
    CodexPayload,
    CodexSessionMeta,
)
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import is_blank, open_jsonl
from backstory.archive.readers.markup import get_content_text

# The records that hold the messages: completed items, events, or only the items sent to the model.
MessageFormat = Literal["items", "events", "requests"]

_MAX_HEADER_LINES = 200
_TAIL_SIZES_BYTES = (64 << 10, 16 << 20)
_RECORD_TIMESTAMP = re.compile(rb'\{"timestamp": ?"([^"\\]{1,40})", ?"(?:ordinal|type)"')
_SCRIPT_ONLY_VERSIONS = ("0.144.", "0.145.", "0.146.", "0.147.")
_AUTOMATED_SOURCES = ("guardian", "guardian_review", "memory_consolidation", "compact")
_CWD = re.compile(r"<environment_context>.*?(?:<cwd>|Current working directory: )([^<\n]+)", re.DOTALL)


class RolloutHeader(Struct):
    path: str
    meta: CodexSessionMeta
    message_format: MessageFormat | None  # None until the log has enough records to determine it

    @property
    def delegator_id(self) -> str | None:
        """The parent's id for a sub-agent (empty if unknown), else None."""
        source = self.meta.source.get("subagent") if isinstance(self.meta.source, dict) else None
        spawn = source.get("thread_spawn") if isinstance(source, dict) else None
        parent = spawn.get("parent_thread_id") if isinstance(spawn, dict) else None
        return self.meta.parent_thread_id or (str(parent or "") if source else None)

    @property
    def has_unnumbered_copy(self) -> bool:
        """Whether a sub-agent's rollout starts with its parent's history, and no ordinal marks the end."""
        return (
            bool(self.meta.forked_from_id)
            and self.delegator_id is not None
            and self.message_format != "items"
        )

    @property
    def may_lack_command_items(self) -> bool:
        """Whether commands may appear only inside scripts. A migration creates no items for those."""
        return self.message_format != "items" or str(self.meta.cli_version).startswith(_SCRIPT_ONLY_VERSIONS)

    @property
    def is_automated(self) -> bool:
        """Whether Codex started the thread for itself, as it does to review an approval request."""
        source = self.meta.source
        while isinstance(source, dict) and len(source) == 1:  # such as {"subagent": {"other": "guardian"}}
            [source] = source.values()
        return source in _AUTOMATED_SOURCES or self.meta.thread_source in _AUTOMATED_SOURCES


def read_header(path: str) -> RolloutHeader | None:
    """Return None for an empty log. Without a metadata line, the session id comes from the file name."""
    header = RolloutHeader(path, CodexSessionMeta(parse_rollout_name(path).thread_id), None)
    has_meta = has_known_record = has_content = False
    with open_jsonl(path) as log:
        for line_number, line in enumerate(islice(log.iter_with_partial_line(), _MAX_HEADER_LINES), 1):
            has_content |= line is not log.partial_line and not is_blank(line)
            try:
                record = decode_json(RECORD_DECODER, line)
                if record.type == "session_meta" or not (record.type or has_known_record):
                    meta = (
                        decode_json(META_RECORD_DECODER, line).payload
                        if record.type
                        else decode_json(BARE_META_DECODER, line)
                    )
                    _apply_meta(header, meta, is_first=not has_meta)
                    has_meta = True
                else:
                    _update_header(
                        header, record.type, record.payload or decode_json(BARE_ITEM_DECODER, line)
                    )
                has_known_record |= has_meta or record.payload is not None
            except RECORD_ERRORS:
                continue
            if header.message_format:
                break
            if line_number == _MAX_HEADER_LINES:
                header.message_format = "events"
    if has_known_record and header.meta.id:
        return header
    if has_content:
        raise ValueError("no Codex session in it")
    return None


def list_earlier_rollouts(header: RolloutHeader) -> list[RolloutHeader]:
    """Return the headers of the thread's rollouts that precede `header`, oldest first."""
    headers = [header]
    for path in list_thread_rollouts(header.path):
        with suppress(OSError, ValueError):  # reported when that file is examined itself
            if (other := read_header(path)) and other.meta.id == header.meta.id:
                headers.append(other)
    headers.sort(key=_get_rollout_order)
    return headers[: headers.index(header)]


def _get_rollout_order(header: RolloutHeader) -> tuple[bool, str, str]:
    name = parse_rollout_name(header.path)
    return name.rollout_id != name.thread_id, to_utc_timestamp(header.meta.timestamp), name.rollout_id


def read_last_timestamp_ms(path: str) -> int:
    """Return the time of the last record in epoch milliseconds, or 0 if no record has one."""
    for byte_count in _TAIL_SIZES_BYTES:
        with open_jsonl(path) as log:
            tail = log.read_tail(byte_count)
        for timestamp in reversed(_RECORD_TIMESTAMP.findall(tail)):
            if time := to_utc_timestamp(timestamp.decode(errors="replace")):
                return max(0, int(datetime.fromisoformat(time).timestamp() * 1000))
        if len(tail) < byte_count:
            break
    return 0


def read_thread_name(path: str, thread_id: str) -> str:
    """Return the name of the thread in the `session_index.jsonl` that belongs to the rollout at `path`."""
    if (home := find_codex_home(path)) and (record := read_title_records(home).get(thread_id)):
        with suppress(*RECORD_ERRORS):
            return decode_json(BARE_ITEM_DECODER, record).thread_name or ""
    return ""


def _apply_meta(header: RolloutHeader, meta: CodexSessionMeta, *, is_first: bool) -> None:
    if is_first:
        header.meta = meta
        header.message_format = "items" if meta.history_mode == "paginated" else None
    elif meta.id != header.meta.id:  # the header of copied history
        header.meta.forked_from_id = header.meta.forked_from_id or meta.id


def _update_header(header: RolloutHeader, record_type: str, payload: CodexPayload) -> None:
    if not header.meta.cwd:
        cwd_match = _CWD.match(get_content_text(payload.content))
        header.meta.cwd = payload.cwd or (cwd_match[1] if cwd_match else None)
    if record_type == "event_msg":
        if payload.type in ("user_message", "agent_message"):
            header.message_format = "events"
        elif payload.item and payload.item.type in ("UserMessage", "AgentMessage"):
            header.message_format = "items"
    elif payload.role == "assistant" or payload.type.endswith("_call"):
        header.message_format = "requests"

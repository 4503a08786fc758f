"""Identify the session of a Claude Code log, whose records may also carry parent and origin session ids."""

import os
from contextlib import suppress

from backstory.archive.model.events import LogSource
from backstory.archive.readers.claude.schema import (
    HEADER_RECORD_DECODER,
    IGNORED_RECORD_TYPES,
    METADATA_RECORD_TYPES,
    ClaudeHeaderRecord,
    get_block_texts,
    is_ignored_line,
)
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import is_blank, open_jsonl

_MAX_HEADER_RECORDS = 8
_MESSAGE_TYPES = ("user", "assistant")
_NON_MESSAGE_TYPES = IGNORED_RECORD_TYPES | METADATA_RECORD_TYPES
_INTERNAL_LOG_PREFIXES = ("agent-acompact-", "agent-aprompt_suggestion-", "journal")
_MIN_UNIQUE_AGENT_ID_CHARS = 16  # older versions draw ids of 7 or 8 digits, which repeat between sessions


def read_source(path: str) -> LogSource | None:
    file_stem = os.path.basename(path).removesuffix(".jsonl")
    records = [] if file_stem.startswith(_INTERNAL_LOG_PREFIXES) else _read_header_records(path)
    if not records:
        return None
    first_record = records[0]
    source = LogSource(
        agent="claude", session_id=file_stem, path=path, started_at=to_utc_timestamp(first_record.timestamp)
    )
    source.cwd = next((record.cwd for record in records if record.cwd), "")
    if file_stem.startswith("agent-") or (first_record.is_sidechain and first_record.agent_id):
        if _is_warm_up(records):
            return None
        source.parent_id = first_record.session_id or ""
        source.session_id = first_record.agent_id or file_stem.removeprefix("agent-")
        if len(source.session_id) < _MIN_UNIQUE_AGENT_ID_CHARS and source.parent_id:
            source.session_id += "-" + source.parent_id[:8]
    else:
        if first_record.session_id and file_stem.startswith(
            first_record.session_id + " "
        ):  # "<id> (copy).jsonl"
            source.session_id = first_record.session_id
        if any(_get_origin_session_id(record, source.session_id) for record in records):
            source.parent_id, source.forked = _find_parent_id(path, source.session_id), True
    source.first_key = first_record.uuid or ""
    return source


def _get_origin_session_id(record: ClaudeHeaderRecord, session_id: str) -> str:
    fork = record.forked_from
    origin_id = (fork and fork.session_id) or record.request_session_id or record.session_id or ""
    return "" if origin_id == session_id else origin_id


def _find_parent_id(path: str, session_id: str) -> str:
    """Return the origin session of the last copied record. A fork of a fork starts with its grandparent's."""
    parent_id, in_copied_turn = "", False
    with open_jsonl(path) as log:
        for line in log.iter_with_partial_line():
            with suppress(*RECORD_ERRORS):
                if (
                    is_ignored_line(line)
                    or (record := decode_json(HEADER_RECORD_DECODER, line)).type not in _MESSAGE_TYPES
                ):
                    continue
                if origin_id := _get_origin_session_id(record, session_id):
                    parent_id, in_copied_turn = origin_id, True
                if record.type == "assistant":
                    if parent_id and not in_copied_turn:
                        break
                    in_copied_turn = False
    return parent_id


def _read_header_records(path: str) -> list[ClaudeHeaderRecord]:
    """Return the user and assistant records up to the first assistant record."""
    records: list[ClaudeHeaderRecord] = []
    has_unknown_records = False
    with open_jsonl(path) as log:
        for line in log.iter_with_partial_line():
            if is_ignored_line(line):
                continue
            try:
                record = decode_json(HEADER_RECORD_DECODER, line)
            except RECORD_ERRORS:
                has_unknown_records |= line is not log.partial_line and not is_blank(line)
                continue
            if record.type in _MESSAGE_TYPES:
                records.append(record)
                if record.type == "assistant" or len(records) == _MAX_HEADER_RECORDS:
                    break
            else:
                has_unknown_records |= record.type not in _NON_MESSAGE_TYPES
    if has_unknown_records and not records:
        raise ValueError("no Claude Code messages in it")
    return records


def _is_warm_up(records: list[ClaudeHeaderRecord]) -> bool:
    """Version 2.0 logs no sub-agent prompt, so a real sub-agent is recognized by an initial tool call."""
    first_record = records[0]
    content = first_record.message.content if first_record.message else ""
    if first_record.type == "user":
        return get_block_texts(content) == ["Warmup"]
    if isinstance(content, list) and any(block.type != "text" for block in content):
        return False
    return first_record.message is None or first_record.message.stop_reason == "end_turn"

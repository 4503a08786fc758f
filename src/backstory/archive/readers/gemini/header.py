"""Identify the session of a Gemini CLI log, which records its working directory only as a hash."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

from backstory.archive.model.events import LogSource
from backstory.archive.readers.gemini.schema import (
    ENTRY_DECODER,
    HEADER_DECODER,
    GeminiEntry,
    GeminiHeader,
    get_part_texts,
    get_user_text,
)
from backstory.archive.readers.json_decoding import ANY_DECODER, RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import is_blank, open_jsonl

_MAX_HEADER_LINES = 6
_MAX_PATH_SCAN_BYTES = 256 << 10
_MAX_CANDIDATE_PATHS = 100
_IMPORT_NOTICE_PREFIX = "Imported session from "
_PATH = re.compile(r'[ "]((?:/|[A-Za-z]:\\\\)(?:[^"\\\n:]++|\\\\)++)')


def read_source(path: str) -> LogSource | None:
    header, entries = _read_header(path)
    if header is None:
        return None
    file = Path(path)
    is_nested = file.parent.name != "chats" and file.parent.parent.name == "chats"
    source = LogSource(
        agent="gemini",
        session_id=header.session_id,
        path=path,
        rank=int(path.endswith(".jsonl")),
        cwd=_find_cwd(file, file.parents[2 if is_nested else 1], header.project_hash),
        cwd_sha256=header.project_hash,
        started_at=to_utc_timestamp(header.start_time),
        parent_id=file.parent.name if is_nested else "",
    )
    for entry in entries:
        text = "".join(get_part_texts(entry.content))
        if entry.type == "info" and text.startswith(_IMPORT_NOTICE_PREFIX) and not is_nested:
            source.parent_id = _find_imported_session_id(
                file, text.removeprefix(_IMPORT_NOTICE_PREFIX).strip()
            )
            source.forked = bool(source.parent_id)
        elif entry.type == "user" and get_user_text(entry):
            source.first_key = entry.id
            break
    return source


def is_sub_agent(path: str) -> bool:
    header, _ = _read_header(path)
    return header is not None and header.kind == "subagent"


def _read_header(path: str) -> tuple[GeminiHeader | None, list[GeminiEntry]]:
    if path.endswith(".json"):
        return _read_document_header(path), []
    header, entries, has_content = None, [], False
    with open_jsonl(path) as log:
        for line in islice(log.iter_with_partial_line(), _MAX_HEADER_LINES):
            has_content |= line is not log.partial_line and not is_blank(line)
            with suppress(*RECORD_ERRORS):
                if header and header.session_id:
                    entries.append(decode_json(ENTRY_DECODER, line))
                else:
                    header = decode_json(HEADER_DECODER, line)
    if header and header.session_id:
        return header, entries
    if has_content:
        raise ValueError("no Gemini CLI session in it")
    return None, []


def _read_document_header(path: str) -> GeminiHeader | None:
    with open(path, "rb") as file:
        start = file.read(4096)
        if is_blank(start):
            return None
        with suppress(*RECORD_ERRORS):  # the messages usually come last, and need not be read
            header = decode_json(HEADER_DECODER, start.partition(b'"messages"')[0] + b'"messages":[]}')
            if header.session_id and header.project_hash:
                return header
        header = decode_json(HEADER_DECODER, start + file.read())
    if not header.session_id:
        raise ValueError("no Gemini CLI session in it")
    return header


def _find_imported_session_id(log_path: Path, imported_path: str) -> str:
    for file in (
        log_path.with_name(PureWindowsPath(imported_path).name or log_path.name),
        Path(imported_path),
    ):
        with suppress(OSError, ValueError):
            if file != log_path and file.is_file() and (header := _read_header(str(file))[0]):
                return header.session_id
    return ""


def _find_cwd(log: Path, project_directory: Path, cwd_hash: str) -> str:
    with suppress(OSError, ValueError):
        if project_root := (project_directory / ".project_root").read_text(encoding="utf-8-sig").strip():
            return project_root
    with suppress(OSError, *RECORD_ERRORS):
        for directory, slug in decode_json(
            ANY_DECODER, (project_directory.parents[1] / "projects.json").read_bytes()
        )["projects"].items():
            if slug == project_directory.name or _hash_directory(directory) == cwd_hash:
                return str(directory)
    return next(
        (
            directory
            for directory in _iter_mentioned_directories(log)
            if _hash_directory(directory) == cwd_hash
        ),
        "",
    )


def _iter_mentioned_directories(log: Path) -> Iterator[str]:
    with log.open("rb") as file:
        text = file.read(_MAX_PATH_SCAN_BYTES).decode(errors="replace")
    for candidate in islice(
        dict.fromkeys(match[:300] for match in _PATH.findall(text)), _MAX_CANDIDATE_PATHS
    ):
        path = (
            PurePosixPath(candidate)
            if candidate[0] == "/"
            else PureWindowsPath(candidate.replace("\\\\", "\\"))
        )
        yield from map(str, (path, *path.parents))


def _hash_directory(directory: str) -> str:
    return sha256(directory.encode()).hexdigest()

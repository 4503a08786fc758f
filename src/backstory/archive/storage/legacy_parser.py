"""Parses and redacts the files of aicx's first store as chunks."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby, islice
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.model.chunks import Chunk, Sidecar, compute_stable_id, get_absolute_path
from backstory.archive.model.messages import Message
from backstory.archive.model.remotes import to_directory_name
from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.storage.legacy_discovery import LegacyFileName, parse_legacy_name
from backstory.archive.storage.markdown_parser import parse_messages, parse_role
from backstory.archive.storage.tombstones import Tombstones
from backstory.core.files import read_text
from backstory.core.redaction import sanitize_text

_HEADING = r"(?m)^### (\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)(?: UTC)? \| (\w+)[ \t]*$"


class _LegacyEntry(Struct):
    timestamp: datetime
    role: str
    message: str
    session_id: str | None = None
    branch: str | None = None
    cwd: str | None = None


def load_legacy_chunk(root: Path, path: str) -> Chunk:
    """Return the whole file as one chunk. A file that mixes sessions counts as a session of its own."""
    name, segments = _parse_file(root, path)
    return _join_segments(
        path,
        _build_shared_sidecar(name, segments),
        filter(None, map(Tombstones(root).erase_forgotten, segments)),
    )


def load_legacy_segments(root: Path, path: str, tombstones: Tombstones) -> list[Chunk]:
    """Return the file's unforgotten messages, split wherever the session or working directory changes."""
    name, segments = _parse_file(root, path)
    joined_chunk = tombstones.erase_forgotten(
        _join_segments(path, _build_shared_sidecar(name, segments), segments)
    )
    if joined_chunk is None:
        return []
    messages = iter(joined_chunk.messages)
    for segment in segments:
        segment.messages = list(islice(messages, len(segment.messages)))
    return [
        remaining
        for segment in segments
        if segment.messages and (remaining := tombstones.erase_forgotten(segment))
    ]


def contains_forgotten_text(root: Path, path: str, tombstones: Tombstones) -> bool:
    if tombstones.contains_phrase(
        read_text(Path(get_absolute_path(root, path)))
    ):  # the phrase may be inside a secret, which loading redacts
        return True
    json_path = path.removesuffix(".md") + ".json"  # only the JSON file has the session ids
    source = json_path if os.path.isfile(get_absolute_path(root, json_path)) else path
    remaining = [segment.messages for segment in load_legacy_segments(root, source, tombstones)]
    return remaining != [
        segment.messages for segment in load_legacy_segments(root, source, Tombstones(root, []))
    ]


def _join_segments(path: str, meta: Sidecar, segments: Iterable[Chunk]) -> Chunk:
    return Chunk(
        path, meta, [message for segment in segments for message in segment.messages], is_intact=False
    )


def _build_shared_sidecar(name: LegacyFileName, segments: list[Chunk]) -> Sidecar:
    if len({segment.meta.session_id for segment in segments}) == 1:
        return segments[0].meta
    directories = {segment.meta.cwd for segment in segments}
    return _build_sidecar(name, cwd=directories.pop() if len(directories) == 1 else "")


def _parse_file(root: Path, path: str) -> tuple[LegacyFileName, list[Chunk]]:
    name = parse_legacy_name(path)
    assert name, path
    text = read_text(Path(get_absolute_path(root, path)))
    if not path.endswith(".json"):
        return name, [
            Chunk(
                path, _build_sidecar(name), _parse_markdown(sanitize_text(text), name.date), is_intact=False
            )
        ]
    try:
        entries = msgspec.json.decode(text, type=list[_LegacyEntry])
    except ValueError, RecursionError:  # truncated JSON: keep its text
        return name, [Chunk(path, _build_sidecar(name), parse_messages(text, name.date), is_intact=False)]
    return name, [
        Chunk(
            path,
            _build_sidecar(name, *(sanitize_text(field or "") for field in fields)),
            list(map(_build_message, group)),
            False,
        )
        for fields, group in groupby(entries, lambda entry: (entry.session_id, entry.cwd, entry.branch))
    ]


def _build_message(entry: _LegacyEntry) -> Message:
    time = entry.timestamp.replace(tzinfo=entry.timestamp.tzinfo or UTC).astimezone(UTC)
    return Message(parse_role(entry.role), sanitize_text(entry.message).strip(), f"{time:%Y-%m-%dT%H:%M:%SZ}")


def _parse_markdown(text: str, date: str) -> list[Message]:
    _, *fields = re.split(_HEADING, text)
    if not fields or text.startswith("[project:"):
        return parse_messages(text, date)
    return [
        Message(
            parse_role(role), sanitize_text(re.sub(r"(?m)^> ?", "", body)).strip(), f"{day}T{time_of_day}Z"
        )
        for day, time_of_day, role, body in zip(*(fields[index::4] for index in range(4)), strict=True)
    ]


def _build_sidecar(name: LegacyFileName, session_id: str = "", cwd: str = "", branch: str = "") -> Sidecar:
    """Without `session_id`, one agent's day in one project counts as a session."""
    has_no_project = name.project in ("unknown", "_global") or name.project.startswith("file:")
    return Sidecar(
        project=NO_PROJECT if has_no_project else f"local/{to_directory_name(sanitize_text(name.project))}",
        agent=to_directory_name(name.agent),
        date=name.date,
        session_id=session_id or f"legacy-{compute_stable_id(name.project, name.agent, name.date):016x}",
        cwd=cwd,
        branch=branch,
        kind="conversations",
        number=int(name.number or 1),
        source_file=sanitize_text(name.text),
        source_format="ai-contexters",
    )

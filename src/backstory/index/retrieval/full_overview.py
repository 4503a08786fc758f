"""The full overview, in chunks small enough that hosts do not truncate them."""

import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from backstory.core.budget import count_tokens
from backstory.core.model_text import escape_untrusted
from backstory.core.redaction import redact_all
from backstory.index.formats.errors import CursorError
from backstory.index.formats.hashing import hash_text
from backstory.index.formats.paths import CODE_FILE, DATABASE_FILE, MANIFEST_FILE, META_FILE
from backstory.index.formats.section import parse_entry_name
from backstory.index.formats.volume import Volume
from backstory.index.lookup.entries import resolve_entries_by_key
from backstory.index.storage.loader import RepositoryIndex, get_or_parse, load_index

OVERVIEW_SCOPES = {
    "all": (CODE_FILE, DATABASE_FILE),
    "code": (CODE_FILE,),
    "database": (DATABASE_FILE,),
    "project": (),
    "meta": (),
}

_ASSET_IDS = {MANIFEST_FILE: "root", META_FILE: "meta", CODE_FILE: "code", DATABASE_FILE: "database"}
_ENVELOPE_BYTES = 900  # the line of metadata in front of each chunk
_QUESTION_COUNT = 10
_MARK_BYTES = len("[stale] ")


class OverviewChunk(NamedTuple):
    """Entries `first` to `last`, counted from 1, which lie in lines `start` up to `end` of the body."""

    first: int
    last: int
    tokens: int
    start: int
    end: int


class OverviewBody(NamedTuple):
    """The files line by line, with the key of each line that is an entry."""

    lines: list[str]
    keys: dict[int, str]
    sha256: str
    size: int
    chunks: list[OverviewChunk]


class Challenge(Struct):
    """Positions of entries to recall, for an agent that wants its reading graded."""

    challenge_digest: str
    entry_sequence_sha256: str
    ordinals: list[int]


class OverviewPage(Struct, kw_only=True, omit_defaults=True):
    """`body_sha256` covers all chunks together, without the marks on stale and moved entries."""

    delivery_mode: str
    scope: str
    index_sha256: str
    chunk_index: int
    chunk_count: int
    first_entry_ordinal: int
    last_entry_ordinal: int
    chunk_estimated_tokens: int
    chunk_sha256: str
    stale_entries: int
    completed: bool
    continuation_required: bool
    next_cursor: str
    entry_count: int | None = None
    estimated_tokens: int | None = None
    body_sha256: str = ""
    body_bytes: int | None = None
    governance_aligned: bool | None = None
    challenge: Challenge | None = None
    text: str = ""


def get_overview_page(root: Path, scope: str = "", cursor: str = "") -> OverviewPage:
    """One chunk. The cursor holds all the state there is, its scope included."""
    from backstory.index.database.table_drift import TableEntries
    from backstory.index.verification.drift import scan_drift
    from backstory.index.verification.verify import evaluate_index

    index = load_index(root)
    scope, chunk_number = _parse_cursor(index, cursor, scope) if cursor else (scope or "all", 1)
    body = get_overview_body(index, scope)
    if chunk_number > len(body.chunks):
        raise CursorError(
            "overview_cursor_invalid", f"cursor selects chunk {chunk_number} of {len(body.chunks)}."
        )
    chunk, completed = body.chunks[chunk_number - 1], chunk_number == len(body.chunks)
    text, stale_count = render_chunk(index, body, chunk)
    chunk_tokens = index.settings.overview_delivery.chunk_tokens
    result = OverviewPage(
        delivery_mode="full" if len(body.chunks) == 1 else "chunked_full",
        scope=scope,
        index_sha256=index.identity,
        chunk_index=chunk_number,
        chunk_count=len(body.chunks),
        first_entry_ordinal=chunk.first,
        last_entry_ordinal=chunk.last,
        chunk_estimated_tokens=count_tokens(text),
        chunk_sha256=hash_text(text),
        stale_entries=stale_count,
        completed=completed,
        continuation_required=not completed,
        next_cursor="" if completed else f"{index.identity[:16]}:{chunk_tokens}:{scope}:{chunk_number + 1}",
        challenge=build_challenge(body) if completed and body.keys else None,
        text=text,
    )
    if chunk_number == 1:
        result.entry_count, result.estimated_tokens = len(body.keys), body.size // 3
        result.body_sha256, result.body_bytes = body.sha256, body.size
        result.governance_aligned = evaluate_index(index, scan_drift(index), TableEntries(index)).ok
    return result


def get_overview_body(index: RepositoryIndex, scope: str) -> OverviewBody:
    chunk_tokens = index.settings.overview_delivery.chunk_tokens
    return get_or_parse(
        index.root,
        "overview",
        f"{index.identity} {scope} {chunk_tokens}".encode(),
        lambda: _build_body(index, scope, chunk_tokens),
    )


def _build_body(index: RepositoryIndex, scope: str, chunk_tokens: int) -> OverviewBody:
    lines = [f"<<<AOCI_OVERVIEW_BODY_BEGIN/v1 scope={scope}>>>"]
    keys: dict[int, str] = {}
    for name in (MANIFEST_FILE, META_FILE, *OVERVIEW_SCOPES[scope]):
        if name not in index.active_files:
            continue
        volume = index.code if name == CODE_FILE else index.database if name == DATABASE_FILE else None
        count, asset = len(volume.lines) if volume else 0, _ASSET_IDS[name]
        banner = (
            f"id={asset} kind={asset} path={name} sha256={index.get_file_hash(name)} object_count={count}"
        )
        lines += ["-----", f"AOCI Cognition Asset: {banner}", "-----"]
        lines += (volume.preamble if volume else index.get_text(name).removesuffix("\n")).split("\n")
        for line, key in _iter_section_lines(volume) if volume else ():
            if key:
                keys[len(lines)] = key
            lines.append(line)
    lines.append(f"<<<AOCI_OVERVIEW_BODY_END/v1 scope={scope}>>>")
    lines = redact_all([escape_untrusted(line.replace("\r", "")) for line in lines])
    text = "\n".join([*lines, ""])
    chunks = _split_chunks(lines, keys, chunk_tokens * 3 - _ENVELOPE_BYTES)
    return OverviewBody(lines, keys, hash_text(text), len(text.encode()), chunks)


def _iter_section_lines(volume: Volume) -> Iterator[tuple[str, str]]:
    """Yield each line with its key, or with "" if it is no entry. Empty directories are omitted."""
    for directory, section in zip(volume.layout.directories, volume.sections, strict=True):
        if directory and not section.body.strip():
            continue
        yield section.header, ""
        for line in section.body.split("\n")[1:]:
            name = parse_entry_name(line)
            yield line, volume.join_key(directory, name) if name and directory is not None else ""


def _split_chunks(lines: list[str], keys: dict[int, str], max_bytes: int) -> list[OverviewChunk]:
    """Reserve space for a stale mark on every entry, so that source edits never move a chunk boundary."""
    chunks, start, used_bytes, delivered_count, entry_count = [], 0, 0, 0, 0
    for line_index, line in enumerate(lines):
        size = len(line.encode()) + 1 + _MARK_BYTES * (line_index in keys)
        if used_bytes and used_bytes + size > max_bytes:
            chunks.append(OverviewChunk(delivered_count + 1, entry_count, used_bytes // 3, start, line_index))
            start, used_bytes, delivered_count = line_index, 0, entry_count
        used_bytes += size
        entry_count += line_index in keys
    return [*chunks, OverviewChunk(delivered_count + 1, entry_count, used_bytes // 3, start, len(lines))]


def render_chunk(index: RepositoryIndex, body: OverviewBody, chunk: OverviewChunk) -> tuple[str, int]:
    """A chunk's text with its stale and moved entries marked, and how many are stale."""
    lines = body.lines[chunk.start : chunk.end]
    keys = {
        line_index - chunk.start: body.keys[line_index]
        for line_index in range(chunk.start, chunk.end)
        if line_index in body.keys
    }
    entries = resolve_entries_by_key(index, keys.values())
    for line_index, key in keys.items():
        if entries[key].stale:
            lines[line_index] = f"[stale] {lines[line_index]}"
        elif entries[key].key != key:
            lines[line_index] = f"[moved to {entries[key].key}] {lines[line_index]}"
    return "\n".join([*lines, ""]), sum(entry.stale for entry in entries.values())


def _parse_cursor(index: RepositoryIndex, cursor: str, scope: str) -> tuple[str, int]:
    match = re.fullmatch(r"([0-9a-f]{16}):(\d{4,5}):([a-z]+):([1-9]\d{0,8})", cursor.strip())
    if not match or match[3] not in OVERVIEW_SCOPES or scope not in ("", match[3]):
        raise CursorError("overview_cursor_invalid", "cursor is not a next_cursor value for this scope.")
    if not index.identity.startswith(match[1]):
        raise CursorError("overview_snapshot_changed", "The index has changed since the first chunk.")
    if int(match[2]) != index.settings.overview_delivery.chunk_tokens:
        raise CursorError(
            "overview_chunk_tokens_changed", "The chunk size has changed since the first chunk."
        )
    return match[3], int(match[4])


def build_challenge(body: OverviewBody) -> Challenge:
    entry_count = len(body.keys)
    ordinals = sorted(
        random.Random(body.sha256).sample(range(1, entry_count + 1), min(_QUESTION_COUNT, entry_count))
    )
    return Challenge(
        hash_text(f"{body.sha256}{ordinals}")[:16], hash_text("\n".join(body.keys.values())), ordinals
    )

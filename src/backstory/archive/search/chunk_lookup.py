"""Resolves a chunk reference in any form that aicx accepts."""

import os
from hashlib import sha256
from pathlib import Path

from backstory.archive.model.chunks import Chunk, compute_stable_id, get_absolute_path
from backstory.archive.model.results import ChunkText
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.search.views import ArchiveView, LocalView, NotFoundError
from backstory.archive.storage.chunk_codec import encode_chunk
from backstory.archive.storage.legacy_discovery import is_legacy_path
from backstory.archive.storage.markdown_parser import render_chunk
from backstory.archive.storage.tombstones import Tombstones
from backstory.core.errors import BackstoryError
from backstory.core.files import read_text
from backstory.core.redaction import sanitize_text


def read_chunk(view: LocalView, reference: str, max_chars: int | None) -> ChunkText:
    """Read an indexed chunk. `reference` cannot resolve to any other file."""
    matches = _find_chunks(view, reference)
    chunk, content = load_unique_chunk(view, reference, matches), None
    if not (chunk.is_intact or is_legacy_path(chunk.path) or chunk.get_visible_messages() != chunk.messages):
        file_text = sanitize_text(
            read_text(Path(view.get_display_path(chunk.path)))
        )  # Includes aicx's leading signals block
        content = None if Tombstones(view.root).contains_phrase(file_text) else file_text
    return build_chunk_text(view, chunk, max_chars, content)


def load_unique_chunk(view: ArchiveView, reference: str, matches: list[ChunkSummary]) -> Chunk:
    if len(matches) > 1:
        raise BackstoryError(f"{reference!r} names {len(matches)} chunks.", "Give the chunk's whole path.")
    chunk = view.load_chunk(matches[0].path) if matches else None
    if chunk is None:
        fix = "Give a ref or a path from `backstory search`."
        raise NotFoundError(f"No chunk is named {reference!r}.", fix)
    return chunk


def build_chunk_text(
    view: ArchiveView, chunk: Chunk, max_chars: int | None, content: str | None = None
) -> ChunkText:
    meta = chunk.meta
    if content is None:
        visible = Chunk(chunk.path, meta, chunk.get_visible_messages())
        content = encode_chunk(visible)[0].decode() if chunk.is_intact else render_chunk(visible)
    return ChunkText(
        path=view.get_display_path(chunk.path),
        relative_path=chunk.path,
        project=meta.project,
        date=meta.date,
        kind=meta.kind,
        agent=meta.agent,
        session_id=meta.session_id,
        bytes=len(content.encode()),
        content=content[:max_chars],
        truncated=max_chars is not None and len(content) > max_chars,
    )


def _find_chunks(view: LocalView, reference: str) -> list[ChunkSummary]:
    relative = reference
    if os.path.isabs(reference) and Path(reference).drive == view.root.drive:
        relative = os.path.relpath(os.path.realpath(reference), os.path.realpath(view.root))
    if summary := view.get_chunk_summary(compute_stable_id(Path(relative).as_posix())):
        return [summary]
    paths = [path for path in view.list_chunk_paths() if _matches_reference(view.root, path, reference)]
    return [summary for path in paths if (summary := view.get_chunk_summary(compute_stable_id(path)))]


def _matches_reference(root: Path, path: str, reference: str) -> bool:
    if reference == get_absolute_path(
        root, path
    ):  # The legacy store is a sibling of the root, not of its symlink target
        return True
    if reference.startswith("chunk:"):
        return sha256(os.fsencode(get_absolute_path(root, path))).hexdigest()[:8] == reference[6:].lower()
    if reference.count("|") == 5:
        project, date, kind, agent, session, number = reference.split("|")
        day = f"{date[:4]}_{date[5:].replace('-', '')}"
        reference = f"{project}/{day}/{kind}/{agent}/{day}_{agent}_{session}_{number.zfill(3)}.md"
    return f"/{path}".lower().removesuffix(".md").endswith(f"/{reference.lower().removesuffix('.md')}")

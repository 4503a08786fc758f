"""Builds the vectors of prompts, answers and plans. Other text is searched by words only."""

import math
import os
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from backstory.archive.indexing.vector_file import (
    NO_PASSAGE,
    VectorFile,
    VectorHeader,
    VectorRow,
    read_vector_header,
)
from backstory.archive.indexing.vector_matrix import VectorMatrix, load_matrix
from backstory.archive.ingest.sync import acquire_writer_lock
from backstory.archive.ingest.sync_run import ProgressCallback
from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.filters import to_epoch_seconds
from backstory.archive.model.passages import TYPE_CODES, split_passages
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.search.semantic import SemanticSettings, load_embedder
from backstory.archive.search.views import LocalView
from backstory.core.config import load_user_settings
from backstory.core.errors import BackstoryError
from backstory.core.locks import file_lock
from backstory.embedding import DEFAULT_MODEL, Embedder

_EMBEDDED_TYPES = ("user", "delegation", "assistant", "plan")
_TEXTS_PER_BATCH = 128
_TEXTS_PER_TIMED_BATCH = 32
_MAX_CACHED_VECTORS = 50_000


class EmbedReport(Struct):
    model: str
    chunks: int = 0  # Updated by this run
    embedded: int = 0  # Texts that the model was run on
    vectors: int = 0  # In the file
    seconds: float = 0


def embed_chunks(view: LocalView, model: str | None, progress: ProgressCallback | None) -> EmbedReport:
    """Embed new and changed chunks, downloading the model if needed. A new `model` replaces all vectors."""
    with file_lock(_get_lock_path(view.root), timeout_seconds=0):
        return _EmbedRun(view, *_open_vector_file(view.root, model, download=True)).run(None, progress)


def update_vectors(view: LocalView, timeout_seconds: float | None, progress: ProgressCallback | None) -> None:
    """Like `embed_chunks` with the current model, without downloading. The newest chunks come first."""
    matrix, versions = load_matrix(view.root), view.get_chunk_versions()
    if not matrix or _list_pending_chunks(view, matrix, versions):
        with file_lock(_get_lock_path(view.root), timeout_seconds=0):
            _EmbedRun(view, *_open_vector_file(view.root, None, download=False)).run(
                timeout_seconds, progress
            )


class _EmbedRun:
    def __init__(self, view: LocalView, file: VectorFile, embedder: Embedder) -> None:
        self._view, self._file, self._embedder = view, file, embedder
        self._matrix, self._versions = load_matrix(view.root) or VectorMatrix(file), view.get_chunk_versions()
        self._stored_rows = {key: row for row, key in enumerate(self._matrix.columns["text_hash"].tolist())}
        self._new_vectors: dict[int, bytes] = {}
        self._report = EmbedReport(file.header.model)

    def run(self, timeout_seconds: float | None, progress: ProgressCallback | None) -> EmbedReport:
        start_time, is_timed = time.monotonic(), timeout_seconds is not None
        batch_size = _TEXTS_PER_TIMED_BATCH if is_timed else _TEXTS_PER_BATCH
        pending_chunks = _list_pending_chunks(self._view, self._matrix, self._versions)
        batch: list[tuple[VectorRow, str]] = []
        for done_count, chunk in enumerate(pending_chunks, 1):
            batch += self._build_rows(chunk)
            if len(batch) >= batch_size or done_count == len(pending_chunks):
                self._store_batch(batch, wait=not is_timed)
                batch = []
                if progress:
                    progress("Embedding", done_count, len(pending_chunks))
                if time.monotonic() - start_time > (timeout_seconds or math.inf):
                    break
        # Rows of changed chunks are never returned, but take space. Pruning rewrites the whole file.
        is_current = self._matrix.select_current_rows(self._versions)
        if not is_timed or is_current.sum() < len(is_current) / 2:
            with acquire_writer_lock(self._view.root, wait=not is_timed):
                self._file.prune_rows(self._view.get_chunk_versions())
        self._report.vectors = self._file.count_rows()
        self._report.seconds = round(time.monotonic() - start_time, 2)
        return self._report

    def _build_rows(self, summary: ChunkSummary) -> list[tuple[VectorRow, str]]:
        chunk = self._view.load_chunk(summary.path)
        passages = split_passages(chunk.get_visible_messages()) if chunk else []
        texts = [
            (part, to_epoch_seconds(passage.message.time), TYPE_CODES[passage.type], passage.text)
            for part, passage in enumerate(passages)
            if passage.type in _EMBEDDED_TYPES and passage.text
        ] or [(NO_PASSAGE, 0, 0, "")]
        self._report.chunks += 1
        chunk_fields = (summary.id, self._versions[summary.id], len(texts))
        return [
            (
                VectorRow(
                    *chunk_fields, part, summary.session_key, seconds, type_code, compute_stable_id(text)
                ),
                text,
            )
            for part, seconds, type_code, text in texts
        ]

    def _store_batch(self, batch: list[tuple[VectorRow, str]], *, wait: bool) -> None:
        if len(self._new_vectors) > _MAX_CACHED_VECTORS:
            self._new_vectors.clear()
        texts = {row.text_hash: text for row, text in batch if not self._get_vector(row)}
        if texts:
            vectors = self._embedder.embed(
                [self._file.header.passage_prefix + text for text in texts.values()]
            )
            self._new_vectors |= {
                key: vector.tobytes() for key, vector in zip(texts, vectors.astype("<f4"), strict=True)
            }
            self._report.embedded += len(texts)
        with acquire_writer_lock(self._view.root, wait=wait):
            self._file.append_rows([(row, self._get_vector(row)) for row, _ in batch])

    def _get_vector(self, row: VectorRow) -> bytes:
        """Return empty bytes if the row's text has not been embedded."""
        if row.part == NO_PASSAGE:
            return bytes(4 * self._file.header.dimensions)
        if row.text_hash in self._stored_rows:
            return bytes(self._matrix.vectors[self._stored_rows[row.text_hash]].tobytes())
        return self._new_vectors.get(row.text_hash, b"")


def _list_pending_chunks(
    view: LocalView, matrix: VectorMatrix, versions: Mapping[int, int]
) -> list[ChunkSummary]:
    summaries = filter(
        None, map(view.get_chunk_summary, versions.keys() - matrix.find_complete_chunks(versions))
    )
    return sorted(summaries, key=lambda summary: summary.last_at, reverse=True)


def _get_lock_path(root: Path) -> Path:
    return root / "locks" / "backstory-embed.lock"


def _open_vector_file(root: Path, model: str | None, *, download: bool) -> tuple[VectorFile, Embedder]:
    """Only an explicit run, which may `download`, changes the model or the endpoint."""
    settings, old_header = load_user_settings("semantic", SemanticSettings, root), read_vector_header(root)
    old_model = old_header.model if old_header else DEFAULT_MODEL
    if not download and (not old_header or old_header.endpoint != settings.endpoint):
        raise BackstoryError("The semantic settings have changed.", "Run `backstory embed`.")
    model = (model or settings.model or old_model) if download else old_model
    if not settings.endpoint and os.path.isdir(os.path.expanduser(model)):
        model = os.path.abspath(os.path.expanduser(model))
    embedder, file = load_embedder(model, settings, download=download), VectorFile.open(root)
    if file and not download:
        return file, embedder
    header = VectorHeader(
        model, settings.endpoint, embedder.embed(["size"]).shape[1], settings.get_prefixes(model)[1]
    )
    if file is None or file.header != header:
        with acquire_writer_lock(root, wait=download):
            file = VectorFile.create(root, header)
    return file, embedder

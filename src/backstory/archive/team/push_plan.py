"""Compares the shared local chunks with the cluster's. A push applies the difference."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct

from backstory.archive.indexing import generations
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.ingest.sync import acquire_writer_lock, sync_archive
from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
from backstory.archive.model.chunks import compute_stable_id
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.storage.ignore_rules import IgnoreRules
from backstory.archive.team.client import ClusterClient, ClusterError, Json, is_complete
from backstory.archive.team.documents import DOCUMENT_FORMAT, get_share_key, get_team_path
from backstory.archive.team.schema import check_index
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, read_text, write_atomic

LEDGER_FILE = "backstory-team.json"

_LEDGER_FORMAT = 1
_PAGE_SIZE = 5000


class LocalChunk(Struct):
    summary: ChunkSummary
    version: int  # Changes whenever the documents would
    size_bytes: int


class RemoteChunk(Struct):
    """A chunk in the cluster. An interrupted push can leave some passages, or several versions."""

    passages: dict[int, int] = {}  # Passage count by version
    part_count: int = 0  # Exclusive upper bound of its part numbers


class PushLedger(Struct):
    """Every chunk that this archive has sent.

    Only these are deleted, so machines with the same name do not delete each other's chunks. Entries are
    never removed, so a forgotten chunk that a snapshot restores is deleted again.
    """

    format: int
    machines: set[str] = set()
    chunks: dict[int, int] = {}  # Maximum passage count of each; 0 once deleted


class PushPlan(Struct):
    local_chunks: dict[int, LocalChunk]
    remote_chunks: dict[int, RemoteChunk]
    ledger: PushLedger

    def find_unsent(self) -> dict[int, LocalChunk]:
        return {
            chunk: local
            for chunk, local in self.local_chunks.items()
            if self.remote_chunks.get(chunk, RemoteChunk()).passages
            != {local.version: local.summary.passage_count}
        }

    def find_unshared(self) -> list[int]:
        return [
            chunk
            for chunk in self.remote_chunks
            if chunk not in self.local_chunks and chunk in self.ledger.chunks
        ]

    def find_outdated(self) -> list[int]:
        common_chunks = self.remote_chunks.keys() & self.local_chunks.keys()
        return [
            chunk
            for chunk in common_chunks
            if self.remote_chunks[chunk].passages.keys() != {self.local_chunks[chunk].version}
        ]


def list_shareable_chunks(root: Path, progress: ProgressCallback | None = None) -> list[LocalChunk]:
    """Sync, then return every non-empty chunk that `.aicxignore` does not hide, newest first."""
    sync_archive(root, SyncOptions(progress=progress))
    ignore, chunks = IgnoreRules(root), []
    with acquire_writer_lock(root):  # A partially built catalog would cause deletions on the cluster
        generation = generations.get_current_generation(root)
        assert generation
        with closing(Catalog(generation / "catalog.db")) as catalog:
            for row in catalog.get_chunk_rows():
                summary = (
                    None
                    if ignore.is_ignored(row.path)
                    else catalog.get_chunk_summary(compute_stable_id(row.path))
                )
                if summary and summary.passage_count:
                    version = compute_stable_id(
                        row.stat_signature,
                        summary.meta.repository,
                        f"{summary.message_count}:{DOCUMENT_FORMAT}",
                    )
                    chunks.append(LocalChunk(summary, version, int(row.stat_signature.partition(":")[0])))
    return sorted(chunks, key=lambda local: local.summary.last_at, reverse=True)


def build_push_plan(root: Path, cluster: ClusterClient, progress: ProgressCallback | None = None) -> PushPlan:
    check_index(cluster)
    settings, ledger = cluster.settings, load_ledger(root)
    ledger.machines.add(settings.machine)
    local_chunks = {
        compute_stable_id(get_team_path(settings.machine, local.summary.path)): local
        for local in list_shareable_chunks(root, progress)
        if get_share_key(local.summary.meta) in settings.share
    }
    return PushPlan(local_chunks, fetch_remote_chunks(cluster, ledger), ledger)


def fetch_remote_chunks(cluster: ClusterClient, ledger: PushLedger) -> dict[int, RemoteChunk]:
    """Query the cluster instead of storing a cursor, so that a push restores lost documents."""
    _search_all_shards(cluster, {"size": 0})  # a refresh would wait a minute for a lost shard
    cluster.request("POST", "_refresh")
    # A role can hide a user's own chunks from them, and those must still be deleted when forgotten.
    remote_chunks = {chunk: RemoteChunk(part_count=parts) for chunk, parts in ledger.chunks.items() if parts}
    machines = ledger.machines | {cluster.settings.machine}
    for bucket in _iter_buckets(cluster, {"terms": {"machine": sorted(machines)}}):
        chunk = remote_chunks.setdefault(bucket["key"]["chunk"], RemoteChunk())
        chunk.passages[bucket["key"]["version"]] = bucket["doc_count"]
        chunk.part_count = max(chunk.part_count, int(bucket["last"]["value"]) + 1)
    return remote_chunks


def _iter_buckets(cluster: ClusterClient, query: Json) -> Iterator[Json]:
    composite: Json = {
        "size": _PAGE_SIZE,
        "sources": [{n: {"terms": {"field": n}}} for n in ("chunk", "version")],
    }
    while True:
        chunks = {"composite": composite, "aggs": {"last": {"max": {"field": "part"}}}}
        response = _search_all_shards(cluster, {"query": query, "size": 0, "aggs": {"chunks": chunks}})
        aggregation = response["aggregations"]["chunks"]
        yield from aggregation["buckets"]
        if len(aggregation["buckets"]) < _PAGE_SIZE:
            return
        composite["after"] = aggregation["after_key"]


def _search_all_shards(cluster: ClusterClient, body: Json) -> Json:
    [response] = cluster.search([body])
    if not is_complete(response):
        raise ClusterError("Some of the cluster's shards do not answer.", "Try again when it is healthy.")
    return response


def load_ledger(root: Path) -> PushLedger:
    path = root / LEDGER_FILE
    try:
        ledger = msgspec.json.decode(read_text(path), type=PushLedger)
    except FileNotFoundError:
        return PushLedger(_LEDGER_FORMAT)
    except (ValueError, RecursionError) as error:
        fix = "Upgrade Backstory; or delete it, run `backstory team disconnect --delete`, and connect again."
        raise BackstoryError(f"{path} cannot be read: {error}.", fix) from None
    if ledger.format > _LEDGER_FORMAT:
        raise BackstoryError(f"{path} was written by a newer Backstory.", "Upgrade Backstory.")
    return ledger


def save_ledger(root: Path, ledger: PushLedger) -> None:
    write_atomic(root / LEDGER_FILE, msgspec.json.encode(ledger), mode=PRIVATE_FILE_MODE)

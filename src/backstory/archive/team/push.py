"""Synchronizes the cluster with this machine's archive."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from backstory.archive.ingest.sync_run import ProgressCallback
from backstory.archive.storage.chunk_files import load_chunk
from backstory.archive.storage.tombstones import Tombstones
from backstory.archive.team.bulk import BulkAction, build_delete_actions, build_index_action, send_actions
from backstory.archive.team.client import ClusterClient
from backstory.archive.team.documents import build_documents
from backstory.archive.team.push_plan import (
    LocalChunk,
    PushLedger,
    PushPlan,
    RemoteChunk,
    build_push_plan,
    save_ledger,
)
from backstory.archive.team.schema import upgrade_index
from backstory.archive.team.settings import require_team_settings
from backstory.archive.team.share_summary import ShareSummary, summarize_shares
from backstory.core.errors import BackstoryError
from backstory.core.locks import file_lock


class RejectedChunk(Struct):
    path: str
    reason: str


class PushResult(Struct, kw_only=True):
    dry_run: bool
    sent: list[ShareSummary]
    deleted: int  # chunks
    unchanged: int
    refused: list[RejectedChunk]  # the next push tries these again


def push_chunks(root: Path, *, dry_run: bool = False, progress: ProgressCallback | None = None) -> PushResult:
    """Send what is new or changed in the shared repositories, and delete what is no longer shared."""
    with lock_team(root):
        cluster = ClusterClient(require_team_settings(root), for_writes=True)
        plan = build_push_plan(root, cluster, progress)
        unsent, unshared, refused = plan.find_unsent(), plan.find_unshared(), dict[int, str]()
        if not dry_run:
            upgrade_index(cluster)
            refused = _send_deletions(root, cluster, plan, unshared)
            _record_in_ledger(
                root,
                plan.ledger,
                {chunk: local.summary.passage_count for chunk, local in plan.local_chunks.items()},
            )
            refused |= send_actions(
                cluster, _iter_update_actions(root, cluster.settings.machine, plan, unsent, progress)
            )
    return PushResult(
        dry_run=dry_run,
        sent=summarize_shares(
            (local for chunk, local in unsent.items() if chunk not in refused), with_paths=dry_run
        ),
        deleted=sum(chunk not in refused for chunk in unshared),
        unchanged=len(plan.local_chunks) - len(unsent),
        refused=[
            RejectedChunk(unsent[chunk].summary.path if chunk in unsent else "(a deletion)", reason)
            for chunk, reason in refused.items()
        ],
    )


def delete_stale_chunks(root: Path, *, with_changed: bool) -> int:
    """Delete unshared chunks, and changed ones if `with_changed` is true. Nothing is sent."""
    with lock_team(root):
        cluster = ClusterClient(require_team_settings(root))
        plan = build_push_plan(root, cluster)
        return delete_chunks(
            root, cluster, plan, plan.find_unshared() + (plan.find_outdated() if with_changed else [])
        )


def delete_chunks(root: Path, cluster: ClusterClient, plan: PushPlan, chunks: list[int]) -> int:
    if refused := _send_deletions(root, cluster, plan, chunks):
        raise BackstoryError(f"The team's cluster refused a deletion: {min(refused.values())}.")
    return len(chunks)


def lock_team(root: Path) -> AbstractContextManager[None]:
    """A separate lock, so that syncs and hooks never wait for the network."""
    require_team_settings(root)  # Raises before any directory is created
    return file_lock(root / "locks" / "backstory-team.lock")


def _send_deletions(root: Path, cluster: ClusterClient, plan: PushPlan, chunks: list[int]) -> dict[int, str]:
    refused = send_actions(
        cluster,
        (
            action
            for chunk in chunks
            for action in build_delete_actions(chunk, range(plan.remote_chunks[chunk].part_count))
        ),
    )
    if deleted_chunks := plan.ledger.chunks.keys() & (set(chunks) - refused.keys()):
        plan.ledger.chunks |= dict.fromkeys(deleted_chunks, 0)
        save_ledger(root, plan.ledger)
    return refused


def _record_in_ledger(root: Path, ledger: PushLedger, passages: dict[int, int]) -> None:
    """Call before sending: an interrupted push must not leave chunks that the ledger lacks."""
    if increased_counts := {
        chunk: count for chunk, count in passages.items() if count > ledger.chunks.get(chunk, 0)
    }:
        ledger.chunks |= increased_counts
        save_ledger(root, ledger)


def _iter_update_actions(
    root: Path, machine: str, plan: PushPlan, unsent: dict[int, LocalChunk], progress: ProgressCallback | None
) -> Iterator[BulkAction]:
    for done, (chunk_key, local) in enumerate(unsent.items()):
        if progress:
            progress("Pushing", done, len(unsent))
        try:  # tombstones are read again, since `forget` may run during a long push
            chunk = Tombstones(root).erase_forgotten(load_chunk(root, local.summary.path))
        except FileNotFoundError:
            chunk = None
        part_count = 0
        if chunk:
            chunk.meta.repository = local.summary.meta.repository  # aicx records only the directory
            for document in build_documents(root, chunk, machine, local.version):
                yield build_index_action(chunk_key, document)
                part_count += 1
        yield from build_delete_actions(
            chunk_key, range(part_count, plan.remote_chunks.get(chunk_key, RemoteChunk()).part_count)
        )

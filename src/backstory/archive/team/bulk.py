"""Sends documents and deletions in batches. Each has a fixed id, so retries are idempotent."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from backstory.archive.team.client import (
    RETRYABLE_STATUSES,
    TRANSIENT_STATUSES,
    ClusterClient,
    ClusterError,
    Json,
    describe_error,
    iter_attempts,
)
from backstory.archive.team.documents import get_document_id

MAX_BATCH_BYTES = 2_000_000

_MAX_BATCH_ACTIONS = 5000
_MAX_CONCURRENT_BATCHES = 2
_HTTP_PAYLOAD_TOO_LARGE = 413
_encode_lines = msgspec.json.Encoder().encode_lines


class BulkAction(NamedTuple):
    chunk: int
    lines: bytes


def build_index_action(chunk: int, document: Json) -> BulkAction:
    return BulkAction(
        chunk, _encode_lines([{"index": {"_id": get_document_id(chunk, document["part"])}}, document])
    )


def build_delete_actions(chunk: int, parts: range) -> Iterator[BulkAction]:
    return (
        BulkAction(chunk, _encode_lines([{"delete": {"_id": get_document_id(chunk, part)}}]))
        for part in parts
    )


def send_actions(cluster: ClusterClient, actions: Iterable[BulkAction]) -> dict[int, str]:
    """Return the rejection reason of each chunk that the cluster rejected."""
    refused: dict[int, str] = {}
    pending: deque[Future[dict[int, str]]] = deque()
    with ThreadPoolExecutor(_MAX_CONCURRENT_BATCHES) as executor:
        for batch in _iter_batches(actions):
            if len(pending) == _MAX_CONCURRENT_BATCHES:
                refused |= pending.popleft().result()
            pending.append(executor.submit(_send_batch, cluster, batch))
        for future in pending:
            refused |= future.result()
    if pending:
        cluster.request("POST", "_refresh")
    return refused


def _iter_batches(actions: Iterable[BulkAction]) -> Iterator[list[BulkAction]]:
    batch: list[BulkAction] = []
    size = 0
    for action in actions:
        batch.append(action)
        size += len(action.lines)
        if size >= MAX_BATCH_BYTES or len(batch) == _MAX_BATCH_ACTIONS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _send_batch(cluster: ClusterClient, batch: list[BulkAction]) -> dict[int, str]:
    refused: dict[int, str] = {}
    for is_last_attempt in iter_attempts(cluster.max_attempts):
        try:
            items = cluster.request("POST", "_bulk", b"".join(action.lines for action in batch))["items"]
        except ClusterError as error:
            if error.status != _HTTP_PAYLOAD_TOO_LARGE:
                raise
            if len(batch) == 1:
                return refused | {batch[0].chunk: "it is larger than the cluster accepts"}
            return refused | _send_batch(cluster, batch[::2]) | _send_batch(cluster, batch[1::2])
        retry_actions = []
        for action, item in zip(batch, items, strict=True):
            [outcome] = item.values()
            if is_last_attempt and outcome["status"] in TRANSIENT_STATUSES:  # Later batches would fail too
                raise cluster.build_status_error(outcome["status"], outcome.get("error"))
            if not is_last_attempt and outcome["status"] in RETRYABLE_STATUSES:
                retry_actions.append(action)
            elif "error" in outcome:
                refused[action.chunk] = describe_error(outcome["error"])
        if not (batch := retry_actions):
            break
    return refused

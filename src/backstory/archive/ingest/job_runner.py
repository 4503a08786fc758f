"""Runs a sync's jobs, in worker processes if there is enough work and no deadline."""

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from msgspec import msgpack

from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_update import JobUpdate
from backstory.core.cpu import get_cpu_count

if TYPE_CHECKING:  # a sync that finds nothing to do imports neither
    from backstory.archive.ingest.jobs import Job
    from backstory.core.worker_pool import WorkerPool

_MIN_BYTES_PER_WORKER = 8_000_000  # less is read in the time that a worker takes to start
_FILE_OVERHEAD_BYTES = 30_000  # a file costs as much as reading this many more bytes


class JobRunner:
    def __init__(self, timeout_seconds: float | None) -> None:
        self.deadline = None if timeout_seconds is None else time.time() + timeout_seconds
        self._workers: WorkerPool[bytes] | None = None

    def start_workers(self, file_count: int, byte_count: int) -> None:
        """Start as many workers as `file_count` files with `byte_count` bytes in total justify."""
        byte_count += file_count * _FILE_OVERHEAD_BYTES
        worker_count = min(get_cpu_count(), byte_count // _MIN_BYTES_PER_WORKER)
        if worker_count > 1 and not self.deadline and not self._workers:
            from backstory.archive.ingest.jobs import run_group
            from backstory.core.worker_pool import WorkerPool

            self._workers = WorkerPool(run_group, worker_count)

    def run_jobs(self, context: JobContext, jobs: Iterable[Job]) -> Iterator[JobUpdate]:
        """With a deadline, take one job at a time from `jobs` and run at least one."""
        from backstory.archive.ingest.jobs import group_jobs, run_job

        if self._workers:
            for reply in self._workers.run_jobs(group_jobs(jobs), context):
                yield from msgpack.decode(reply, type=list[JobUpdate])
            return
        for job in jobs:
            yield from run_job(context, job)
            if self.deadline and time.time() > self.deadline:
                return

    def close(self) -> None:
        if self._workers:
            self._workers.close()

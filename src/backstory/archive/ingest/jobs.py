"""Runs one job or a group of jobs. Importing this module imports the whole ingest pipeline."""

from collections.abc import Iterable, Iterator

from msgspec import msgpack

from backstory.archive.ingest.index_job import IndexJob, run_index_job
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_update import JobUpdate
from backstory.archive.ingest.read_job import ReadJob, run_read_job

# Small jobs go to a worker in groups, which share one request and one reply.
_MAX_GROUP_JOBS = 40
_MAX_GROUP_BYTES = 1_000_000

type Job = ReadJob | IndexJob


def run_job(context: JobContext, job: Job) -> Iterator[JobUpdate]:
    return run_read_job(context, job) if isinstance(job, ReadJob) else run_index_job(context, job)


def group_jobs(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    group: list[Job] = []
    byte_count = 0
    for job in jobs:
        group.append(job)
        byte_count += (
            job.log_bytes if isinstance(job, ReadJob) and not job.source.version else _MAX_GROUP_BYTES
        )
        if len(group) == _MAX_GROUP_JOBS or byte_count >= _MAX_GROUP_BYTES:
            yield group
            group, byte_count = [], 0
    if group:
        yield group


def run_group(context: JobContext, jobs: list[Job]) -> Iterator[bytes]:
    """Yield encoded lists of updates. Pickling structs would take several times as long."""
    if len(jobs) == 1:  # a long log reports its progress
        yield from (msgpack.encode([update]) for update in run_job(context, jobs[0]))
    else:
        yield msgpack.encode([update for job in jobs for update in run_job(context, job)])

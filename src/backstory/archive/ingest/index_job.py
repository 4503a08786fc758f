"""Migrates stored chunks and builds their index documents without their logs. Can run in a worker process."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.indexing.documents import build_index_document
from backstory.archive.ingest.edit_paths import get_absolute_path, get_relative_path, map_paths
from backstory.archive.ingest.job_context import JobContext
from backstory.archive.ingest.job_update import JobUpdate
from backstory.archive.model.chunks import Chunk, Sidecar, get_project_directory
from backstory.archive.model.reports import SkippedInput
from backstory.archive.model.repository_identity import NO_PROJECT, is_within
from backstory.archive.model.repository_resolver import RepositoryResolver
from backstory.archive.storage.chunk_codec import encode_chunk
from backstory.archive.storage.chunk_files import load_chunk, remove_chunk_files, write_chunk_files
from backstory.archive.storage.message_redaction import redact_chunk
from backstory.core.redaction import sanitize_text
from backstory.core.session_redaction import SessionRedactor


class IndexJob(Struct):
    paths: list[str]  # with all changed chunks of each session


def run_index_job(context: JobContext, job: IndexJob) -> Iterator[JobUpdate]:
    update = JobUpdate(offset=len(job.paths))
    for _, paths in groupby(job.paths, get_session_file_name):
        chunks = list(_load_chunks(context, paths, update))
        for state in {chunk.redactor_state for chunk in chunks} - {b""}:
            redactor = SessionRedactor(state)
            chunks = [redact_chunk(redactor, chunk) if chunk.is_outdated else chunk for chunk in chunks]
        for chunk in chunks:
            path = chunk.path
            if chunk.is_intact:
                chunk = _migrate_chunk(context.root, chunk, context.resolver)
            elif not chunk.meta.repository and chunk.meta.cwd:  # aicx records only the directory
                chunk.meta.repository = context.resolver.resolve_directory(chunk.meta.cwd).repository
            update.written.append(build_index_document(context.root, chunk))
            update.removed += {path} - {chunk.path}
    yield update


def get_session_file_name(path: str) -> str:
    """Return the part of a native chunk's file name that identifies its session, or else `path`."""
    match = re.search(r"-bs[0-9a-f]{16}(?=_[^/]*$)", path)
    return match[0] if match else path


def _load_chunks(context: JobContext, paths: Iterable[str], update: JobUpdate) -> Iterator[Chunk]:
    """Record the paths that yield no chunk in `update`."""
    for path in paths:
        try:
            # aicx can restore forgotten text.
            if chunk := context.tombstones.erase_forgotten(load_chunk(context.root, path)):
                yield chunk
            else:
                update.removed.append(path)
        except FileNotFoundError:
            update.removed.append(path)
        except PermissionError as error:
            update.skips.append(SkippedInput(path, f"cannot be read: {error.strerror}"))


def get_reassigned_meta(meta: Sidecar, resolver: RepositoryResolver) -> Sidecar | None:
    """Return `meta` with its new repository, or None if it stays where it is."""
    is_inside = is_within(meta.cwd, meta.worktree)
    reassignment = resolver.get_reassignment(meta.cwd)
    if not reassignment and not is_inside:
        reassignment = resolver.get_reassignment(meta.worktree)
    if not reassignment:
        return _get_registry_assignment(meta, resolver)
    project, repository, worktree = map(sanitize_text, reassignment.identity[:3])
    if (repository, worktree) == (meta.repository, meta.worktree):
        return None
    return replace(
        meta, project=project, repository=repository, worktree=worktree, moved_to=reassignment.directory
    )


def _get_registry_assignment(meta: Sidecar, resolver: RepositoryResolver) -> Sidecar | None:
    if meta.project != NO_PROJECT:
        owner = resolver.registry.find_successor(meta.repository, meta.worktree)
    elif adopting_keys := resolver.registry.get_adopting_keys():
        checkout = resolver.identify_on_disk(meta.worktree).checkout
        owner = checkout if checkout and checkout.checkout_key in adopting_keys else None
    else:
        return None
    if not owner:
        return None
    return replace(meta, project=owner.project, repository=owner.repository, worktree=owner.worktree)


def _migrate_chunk(root: Path, chunk: Chunk, resolver: RepositoryResolver) -> Chunk:
    """Write the chunk again if it was reassigned, or is stored in an older format or under older rules."""
    old_path = chunk.path
    if chunk.meta.project != NO_PROJECT:
        resolver.identify_on_disk(chunk.meta.worktree)  # registers the checkout before its remote can change
    if meta := get_reassigned_meta(chunk.meta, resolver):
        chunk = _reassign_chunk(chunk, meta, resolver)
    if meta or chunk.is_outdated:
        write_chunk_files(root, chunk.path, *encode_chunk(chunk))
    if chunk.path != old_path:
        remove_chunk_files(root, old_path)
    return chunk


def _reassign_chunk(chunk: Chunk, meta: Sidecar, resolver: RepositoryResolver) -> Chunk:
    def convert_path(name: str) -> str:
        path = get_absolute_path(name, chunk.meta.worktree)
        owner = resolver.get_reassignment(path)
        is_same_repository = owner and owner.identity.repository == meta.repository
        return get_relative_path(path, owner.identity.root if owner and is_same_repository else meta.worktree)

    messages = [map_paths(message, convert_path) if message.files else message for message in chunk.messages]
    path = "/".join([get_project_directory(meta.project), *chunk.path.split("/")[-4:]])
    # On a case-insensitive file system, both paths would be one file.
    return Chunk(chunk.path if path.lower() == chunk.path.lower() else path, meta, messages)

"""Select the stored chunks that belong to no existing checkout. This reads only the catalog."""

import os
from functools import cache

from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity, is_within
from backstory.archive.model.summaries import ChunkSummary

_MIN_EXISTING_PATHS = 2
_MIN_EXISTING_SHARE = 0.5


def is_other_local_repository(repository: str, identity: RepositoryIdentity) -> bool:
    """Return whether `repository` has no known remote and is not `identity`."""
    return repository.startswith(("dir:", "git:")) and repository not in identity.repositories


def select_unassigned_chunks(chunks: list[ChunkSummary], identity: RepositoryIdentity) -> list[ChunkSummary]:
    """Return the chunks with no known remote whose directory is gone, or is now the checkout `identity`."""
    is_directory = cache(os.path.isdir)
    return [
        chunk
        for chunk in chunks
        if (meta := chunk.meta).cwd
        and is_other_local_repository(meta.repository, identity)
        and (
            not is_directory(meta.worktree or meta.cwd)
            or (meta.project == NO_PROJECT and is_within(meta.cwd, identity.root))
        )
    ]


def find_likely_directories(chunks: list[ChunkSummary], identity: RepositoryIdentity) -> dict[str, set[int]]:
    """Map each unassigned directory whose edited paths mostly exist in `identity` to its session keys."""
    chunks_by_directory: dict[str, list[ChunkSummary]] = {}
    for chunk in select_unassigned_chunks(chunks, identity):
        chunks_by_directory.setdefault(chunk.meta.worktree or chunk.meta.cwd, []).append(chunk)
    likely_directories = {}
    for directory, directory_chunks in chunks_by_directory.items():
        edited_paths = {path for chunk in directory_chunks for path in chunk.meta.files_edited}
        nested_paths = [path for path in edited_paths if path.find("/") > 0]
        existing_count = sum(os.path.isfile(f"{identity.root}/{path}") for path in nested_paths)
        if existing_count >= max(_MIN_EXISTING_PATHS, _MIN_EXISTING_SHARE * len(nested_paths)):
            likely_directories[directory] = {chunk.session_key for chunk in directory_chunks}
    return likely_directories

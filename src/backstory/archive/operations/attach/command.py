"""Assign history whose working directory is gone to the repository that the evidence points to."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from backstory.archive.ingest.reassignment import reassign_directories
from backstory.archive.ingest.sync import sync_archive
from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
from backstory.archive.model.repository_identity import identify_directory, is_within
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.operations.attach.candidates import find_likely_directories, select_unassigned_chunks
from backstory.archive.operations.attach.evidence import Evidence, RepositoryFacts, SessionActivity
from backstory.archive.operations.chunk_summaries import load_chunk_summaries
from backstory.archive.storage.chunk_files import load_chunk
from backstory.core.errors import BackstoryError

_MAX_FOREIGN_SESSION_SHARE = 0.25

_Activities = dict[int, SessionActivity]  # by session key


class AttachedDirectory(Struct, kw_only=True):
    directory: str
    sessions: int
    evidence: Evidence
    inside: str = ""  # the attached directory that contains it, if it has no evidence of its own


class AttachPlan(Struct, kw_only=True):
    repository_root: str
    sessions: int
    directories: list[AttachedDirectory]
    ambiguous: list[str]  # directories that were used for this repository and for another
    moved: dict[str, str]  # the entries for `[archive.moved]`
    applied: bool = False


def plan_attachment(
    root: Path, repository_root: Path, progress: ProgressCallback | None = None
) -> AttachPlan:
    """Find the directories in the archive at `root` that were checkouts of `repository_root`."""
    identity = identify_directory(repository_root)
    if identity.checkout is None:
        raise BackstoryError(
            f"{repository_root} is not a Git repository.", "Run it in the repository's checkout."
        )
    sync_archive(root, SyncOptions(progress=progress))
    facts, all_chunks = RepositoryFacts(identity), load_chunk_summaries(root)
    chunks = select_unassigned_chunks(all_chunks, identity)
    worktrees = _group_by_worktree(_load_activities(root, chunks), facts)
    plan = AttachPlan(repository_root=identity.root, sessions=0, directories=[], ambiguous=[], moved={})
    attached: dict[str, AttachedDirectory] = {}
    for directory, activities in sorted(worktrees.items()):  # a directory sorts before those inside it
        worktree = _to_posix(directory)
        evidence = facts.evaluate(activities.values(), worktree)
        entry = AttachedDirectory(directory=directory, sessions=len(activities), evidence=evidence)
        if evidence.is_sufficient and _is_shared_with_other_repository(activities.values(), worktree, facts):
            plan.ambiguous.append(directory)
        elif evidence.is_sufficient:
            attached[directory] = entry
        elif not (evidence.contradicts_files or _has_only_foreign_history(evidence)):
            # Only matching files show that the enclosing directory was a checkout, and not its parent.
            parent = attached.get(_find_enclosing(directory, worktrees.keys() - {directory}))
            if parent and parent.evidence.file_score:
                entry.inside = parent.directory
                attached[directory] = entry
    plan.directories = sorted(attached.values(), key=lambda entry: -entry.sessions)
    plan.sessions = len({session_key for directory in attached for session_key in worktrees[directory]})
    # An empty value keeps a nested directory that belongs elsewhere from matching the enclosing entry.
    unassigned_paths = {chunk.path for chunk in chunks}
    other_directories = (worktrees.keys() - attached.keys()) | {
        chunk.meta.worktree
        for chunk in all_chunks
        if chunk.path not in unassigned_paths and chunk.meta.repository not in identity.repositories
    }
    plan.moved = {directory: "" for directory in other_directories if _find_enclosing(directory, attached)}
    # An empty value also tells `get_attach_hint` that a directory was examined and rejected.
    plan.moved |= dict.fromkeys(find_likely_directories(chunks, identity).keys() & worktrees.keys(), "")
    plan.moved = dict(sorted((plan.moved | dict.fromkeys(attached, identity.root)).items()))
    return plan


def apply_attachment(root: Path, plan: AttachPlan, progress: ProgressCallback | None = None) -> None:
    reassign_directories(root, plan.moved, progress)
    plan.applied = True


def _load_activities(root: Path, chunks: list[ChunkSummary]) -> dict[str, _Activities]:
    """Return what each session did in each working directory."""
    directories: dict[str, _Activities] = {}
    for summary in chunks:
        meta = summary.meta
        activities = directories.setdefault(meta.worktree or meta.cwd, {})
        activity = activities.setdefault(summary.session_key, SessionActivity())
        for message in load_chunk(root, summary.path).messages:
            activity.add_message(message, meta.worktree or meta.cwd)
    return directories


def _group_by_worktree(directories: dict[str, _Activities], facts: RepositoryFacts) -> dict[str, _Activities]:
    """Merge the sessions that ran in a subdirectory into the directory that was the repository's root."""
    worktrees: dict[str, _Activities] = {}
    for directory, activities in directories.items():

        def rank_root(root: str, activities: _Activities = activities) -> tuple[int, bool, int]:
            evidence = facts.evaluate(activities.values(), _to_posix(root))
            return evidence.matching_contents + evidence.matching_paths, root in directories, -len(root)

        merged_activities = worktrees.setdefault(
            max(_iter_possible_roots(directory, facts), key=rank_root), {}
        )
        for session_key, activity in activities.items():
            merged_activities.setdefault(session_key, SessionActivity()).merge(activity)
    return worktrees


def _iter_possible_roots(directory: str, facts: RepositoryFacts) -> Iterator[str]:
    """Yield `directory`, and each ancestor from which the rest of it is a directory of the repository."""
    yield directory
    path = _to_posix(directory)
    for index in range(1, len(path)):
        if path[index] == "/" and path[index + 1 :] in facts.tracked_directories:
            yield directory[:index]


def _is_shared_with_other_repository(
    activities: Iterable[SessionActivity], worktree: str, facts: RepositoryFacts
) -> bool:
    """Containers mount different projects at one path, such as `/workspace`."""
    evidence = [facts.evaluate([activity], worktree) for activity in activities]
    foreign_count = sum(item.contradicts_files and not item.matching_commits for item in evidence)
    own_count = sum(item.is_sufficient for item in evidence)
    return foreign_count > _MAX_FOREIGN_SESSION_SHARE * (foreign_count + own_count)


def _has_only_foreign_history(evidence: Evidence) -> bool:
    return bool(evidence.commits or evidence.pull_requests) and not (
        evidence.matching_commits or evidence.matching_pull_requests or evidence.matching_contents
    )


def _find_enclosing(directory: str, candidates: Iterable[str]) -> str:
    """Return the longest of `candidates` that contains `directory`, or ""."""
    return max(
        (candidate for candidate in candidates if is_within(directory, candidate)), key=len, default=""
    )


def _to_posix(directory: str) -> str:
    return directory.replace("\\", "/").rstrip("/")

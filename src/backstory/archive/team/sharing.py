"""Selects the repositories that are shared with the team."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from backstory.archive.ingest.sync_run import ProgressCallback
from backstory.archive.model.filters import get_project_aliases
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.team.documents import get_share_key
from backstory.archive.team.push_plan import list_shareable_chunks
from backstory.archive.team.settings import require_team_settings, save_team_settings
from backstory.archive.team.share_summary import ShareSummary, summarize_shares
from backstory.archive.team.withdraw import withdraw_chunks
from backstory.core.errors import BackstoryError


class UnshareResult(Struct):
    repositories: list[str]
    cluster: str | None  # What was deleted from the cluster, or why deletion is pending


def preview_sharing(
    root: Path, names: Sequence[str], progress: ProgressCallback | None = None
) -> list[ShareSummary]:
    """Summarize what sharing would send. A name is a repository identity or a project filter value."""
    require_team_settings(root)
    chunks = list_shareable_chunks(root, progress)
    selected = {get_share_key(local.summary.meta) for local in chunks if _matches_chunk(local.summary, names)}
    if not selected:
        raise BackstoryError(
            "The archive holds nothing of that project.", "`backstory list` shows its projects."
        )
    return summarize_shares(
        (local for local in chunks if get_share_key(local.summary.meta) in selected), with_paths=True
    )


def share_repositories(root: Path, shares: Iterable[ShareSummary]) -> None:
    """Add the repositories that `preview_sharing` returned to the shared list."""
    settings = require_team_settings(root)
    selected = sorted({*settings.share, *(share.repository for share in shares)})
    save_team_settings(root, structs.replace(settings, share=selected))


def unshare_repositories(root: Path, names: Sequence[str]) -> UnshareResult:
    settings = require_team_settings(root)
    named = {
        get_share_key(local.summary.meta)
        for local in list_shareable_chunks(root)
        if _matches_chunk(local.summary, names)
    }
    dropped = [
        repository
        for repository in settings.share
        if repository in named or _matches_repository(names, "", repository)
    ]
    if not dropped:
        raise BackstoryError("That project is not shared.", "`backstory team status` shows those that are.")
    save_team_settings(root, structs.replace(settings, share=[s for s in settings.share if s not in dropped]))
    return UnshareResult(dropped, withdraw_chunks(root, with_changed=False))


def _matches_chunk(summary: ChunkSummary, names: Sequence[str]) -> bool:
    return _matches_repository(names, summary.meta.project, get_share_key(summary.meta))


def _matches_repository(names: Sequence[str], project: str, repository: str) -> bool:
    return repository in names or not get_project_aliases(project, repository).isdisjoint(
        map(str.lower, names)
    )

"""Totals of the chunks that a push sends, by repository."""

from collections.abc import Iterable

from msgspec import Struct

from backstory.archive.model.local_time import format_local_date
from backstory.archive.team.documents import get_share_key
from backstory.archive.team.push_plan import LocalChunk


class ShareSummary(Struct, kw_only=True):
    repository: str
    project: str
    sessions: int
    chunks: int
    bytes: int
    first_date: str
    last_date: str
    titles: list[str]  # of the latest few sessions
    paths: list[str]  # of every chunk, for `backstory read`; only in a preview


def summarize_shares(chunks: Iterable[LocalChunk], *, with_paths: bool = False) -> list[ShareSummary]:
    """`chunks` must be ordered newest first."""
    groups: dict[str, list[LocalChunk]] = {}
    for local in chunks:
        groups.setdefault(get_share_key(local.summary.meta), []).append(local)
    return [_summarize_share(repository, group, with_paths) for repository, group in sorted(groups.items())]


def _summarize_share(repository: str, chunks: list[LocalChunk], with_paths: bool) -> ShareSummary:
    summaries = [local.summary for local in chunks]
    titles = {summary.session_key: summary.meta.title or summary.first_prompt for summary in summaries}
    return ShareSummary(
        repository=repository,
        project=summaries[0].meta.project,
        sessions=len(titles),
        chunks=len(chunks),
        bytes=sum(local.size_bytes for local in chunks),
        first_date=format_local_date(min(summary.first_at for summary in summaries)),
        last_date=format_local_date(summaries[0].last_at),
        titles=list(filter(None, titles.values()))[:3],
        paths=[summary.path for summary in summaries] if with_paths else [],
    )

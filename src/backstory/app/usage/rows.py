"""Read each response's token counts from the catalog, and price them. No chunk file is opened."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from functools import cache

from msgspec import Struct

from backstory.app.base_archive import BaseArchive
from backstory.app.usage.prices import PriceList
from backstory.archive.model.chunks import ResponseUsage
from backstory.archive.model.filters import (
    FilterOptions,
    Filters,
    get_project_aliases,
    parse_time_range,
    to_epoch_seconds,
)
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.search.views import LocalView

UNKNOWN = "(unknown)"

# These match single responses or chunks. Every other filter selects whole sessions.
_CHUNK_FILTERS = ("project", "repository", "agent", "branch", "since", "until", "date", "hours")

# Takes the id of a session or of one that it is a sub-agent of, and a time in epoch seconds.
ResponsePredicate = Callable[[str, int], bool]


class UsageRow(Struct, gc=False):
    """What one model used in one chunk on one local day."""

    day: date
    model: str
    project: str
    agent: str
    branch: str
    session: str  # for a sub-agent, the session that started it
    messages: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    cost_usd: float = 0.0
    unpriced_tokens: int = 0


def load_usage_rows(
    archive: BaseArchive, options: FilterOptions, predicate: ResponsePredicate | None = None
) -> list[UsageRow]:
    """Include sub-agents, automated sessions and rewound turns, since all of them were paid for."""
    prices = PriceList(archive.root)
    selected_ids = _select_sessions(archive, options)

    def read_rows(view: LocalView) -> list[UsageRow]:
        since, until = parse_time_range(view.filters)
        chunks = view.catalog.get_all_chunk_summaries()
        parents = {chunk.meta.session_id: chunk.meta.parent_id for chunk in chunks if _is_subagent(chunk)}
        spellings: dict[str, str] = {}
        get_day = cache(_get_local_day)
        rows: list[UsageRow] = []
        for chunk in _filter_chunks(view, chunks):
            lineage = _get_lineage(chunk.meta.session_id, parents)
            if selected_ids is not None and selected_ids.isdisjoint(lineage):
                continue

            def is_included(seconds: int, session_ids: list[str] = lineage) -> bool:
                in_range = (since is None or since <= seconds) and (until is None or seconds <= until)
                return in_range and (
                    predicate is None or any(predicate(name, seconds) for name in session_ids)
                )

            project = spellings.setdefault(chunk.meta.project.lower(), chunk.meta.project)
            rows += _build_rows(chunk, project, lineage[-1], prices, is_included, get_day)
        return rows

    return archive.query_local(read_rows, **options) or []


def _select_sessions(archive: BaseArchive, options: FilterOptions) -> set[str] | None:
    session_filters = {name: value for name, value in options.items() if name not in _CHUNK_FILTERS}
    session_filters.pop("include_automated", None)
    if not any(session_filters.values()):
        return None
    sessions = archive.sessions(limit=None, include_automated=True, **session_filters)  # type: ignore[arg-type]
    return {session.session_id for session in sessions}


def _is_subagent(chunk: ChunkSummary) -> bool:
    return bool(chunk.meta.parent_id) and not chunk.meta.forked


def _get_lineage(session_id: str, parents: dict[str, str]) -> list[str]:
    lineage = [session_id]
    while (parent := parents.get(lineage[-1])) and parent not in lineage:
        lineage.append(parent)
    return lineage


def _filter_chunks(view: LocalView, chunks: list[ChunkSummary]) -> Iterator[ChunkSummary]:
    branches = _match_branches(view.filters.branch, {chunk.meta.branch for chunk in chunks})
    for chunk in chunks:
        meta = chunk.meta
        if meta.is_superseded or meta.branch not in branches or not _matches_origin(chunk, view.filters):
            continue
        if view.is_allowed(chunk.path, meta.repository) and (chunk.is_native or _is_visible(view, chunk)):
            yield chunk


def _match_branches(name: str, branches: set[str]) -> set[str]:
    """An exact name excludes the branches that merely contain it, so that `main` has one total."""
    if name and name in branches:
        return {name}
    return {branch for branch in branches if name.lower() in branch.lower()}


def _matches_origin(chunk: ChunkSummary, filters: Filters) -> bool:
    meta = chunk.meta
    if filters.agent and meta.agent.lower() not in filters.agent:
        return False
    return not filters.project or not get_project_aliases(meta.project, meta.repository).isdisjoint(
        filters.project
    )


def _is_visible(view: LocalView, chunk: ChunkSummary) -> bool:
    """Return False for an aicx chunk that duplicates a native one."""
    summaries = map(view.get_session_summary, view.find_session_keys(chunk.meta.session_id))
    return any(summary and summary.get_position(chunk.path) is not None for summary in summaries)


def _build_rows(
    chunk: ChunkSummary,
    project: str,
    session_id: str,
    prices: PriceList,
    is_included: Callable[[int], bool],
    get_day: Callable[[int], date],
) -> Iterable[UsageRow]:
    meta, rows = chunk.meta, dict[tuple[date, str], UsageRow]()

    def get_row(seconds: int, model: str) -> UsageRow:
        key = get_day(seconds // 60), model or UNKNOWN
        if key not in rows:
            rows[key] = UsageRow(*key, project, meta.agent, meta.branch or UNKNOWN, session_id)
        return rows[key]

    started_at = chunk.first_at or meta.date
    if is_included(seconds := to_epoch_seconds(started_at)):
        get_row(seconds, meta.model).messages = chunk.message_count
    # Chunk format 1 stored only a total, whose input includes cache writes.
    total = ResponseUsage(
        started_at, meta.model, meta.tokens.input, 0, 0, meta.tokens.cached, meta.tokens.output
    )
    for usage in meta.usage or [total]:
        token_count = usage.input + usage.cache_write + usage.cache_read + usage.output
        if token_count and is_included(seconds := to_epoch_seconds(usage.time or started_at)):
            row = get_row(seconds, usage.model)
            row.input += usage.input
            row.cache_write += usage.cache_write
            row.cache_read += usage.cache_read
            row.output += usage.output
            cost = prices.estimate_cost(usage, is_single_response=usage is not total)
            row.cost_usd += cost or 0
            row.unpriced_tokens += token_count if cost is None else 0
    return rows.values()


def _get_local_day(epoch_minutes: int) -> date:
    return datetime.fromtimestamp(max(epoch_minutes, 24 * 60) * 60).date()  # Windows rejects earlier times

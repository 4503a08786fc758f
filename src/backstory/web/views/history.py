"""The History views: sessions and activity."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Any

from backstory.app.browsing import get_session_subtitle
from backstory.app.search_request import build_search_request
from backstory.app.usage.activity import summarize_activity
from backstory.archive.model.results import SearchHit, SearchResults, SortOrder
from backstory.web.request_context import RequestContext

_SESSION_FILTERS = (
    *("project", "agent", "frame_kind", "since", "until"),
    *("file", "branch", "session_id", "include_automated"),
)
_SORT_ORDERS: dict[str, SortOrder] = {"newest": "newest", "oldest": "oldest"}
_METRIC_FIELDS = {"cost": "cost_usd", "tokens": "token_count", "messages": "messages"}
_MAX_LIST_ITEMS = 1_000
_MAX_HITS_IN_SESSION = 100
_TOKENS_PER_ITEM = 250  # converts `limit` to a budget for passages


def render_sessions(context: RequestContext) -> str:
    """The latest sessions, or the passages that match a query."""
    archive, query = context.archive, context.get_text("q")
    filters = _read_filters(context, *_SESSION_FILTERS)
    limit = context.get_int("limit", 10 if query.strip() else 25, minimum=1, maximum=_MAX_LIST_ITEMS)
    results, sessions = SearchResults([]), []
    if query.strip():
        sort = _SORT_ORDERS.get(context.get_text("sort"), "score")
        request = build_search_request(
            query,
            budget=limit * _TOKENS_PER_ITEM if sort == "score" else None,
            limit=None if sort == "score" else limit,
            per_session=_MAX_HITS_IN_SESSION if "session_id" in filters else None,
            sort=sort,
            semantic=bool(context.get_text("semantic")),
            prefix_match=True,
            **filters,
        )
        results = archive.run_request(request)
    else:
        sessions = archive.sessions(limit=limit, **filters)
    sync_warning = results.lag or archive.sync_warning
    hit_groups = _group_by_session(results.items)
    has_more = results.next_offset is not None or limit in (len(sessions), len(hit_groups))
    return context.render(
        "sessions",
        hit_groups=[[(hit, _build_hit_url(context, hit)) for hit in group] for group in hit_groups],
        sessions=[(session, get_session_subtitle(archive, session)) for session in sessions],
        sync_warning=sync_warning,
        more_url=context.build_more_url(limit + has_more, limit, _MAX_LIST_ITEMS),
    )


def render_activity(context: RequestContext) -> str:
    filters = _read_filters(context, "project", "agent", "branch")
    if days := context.get_int("days", 0, maximum=100_000):
        filters["since"] = (date.today() - timedelta(days - 1)).isoformat()
    report = summarize_activity(context.archive, **filters)
    metric = context.get_text("metric")
    if metric not in _METRIC_FIELDS:
        metric = "cost" if report.total.cost_usd else "tokens" if report.total.token_count else "messages"
    return context.render(
        "activity", report=report, filters=filters, metric=metric, field=_METRIC_FIELDS[metric]
    )


def _read_filters(context: RequestContext, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := context.get_text(name).strip())}


def _group_by_session(hits: list[SearchHit]) -> list[list[SearchHit]]:
    """Order the sessions by their best hit. A title hit is dropped beside others, since it is the heading."""
    groups = defaultdict(list)
    for hit in hits:
        groups[hit.agent, hit.session_id, hit.machine].append(hit)
    return [[hit for hit in group if hit.role != "title"] or group for group in groups.values()]


def _build_hit_url(context: RequestContext, hit: SearchHit) -> str:
    words = dict.fromkeys(hit.text[start:end].lower() for start, end in hit.text_highlights)
    return context.build_session_url(hit, at=hit.position, mark=" ".join(words))

"""Runs a search request, or lists chunks by filter, on any archive view."""

from collections.abc import Iterator
from itertools import batched, islice

from msgspec import structs

from backstory.archive.indexing.engine import PassageFilter
from backstory.archive.indexing.generations import get_vectors_path
from backstory.archive.model.filters import FRAME_KINDS, to_epoch_seconds
from backstory.archive.model.passages import TYPE_CODES
from backstory.archive.model.results import SearchHit, SearchRequest, SearchResults, SortOrder
from backstory.archive.search.hits import HitBuilder, compact_passage
from backstory.archive.search.query_parser import ParsedQuery, parse_query, relax_query
from backstory.archive.search.ranking import (
    RankedSession,
    Ranking,
    Rescorer,
    rank_by_score,
    rank_by_time,
    restrict_time,
)
from backstory.archive.search.views import ArchiveView, LocalView
from backstory.core.errors import BackstoryError, require_extra


def search_archive(view: ArchiveView, request: SearchRequest) -> SearchResults:
    query = parse_query(request.query, view.engine, prefix_match=request.prefix_match)
    scope, results = _build_search_scope(view, request), SearchResults([])
    rescore = _prepare_semantic_search(view, scope, query, request, results)
    ranking = _rank_sessions(query, view, scope, request, rescore)
    if not ranking.sessions and (relaxed_query := relax_query(query)):
        ranking = _rank_sessions(relaxed_query, view, scope, request, rescore)
    builder = HitBuilder(view, query.clauses, ranking.term_weights)
    if request.budget:
        from backstory.archive.search.passage_selection import select_passages

        results.items, results.next_offset = select_passages(ranking, builder, request, request.budget)
    else:
        groups = filter(None, _iter_session_hits(ranking, builder, request))
        results.items = [
            hit for group in islice(groups, request.offset, request.offset + request.limit) for hit in group
        ]
    return results


def list_chunk_hits(view: ArchiveView, *, limit: int | None, order: SortOrder) -> list[SearchHit]:
    """Return one hit for each chunk that the view's filters select."""
    builder = HitBuilder(view, [], {})
    size = limit or max(1, view.engine.count_matches(None, view.scope))
    while True:
        candidates = view.engine.search_by_time([], view.scope, size, newest=order != "oldest")
        view.prefetch(candidates, text=False)
        hits = list(islice(filter(None, map(builder.build_chunk_hit, candidates)), limit))
        if len(hits) == limit or len(candidates) < size or limit is None:
            return hits
        size *= 4


def _uses_vectors(view: LocalView, request: SearchRequest) -> bool:
    is_enabled = get_vectors_path(view.root).exists() if request.semantic is None else request.semantic
    return is_enabled and request.sort == "score" and not request.filters.frame_kind


def _build_search_scope(view: ArchiveView, request: SearchRequest) -> PassageFilter:
    type_codes = [TYPE_CODES[name] for name in FRAME_KINDS.get(request.filters.frame_kind, ())]
    excluded_sessions = (
        view.find_session_keys(request.excluded_session_id) if request.excluded_session_id else []
    )
    scope = structs.replace(
        view.get_session_scope(), type_codes=type_codes, excluded_sessions=excluded_sessions
    )
    # The caller's unfinished turn contains the query, so it would be the best match.
    for session in view.find_session_keys(request.caller_session_id) if request.caller_session_id else ():
        summary = view.get_session_summary(session)
        if summary and summary.last_prompt_at and not summary.session.finished:
            return structs.replace(scope, excluded_turn=(session, to_epoch_seconds(summary.last_prompt_at)))
    return scope


def _prepare_semantic_search(
    view: ArchiveView,
    scope: PassageFilter,
    query: ParsedQuery,
    request: SearchRequest,
    results: SearchResults,
) -> Rescorer | None:
    """Return the function that adds vector similarity to the scores, and record the method in `results`."""
    if not isinstance(view, LocalView):
        if request.semantic:
            raise BackstoryError("The team's history is searched by words only.", "Turn semantic search off.")
        return None
    is_exact = query.is_date_only or any(clause.required for clause in query.clauses)
    if is_exact or not query.clauses or not _uses_vectors(view, request):
        return None
    try:
        with require_extra("semantic"):
            from backstory.archive.search.semantic import SemanticSearch

            semantic_search = SemanticSearch(view, scope, request.query)
    except BackstoryError as error:
        if request.semantic:
            raise
        results.lag = f"Only words were matched. {error}"
        return None
    results.method, results.embedded = "hybrid", semantic_search.embedded_fraction
    return semantic_search.fuse_scores


def _rank_sessions(
    query: ParsedQuery,
    view: ArchiveView,
    scope: PassageFilter,
    request: SearchRequest,
    rescore: Rescorer | None,
) -> Ranking:
    limit = 1 if request.budget and request.sort == "score" else request.limit
    limit += request.offset
    if query.period and query.is_date_only:  # The sessions of that period, then those that quote the date
        period_scope = restrict_time(scope, *query.period.ranges[0])
        sessions = rank_by_time(
            [], view.engine, period_scope, request.offset + request.limit, request.sort
        ).sessions
        if query.clauses:
            other_scope = structs.replace(
                scope, excluded_sessions=[*scope.excluded_sessions, *(ranked.session for ranked in sessions)]
            )
            sessions += rank_by_time(query.clauses, view.engine, other_scope, limit, request.sort).sessions
        return Ranking(sessions)
    if not query.clauses:
        return Ranking([])
    if request.sort != "score":
        return rank_by_time(query.clauses, view.engine, scope, limit, request.sort)
    return rank_by_score(query, view, scope, limit, rescore)


def _iter_session_hits(
    ranking: Ranking, builder: HitBuilder, request: SearchRequest
) -> Iterator[list[SearchHit]]:
    for batch in batched(ranking.sessions, min(request.limit, len(ranking.sessions) + 1), strict=False):
        # A title is shown with every hit, so it is the hit only if nothing else matches.
        for ranked in batch:
            ranked.passages.sort(key=lambda candidate: candidate.type_code == TYPE_CODES["title"])
        candidates = [candidate for ranked in batch for candidate in ranked.passages[: request.per_session]]
        builder.view.prefetch(candidates, text=True)
        for ranked in batch:
            hits = _iter_passage_hits(ranked, ranking.to_percentage(ranked.score), builder)
            yield list(islice(hits, request.per_session))


def _iter_passage_hits(
    ranked: RankedSession, session_score: float, builder: HitBuilder
) -> Iterator[SearchHit]:
    best_score = ranked.passages[0].score or 1.0
    for index, candidate in enumerate(ranked.passages):
        passage = builder.find_passage(candidate)
        if passage and not (index and passage.type == "title"):
            score = session_score * candidate.score / best_score
            yield builder.build_passage_hit(candidate, passage, compact_passage(passage), score)

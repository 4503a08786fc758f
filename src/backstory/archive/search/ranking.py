"""Scores passages by BM25, type, context and date, and sessions by their passages."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec import Struct, structs

from backstory.archive.indexing.engine import Candidate, Clause, PassageFilter, SearchEngine
from backstory.archive.model.passages import TYPE_CODES
from backstory.archive.model.results import SortOrder
from backstory.archive.search.date_parser import DateExpression
from backstory.archive.search.query_parser import ParsedQuery
from backstory.archive.search.views import ArchiveView

type Rescorer = Callable[[list[Candidate]], list[Candidate]]

# Explanations and statements outrank tool arguments, tool output and compaction summaries.
_TYPE_WEIGHTS = {
    TYPE_CODES[name]: weight
    for weight, names in (
        (1.0, ["assistant"]),
        (0.8, ["user", "plan", "edit"]),
        (0.7, ["reasoning", "narration"]),
        (0.6, ["delegation", "summary", "command", "shell", "title"]),
    )
    for name in names
}
_DEFAULT_TYPE_WEIGHT = 0.5
_CONTEXT_WEIGHT = 0.2  # Of the best preceding passage: an answer seldom repeats the question's words
_CONTEXT_PASSAGES = 3
_SECOND_PASSAGE_WEIGHT = 0.3  # In a session's score; halved for each further passage
_SESSION_BM25_WEIGHT = 0.2
# In a short query, IDF above this counts double, or two common terms would outweigh a unique name. In a long
# one, a rare word is often incidental.
_RARE_TERM_IDF = 5.5
_MAX_SHORT_QUERY_CLAUSES = 4
_BM25_K1 = 1.2
_BM25_B = 0.75
_MAX_DATE_BOOST = 1.5
_DATE_HALF_LIFE_DAYS = 7
_SECONDS_PER_DAY = 86_400
_CANDIDATES_PER_SESSION = 25
_MIN_RANKED_SESSIONS = 20


class RankedSession(Struct):
    session: int
    score: float
    passages: list[Candidate]  # The best first


class Ranking(Struct):
    sessions: list[RankedSession]
    term_weights: dict[Clause, float] = {}  # IDF of each clause within the scope, including unmatched ones

    def to_percentage(self, score: float) -> float:
        """Map a session score to 0-100. One passage that contains every term scores about 75."""
        return 100 * (1 - math.exp(-score / (sum(self.term_weights.values()) or 1)))


def rank_by_time(
    clauses: Sequence[Clause], engine: SearchEngine, scope: PassageFilter, limit: int, order: SortOrder
) -> Ranking:
    def fetch(batch_scope: PassageFilter, size: int) -> list[Candidate]:
        return engine.search_by_time(clauses, batch_scope, size, newest=order != "oldest")

    groups = _group_by_session(_fetch_candidates(fetch, scope, limit))
    return Ranking([RankedSession(session, math.inf, passages) for session, passages in groups.items()])


def rank_by_score(
    query: ParsedQuery, view: ArchiveView, scope: PassageFilter, limit: int, rescore: Rescorer | None = None
) -> Ranking:
    """Return at least `limit` sessions if that many match. `rescore` may adjust and add candidates."""
    limit = max(limit, _MIN_RANKED_SESSIONS)
    term_weights, matching_clauses = _weigh_clauses(query.clauses, view.engine, scope)
    if any(clause.required and clause not in matching_clauses for clause in query.clauses):
        return Ranking([])
    clauses = [*matching_clauses.values(), *query.proximity_clauses]
    candidates = (
        _search_passages(clauses, query.period, view.engine, scope, limit) if matching_clauses else []
    )
    _add_context_scores(candidates)
    candidates = rescore(candidates) if rescore else candidates
    for candidate in candidates:
        candidate.score *= get_type_weight(candidate) * _get_date_boost(candidate.time, query.period)
    candidates.sort(key=lambda candidate: (-candidate.score, -candidate.time, candidate.part))
    groups = dict(list(_group_by_session(candidates).items())[: 2 * limit])
    session_weights = {clause: term_weights[clause] for clause in matching_clauses}
    bm25_scores = _score_whole_sessions(session_weights, view, structs.replace(scope, sessions=list(groups)))
    sessions = []
    for session, passages in groups.items():
        bm25_score = bm25_scores.get(session, 0) * _get_date_boost(passages[0].time, query.period)
        score = _combine_passage_scores(passages) + _SESSION_BM25_WEIGHT * bm25_score
        sessions.append(RankedSession(session, score, passages))
    sessions.sort(key=lambda ranked: (-ranked.score, -ranked.passages[0].time, ranked.session))
    return Ranking(sessions, term_weights)


def get_type_weight(candidate: Candidate) -> float:
    return _TYPE_WEIGHTS.get(candidate.type_code, _DEFAULT_TYPE_WEIGHT)


def restrict_time(scope: PassageFilter, since: int, until: int) -> PassageFilter:
    return structs.replace(
        scope, since=max(since, scope.since or since), until=min(until, scope.until or until)
    )


def _weigh_clauses(
    clauses: list[Clause], engine: SearchEngine, scope: PassageFilter
) -> tuple[dict[Clause, float], dict[Clause, Clause]]:
    """Return each clause's IDF under the tags of `scope`, and the matching clauses boosted to that IDF.

    An engine uses global frequencies, but a project's name is a common term inside that project.
    """
    global_total, *global_counts = all_counts = engine.count_batch([None, *clauses], PassageFilter())
    total, *counts = (
        engine.count_batch([None, *clauses], PassageFilter(scope.tags)) if scope.tags else all_counts
    )
    term_weights, matching_clauses = {}, {}
    is_short_query = len(clauses) <= _MAX_SHORT_QUERY_CLAUSES
    for clause, count, global_count in zip(clauses, counts, global_counts, strict=True):
        idf = _compute_idf(max(count, 1), total)
        term_weights[clause] = clause.weight * (idf + is_short_query * max(0, idf - _RARE_TERM_IDF))
        if count:
            boost = term_weights[clause] / _compute_idf(global_count, global_total)
            matching_clauses[clause] = structs.replace(clause, weight=boost)
    return term_weights, matching_clauses


def _compute_idf(count: int, total: int) -> float:
    # On a cluster, passages can arrive between the two counts.
    return math.log(1 + (max(0, total - count) + 0.5) / (count + 0.5))


def _search_passages(
    clauses: list[Clause],
    period: DateExpression | None,
    engine: SearchEngine,
    scope: PassageFilter,
    limit: int,
) -> list[Candidate]:
    def fetch(batch_scope: PassageFilter, size: int) -> list[Candidate]:
        return engine.search_by_score(clauses, batch_scope, size)

    candidates = _fetch_candidates(fetch, scope, limit)
    if period:
        since, until = period.ranges[0]
        period_scope = restrict_time(scope, since, until + _DATE_HALF_LIFE_DAYS * _SECONDS_PER_DAY)
        candidates += _fetch_candidates(fetch, period_scope, limit // 2)
    return list({(candidate.chunk, candidate.part): candidate for candidate in candidates}.values())


def _fetch_candidates(
    fetch: Callable[[PassageFilter, int], list[Candidate]], scope: PassageFilter, session_limit: int
) -> list[Candidate]:
    """Repeat `fetch` without the sessions already seen, until `session_limit` sessions have a candidate."""
    candidates: list[Candidate] = []
    size = session_limit * _CANDIDATES_PER_SESSION
    while len(sessions := {candidate.session for candidate in candidates}) < session_limit:
        batch = fetch(structs.replace(scope, excluded_sessions=[*scope.excluded_sessions, *sessions]), size)
        candidates += batch
        if len(batch) < size:
            break
    return candidates


def _add_context_scores(candidates: list[Candidate]) -> None:
    scores = {(candidate.chunk, candidate.part): candidate.score for candidate in candidates}
    distances = range(1, _CONTEXT_PASSAGES + 1)
    for candidate in candidates:
        context_score = 0.0
        for distance in distances:
            if (score := scores.get((candidate.chunk, candidate.part - distance), 0)) > context_score:
                context_score = score
        candidate.score += _CONTEXT_WEIGHT * context_score


def _group_by_session(candidates: list[Candidate]) -> dict[int, list[Candidate]]:
    groups = defaultdict(list)
    for candidate in candidates:
        groups[candidate.session].append(candidate)
    return groups


def _combine_passage_scores(passages: list[Candidate]) -> float:
    # The type matters less for finding the session than for choosing what to show of it.
    best_score, *scores = sorted(
        (passage.score / get_type_weight(passage) ** 0.5 for passage in passages), reverse=True
    )
    return float(
        best_score + _SECOND_PASSAGE_WEIGHT * sum(score / 2**index for index, score in enumerate(scores[:4]))
    )


def _score_whole_sessions(
    term_weights: dict[Clause, float], view: ArchiveView, scope: PassageFilter
) -> dict[int, float]:
    """Return BM25 with sessions as documents and matching passages as term frequencies."""
    if len(term_weights) < 2 or not scope.sessions:
        return {}
    lengths = view.get_passage_counts(scope.sessions)
    median_length = sorted(lengths.values())[len(lengths) // 2] if lengths else 1
    scores = dict.fromkeys(scope.sessions, 0.0)
    counts_by_clause = view.engine.count_batch_by_session(list(term_weights), scope)
    for (clause, idf), counts in zip(term_weights.items(), counts_by_clause, strict=True):
        # A term that every ranked session contains does not distinguish them.
        weight = (idf + clause.weight * _compute_idf(len(counts), len(scope.sessions))) / 2
        for session, count in counts.items():
            relative_length = max(1.0, lengths.get(session, median_length) / median_length)
            length_norm = _BM25_K1 * (1 - _BM25_B + _BM25_B * relative_length)
            scores[session] += weight * count * (_BM25_K1 + 1) / (count + length_norm)
    return scores


def _get_date_boost(time: int, period: DateExpression | None) -> float:
    """The boost decays outside `period`, more slowly after it: events are discussed days later."""
    if period is None:
        return 1.0
    distance_seconds = min(max(3 * (since - time), time - until, 0) for since, until in period.ranges)
    return 1 + _MAX_DATE_BOOST * math.exp2(-distance_seconds / _SECONDS_PER_DAY / _DATE_HALF_LIFE_DAYS)

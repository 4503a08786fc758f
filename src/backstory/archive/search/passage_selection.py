"""Selects the best passages of the ranked sessions, without repeats, until a token budget is full."""

from collections.abc import Iterator
from itertools import batched, islice

from msgspec import Struct, structs

from backstory.archive.indexing.engine import Candidate
from backstory.archive.model.passages import PASSAGE_TYPES, TYPE_CODES, Passage
from backstory.archive.model.results import SearchHit, SearchRequest
from backstory.archive.search.hits import HitBuilder, compact_passage
from backstory.archive.search.ranking import Ranking, get_type_weight
from backstory.core.budget import count_tokens

_SESSION_SCORE_WEIGHT = 0.3
_MIN_RELATIVE_SCORE = 0.3  # Of the best passage
_MAX_REPEATED_FRACTION = 0.6  # Of a passage's word trigrams
_MIN_DISTINCTIVE_WORDS = 8  # A shorter text is a repeat only within its session
_FOLLOW_UP_SOURCE_COUNT = 2
_FOLLOW_UP_WEIGHT = 0.9
_FOLLOW_UP_MESSAGES = 12
_MIN_EXPLANATION_CHARS = 60  # A shorter reply, such as "Done.", ranks below what it follows
_MIN_EXCERPT_TOKENS = 50
_PREFETCH_COUNT = 32
_ORIGIN_TOKENS = 11  # Speaker, agent, date and punctuation; the ref is counted separately
_REF_SUFFIX_TOKENS = 3


class _ScoredPassage(Struct):
    score: float
    candidate: Candidate


def select_passages(
    ranking: Ranking, builder: HitBuilder, request: SearchRequest, budget: int
) -> tuple[list[SearchHit], int | None]:
    """Return the hits, and the offset of the next passage if there is one. The last hit may be shortened."""
    hits: list[SearchHit] = []
    passages = _iter_distinct_passages(_order_passages(ranking, builder, request), builder)
    for scored, passage, text in islice(passages, request.offset, None):
        hit = builder.build_passage_hit(scored.candidate, passage, text, ranking.to_percentage(scored.score))
        text_budget = budget - _ORIGIN_TOKENS - count_tokens(hit.ref) - _REF_SUFFIX_TOKENS
        is_too_long = _count_quoted_tokens(text) > text_budget
        if len(hits) == request.limit or (hits and is_too_long and text_budget < _MIN_EXCERPT_TOKENS):
            return hits, request.offset + len(hits)
        if is_too_long:
            text = _shorten_text(text, text_budget, builder)
            hit = builder.build_passage_hit(scored.candidate, passage, text, hit.score)
        hits.append(hit)
        budget = text_budget - _count_quoted_tokens(text)
    return hits, None


def _order_passages(ranking: Ranking, builder: HitBuilder, request: SearchRequest) -> list[_ScoredPassage]:
    session_scores = {ranked.session: ranked.score for ranked in ranking.sessions}
    candidates = [candidate for ranked in ranking.sessions for candidate in ranked.passages]
    if not ranking.term_weights:  # Ranked by time
        return [_ScoredPassage(ranked.score, ranked.passages[0]) for ranked in ranking.sessions]
    if not request.filters.frame_kind:
        best_matches = sorted(candidates, key=_get_unweighted_score, reverse=True)[:_FOLLOW_UP_SOURCE_COUNT]
        candidates += [follow_up for match in best_matches for follow_up in _find_follow_ups(match, builder)]
    passages = [
        _ScoredPassage(candidate.score + _SESSION_SCORE_WEIGHT * session_scores[candidate.session], candidate)
        for candidate in candidates
    ]
    passages.sort(key=lambda passage: -passage.score)
    return [passage for passage in passages if passage.score >= _MIN_RELATIVE_SCORE * passages[0].score]


def _get_unweighted_score(candidate: Candidate) -> float:
    return candidate.score / get_type_weight(candidate)


def _find_follow_ups(match: Candidate, builder: HitBuilder) -> Iterator[Candidate]:
    """If `match` is tool output or a prompt, yield it with the explanation and the edit that follow it."""
    if match.type_code < 0 or PASSAGE_TYPES[match.type_code] not in ("output", "result", "user"):
        return
    builder.view.prefetch([match], text=True)
    passages, score = builder.load_passages(match.chunk), _FOLLOW_UP_WEIGHT * _get_unweighted_score(match)
    missing_types = {"assistant", "edit"}
    for part, passage in enumerate(passages[match.part + 1 :], match.part + 1):
        distance = passage.position - passages[match.part].position
        if distance > _FOLLOW_UP_MESSAGES or (distance and passage.type == "user"):
            return
        if passage.type in missing_types:
            missing_types.remove(passage.type)
            follow_up = structs.replace(match, part=part, type_code=TYPE_CODES[passage.type])
            follow_up.score = score * get_type_weight(follow_up)
            if len(passage.text) < _MIN_EXPLANATION_CHARS:
                follow_up.score = min(follow_up.score, _FOLLOW_UP_WEIGHT * match.score)
            yield follow_up


def _iter_distinct_passages(
    scored_passages: list[_ScoredPassage], builder: HitBuilder
) -> Iterator[tuple[_ScoredPassage, Passage, str]]:
    seen_keys: set[tuple[object, ...]] = set()
    for batch in batched(scored_passages, _PREFETCH_COUNT, strict=False):
        builder.view.prefetch([scored.candidate for scored in batch], text=True)
        for scored in batch:
            if not (passage := builder.find_passage(scored.candidate)):
                continue
            text = compact_passage(passage)
            words = text.lower().split()
            keys: set[tuple[object, ...]] = {(scored.candidate.session, *words)}
            if len(words) >= _MIN_DISTINCTIVE_WORDS:
                keys = set(zip(words, words[1:], words[2:], strict=False))
            if len(keys & seen_keys) <= _MAX_REPEATED_FRACTION * len(keys):
                seen_keys |= keys
                yield scored, passage, text


def _count_quoted_tokens(text: str) -> int:
    """Round up, and count the two-character prefix that each further line gets when it is quoted."""
    return count_tokens(text + "  " * (text.count("\n") + 1))


def _shorten_text(text: str, budget: int, builder: HitBuilder) -> str:
    """Return the excerpt within `budget` that starts at a line or sentence and has the most matches."""
    length = len(text) * max(budget - 2, 1) // _count_quoted_tokens(text)
    starts = [
        0,
        *(
            index + 1
            for index in range(len(text) - length)
            if text[index] == "\n" or text[index - 1 : index + 1] == ". "
        ),
    ]
    start = max(starts, key=lambda start: len(builder.highlighter.find_stems(text[start : start + length])))
    excerpt = text[start : start + length]
    while len(excerpt) > 1 and _count_quoted_tokens(f"…{excerpt}…") > budget:
        excerpt = excerpt[: len(excerpt) * 9 // 10]
    return "…" * bool(start) + excerpt + "…" * (start + len(excerpt) < len(text))

"""Rank rows against a query without a persistent index."""

import re
from collections.abc import Sequence
from math import log

from backstory.continuity.records.model import RecordRow
from backstory.continuity.storage.encoding import truncate_oversized_text
from backstory.core.stop_words import remove_stop_terms
from backstory.core.tokenizer import tokenize

_MIN_CANDIDATE_ROWS = 60
_MAX_QUERY_TERMS = 40
# The tokenizer may fold or split any character except ASCII, dashes, quotation marks and arrows.
_FOLDABLE_PATTERN = r"[^\x00-\x7f\u2010-\u2026\u2190-\u21ff]"


def score_rows[R: RecordRow](
    rows: Sequence[R], query: str, limit: int = _MIN_CANDIDATE_ROWS
) -> list[tuple[float, R]]:
    """Return the rows that share terms with `query`, highest score first. The sort is stable.

    Tokenizing every row takes most of a second on a long history. A substring search for each stem is many
    times faster, and leaves only the best candidates to tokenize.
    """
    query_terms = list(dict.fromkeys(remove_stop_terms(tokenize(query))))[:_MAX_QUERY_TERMS]
    texts = [truncate_oversized_text(row.get_search_text()) for row in rows]
    lowercase_texts = [text.lower() if text.isascii() else _fold_text(text) for text in texts]
    weights, substring_scores = {}, [0.0] * len(rows)
    for term in query_terms:
        prefix = term[:-1] if len(term) > 3 and term[-1] in "ie" else term  # `retry` stems to `retri`
        matching_indexes = [index for index, text in enumerate(lowercase_texts) if prefix in text]
        weights[term] = weight = log(
            1 + (len(rows) - len(matching_indexes) + 0.5) / (len(matching_indexes) + 0.5)
        )
        for index in matching_indexes:
            substring_scores[index] += weight
    scored_rows: list[tuple[float, R]] = []
    for index in sorted(
        filter(substring_scores.__getitem__, range(len(rows))), key=substring_scores.__getitem__, reverse=True
    ):
        if len(scored_rows) >= max(limit, _MIN_CANDIDATE_ROWS):
            break
        row_terms = set(tokenize(texts[index]))
        if score := sum(weight for term, weight in weights.items() if term in row_terms):
            scored_rows.append((score, rows[index]))
    return sorted(scored_rows, key=lambda pair: -pair[0])[:limit]


def _fold_text(text: str) -> str:
    return " ".join(tokenize(text)) if re.search(_FOLDABLE_PATTERN, text) else text.lower()


def rank_rows[R: RecordRow](rows: Sequence[R], query: str) -> list[R]:
    return [row for _, row in score_rows(rows, query)]

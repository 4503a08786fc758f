"""Score files: the sum of each field's score for a task, scaled by the file's role and size."""

import json
import re
from math import log

from tantivy import DocAddress, Occur, Query, Searcher

from backstory.core.tokenizer import tokenize
from backstory.index.locate.identifiers import extract_identifiers
from backstory.index.locate.query_parser import TaskQuery
from backstory.index.locate.results import FileHit, Symbol
from backstory.index.locate.tantivy_index import get_map_schema
from backstory.index.worktree.file_roles import FileRole

_ROLE_WEIGHTS = {
    FileRole.SOURCE: 1.0,
    FileRole.OTHER: 0.4,
    FileRole.TEST: 0.3,
    FileRole.DOCS: 0.3,
    FileRole.DERIVED: 0.2,
}
# A task that uses one of these words doubles the role's weight.
_ROLE_WORDS = {
    FileRole.OTHER: "build bump ci dependency docker packaging workflow",
    FileRole.TEST: "flaky spec test",
    FileRole.DOCS: "benchmark changelog doc documentation example guide readme tutorial",
}
_BM25_FIELDS = ("text", "path_words")
_MAX_TERMS = 60  # per field; a long task keeps its rarest
_MAX_SYMBOLS = 5


def rank_files(searcher: Searcher, task: TaskQuery, limit: int) -> list[FileHit]:
    task_query = _build_query(searcher, task)
    scored: list[tuple[float, DocAddress]] = []
    for role, weight in _ROLE_WEIGHTS.items():
        if set(tokenize(_ROLE_WORDS.get(role, ""))).intersection(task.words):
            weight *= 2
        has_role = Query.const_score_query(Query.term_query(get_map_schema(), "role", role.value), 0)
        query = Query.boolean_query([(Occur.Must, task_query), (Occur.Must, has_role)])
        result = searcher.search(
            query, min(limit, searcher.num_docs) or 1, count=False, weight_by_field="prior"
        )
        scored += [(score * weight, address) for score, address in result.hits]
    scored.sort(key=lambda pair: -pair[0])
    matcher = _SymbolMatcher(task, _get_idf_weights(searcher, "symbols", task.words))
    hits = []
    for score, address in scored[:limit]:
        document = searcher.doc(address)
        hits.append(
            FileHit(document["path"][0], round(score, 3), matcher.select_symbols(document["outline"][0]))
        )
    return sorted(hits, key=lambda hit: (-hit.score, hit.path))


def _build_query(searcher: Searcher, task: TaskQuery) -> Query:
    weighted_fields = (
        ("text", task.words, 1),
        ("entry", task.words, 1),
        ("symbols", task.words, 0.5),
        ("path_words", task.words, 0.5),
        ("module", task.modules, 0.5),
        ("identifiers", task.compounds, 1),
        ("defines", task.names, 1),
        ("path_words", task.scope, 2),
        ("path_endings", task.paths, 3),
    )
    return Query.boolean_query(
        [(Occur.Should, query) for row in weighted_fields for query in _build_clauses(searcher, *row)]
    )


def _build_clauses(searcher: Searcher, field: str, words: list[str], weight: float) -> list[Query]:
    """Use BM25 for `_BM25_FIELDS`. In other fields a match scores the word's IDF weight.

    BM25 normalizes by a field's mean length over all files, which penalizes a field that few files have.
    """
    clauses = []
    for word, idf_weight in _get_idf_weights(searcher, field, words).items():
        match = Query.term_query(get_map_schema(), field, word, index_option="freq")
        if field in _BM25_FIELDS:
            clauses.append(Query.boost_query(match, weight))
        else:
            clauses.append(Query.const_score_query(match, weight * idf_weight))
    return clauses


def _get_idf_weights(searcher: Searcher, field: str, words: list[str]) -> dict[str, float]:
    """The inverse document frequency of the words that occur."""
    counts = {word: count for word in dict.fromkeys(words) if (count := searcher.doc_freq(field, word))}
    rarest_words = sorted(counts, key=counts.__getitem__)[:_MAX_TERMS]
    return {word: log(1 + searcher.num_docs / counts[word]) for word in rarest_words}


class _SymbolMatcher:
    def __init__(self, task: TaskQuery, idf_weights: dict[str, float]) -> None:
        self._names = set(task.names)
        self._idf_weights = idf_weights
        # Stemming every name is slow. A stem begins its word, but for the last letter (`copi`, `copy`).
        prefixes = [re.escape(word[:-1] if len(word) > 3 else word) for word in idf_weights]
        self._might_match = re.compile("|".join(prefixes) or "^", re.IGNORECASE).search

    def select_symbols(self, outline: str) -> list[Symbol]:
        scores = {
            Symbol(name, kind, line): self._score_symbol(name)
            for name, kind, line in json.loads(outline)
            if self._might_match(name)
        }
        ranked = sorted(scores, key=lambda symbol: (-scores[symbol], len(symbol.name)))
        return [symbol for symbol in ranked[:_MAX_SYMBOLS] if scores[symbol] > scores[ranked[0]] / 2]

    def _score_symbol(self, name: str) -> float:
        score = sum(self._idf_weights.get(word, 0) for word in set(tokenize(name)))
        return score * 2 if self._names.intersection(extract_identifiers(name.rpartition(":")[2])) else score

"""Translates clauses and filters to the OpenSearch query DSL. Terms are values, never syntax."""

import re
from collections.abc import Sequence

from backstory.archive.indexing.engine import ANY_ORDER, TIE_BREAKER, Clause, PassageFilter
from backstory.archive.team.client import Json

MATCH_ALL: Json = {"match_all": {}}
FIRST_PASSAGES: Json = {"term": {"part": 0}}

# A query may have 1,024 leaves in all.
_MAX_UNORDERED_TERMS = 8
_MAX_PHRASE_TERMS = 200


def build_match_query(clauses: Sequence[Clause]) -> Json:
    must = [_build_clause_query(clause) for clause in clauses if clause.required]
    return {
        "bool": {
            "must": must,
            "should": [_build_clause_query(clause) for clause in clauses if not clause.required],
        }
    }


def apply_filter(scope: PassageFilter, query: Json) -> Json:
    required = [_build_terms_query(field, values) for field, values in scope.list_required_terms()]
    excluded: list[Json] = [{"terms": {field: values}} for field, values in scope.list_excluded_terms()]
    if scope.since is not None or scope.until is not None:
        required.append({"range": {"time": {"gte": scope.since, "lte": scope.until}}})
    if scope.partial_tags:
        required.append(match_any_of(*map(_build_partial_tag_query, scope.partial_tags)))
    if scope.excluded_turn:
        session, start = scope.excluded_turn
        excluded.append(match_all_of({"term": {"session": session}}, {"range": {"time": {"gte": start}}}))
    return (
        {"bool": {"must": query, "filter": required, "must_not": excluded}} if required or excluded else query
    )


def match_all_of(*queries: Json) -> Json:
    return {"bool": {"filter": queries}}


def match_any_of(*queries: Json) -> Json:
    return {"bool": {"should": queries}}


def build_phrase_query(field: str, terms: Sequence[str], slop: int, boost: float = 1.0) -> Json:
    if len(terms) == 1:
        return {"term": {field: {"value": terms[0], "boost": boost}}}
    if slop == ANY_ORDER:
        term_queries = [build_phrase_query(field, [term], 0) for term in terms[-_MAX_UNORDERED_TERMS:]]
        return {"bool": {"must": term_queries, "boost": boost}}
    words = " ".join(terms[:_MAX_PHRASE_TERMS])
    return {"match_phrase": {field: {"query": words, "slop": slop, "boost": boost}}}


def _build_clause_query(clause: Clause) -> Json:
    queries = [
        build_phrase_query(field, terms, phrase.slop, phrase.weight * clause.weight)
        for phrase in clause.options
        for field, terms in (("talk", phrase.stems), ("work", phrase.words))
    ]
    return {"dis_max": {"queries": queries, "tie_breaker": TIE_BREAKER}}


def _build_terms_query(field: str, values: Sequence[object]) -> Json:
    query = {"terms": {field: values}}
    if field == "type":  # A document in format 1 has no type and can contain any
        return match_any_of(query, {"bool": {"must_not": {"exists": {"field": field}}}})
    return query


def _build_partial_tag_query(tag: str) -> Json:
    name, _, text = tag.partition("=")
    pattern = re.sub(r"[*?\\]", r"\\\g<0>", text)
    return {"wildcard": {"tags": {"value": f"{name}=*{pattern}*", "case_insensitive": True}}}

"""The `SearchEngine` implementation for OpenSearch. One instance serves one request."""

from collections import Counter
from collections.abc import Iterator, Sequence

from backstory.archive.indexing.engine import (
    ANY_ORDER,
    MAX_COMPLETIONS,
    UNKNOWN_TYPE_CODE,
    Candidate,
    Clause,
    PassageFilter,
    Phrase,
    SearchEngine,
)
from backstory.archive.model.messages import Message
from backstory.archive.model.passages import split_passages
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.team.client import ClusterClient, Json, is_complete
from backstory.archive.team.documents import decode_chunk_summary, decode_messages
from backstory.archive.team.query_dsl import (
    FIRST_PASSAGES,
    MATCH_ALL,
    apply_filter,
    build_match_query,
    match_all_of,
    match_any_of,
)
from backstory.core.tokenizer import tokenize

_BM25_SCALE = 2.2  # k1 + 1, which tantivy multiplies by and Lucene leaves out; ranking adds to these scores
_PAGE_SIZE = 5000
_MESSAGE_PAGE_SIZE = 200
_MAX_DOCUMENT_FREQUENCY = 10_000
_PHRASE_GROUP_SIZE = 24
_COMPLETION_SAMPLE_CHUNKS = 20
_NO_SOURCE = {"_source": False, "stored_fields": "_none_", "track_total_hits": False}


class ClusterEngine(SearchEngine):
    def __init__(self, cluster: ClusterClient) -> None:
        self._cluster = cluster
        self.partial_result_reasons: set[str] = set()

    def get_document_frequencies(self, phrases: Sequence[Phrase]) -> list[int]:
        distinct_phrases = list(dict.fromkeys(phrases))
        # These are mostly spelling candidates, so most groups match nothing.
        if len(distinct_phrases) > 2 * _PHRASE_GROUP_SIZE:
            groups = [
                distinct_phrases[start : start + _PHRASE_GROUP_SIZE]
                for start in range(0, len(distinct_phrases), _PHRASE_GROUP_SIZE)
            ]
            group_counts = self._count_queries([_build_any_term_query(group) for group in groups], 1)
            distinct_phrases = [
                phrase for group, count in zip(groups, group_counts, strict=True) if count for phrase in group
            ]
        queries = [
            build_match_query([Clause((Phrase(phrase.words, phrase.stems, ANY_ORDER),))])
            for phrase in distinct_phrases
        ]
        frequencies = dict(
            zip(distinct_phrases, self._count_queries(queries, _MAX_DOCUMENT_FREQUENCY), strict=True)
        )
        return [frequencies.get(phrase, 0) for phrase in phrases]

    def complete_prefix(self, prefix: str) -> list[Phrase]:
        """OpenSearch does not list its terms, so they are counted in the latest chunks that have one."""
        prefix_query = match_any_of(*({"prefix": {field: prefix}} for field in ("talk", "work")))
        candidates = self._fetch_candidates(prefix_query, {"time": "desc"}, _COMPLETION_SAMPLE_CHUNKS)
        chunks = self.fetch_messages(list({candidate.chunk for candidate in candidates})).values()
        text = "\n".join(passage.text for messages in chunks for passage in split_passages(messages))
        term_counts = Counter(term for term in tokenize(text) if term.startswith(prefix))
        return [Phrase((term,), (term,)) for term, _ in term_counts.most_common(MAX_COMPLETIONS)]

    def search_by_score(self, clauses: Sequence[Clause], scope: PassageFilter, limit: int) -> list[Candidate]:
        return self._fetch_candidates(
            apply_filter(scope, build_match_query(clauses)), {"_score": "desc"}, limit
        )

    def search_by_time(
        self, clauses: Sequence[Clause], scope: PassageFilter, limit: int, *, newest: bool
    ) -> list[Candidate]:
        query = apply_filter(scope, build_match_query(clauses) if clauses else FIRST_PASSAGES)
        return self._fetch_candidates(query, {"time": "desc" if newest else "asc"}, limit)

    def count_matches(self, clause: Clause | None, scope: PassageFilter) -> int:
        return self.count_batch([clause], scope)[0]

    def count_batch(self, clauses: Sequence[Clause | None], scope: PassageFilter) -> list[int]:
        return self._count_queries([_build_count_query(clause, scope) for clause in clauses], True)

    def count_by_session(self, clause: Clause | None, scope: PassageFilter) -> dict[int, int]:
        return self.count_batch_by_session([clause], scope)[0]

    def count_batch_by_session(
        self, clauses: Sequence[Clause | None], scope: PassageFilter
    ) -> list[dict[int, int]]:
        body = {
            "size": 0,
            "aggs": {"sessions": _build_session_aggregation(len(scope.sessions) or _PAGE_SIZE)},
        }
        responses = self._run_searches(
            [body | {"query": _build_count_query(clause, scope)} for clause in clauses]
        )
        return [
            {bucket["key"]: bucket["doc_count"] for bucket in _get_buckets(response)}
            for response in responses
        ]

    def find_latest_sessions(self, query: Json, limit: int) -> list[int]:
        body = {"query": query, "size": limit, "sort": [{"time": "desc"}], "collapse": {"field": "session"}}
        return [
            hit["fields"]["session"][0] for hit in self._run_searches([body | _NO_SOURCE])[0]["hits"]["hits"]
        ]

    def fetch_chunk_summaries(self, query: Json) -> Iterator[ChunkSummary]:
        body = {
            "query": match_all_of(FIRST_PASSAGES, query),
            "docvalue_fields": ["outline"],
            "sort": ["chunk"],
        }
        for hit in self._iter_hits(body | _NO_SOURCE, 10**9):
            try:
                yield decode_chunk_summary(hit["fields"]["outline"][0])
            except KeyError, ValueError:
                self.partial_result_reasons.add("some chunks are damaged")

    def fetch_messages(self, chunks: Sequence[int]) -> dict[int, list[Message]]:
        query = match_all_of(FIRST_PASSAGES, {"terms": {"chunk": chunks}})
        body, messages_by_chunk = {"query": query, "_source": ["messages"], "sort": ["chunk"]}, {}
        for hit in self._iter_hits(body, len(chunks), _MESSAGE_PAGE_SIZE):
            try:
                messages_by_chunk[hit["sort"][0]] = decode_messages(hit["_source"]["messages"])
            except KeyError, ValueError:
                self.partial_result_reasons.add("some chunks are damaged")
        return messages_by_chunk

    def _fetch_candidates(self, query: Json, order: Json, limit: int) -> list[Candidate]:
        # Sort values are all that is needed of a passage, so no document is opened.
        scored = "_score" in order
        type_order = {"type": {"unmapped_type": "long", "missing": UNKNOWN_TYPE_CODE}}
        sort = [order, "chunk", "part", "session", type_order, *(["time"] if scored else [])]
        hits = self._iter_hits({"query": query, "sort": sort} | _NO_SOURCE, limit, scored=scored)
        return [
            Candidate(
                chunk,
                part,
                session,
                time[0] if scored else first,
                type_code,
                first * _BM25_SCALE if scored else 1.0,
            )
            for first, chunk, part, session, type_code, *time in (hit["sort"] for hit in hits)
        ]

    def _iter_hits(
        self, body: Json, limit: int, page_size: int = _PAGE_SIZE, *, scored: bool = False
    ) -> Iterator[Json]:
        while limit > 0:
            hits = self._run_searches([body | {"size": min(limit, page_size)}], scored=scored)[0]["hits"][
                "hits"
            ]
            yield from hits
            if len(hits) < page_size:
                return
            body, limit = body | {"search_after": hits[-1]["sort"]}, limit - page_size

    def _count_queries(self, queries: Sequence[Json], max_count: int | bool) -> list[int]:
        responses = self._run_searches(
            [{"query": query, "size": 0, "track_total_hits": max_count} for query in queries]
        )
        return [response["hits"]["total"]["value"] for response in responses]

    def _run_searches(self, bodies: Sequence[Json], *, scored: bool = False) -> list[Json]:
        responses = self._cluster.search(bodies, scored=scored)
        if not all(map(is_complete, responses)):
            self.partial_result_reasons.add("some of the cluster's shards did not answer")
        return responses


def _build_count_query(clause: Clause | None, scope: PassageFilter) -> Json:
    return apply_filter(scope, build_match_query([clause]) if clause else MATCH_ALL)


def _build_any_term_query(phrases: Sequence[Phrase]) -> Json:
    stems, words = [phrase.stems[0] for phrase in phrases], [phrase.words[0] for phrase in phrases]
    return match_any_of({"terms": {"talk": stems}}, {"terms": {"work": words}})


def _build_session_aggregation(size: int) -> Json:
    return {"terms": {"field": "session", "size": size}}


def _get_buckets(response: Json) -> list[Json]:
    return list(response.get("aggregations", {}).get("sessions", {}).get("buckets", []))

"""The tantivy index: one document per passage, with terms and tags but no stored text."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import tantivy
from tantivy import FieldType, Occur, Query

from backstory.archive.indexing.engine import (
    ANY_ORDER,
    MAX_COMPLETIONS,
    TIE_BREAKER,
    Candidate,
    Clause,
    PassageFilter,
    Phrase,
    SearchEngine,
)
from backstory.archive.indexing.errors import CorruptIndexError, detect_corruption

if TYPE_CHECKING:
    from backstory.archive.indexing.documents import IndexDocument

_WRITER_HEAP_BYTES = 64_000_000
_MAX_UNION_TERMS = 64  # A union seeks in each term's postings; a term set reads them all


class _PassageDocument(msgspec.Struct, gc=False):
    text: str
    tags: list[str]
    chunk: int
    session: int
    part: int
    type: int
    time: int


def _build_schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", tokenizer_name="whitespace")
    builder.add_text_field("tags", tokenizer_name="raw", index_option="basic")
    for name in ("chunk", "session", "part", "type"):
        builder.add_integer_field(name, indexed=True, fast=True)
    builder.add_integer_field("time", fast=True)
    return builder.build()


def _open_index(directory: Path, *, create: bool = False) -> tantivy.Index:
    with _translate_errors():
        index = (
            tantivy.Index(_build_schema(), str(directory)) if create else tantivy.Index.open(str(directory))
        )
    index.config_reader("manual")
    return index


def _open_index_read_only(directory: Path) -> tantivy.Index:
    """Open the index through a temporary directory of symlinks, since a reader also writes a lock file."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as link_directory:
        for path in directory.iterdir():
            if path.suffix != ".lock":
                Path(link_directory, path.name).symlink_to(path)
        return _open_index(Path(link_directory))


class SearchIndex:
    def __init__(self, directory: Path, *, create: bool = False) -> None:
        self._directory = directory
        self._is_read_only = not os.access(directory, os.W_OK)
        self._index = (
            _open_index_read_only(directory) if self._is_read_only else _open_index(directory, create=create)
        )
        self._commit_signature = (0, 0, 0)

    def get_snapshot(self) -> SearchSnapshot:
        stat = os.stat(self._directory / "meta.json")
        if (commit := (stat.st_ino, stat.st_mtime_ns, stat.st_size)) != self._commit_signature:
            if self._is_read_only:
                self._index = _open_index_read_only(self._directory)
            else:
                with detect_corruption():
                    self._index.reload()
            self._commit_signature = commit
        return SearchSnapshot(self._index.schema, self._index.searcher())

    def open_writer(self, threads: int) -> SearchIndexWriter:
        with detect_corruption():
            writer = self._index.writer(_WRITER_HEAP_BYTES, threads)
        return SearchIndexWriter(writer, self._directory)


class SearchIndexWriter:
    def __init__(self, writer: tantivy.IndexWriter, directory: Path) -> None:
        self._writer, self._directory = writer, directory

    def remove_chunk(self, chunk: int) -> None:
        self._writer.delete_documents_by_term("chunk", chunk)

    def add_chunk(self, index_document: IndexDocument) -> None:
        chunk, session = index_document.summary.id, index_document.summary.session_key
        tags = index_document.tags + index_document.chunk_tags
        with _translate_errors():
            for part, passage in enumerate(index_document.passages):
                # One call with JSON takes half the time of filling a `tantivy.Document` field by field.
                document = _PassageDocument(
                    passage.terms, tags, chunk, session, part, passage.type_code, passage.time
                )
                self._writer.add_json(msgspec.json.encode(document).decode())
                tags = index_document.tags

    def commit(self) -> None:
        with _translate_errors():
            self._writer.commit()

    def close(self, *, merge: bool) -> None:
        """Wait for running segment merges if `merge` is true; otherwise leave them to a later writer."""
        if merge:
            with _translate_errors():
                self._writer.wait_merging_threads()
        del self._writer
        restrict_file_modes(self._directory)


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Tantivy reports both I/O failures and corruption as `ValueError`."""
    try:
        yield
    except ValueError as error:
        if any(
            keyword in str(error)
            for keyword in ("space", "quota", "Read-only", "denied", "too large", "thread")
        ):
            raise OSError(str(error)) from None
        raise CorruptIndexError(str(error)) from error


def restrict_file_modes(directory: Path) -> None:
    """Tantivy and SQLite create their files with the default mode."""
    for entry in os.scandir(directory):
        try:
            if entry.is_file() and entry.stat().st_mode & 0o077:
                os.chmod(entry.path, 0o600)
        except FileNotFoundError:  # a merge has just replaced it
            continue


class SearchSnapshot(SearchEngine):
    """The index as of one commit."""

    def __init__(self, schema: tantivy.Schema, searcher: tantivy.Searcher) -> None:
        self._schema, self._searcher = schema, searcher

    @property
    def segment_count(self) -> int:
        return self._searcher.num_segments

    @detect_corruption()
    def get_document_frequencies(self, phrases: Sequence[Phrase]) -> list[int]:
        return [min(self._searcher.doc_freq("text", term) for term in phrase.stems) for phrase in phrases]

    @detect_corruption()
    def complete_prefix(self, prefix: str) -> list[Phrase]:
        terms = self._searcher.terms_with_prefix("text", prefix, limit=MAX_COMPLETIONS)
        return [Phrase((term,), (term,)) for term, _ in terms]

    def search_by_score(self, clauses: Sequence[Clause], scope: PassageFilter, limit: int) -> list[Candidate]:
        matches = self._run_query(
            self._apply_filter(scope, self._build_match_query(clauses)), self._clamp_limit(limit), count=False
        ).hits
        return self._build_candidates([address for _, address in matches], [score for score, _ in matches])

    def search_by_time(
        self, clauses: Sequence[Clause], scope: PassageFilter, limit: int, *, newest: bool
    ) -> list[Candidate]:
        query = self._build_match_query(clauses) if clauses else Query.term_query(self._schema, "part", 0)
        order = tantivy.Order.Desc if newest else tantivy.Order.Asc
        matches = self._run_query(
            self._apply_filter(scope, query), self._clamp_limit(limit), False, "time", order=order
        ).hits
        return self._build_candidates([address for _, address in matches], [1.0] * len(matches))

    def count_matches(self, clause: Clause | None, scope: PassageFilter) -> int:
        query = self._apply_filter(scope, self._build_match_query([clause]) if clause else Query.all_query())
        return int(self._run_query(Query.const_score_query(query, 0.0), 1).count)  # type: ignore[attr-defined]

    def count_batch(self, clauses: Sequence[Clause | None], scope: PassageFilter) -> list[int]:
        """Without a filter, a single term's count is read from the term dictionary, as BM25 reads it."""
        if scope != PassageFilter():
            return super().count_batch(clauses, scope)
        return [self._count_unfiltered(clause) for clause in clauses]

    def _count_unfiltered(self, clause: Clause | None) -> int:
        if clause is None:
            return self._searcher.num_docs
        if len(clause.options) == len(clause.options[0].stems) == 1:
            return self.get_document_frequencies(clause.options)[0]
        return self.count_matches(clause, PassageFilter())

    def count_by_session(self, clause: Clause | None, scope: PassageFilter) -> dict[int, int]:
        query = self._apply_filter(scope, self._build_match_query([clause]) if clause else Query.all_query())
        request = {"sessions": {"terms": {"field": "session", "size": len(scope.sessions) or 1_000_000}}}
        with detect_corruption():
            buckets = self._searcher.aggregate(query, request)["sessions"]["buckets"]
        return {bucket["key"]: bucket["doc_count"] for bucket in buckets}

    def list_chunk_keys(self, scope: PassageFilter) -> list[int]:
        query = self._apply_filter(scope, Query.term_query(self._schema, "part", 0))
        matches = self._run_query(query, max(1, self._searcher.doc_freq("part", 0)), False, "chunk")
        return [chunk for chunk, _ in matches.hits]

    def _run_query(self, query: Query, limit: int, *arguments: Any, **options: Any) -> tantivy.SearchResult:
        with detect_corruption():
            return self._searcher.search(query, limit, *arguments, **options)

    def _clamp_limit(self, limit: int) -> int:
        """Tantivy allocates memory for `limit` hits in advance."""
        return max(1, min(limit, self._searcher.num_docs))

    @detect_corruption()
    def _build_candidates(self, addresses: list[tantivy.DocAddress], scores: list[float]) -> list[Candidate]:
        columns = (
            self._searcher.fast_field_values(name, addresses)
            for name in ("chunk", "part", "session", "time", "type")
        )
        return list(map(Candidate, *columns, scores, strict=False))

    def _build_match_query(self, clauses: Sequence[Clause]) -> Query:
        return Query.boolean_query(
            [(Occur.Must if c.required else Occur.Should, self._build_clause_query(c)) for c in clauses]
        )

    def _build_clause_query(self, clause: Clause) -> Query:
        options = [
            Query.boost_query(
                self._build_phrase_query(phrase.stems, phrase.slop), phrase.weight * clause.weight
            )
            for phrase in clause.options
        ]
        return options[0] if len(options) == 1 else Query.disjunction_max_query(options, TIE_BREAKER)

    def _build_phrase_query(self, terms: Sequence[str], slop: int) -> Query:
        if len(terms) == 1:
            return Query.term_query(self._schema, "text", terms[0], "freq")
        if slop == ANY_ORDER:
            return Query.boolean_query([(Occur.Must, self._build_phrase_query([term], 0)) for term in terms])
        return Query.phrase_query(self._schema, "text", list(terms), slop)

    def _apply_filter(self, scope: PassageFilter, query: Query) -> Query:
        required = [self._build_terms_query(field, values) for field, values in scope.list_required_terms()]
        excluded = [self._build_terms_query(field, values) for field, values in scope.list_excluded_terms()]
        if scope.since is not None or scope.until is not None:
            required.append(self._build_time_query(scope.since, scope.until))
        if scope.partial_tags:
            pattern = "|".join(map(_build_partial_tag_pattern, scope.partial_tags))
            required.append(Query.regex_query(self._schema, "tags", pattern))
        if scope.excluded_turn:
            session, start = scope.excluded_turn
            excluded.append(
                self._build_terms_query("session", [session]).and_must_match(
                    self._build_time_query(start, None)
                )
            )
        if not required and not excluded:
            return query
        filters = [(Occur.Must, Query.const_score_query(subquery, 0.0)) for subquery in required]
        return Query.boolean_query(
            [(Occur.Must, query), *filters, *((Occur.MustNot, subquery) for subquery in excluded)]
        )

    def _build_terms_query(self, field: str, values: Collection[object]) -> Query:
        if len(values) > _MAX_UNION_TERMS:
            return Query.term_set_query(self._schema, field, list(values))
        terms = [Query.term_query(self._schema, field, value, "basic") for value in values]
        return terms[0] if len(terms) == 1 else Query.boolean_query([(Occur.Should, term) for term in terms])

    def _build_time_query(self, since: int | None, until: int | None) -> Query:
        return Query.range_query(self._schema, "time", FieldType.Integer, since, until)


def _build_partial_tag_pattern(tag: str) -> str:
    name, _, text = tag.partition("=")
    return f"{name}=.*(?i:{''.join(f'\\x{{{ord(character):x}}}' for character in text)}).*"

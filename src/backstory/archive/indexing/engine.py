"""The search engine protocol that ranking uses."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

ANY_ORDER = -1  # As a phrase's slop: all terms, in any position
MAX_COMPLETIONS = 6
UNKNOWN_TYPE_CODE = -1  # Of a team document in format 1, which covers a whole turn
TIE_BREAKER = 0.2  # Weight of a clause's matching options other than the best


class Phrase(Struct, frozen=True):
    words: tuple[str, ...]
    stems: tuple[str, ...]
    slop: int = 0
    weight: float = 1.0


class Clause(Struct, frozen=True):
    """One query term and its alternative spellings."""

    options: tuple[Phrase, ...]
    weight: float = 1.0
    required: bool = False


class PassageFilter(Struct, frozen=True):
    """The passages that a search may return. An empty field matches every passage."""

    tags: Sequence[Sequence[str]] = ()  # A passage must have one tag of each group
    since: int | None = None
    until: int | None = None
    sessions: Sequence[int] = ()
    chunks: Sequence[int] = ()
    type_codes: Sequence[int] = ()
    partial_tags: Sequence[str] = ()  # `name=text` matches a tag `name` that contains `text`, in any case
    excluded_tags: Sequence[str] = ()
    excluded_sessions: Sequence[int] = ()
    excluded_chunks: Sequence[int] = ()
    excluded_turn: tuple[int, int] | None = None  # A session key and the time from which it is excluded

    def list_required_terms(self) -> list[tuple[str, Sequence[object]]]:
        """Return pairs of an index field and values. A passage must have one value of each pair."""
        pairs = [("session", self.sessions), ("chunk", self.chunks), ("type", self.type_codes)]
        return [pair for pair in (*(("tags", tags) for tags in self.tags), *pairs) if pair[1]]

    def list_excluded_terms(self) -> list[tuple[str, Sequence[object]]]:
        pairs = (
            ("tags", self.excluded_tags),
            ("session", self.excluded_sessions),
            ("chunk", self.excluded_chunks),
        )
        return [pair for pair in pairs if pair[1]]


class Candidate(Struct, gc=False):
    """A matching passage, identified by its index `part` in its chunk."""

    chunk: int
    part: int
    session: int
    time: int
    type_code: int  # An index into `PASSAGE_TYPES`, or `UNKNOWN_TYPE_CODE`
    score: float


class SearchEngine(Protocol):
    def get_document_frequencies(self, phrases: Sequence[Phrase]) -> list[int]:
        """Return the approximate number of passages that contain each phrase's terms, ignoring filters."""

    def complete_prefix(self, prefix: str) -> list[Phrase]:
        """Return the most frequent terms that start with `prefix`."""

    def search_by_score(self, clauses: Sequence[Clause], scope: PassageFilter, limit: int) -> list[Candidate]:
        """Passages that match every required clause, or any clause if none is required, by BM25."""

    def search_by_time(
        self, clauses: Sequence[Clause], scope: PassageFilter, limit: int, *, newest: bool
    ) -> list[Candidate]:
        """Like `search_by_score`, ordered by time. Without clauses, the first passage of each chunk."""

    def count_matches(self, clause: Clause | None, scope: PassageFilter) -> int:
        """Count the passages that match `clause`, or all passages if it is None."""

    def count_by_session(self, clause: Clause | None, scope: PassageFilter) -> dict[int, int]: ...

    # A remote engine overrides these to use one round trip.

    def count_batch(self, clauses: Sequence[Clause | None], scope: PassageFilter) -> list[int]:
        return [self.count_matches(clause, scope) for clause in clauses]

    def count_batch_by_session(
        self, clauses: Sequence[Clause | None], scope: PassageFilter
    ) -> list[dict[int, int]]:
        return [self.count_by_session(clause, scope) for clause in clauses]

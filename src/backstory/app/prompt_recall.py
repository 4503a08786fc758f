"""Decide whether history clearly bears on a prompt, and select the passages that do."""

import math
import re

from msgspec.structs import replace

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.search_format import format_passage
from backstory.archive.model.results import SearchHit
from backstory.archive.search.query_parser import parse_query
from backstory.archive.search.views import ArchiveView
from backstory.core.budget import truncate_to_tokens

_SEARCH_BUDGET_TOKENS = 900
_DECIDING_HIT_COUNT = 3
_MIN_COVERAGE = 0.4  # of the prompt's terms, weighted by IDF
# The summed IDF of the shared terms, where 1 is that of a term in a single passage. Below about 1, some
# passage is expected to contain them all by chance.
_MIN_SPECIFICITY = 1.0
_PRIOR_PASSAGE_COUNT = 100  # in a small archive, every term looks common
_SENTENCE_START_PATTERN = r"(?<=[.!?。！？])\s+|\n"
# Words about the routine of a session, which say nothing about its subject.
_ROUTINE_WORDS = frozenset(
    [
        "add",
        "after",
        "again",
        "also",
        "another",
        "before",
        "branch",
        "change",
        "changes",
        "check",
        "code",
        "commit",
        "commits",
        "committing",
        "create",
        "done",
        "draft",
        "each",
        "explain",
        "file",
        "files",
        "fix",
        "fixed",
        "fixes",
        "get",
        "issue",
        "just",
        "let",
        "like",
        "look",
        "made",
        "make",
        "need",
        "new",
        "now",
        "one",
        "other",
        "pr",
        "problem",
        "prs",
        "push",
        "read",
        "review",
        "run",
        "same",
        "see",
        "sure",
        "tell",
        "test",
        "tests",
        "thing",
        "things",
        "think",
        "try",
        "update",
        "use",
        "want",
        "work",
        "working",
    ]
)


def find_relevant_passages(
    archive: ScopedArchive, prompt: str, session_id: str, *, until: str | None = None
) -> list[SearchHit]:
    """Return the best passages outside `session_id`, or none unless one of the first few clearly matches."""
    hits = archive.search(prompt, budget=_SEARCH_BUDGET_TOKENS, excluded_session_id=session_id, until=until)
    # An earlier prompt that resembles this one is no answer to it.
    candidates = [
        hit for hit in hits[:_DECIDING_HIT_COUNT] if hit.coverage >= _MIN_COVERAGE and hit.role != "user"
    ]
    if not candidates:
        return []
    weights = archive.query(lambda view: _weigh_terms(view, prompt)) or {}
    return hits if any(_is_specific_match(hit, weights) for hit in candidates) else []


def format_excerpt(hit: SearchHit, max_bytes: int) -> str:
    """Format the consecutive sentences of `hit` that fit in `max_bytes` and match the most terms."""
    text_bytes = max_bytes - len(format_passage(replace(hit, text="")).encode())
    starts = [0, *(match.end() for match in re.finditer(_SENTENCE_START_PATTERN, hit.text))]

    def count_terms(start: int) -> int:
        end = start + len(hit.text[start:].encode()[:text_bytes].decode(errors="ignore"))
        return len(
            {hit.text[first:last].lower() for first, last in hit.text_highlights if start <= first < end}
        )

    # Of equal windows, the last: an explanation follows the sentence that names its subject.
    fitting_start = next(
        (start for start in starts if len(hit.text[start:].encode()) <= text_bytes), starts[-1]
    )
    start = max((start for start in reversed(starts) if start <= fitting_start), key=count_terms)
    return truncate_to_tokens(
        format_passage(replace(hit, text="…" * bool(start) + hit.text[start:])), max_bytes // 3 - 1
    )


def _weigh_terms(view: ArchiveView, prompt: str) -> dict[str, float]:
    phrases = [clause.options[0] for clause in parse_query(prompt, view.engine).clauses]
    passage_count = view.engine.count_matches(None, view.scope) + _PRIOR_PASSAGE_COUNT
    frequencies = view.engine.get_document_frequencies(phrases)
    return {
        " ".join(phrase.words): max(0, 1 - math.log(max(1, frequency), passage_count))
        for phrase, frequency in zip(phrases, frequencies, strict=True)
    }


def _is_specific_match(hit: SearchHit, weights: dict[str, float]) -> bool:
    terms = [
        term
        for term in hit.matched_terms
        if term not in _ROUTINE_WORDS and not (term.isdecimal() and len(term) < 4)
    ]
    word_count = sum(len(term.split()) for term in terms)
    return word_count > 1 and sum(weights.get(term, 0) for term in terms) >= _MIN_SPECIFICITY

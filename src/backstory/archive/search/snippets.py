"""Selects the excerpt of a passage that best matches the query."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from backstory.archive.indexing.engine import Clause
from backstory.core.text import truncate_line
from backstory.core.tokenizer import get_analyzer

_SNIPPET_CHARS = 240
_MAX_MATCHES_PER_TERM = 8
_NON_ASCII = re.compile("[^\0-\x7f]")
_WORD_SUFFIX = re.compile("[a-z0-9ß-ɏ]*")
_UPPERCASE_WORD_SUFFIX = re.compile("(?:[A-Z](?![a-z])|[0-9])*[a-z]*")


type Highlights = list[tuple[int, int]]  # Character ranges


class Highlighter:
    def __init__(self, clauses: Sequence[Clause]) -> None:
        stems = {stem for clause in clauses for phrase in clause.options for stem in phrase.stems}
        # "studi" stands for "study", so the last letter of such a stem may not be in the text.
        self._prefixes = {stem: stem[:-1] if len(stem) > 3 and stem[-1] in "ie" else stem for stem in stems}
        # A hit's snippet, highlights and terms are all derived from the same matches.
        self._find_matches = lru_cache(maxsize=1)(lambda text: sorted(self._iter_matches(text)))

    def find_highlights(self, text: str) -> Highlights:
        highlights: Highlights = []
        for start, end, _ in self._find_matches(text):
            if highlights and start <= highlights[-1][1]:
                highlights[-1] = (highlights[-1][0], max(end, highlights[-1][1]))
            else:
                highlights.append((start, end))
        return highlights

    def find_stems(self, text: str) -> set[str]:
        """Return the query's stems that occur in `text`."""
        return {stem for _, _, stem in self._find_matches(text)}

    def build_snippet(self, text: str) -> tuple[str, Highlights]:
        """Return a one-line excerpt around the densest matches, or the start of `text` if there are none."""
        matches = self._find_matches(text)
        windows = (
            [match for match in matches[index : index + 20] if match[1] <= start + _SNIPPET_CHARS * 0.8]
            for index, (start, _, _) in enumerate(matches)
        )
        window = max(windows, key=_score_window, default=[])
        return _build_excerpt(text, window) if window else (truncate_line(text, _SNIPPET_CHARS), [])

    def _iter_matches(self, text: str) -> Iterator[tuple[int, int, str]]:
        folded = (
            text if text.isascii() else _NON_ASCII.sub(lambda match: _fold_character(match[0]), text)
        ).lower()
        for stem, prefix in self._prefixes.items():
            start, match_count = folded.find(prefix), 0
            while start >= 0 and match_count < _MAX_MATCHES_PER_TERM:
                if end := _find_word_end(text, start, len(prefix), stem):
                    match_count += 1
                    yield start, end, stem
                start = folded.find(prefix, start + len(prefix))


def _score_window(window: list[tuple[int, int, str]]) -> float:
    return sum(len(stem) + 2 for stem in {stem for _, _, stem in window}) + len(window) / 100


def _find_word_end(text: str, start: int, prefix_length: int, stem: str) -> int | None:
    """Return the end of the word or camelCase part that begins at `start`, if it has `stem`."""
    end = start + prefix_length
    if not stem.isascii():
        return end
    before = text[start - 1 : start]
    if before.isalnum() and before.isascii() and not text[start].isupper():
        return None
    rest = (_UPPERCASE_WORD_SUFFIX if text[start:end].isupper() else _WORD_SUFFIX).match(text, end)
    end = rest.end() if rest else end
    return end if _stem_word(text[start:end]) == stem or text[start:end].lower() == stem else None


def _build_excerpt(text: str, window: list[tuple[int, int, str]]) -> tuple[str, list[tuple[int, int]]]:
    first, last = window[0][0], max(end for _, end, _ in window)
    start = max(0, min(first - (_SNIPPET_CHARS - (last - first)) // 3, len(text) - _SNIPPET_CHARS))
    stop = min(len(text), start + _SNIPPET_CHARS)
    if start:
        start = text.find(" ", start, first) + 1 or start
    if stop < len(text):
        stop = max(text.rfind(" ", last, stop), 0) or stop
    excerpt, highlights, offset = "…" if start else "", list[tuple[int, int]](), start
    for begin, end, _ in window:
        excerpt += _collapse_whitespace(text[offset:begin])
        opening = highlights.pop()[0] if highlights and begin <= offset else len(excerpt)
        excerpt += text[max(offset, begin) : end]
        highlights.append((opening, len(excerpt)))
        offset = max(offset, end)
    return excerpt + _collapse_whitespace(text[offset:stop]).rstrip() + (
        "…" if stop < len(text) else ""
    ), highlights


def _collapse_whitespace(text: str) -> str:
    return " ".join(f"|{text}|".split())[1:-1]


@lru_cache(maxsize=10_000)
def _stem_word(word: str) -> str:
    return "".join(get_analyzer().analyze(word))


@lru_cache(maxsize=10_000)
def _fold_character(character: str) -> str:
    """Fold as the index does, but to exactly one character, so that offsets are unchanged."""
    return ("".join(get_analyzer(stem=False).analyze(character)) or " ")[0]

"""Parses a query into clauses. Double quotes are the only syntax, and no text is a syntax error."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct, structs

from backstory.archive.indexing.engine import ANY_ORDER, Clause, Phrase, SearchEngine
from backstory.archive.search.date_parser import DateExpression, find_date_expression
from backstory.archive.search.irregular_forms import get_irregular_forms
from backstory.archive.search.synonyms import get_synonyms
from backstory.core.errors import BackstoryError
from backstory.core.stop_words import STOP_WORDS
from backstory.core.text import strip_control_characters
from backstory.core.tokenizer import (
    extract_bigrams,
    get_analyzer,
    separate_unspaced_characters,
    split_identifier,
)

MAX_QUERY_CHARS = 100_000

_MAX_CLAUSES = 24
_MAX_COMMIT_IDS = 4
_MIN_COMMIT_ID_CHARS = 7
_MAX_EXACT_PHRASE_WORDS = 40
_MIN_SENTENCE_WORDS = 6
_MIN_SENTENCE_CLAUSES = 3
_PROXIMITY_SLOP = 3  # Maximum number of words between two terms that count as adjacent
_PROXIMITY_WEIGHT = 0.2
_EXACT_PHRASE_WEIGHT = 0.3
_DATE_TEXT_WEIGHT = 0.3
_VARIANT_WEIGHT = 0.7  # Of an irregular form, a correction, a completion or a file name without its directory
_SYNONYM_WEIGHT = 0.6
_UNORDERED_WEIGHT = 0.4
_ASCII_QUOTES = str.maketrans(dict.fromkeys("“”„«»「」", '"'))


class ParsedQuery(Struct):
    clauses: list[Clause]
    proximity_clauses: list[Clause]  # These only raise the score of passages that match `clauses`
    period: DateExpression | None
    is_date_only: bool = False


def parse_query(text: str, engine: SearchEngine, *, prefix_match: bool = False) -> ParsedQuery:
    """With `prefix_match`, the last word also matches the terms that start with it."""
    if len(text) > MAX_QUERY_CHARS:
        raise BackstoryError(f"The query is over {MAX_QUERY_CHARS:,} characters.", "Search for a part of it.")
    pieces = re.split(r'"([^"\n]+)"', strip_control_characters(text).translate(_ASCII_QUOTES))
    quoted_phrases = filter(
        None, (_build_phrase(separate_unspaced_characters(part)) for part in pieces[1::2])
    )
    required_clauses = [Clause((phrase,), required=True) for phrase in quoted_phrases][:_MAX_CLAUSES]
    unquoted_text = " ".join(pieces[::2])
    period = find_date_expression(unquoted_text)
    undated_text = unquoted_text.replace(period.text, " ") if period else unquoted_text
    clauses = list(_build_clauses(undated_text, engine))
    if prefix_match and clauses and text[-1].isalnum() and undated_text.endswith(text[-2:]):
        clauses[-1] = _complete_clause(clauses[-1], engine)
    content_clauses = [clause for clause in clauses if not STOP_WORDS.issuperset(clause.options[0].words)]
    clauses = content_clauses if content_clauses or required_clauses or period else clauses
    proximity_clauses = list(_build_proximity_clauses(clauses, undated_text))[:_MAX_CLAUSES]
    is_date_only = bool(period) and not clauses and not required_clauses
    # The date may be quoted from a log.
    if period and (not is_date_only or period.text[0].isdigit()) and (phrase := _build_phrase(period.text)):
        clauses.append(Clause((phrase,), _DATE_TEXT_WEIGHT))
    clauses = _keep_rarest_clauses(list(dict.fromkeys(clauses)), engine)
    return ParsedQuery(required_clauses + clauses, proximity_clauses, period, is_date_only)


def relax_query(query: ParsedQuery) -> ParsedQuery | None:
    """Make quoted phrases optional if the query is a sentence or a pasted error; else return None."""
    optional_count = sum(not clause.required for clause in query.clauses)
    if optional_count < _MIN_SENTENCE_CLAUSES or optional_count == len(query.clauses):
        return None
    return structs.replace(
        query, clauses=[structs.replace(clause, required=False) for clause in query.clauses]
    )


def _keep_rarest_clauses(clauses: list[Clause], engine: SearchEngine) -> list[Clause]:
    if len(clauses) <= _MAX_CLAUSES:
        return clauses
    counts = _get_frequencies([phrase for clause in clauses for phrase in clause.options], engine)
    frequencies = {clause: sum(counts.get(phrase, 0) for phrase in clause.options) for clause in clauses}
    return sorted(filter(frequencies.__getitem__, clauses), key=frequencies.__getitem__)[:_MAX_CLAUSES]


def _build_phrase(text: str, slop: int = 0, weight: float = 1.0) -> Phrase | None:
    words = get_analyzer(stem=False).analyze(text)
    return Phrase(tuple(words), tuple(get_analyzer().analyze(text)), slop, weight) if words else None


def _build_clauses(text: str, engine: SearchEngine) -> Iterator[Clause]:
    pairs = extract_bigrams(text)
    paired = set("".join(pairs))
    for pair in pairs:
        yield Clause((Phrase((pair,), (pair,)),))
    names = re.split(r"[\s,;=()\[\]{}<>|\"'’`]+", separate_unspaced_characters(text))
    named_phrases = [
        (name, phrase) for name in names if name not in paired and (phrase := _build_phrase(name))
    ]
    plain = list(dict.fromkeys(phrase for _, phrase in named_phrases if _is_plain_word(phrase)))
    frequencies = _get_frequencies(plain, engine)
    unknown = [phrase for phrase in plain if phrase not in frequencies][:_MAX_CLAUSES]
    alternatives = {phrase: _correct_spelling(phrase.words[0], engine) for phrase in unknown}
    commit_ids = list(dict.fromkeys(phrase for _, phrase in named_phrases if _is_commit_id(phrase)))
    alternatives |= {
        phrase: _expand_commit_id(phrase.words[0], engine) for phrase in commit_ids[:_MAX_COMMIT_IDS]
    }
    is_sentence = len(named_phrases) >= _MIN_SENTENCE_WORDS
    for name, phrase in named_phrases:
        # A sentence describes from memory, while a few words are usually meant literally.
        synonyms = get_synonyms(phrase.stems) if is_sentence else []
        variants = [
            *_get_variants(name, phrase),
            *(_build_phrase(word, weight=_SYNONYM_WEIGHT) for word in synonyms),
        ]
        others = filter(None, variants)
        yield Clause(tuple(dict.fromkeys([phrase, *others, *alternatives.get(phrase, ())])))


def _is_plain_word(phrase: Phrase) -> bool:
    word, *others = phrase.words
    return not others and 5 <= len(word) <= 20 and word.isascii() and word.isalpha()


def _is_commit_id(phrase: Phrase) -> bool:
    word, *others = phrase.words
    return not others and _MIN_COMMIT_ID_CHARS <= len(word) <= 64 and not word.strip("0123456789abcdef")


def _expand_commit_id(commit_id: str, engine: SearchEngine) -> list[Phrase]:
    """Return the indexed abbreviations of `commit_id`, and the indexed ids that it abbreviates."""
    prefixes = (_build_phrase(commit_id[:end]) for end in range(_MIN_COMMIT_ID_CHARS, len(commit_id)))
    return [*_get_frequencies(list(filter(None, prefixes)), engine), *engine.complete_prefix(commit_id)]


def _get_frequencies(phrases: list[Phrase], engine: SearchEngine) -> dict[Phrase, int]:
    return {
        phrase: count
        for phrase, count in zip(phrases, engine.get_document_frequencies(phrases), strict=True)
        if count
    }


def _complete_clause(clause: Clause, engine: SearchEngine) -> Clause:
    prefix = clause.options[0]
    endings = engine.complete_prefix(prefix.words[-1]) if len(prefix.words[-1]) > 1 else []
    completions = [
        Phrase(prefix.words[:-1] + end.words, prefix.stems[:-1] + end.stems, weight=_VARIANT_WEIGHT)
        for end in endings
    ]
    return Clause(tuple(dict.fromkeys([prefix, *completions]))) if completions else clause


def _get_variants(name: str, phrase: Phrase) -> Iterator[Phrase | None]:
    yield _build_phrase(re.sub(r"[A-Za-z0-9]+", lambda word: split_identifier(word[0]), name))
    if len(phrase.words) == 1:
        yield from (
            _build_phrase(form, weight=_VARIANT_WEIGHT)
            for form in get_irregular_forms(phrase.words[0], phrase.stems[0])
        )
    else:
        yield _build_phrase("".join(phrase.words))
        yield structs.replace(phrase, slop=ANY_ORDER, weight=_UNORDERED_WEIGHT)
        # The same file under another directory, or at another line.
        yield _build_phrase(
            re.sub(r"^.*[/\\](?=[^/\\]+\.\w)|(?<=[a-z]):[\d:]+$", "", name), weight=_VARIANT_WEIGHT
        )


def _correct_spelling(word: str, engine: SearchEngine) -> list[Phrase]:
    """Return the most frequent indexed words within one edit of `word`."""
    spelling_candidates = set()
    for index in range(1, len(word) + 1):  # the first letter is rarely the wrong one
        head, tail = word[:index], word[index:]
        spelling_candidates |= {head + tail[1:], head + tail[1:2] + tail[:1] + tail[2:]}
        spelling_candidates |= {
            head + letter + rest for letter in "abcdefghijklmnopqrstuvwxyz" for rest in (tail, tail[1:])
        }
    words = sorted(spelling_candidates)
    stems = get_analyzer().analyze(" ".join(words))
    phrases = [
        Phrase((candidate,), (stem,), weight=_VARIANT_WEIGHT)
        for candidate, stem in zip(words, stems, strict=True)
    ]
    frequencies = {
        phrase.stems: (count, phrase) for phrase, count in _get_frequencies(phrases, engine).items()
    }
    return [phrase for _, phrase in sorted(frequencies.values(), key=lambda pair: -pair[0])[:2]]


def _build_proximity_clauses(clauses: list[Clause], text: str) -> Iterator[Clause]:
    full_phrase = _build_phrase(separate_unspaced_characters(text))
    if full_phrase and len(clauses) > 1 and 2 < len(full_phrase.words) <= _MAX_EXACT_PHRASE_WORDS:
        yield Clause((full_phrase,), _EXACT_PHRASE_WEIGHT)
    singles = [clause.options[0] for clause in clauses if len(clause.options[0].words) == 1]
    for left, right in dict.fromkeys(pairwise(singles)):
        if left != right:
            yield Clause(
                (Phrase(left.words + right.words, left.stems + right.stems, _PROXIMITY_SLOP),),
                _PROXIMITY_WEIGHT,
            )

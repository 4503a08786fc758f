"""Find entries by words, path and tag. A linear scan of the lines is fast enough."""

import heapq
import math
import re
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from backstory.core.errors import BackstoryError
from backstory.core.stop_words import STOP_WORDS
from backstory.index.formats.entry import match_entry_head, parse_importance, parse_tag
from backstory.index.formats.volume import Volume
from backstory.index.lookup.entries import ResolvedEntry, resolve_entries
from backstory.index.storage.loader import RepositoryIndex, get_or_parse, load_index

MAX_HITS = 30

_MAX_TERMS = 32
_RERANK_COUNT = 200


class EntryMatches(NamedTuple):
    total: int
    hits: list[ResolvedEntry]


def search_entries(
    root: Path,
    keyword: str = "",
    tag_filter: str = "",
    scope: str = "all",
    limit: int = MAX_HITS,
    *,
    keys: Container[str] | None = None,
) -> EntryMatches:
    """Return the best entries first. If any entry contains every word, partial matches are omitted.

    With `keys`, only those entries are searched.
    """
    if not keyword.strip() and not tag_filter.strip():
        raise BackstoryError("keyword and tag_filter are both empty.", "Give at least one of them.")
    index = load_index(root)
    texts = _get_search_texts(index, scope)
    if keys is not None:
        texts = {key: text for key, text in texts.items() if key in keys}
    if tag_filter.strip():
        matches_tag = _parse_tag_filter(tag_filter)
        texts = {
            key: text
            for key, text in texts.items()
            if (head_match := match_entry_head(index.lines[key])) and matches_tag(head_match[2])
        }
    if not keyword.strip():
        best_keys = heapq.nlargest(limit, texts, key=lambda key: parse_importance(index.lines[key]))
        return EntryMatches(len(texts), resolve_entries(index, best_keys))
    phrase = _fold_case(keyword.strip()).replace("\\", "/")
    if re.search(r"[^\w\s]", phrase):  # a path, a tag or a call is meant as it is written
        texts = {key: text for key, text in texts.items() if phrase in text} or texts
    weights, scores = _score_entries(texts, _parse_terms(keyword), phrase)
    shortlist = heapq.nlargest(max(limit, _RERANK_COUNT), scores, key=scores.__getitem__)
    for key in shortlist:
        scores[key] += _score_positions(texts[key], weights, phrase) + parse_importance(index.lines[key]) / 20
    best_keys = heapq.nlargest(limit, shortlist, key=scores.__getitem__)
    return EntryMatches(len(scores), resolve_entries(index, best_keys))


def _get_search_texts(index: RepositoryIndex, scope: str) -> dict[str, str]:
    """Each entry's line, led by its directory, as it is searched."""
    texts: dict[str, str] = {}
    for domain, volume in (("code", index.code), ("database", index.database)):
        if scope in ("all", domain) and volume.sections:
            volume_texts = get_or_parse(
                index.root,
                f"{volume.file_name} texts",
                index.files[volume.file_name],
                partial(_build_volume_texts, volume),
            )
            texts = texts | volume_texts if texts else volume_texts
    return texts


def _build_volume_texts(volume: Volume) -> dict[str, str]:
    return {
        volume.join_key(directory, name): _fold_case(f"{directory}/{line}")
        for directory, section in volume.iter_resolved_sections()
        for name, line in section.lines.items()
    }


def _fold_case(text: str) -> str:
    return text.lower() if text.isascii() else normalize("NFKC", text).casefold()


def _parse_terms(keyword: str) -> list[str]:
    """Return word prefixes, which match every inflection, and bigrams of scripts written without spaces."""
    from backstory.core.tokenizer import (
        extract_bigrams,
        get_analyzer,
        separate_unspaced_characters,
        split_identifier,
    )

    keyword = normalize("NFKC", keyword)
    pairs = extract_bigrams(keyword)
    words = [
        _fold_case(part)
        for word in re.findall(r"[^\W_]+", separate_unspaced_characters(keyword))
        for part in split_identifier(word).split()
    ]
    words = [word for word in words if not any(word in pair for pair in pairs)]
    terms = []
    for word in [word for word in words if word not in STOP_WORDS] or words:
        stem = "".join(get_analyzer().analyze(word)) if word.isascii() else word
        while not word.startswith(stem):  # `policy` is stemmed to `polici`
            stem = stem[:-1]
        terms.append(
            stem.removesuffix("i") if len(stem) > 3 and stem != word else word if len(stem) < 3 else stem
        )
    return list(dict.fromkeys(terms + pairs))[:_MAX_TERMS]


def _score_entries(
    texts: dict[str, str], terms: list[str], phrase: str
) -> tuple[dict[str, float], dict[str, float]]:
    """Return each term's IDF weight, and each matching key's sum of weights."""
    keys_by_term = {term: [key for key, text in texts.items() if term in text] for term in terms or [phrase]}
    weights = {term: math.log(1 + len(texts) / len(keys)) for term, keys in keys_by_term.items() if keys}
    rarest_keys = min(keys_by_term.values(), key=len)
    full_matches = set(rarest_keys).intersection(*keys_by_term.values())
    if full_matches:
        total_weight = sum(weights.values())
        return weights, {
            key: total_weight * (1 + (phrase in texts[key]) + (phrase in texts[key].partition("]:")[0]))
            for key in rarest_keys
            if key in full_matches
        }
    scores: dict[str, float] = {}
    for term, weight in weights.items():
        for key in keys_by_term[term]:
            scores[key] = scores.get(key, 0) + weight
    return weights, scores


def _score_positions(text: str, weights: dict[str, float], phrase: str) -> float:
    """Score higher for a term that starts a word, or that is in the path or F field rather than a link."""
    path, _, fields = text.partition("]:")
    path, function = path.rpartition("[")[0], fields.partition(" | ")[0]
    name = path.rpartition("/")[2]
    is_exact = path.endswith(f"/{phrase}") or phrase in (path, name.partition(".")[0])
    score = sum(weights.values()) * 2 * is_exact
    for term, weight in weights.items():
        starts_word = re.compile(f"(?<![a-z]){re.escape(term)}").search
        score += weight * (
            bool(starts_word(text))
            + bool(starts_word(function))
            + bool(starts_word(name))
            + bool(starts_word(path)) / 2
        )
    return score


def _parse_tag_filter(tag_filter: str) -> Callable[[str], bool]:
    match = re.fullmatch(r"([A-Ea-e])=(\w+)|[Cc]>=([1-9])", "".join(tag_filter.split()))
    if not match:
        raise BackstoryError(
            f"tag_filter is {tag_filter!r}; expected a form such as A=P, B=G, C=9, D=X, E=L or C>=7."
        )

    def matches_tag(text: str) -> bool:
        tag = parse_tag(text)
        if tag is None:
            return False
        return tag.importance >= match[3] if match[3] else tag["ABCDE".index(match[1].upper())] == match[2]

    return matches_tag

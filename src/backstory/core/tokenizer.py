"""The tokenizer shared by all lexical rankers, for both documents and queries."""

import re
from functools import cache, lru_cache

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul (attached particles).
_UNSPACED_SCRIPT_PATTERN = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003134f]+"
)
# Diacritics that writers often omit and that tantivy's ASCII folding keeps: Russian, Turkish and Greek
# letters, and Hebrew and Arabic vowel marks.
_FOLDED_LETTERS = dict(zip("ёЁİάέήίόύώϊϋςΆΈΉΊΌΎΏ", "еЕIαεηιουωιυσΑΕΗΙΟΥΩ", strict=True))
_OPTIONAL_MARK_PATTERN = f"[{''.join(_FOLDED_LETTERS)}\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]"
_CHARACTER_CLASS_TABLE = (
    bytes(ord("A" if c.isupper() else "a" if c.isalnum() else " ") for c in map(chr, range(128))) * 2
)
_INNER_CAPITAL = re.compile(rb"A(?:(?<=aA)|(?<=AA)aa)[aA]*")
# Every UTF-8 byte of ASCII, Latin-1, and the punctuation and symbols from U+2000 to U+2FFF.
_LATIN_AND_SYMBOL_BYTES = bytes([*range(0xC4), 0xE2])
_MAX_TERM_BYTES = 130  # Fits a SHA-512 in hexadecimal.
_SEPARATOR_TABLE = bytes(byte if byte > 127 or chr(byte).isalnum() else ord(" ") for byte in range(256))
_MAX_CACHED_WORDS = 200_000


class _TermCache(dict[bytes, str]):
    """A hit takes half the time of one in `lru_cache`."""

    def __missing__(self, word: bytes) -> str:
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        terms = self[word] = " ".join(get_analyzer().analyze(word.decode()))
        return terms


_TERMS_BY_WORD = _TermCache()


@cache
def get_analyzer(*, stem: bool = True) -> TextAnalyzer:
    """Return the tantivy analyzer for the output of `expand_for_search` or `separate_unspaced_characters`."""
    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for token_filter in (Filter.remove_long(_MAX_TERM_BYTES), Filter.lowercase(), Filter.ascii_fold()):
        builder = builder.filter(token_filter)
    return (builder.filter(Filter.stemmer("english")) if stem else builder).build()


def separate_unspaced_characters(text: str) -> str:
    """Normalize `text` and put spaces around each character of an unspaced script, preserving order."""
    if text.isascii():
        return text
    from unicodedata import normalize

    if not _has_other_script(text := normalize("NFKC", text)):
        return text
    text = re.sub(_OPTIONAL_MARK_PATTERN, lambda match: _FOLDED_LETTERS.get(match[0], ""), text)
    return re.sub(_UNSPACED_SCRIPT_PATTERN, lambda run: f" {' '.join(run[0])} ", text)


def expand_for_search(text: str) -> str:
    """Return `text` followed by the parts of its camelCase words and the bigrams of its unspaced scripts."""
    pieces = [separate_unspaced_characters(text), *map(split_identifier, _find_mixed_case_words(text))]
    return "\n".join(pieces + extract_bigrams(text))


def tokenize(text: str, *, stem: bool = True) -> list[str]:
    return get_analyzer(stem=stem).analyze(expand_for_search(text))


def format_terms(text: str) -> str:
    """Return `tokenize(text)` joined by spaces. On bulk text it is faster, as each word is stemmed once."""
    words = expand_for_search(text).encode(errors="replace").translate(_SEPARATOR_TABLE).split()
    return " ".join(map(_TERMS_BY_WORD.__getitem__, words))


def extract_bigrams(text: str) -> list[str]:
    if text.isascii() or not _has_other_script(text):
        return []
    return [
        run[offset : offset + 2]
        for run in re.findall(_UNSPACED_SCRIPT_PATTERN, text)
        for offset in range(len(run) - 1)
    ]


@lru_cache(maxsize=20_000)
def split_identifier(word: str) -> str:
    """`parseHTTPResponse` becomes `parse HTTP Response`."""
    if len(word) > _MAX_TERM_BYTES:  # Encoded data, not an identifier.
        return ""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z][a-z])", " ", word)


def _has_other_script(text: str) -> bool:
    """Most non-ASCII text has only dashes, arrows and accents. This is much faster than the patterns."""
    return bool(text.encode(errors="replace").translate(None, _LATIN_AND_SYMBOL_BYTES))


def _find_mixed_case_words(text: str) -> dict[str, None]:
    # Hot path: on a string of character classes, `re` can skip directly to the next capital letter.
    character_classes = text.encode("ascii", "replace").translate(_CHARACTER_CLASS_TABLE)
    find_last = character_classes.rfind
    spans = map(re.Match.span, _INNER_CAPITAL.finditer(character_classes))
    return {text[find_last(b" ", 0, start) + 1 : end]: None for start, end in spans}

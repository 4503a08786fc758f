"""Identifier, module and path normalization, shared by documents and queries."""

import re
from string import ascii_lowercase, ascii_uppercase, punctuation

from backstory.core.tokenizer import get_analyzer, separate_unspaced_characters, split_identifier

_FOLD_TABLE = bytes.maketrans(
    (ascii_uppercase + punctuation).encode(), (ascii_lowercase + " " * len(punctuation)).encode()
)
_PACKAGE_FILE_STEMS = ("__init__", "index", "mod")


def extract_identifiers(text: str) -> list[str]:
    """Each distinct name, in one spelling: `max_age`, `--max-age` and `maxAge` are all `maxage`."""
    folded = text.encode(errors="replace").translate(_FOLD_TABLE, delete=b"_-")
    return b" ".join(dict.fromkeys(folded.split())).decode().split()


def split_stemmed_words(text: str) -> list[str]:
    """The stemmed words of a short text in order, with camelCase taken apart."""
    return get_analyzer().analyze(
        re.sub(r"[A-Za-z0-9]+", lambda word: split_identifier(word[0]), separate_unspaced_characters(text))
    )


def get_module_name(path: str) -> str:
    """Return the normalized module name: `cart/LineItems.ts` is `lineitem`, and `cart/index.ts` is `cart`."""
    *directories, name = path.split("/")
    stem = name.rpartition(".")[0] or name
    return "".join(
        split_stemmed_words(directories[-1] if directories and stem in _PACKAGE_FILE_STEMS else stem)
    )


def get_path_suffixes(path: str) -> list[str]:
    """`a/b/c.py`, `b/c.py` and `c.py`: a path in a task may start higher or lower than the root."""
    segments = path.lower().split("/")
    return ["/".join(segments[start:]) for start in range(len(segments))]

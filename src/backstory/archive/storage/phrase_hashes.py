"""Finds a forgotten phrase anywhere in a text without storing the phrase."""

import os
import unicodedata
from collections.abc import Iterable
from hashlib import blake2b

from msgspec import Struct

_BYTE_CLASSES = bytes(b"abcd"[(byte ^ byte >> 2 ^ byte >> 4) & 3] for byte in range(256))
_PREFILTER_BYTES = 8


class PhraseHash(Struct, frozen=True):
    size: int
    shape: str  # two bits of each leading byte: a prefilter that avoids hashing at every offset
    salt: str
    hash: str

    def occurs_in(self, text: bytes, byte_classes: bytes) -> bool:
        prefilter, offset = self.shape.encode(), -1
        while (offset := byte_classes.find(prefilter, offset + 1)) >= 0:
            if _hash_bytes(text[offset : offset + self.size], self.salt) == self.hash:
                return True
        return False


def hash_phrase(phrase: str) -> PhraseHash:
    text, salt = normalize_phrase(phrase), os.urandom(8).hex()
    return PhraseHash(
        len(text), text[:_PREFILTER_BYTES].translate(_BYTE_CLASSES).decode(), salt, _hash_bytes(text, salt)
    )


def contains_any_phrase(text: str, phrases: Iterable[PhraseHash]) -> bool:
    data = normalize_phrase(text)
    byte_classes = data.translate(_BYTE_CLASSES)
    return any(phrase.occurs_in(data, byte_classes) for phrase in phrases)


def normalize_phrase(text: str) -> bytes:
    """Fold case, whitespace, line breaks and Unicode normalization forms."""
    return b" ".join(unicodedata.normalize("NFKC", text).casefold().encode(errors="replace").split())


def _hash_bytes(text: bytes, salt: str) -> str:
    return blake2b(text, digest_size=16, salt=salt.encode()).hexdigest()

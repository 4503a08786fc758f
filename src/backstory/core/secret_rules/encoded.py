"""Base64 text that decodes to a secret, such as a Docker configuration or a connection string."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator

from backstory.core.secret_rules.rule import SecretSpan, get_regex

_SIGNATURES = (
    "passw",
    "Passw",
    "PASSW",
    "secret",
    "Secret",
    "SECRET",
    "token",
    "Token",
    "TOKEN",
    "_key",
    "_KEY",
)
_PREFIXES = (
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "AKIA",
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "xoxb-",
    "AIza",
)
_URL_ENDINGS = ("sql://", "res://", "db://", "srv://", "is://", "qp://", "ps://")
_DECODED_SECRET = (
    r"""(?i:passw|secret|token|_key|auth)\w*["']? ?[:=] ?["']?[^\s"'{$]{6}|://[^\s/:]*:[^\s/]+@"""
    rf"|(?:{'|'.join(_PREFIXES)})[\w-]{{16}}"
)
_MAX_LOOKBEHIND_CHARS = 8000


def _iter_encodings(text: str) -> Iterator[str]:
    """Yield the characters that `text` alone determines at each of the three byte alignments."""
    for padding in range(3):
        encoded = b2a_base64(bytes(padding) + text.encode()).decode()
        yield encoded[(padding * 8 + 5) // 6 : (padding + len(text)) * 8 // 6].replace("+", r"\+")


TRIGGER = "|".join(
    encoding
    for text in (*_SIGNATURES, *_PREFIXES, *_URL_ENDINGS, '"auth"')
    for encoding in _iter_encodings(text)
)


def find_encoded_secret(text: str, offset: int) -> Iterator[SecretSpan]:
    run = get_regex(r"(?:[A-Za-z0-9+/](?!\\))*+")
    sample = get_regex("[A-Za-z0-9+/]*").match(text, offset, offset + 160)
    head = run.match(text[max(0, offset - 8) : offset][::-1])
    if not sample or not head:
        return
    alignments = (decode_base64(text[offset - head.end() + shift : sample.end()]) for shift in range(4))
    if any(decoded[:9].isascii() and get_regex(_DECODED_SECRET).search(decoded) for decoded in alignments):
        head = run.match(text[max(0, offset - _MAX_LOOKBEHIND_CHARS) : offset][::-1]) or head
        tail = get_regex("[A-Za-z0-9+/]*+={0,2}").match(text, offset) or sample
        yield offset - head.end(), tail.end(), "encoded_secret"


def decode_base64(value: str) -> str:
    """Decode unpadded or truncated base64 as Latin-1. `value` must contain only base64 characters."""
    digits = value.rstrip("=")
    return a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + "==").decode("latin-1")

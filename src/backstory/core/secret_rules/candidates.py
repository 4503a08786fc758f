"""Find secrets by their shape. The less distinctive the shape, the more evidence its context must supply.

The rules in `table` start from a name and expect the value at a fixed position. This pass starts from the
value, so it does not depend on word order, language or file format.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple

from backstory.core.secret_rules import keywords
from backstory.core.secret_rules.encoded import decode_base64
from backstory.core.secret_rules.names import classify_name, is_metadata_name
from backstory.core.secret_rules.rule import (
    LINE_BREAK,
    MARKER_PATTERN,
    SecretSpan,
    encode_text,
    get_re2,
    get_regex,
)
from backstory.core.secret_rules.values import (
    NON_SECRET_CONTEXT,
    is_generated_token,
    is_password,
    is_random,
    is_strong_password,
    is_typed_password,
)

# A text may have this many candidates examined, plus one per `_CHARS_PER_CANDIDATE`.
_BASE_CANDIDATES = 500
_CHARS_PER_CANDIDATE = 400
_CONTEXT_CHARS = 200
_MAX_VALUE_CHARS = 100
_MAX_SHORT_TEXT_CHARS = 1000
_MAX_UNNAMED_CHARS = 56
# A necessary part of every candidate, which timestamps, versions and short hashes lack
_TRIGGER = (
    r"[g-zG-Z][A-Za-z]{0,4}[0-9]+[A-Za-z][A-Za-z0-9]|[0-9][A-Za-z]*[a-z][A-Z]|[A-Za-z]{4}[_-]?[0-9]{2}|[a-z][A-Z]+[0-9]"
    r"|[A-Za-z0-9][!#$%&*@^][A-Za-z_]*[0-9]|[A-Za-z][0-9]+[!#$%&*@^]|[0-9a-f]{32}|-4[0-9a-f]{3}-[89ab]"
    r"|[a-z]{3}-[a-z]{3,9}-[a-z]{3,9}-[a-z]{3}"
)
_WORD_CHARACTER = r"[\w!#$%&*+./?@^~-]"
_TRIGGER_WORD = f"{_WORD_CHARACTER}*(?:{_TRIGGER}){_WORD_CHARACTER}*"
_WORD = rf"(?!(?<=\\)[nrt]){_WORD_CHARACTER}{{8,}}+(?:==?+(?![\w$]|[\x22']\w))?"
_ATTACHED_PREFIX = r"\A(?:-p(?=[A-Z]|[a-z]{4,}\d{3})|[a-z]+/(?=[^/.]*[!$%@][^/.]*$)|(?:admin|root)/(?=\w+$))"
_PASSWORD_WORDS = f"{keywords.PASSWORD_CONTEXT_PATTERN}|{keywords.FOREIGN_PASSWORD_PATTERN}"
_CREDENTIAL_WORDS = f"{_PASSWORD_WORDS}|{keywords.TOKEN_CONTEXT_PATTERN}|{keywords.FOREIGN_TOKEN_PATTERN}"
# The usual format of a vendor's key, except for the prefixes of public keys and ids
_PREFIXED_TOKEN = r"(?!pk|pub|id|msg|req|resp|ses|call|toolu)[a-z]{2,8}_[A-Za-z0-9]{32,}"
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ID_PREFIX = r"(?:[a-z]{3,10}|[A-Z]{2,5}|I)[_-]|\^?(?:Test|Benchmark|Example)|0x|Qm\w{44}$|[0-9A-Z]{26}$"
_NON_SECRET_SHAPE = (
    # Identifiers, escapes and alphabets
    r"[a-z\d]{3,}(?:[A-Z][a-z]{2,}){2}|[a-z]{4,}\d?[A-Z][a-z]\w*$|_?[a-z]{2,}_|u00|x[0-9a-f]{2}[A-Z]{4}"
    r"|.*(?:[A-Za-z][a-z]{4}[A-Z][a-z]{4}(?!.*[!#$])|abcdef|ABCDEF|123456|25519|SHA\d|AES\d|ASCII)"
    # Paths, URLs, versions and dates
    r"|[-./~]|.*(?:%[0-9A-F]{2}.*%|[a-z]{4}%[23][A-F]|[a-z]{3}[./][A-Za-z][a-z]|\.[a-z]{1,4}$)"
    r"|.*(?:\d\.\d|\.\.|@v?\d+\.|\d-\d\d-\d)"
    # Expressions
    r"|[@$%#&*+^?!][\w-]*$|\d+[*%][a-z-]|.*(?:\*\*|\*\d+\b.*[*+]|[a-z]{3}\*\d+$|&[a-z]+=)"
)
_COMPLEX_PASSWORD = (
    r"(?=.*[a-z])(?=.*[A-Z])[^/]*[!#$%&*@^][^/]*"
    r"|[A-Z][a-z0134]{3,}[_-](?:(?=.*[a-z])[A-Za-z0-9]{4,}|\d\d)\d"
)
_ID_WORDS = (
    r"(?i:(?<![a-z])(?:u?u?ids?|commit(?:s|ted)?|sha\d*|md5|hash\w*|digest|fingerprint|session|request|trace"
    r"|check(?:sum|point)|rev(?:ision)?|merged?|git|branch|cache|fix(?:e[sd])?|tenant|subscription)(?![a-z]))|I[Dd]\b"
)
_ID_LABELS = ("id", "ids", "name", "hash", "user", "username", "checkpoint", "branch")
_PUBLIC_PREFIX = (
    r"""(?:\b(?:mkdir|cd|rm) (?:-\w+ )?|h1:|base64,|://(?:\S*[^\s=])?|"login\\*": ?\\*"|"""
    r"(?:\x1b|\\u001b|\\x1b|\\033)\[)\Z"
)
_ARGUMENT_PREFIX = (
    r"""(?:(?: -[aAkKpPtw]| /p)["',\\]*[ =]?["'\\]*|(?<![\w/:.-])[a-z][\w.@-]{2,30}(?::| / ))\Z"""
)


class Shape(Enum):
    COMPLEX_PASSWORD = auto()  # Winter#x7Kq42
    VENDOR_TOKEN = auto()  # a short prefix and 32 or more random characters
    GENERATED_TOKEN = auto()  # 14 or more random letters and digits
    RANDOM_VALUE = auto()  # shorter, or in one case, like many ids
    SIMPLE_PASSWORD = auto()  # winter2024
    PASSPHRASE = auto()  # four or more hyphenated words
    HEXADECIMAL = auto()  # indistinguishable from a hash or a UUID


_TOKEN_SHAPES = (Shape.VENDOR_TOKEN, Shape.GENERATED_TOKEN, Shape.RANDOM_VALUE, Shape.HEXADECIMAL)


def find_candidate_secrets(text: str, command: str = "") -> Iterator[SecretSpan]:
    """Yield the secrets in `text`. `command`, which printed `text`, is part of each value's context."""
    remaining_candidates = _BASE_CANDIDATES + len(text) / _CHARS_PER_CANDIDATE
    for word in _iter_words(text):
        value = get_regex(_ATTACHED_PREFIX).sub("", word[0]).strip("*").rstrip(".?")
        shape = _classify_shape(value)
        remaining_candidates -= 0.25
        start = text.index(value, word.start())
        end = start + len(value)
        if shape in (Shape.HEXADECIMAL, Shape.PASSPHRASE):  # frequent, and never secret without a keyword
            shape = shape if has_credential_word(text[max(0, start - 90) : end + 40]) else None
        if shape:
            remaining_candidates -= 1
            if _has_evidence(shape, value, _get_context(text, start, end, command)):
                yield start, end, "secret" if shape in _TOKEN_SHAPES else "password"
        if remaining_candidates <= 0:
            return


def find_output_secrets(output: str, command: str) -> Iterator[SecretSpan]:
    """Yield the secrets in a short `output` whose `command` has a credential word outside file names."""
    if len(output) <= _MAX_SHORT_TEXT_CHARS and find_candidate_trigger(encode_text(output), 0):
        words = command[:_MAX_SHORT_TEXT_CHARS].split()
        command = " ".join(
            word for word in words if not get_regex(r"\.[a-z]{1,4}$|(?i:^\$?pwd)").search(word)
        )
        if has_credential_word(command):
            yield from find_candidate_secrets(output, command)


def _iter_words(text: str) -> Iterator[re.Match[str]]:
    """Yield the word at each trigger. Splitting all of `text` would take several times as long."""
    data = text.encode("ascii", "replace")  # one byte per character
    for match in get_re2(_TRIGGER_WORD).finditer(data):
        start, end = match.span()
        if 8 <= end - start <= _MAX_VALUE_CHARS and (word := get_regex(_WORD).search(text, start, end + 4)):
            yield word


@lru_cache(maxsize=8192)
def _classify_shape(value: str) -> Shape | None:
    if get_regex("[0-9a-fA-F-]*").fullmatch(value):
        is_key = get_regex(f"(?i)[0-9a-f]{{32,}}|{_UUID}").fullmatch(value) and len(set(value)) > 8
        return Shape.HEXADECIMAL if is_key else None
    if get_regex("[a-z]{3,9}(?:-[a-z]{3,9}){3,}").fullmatch(value):
        return Shape.PASSPHRASE if is_password(value) else None
    if not get_regex(r"\d").search(value) and not get_regex(r"[A-Za-z!#$%&*@^]{12,}").fullmatch(value):
        return None
    if is_typed_password(value) and not get_regex("(?i:b?float|u?int|curve|python|issue)|[a-z]+[A-Z]").match(
        value
    ):
        return Shape.COMPLEX_PASSWORD if value[-1] in "!@#$" else Shape.SIMPLE_PASSWORD
    if get_regex(_PREFIXED_TOKEN).fullmatch(value) and is_generated_token(value):
        return Shape.VENDOR_TOKEN
    if get_regex(_ID_PREFIX).match(value):
        return None
    if get_regex(_NON_SECRET_SHAPE).match(value):  # a random value can resemble a path or a name by chance
        return Shape.RANDOM_VALUE if len(value) >= 20 and _has_random_case(value) else None
    if get_regex(r"[A-Za-z0-9+/]+=*").fullmatch(value):
        decoded = decode_base64(value)
        if get_regex("[!-~]+").fullmatch(decoded) and is_strong_password(decoded):
            return Shape.GENERATED_TOKEN
    is_long = len(value) >= 20 or (len(value) >= 14 and value.isalnum() and _has_random_case(value))
    if is_long and get_regex(r"[\w+/-]+=*").fullmatch(value) and is_generated_token(value):
        is_compound_name = 8 * (value.count("-") + value.count("_")) > len(value)
        if is_compound_name and get_regex(r"[-_][A-Z]?[a-z]{4,}(?:[-_]|$)").search(value):
            return None  # Qwen3-Coder-30B-A3B
        return Shape.RANDOM_VALUE if is_compound_name else Shape.GENERATED_TOKEN
    if not is_strong_password(value):
        return None
    if get_regex(_COMPLEX_PASSWORD).fullmatch(value):
        return Shape.COMPLEX_PASSWORD
    is_random_value = get_regex(r"[A-Za-z0-9]{12,}").fullmatch(value) and is_random(value)
    return Shape.RANDOM_VALUE if is_random_value else Shape.SIMPLE_PASSWORD


def _has_random_case(value: str) -> bool:
    """Random letters change case or meet a digit at most positions; the words of a name do not."""
    change_count = len(get_regex(r"[a-z](?=[A-Z\d])|[A-Z](?=[a-z\d])|\d(?=[A-Za-z])").findall(value))
    has_both_cases = len(get_regex("[A-Z]").findall(value)) > len(value) / 5 and not value.isupper()
    return has_both_cases and change_count > 0.4 * len(value) and "." not in value


class _Context(NamedTuple):
    """The text around a candidate, without markers."""

    before: str  # the candidate's line, or the preceding one if the candidate is alone on its line
    after: str  # the rest of the line
    is_alone: bool
    command: str
    paragraph: str  # the preceding lines, back to an empty one


def _get_context(text: str, start: int, end: int, command: str) -> _Context:
    preceding_text = get_regex(MARKER_PATTERN).sub("…", text[max(0, start - _CONTEXT_CHARS) : start])
    *lines, before = get_regex(LINE_BREAK).split(preceding_text)
    after = get_regex(f"{LINE_BREAK}|{MARKER_PATTERN}").split(text[end : end + _CONTEXT_CHARS // 2], 1)[0]
    is_alone = not get_regex(r"[A-Za-z]|[^\0-\x7f]").search(before)
    if is_alone and not get_regex("[A-Za-z]").search(after):
        before = (
            next((line for line in reversed(lines) if get_regex(r"[^\s`]{4}").search(line)), "")
            + f" {before}"
        )
    return _Context(before, after, is_alone, command, " ".join(takewhile(bool, reversed(lines))))


def _has_evidence(shape: Shape, value: str, context: _Context) -> bool:
    before, after, is_alone, command, _ = context
    if get_regex(r"""[(\[=]|\\*["']: |:\d""").match(after):
        return False  # a call, the key of a map, or a host
    if shape is Shape.HEXADECIMAL:
        is_listing = get_regex(r"[0-9a-f]{32}|-4[0-9a-f]{3}-").search(f"{before} {context.paragraph}")
        return not is_listing and _is_hexadecimal_secret(before[-80:], after[:40])
    if shape is Shape.PASSPHRASE:
        is_prose = before.endswith(" ") and not get_regex(r"[=/(){}|]| -").search(before + after)
        return is_prose and _has_password_word(before[-60:])
    sentence = get_regex(r"""["']key\\*["']""").sub("", f"{before} {after} {command}")  # a field of any map
    is_argument = not is_alone and get_regex(_ARGUMENT_PREFIX).search(before[-40:]) is not None
    if shape is Shape.GENERATED_TOKEN:
        # Long values, and values alone on a line, are usually encoded data such as an image.
        is_variable = get_regex(r"""[A-Z]{3}(?:=|: )["']?\Z""").search(before[-6:]) is not None
        is_inline = not is_alone and (len(value) <= _MAX_UNNAMED_CHARS or is_variable)
        is_supported = is_inline or has_credential_word(sentence)
    elif shape in (Shape.COMPLEX_PASSWORD, Shape.VENDOR_TOKEN):
        is_supported = True
    elif get_regex(rf"{keywords.OWNER_PATTERN}\W+\Z").search(before[-20:]):
        is_supported = False  # "the password for server01"
    elif shape is Shape.RANDOM_VALUE or get_regex(r"[A-Za-z]+\d{3,}[a-z]?").fullmatch(value):
        has_account_word = get_regex(keywords.ACCOUNT_PATTERN).search(sentence) is not None
        is_supported = (
            is_argument
            or has_account_word
            or has_credential_word(sentence)
            or _has_password_word(context.paragraph)
        )
    else:
        is_supported = _has_password_word(sentence)
    return is_supported and not _is_public_label(before[-40:])


def _is_hexadecimal_secret(before: str, after: str) -> bool:
    """Require a credential word in the same clause, with no word for an id or a hash between them."""
    clause = get_regex(rf"{_ID_WORDS}|[{{}}\[\];|]").split(before)[-1]
    if clause == before and get_regex(
        r"""["`]?(?:,|(?: in)? (?:as|is|for|which|that|als|ist|como|comme|est|es)) """
    ).match(after):
        clause += get_regex(_ID_WORDS).split(after)[0]
    field = get_regex(r"""(\w*[Kk]ey)\\*["']?(?:=|: )\\*["']?\Z""").search(before)
    is_field = field and (field[1].lower() == "key" or not classify_name(field[1]))  # `key`, `cache_key`
    is_reference = get_regex(
        rf"(?:{keywords.OWNER_PATTERN}\W+|[@/-])\Z|(?i:cache|idempot|public|gpg)"
    ).search(before)
    return not is_field and not is_reference and has_credential_word(clause)


def has_credential_word(text: str) -> bool:
    return get_re2(_CREDENTIAL_WORDS).search(encode_text(text)) is not None


def _has_password_word(text: str) -> bool:
    return get_re2(_PASSWORD_WORDS).search(encode_text(text)) is not None


def _is_public_label(line_prefix: str) -> bool:
    """Return whether the last words of `line_prefix` introduce an id, a path, a hash or encoded data."""
    if get_regex(_PUBLIC_PREFIX).search(line_prefix):
        return True
    label = get_regex(r"""([A-Z]?[a-z]+|[A-Z]+)\d*[\\"' :=>`*\[(#]*\Z""").search(line_prefix)
    if not label or has_credential_word(f" {label[1]} "):
        return False
    name = label[1].lower()
    if name in _ID_LABELS:
        return not get_regex("(?i)secret.?id").search(line_prefix)
    last_words = line_prefix[-24:].replace("//", "")
    is_metadata = is_metadata_name(name) and name != "type" and not has_credential_word(line_prefix[-25:])
    return is_metadata or get_regex(NON_SECRET_CONTEXT).search(last_words) is not None


def find_candidate_trigger(data: bytes, start: int) -> Any:
    """Return the first match at or after `start` that may be part of a candidate, or None."""
    return get_re2(_TRIGGER).search(data, start)

"""Passwords in sentences and log messages, including weak ones whose shape alone is no evidence."""

import re
from collections.abc import Iterator
from functools import cache

from backstory.core.secret_rules import keywords
from backstory.core.secret_rules.rule import LINE_BREAK, NO_SECRET, SecretSpan, get_regex
from backstory.core.secret_rules.values import (
    is_generated_token,
    is_password,
    is_password_in_prose,
    is_strong_password,
    is_typed_password,
)

_MAX_DISTANCE_CHARS = 130
_MAX_CANDIDATES = 6
_PASSWORD = f"{keywords.PASSWORD_PATTERN}|{keywords.FOREIGN_PASSWORD_PATTERN}"
_ENGLISH_KEYWORD = "(?i)pass(?!wort|ord)|pw|pin"
TRIGGER = (
    rf"(?i:pass(?:word|wd|phrase|code)s?|pwd?)(?:[ ,][^=]|[:'’])|PIN |{keywords.FOREIGN_PASSWORD_PATTERN}"
)
_VALUE_DECORATION = " \t\"'`*“„«「\\"
_ID_CONTEXT = r"(?i)\b(?:id|uuid|commit|sha\w*|hash\w*|digest|fingerprint|session|request|trace|checksum)\b"
_CANDIDATE = (
    r"""(?<![\w\\])(?:\\*["'“„«「]\s?)(?P<quoted>[^\n"'`“”»」\\]{4,80}?)(?=\s?\\*["'“”»」](?!\w))"""
    r"|(?P<word>[!#-&(-+\--\[\]-_a-~À-ɏ]{4,}+)"
)
_SENTENCE_END = rf"(?<![:\n])(?<!:\r)(?<!\n\r)(?<!:\\n)(?<!```)(?<!```\r){LINE_BREAK}|\0"
_CODE_SYNTAX = r"[=;{}\[\]<>]|\w\(|&&|\|"
_PREDICATE_ADJECTIVE = (
    r".*(?:ed|ing|ly|ble|ive|al|[ae]nt|ous|ful|less|ory|ary|ic|ect|id|ate|ete|er|est|own|en|one|where)"
    r"|password|secret|plaintext|cleartext|insecure|unique|random|strong|simple|complex|enough|unsafe|unclear"
)


def find_sentence_secrets(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the values near the keyword at `offset`, unless the keyword is part of an identifier."""
    keyword = get_regex(_PASSWORD).match(text, offset)
    if not keyword:
        return
    is_english = get_regex(_ENGLISH_KEYWORD).match(keyword[0]) is not None
    end = _match_optional(r"[^\W\d_A-Z]{0,8}" if keyword[0].isascii() else "", text, keyword.end()).end()
    if is_english and not _is_separate_word(text, offset, end):
        return
    if len(keyword[0]) <= 5 and get_regex(r"(?<=[A-Za-z0-9+/])(?<!\\[nrt])[A-Za-z]").match(text, offset):
        return  # "enclave" is not "clave"
    if not is_english and keyword[0].isascii() and text[end : end + 1].isalnum():
        return
    if not is_english:  # a configuration key, as in `senha = "x"`
        end = _match_optional(r"""(?:\\*["']? ?(?==))?""", text, end).end()
    yield from _find_following_values(text, end, is_foreign=not is_english)


def _find_following_values(text: str, start: int, *, is_foreign: bool) -> Iterator[SecretSpan]:
    window = text[start : start + _MAX_DISTANCE_CHARS + 200]
    if line_end := get_regex(_SENTENCE_END).search(window):
        window = window[: line_end.start()]
    window = get_regex(r"\[REDACTED_\w+\]|\\+[nrt]").sub(lambda match: "…".ljust(len(match[0])), window)
    gap_start = 1 if is_foreign and window.startswith("=") else 0
    remaining_candidates = _MAX_CANDIDATES
    for match in _get_unicode_regex(_CANDIDATE).finditer(window, gap_start):
        group = match.lastgroup or ""
        value_start, value = _trim_value(match.start(group), match[group], group)
        if value_start > _MAX_DISTANCE_CHARS or not remaining_candidates:
            return
        is_last_word = (
            _get_unicode_regex(r"""[\s.,)"'`*\\]*$|[.,] """).match(window, value_start + len(value))
            is not None
        )
        if group == "word" and value.isalpha() and not is_last_word and len(value) < 16:
            continue
        gap = window[gap_start:value_start]
        if get_regex(_CODE_SYNTAX).search(gap):
            return
        remaining_candidates -= 1
        is_last_word |= is_foreign and len(gap.split()) <= 2  # many languages put the verb after the value
        if _is_secret(value, gap, is_quoted=group == "quoted", is_last_word=is_last_word):
            value_start += start
            if group == "word":  # the window may have truncated it
                tail = _match_optional(
                    r"(?:[\w+/=-]|\.\w)*+" if len(value) > 150 else "", text, value_start + len(value)
                )
                value += tail[0]
            yield value_start, value_start + len(value), "password"
        else:
            yield NO_SECRET


def _trim_value(start: int, value: str, group: str) -> tuple[int, str]:
    if group == "word":
        prefix = _match_optional(r"[(*:]*(?:[A-Za-z][a-z.@_-]{1,30}\d?[:/](?=[^:/]{6,}$))?", value, 0)
        return start + prefix.end(), value[prefix.end() :].removesuffix("**").rstrip(".;:)]?")
    return start, value


def _is_secret(value: str, gap: str, *, is_quoted: bool, is_last_word: bool) -> bool:
    """`gap` is the text from the keyword to `value`. A less distinctive value requires a closer link."""
    if len(value) < 4:
        return False
    follows_colon = gap.rstrip(" \r\n`…").endswith(":")
    link = gap.rstrip(_VALUE_DECORATION + "\r\n…" * follows_colon)[-20:]
    is_adjacent = not link
    is_linked = is_adjacent or _get_unicode_regex(f"{keywords.COPULA_PATTERN}$").search(link) is not None
    is_owner = not is_linked and _get_unicode_regex(f"{keywords.OWNER_PATTERN}$").search(link) is not None
    if get_regex("[0-9a-fA-F-]{7,}").fullmatch(value) and not value.isdigit():  # usually a commit or an id
        is_long = len(value) >= 8 and is_password(value)
        is_git_sha = len(value) == 40 and not link.endswith(("is", ":", "：")) and not is_adjacent
        return is_long and is_linked and not is_git_sha and not get_regex(_ID_CONTEXT).search(gap)
    if is_strong_password(value):
        return not is_owner or not value.isalnum() or is_generated_token(value)
    if is_typed_password(value) and _has_digits(value, 3) and not is_owner:
        return True
    if is_password_in_prose(value):
        return len(value) >= 6 and (is_linked or (is_last_word and not is_owner and _has_digits(value, 2)))
    return is_linked and not is_adjacent and _is_plain_password(value, link, is_quoted, is_last_word)


def _is_plain_password(value: str, link: str, is_quoted: bool, is_last_word: bool) -> bool:
    """A value without both letters and digits counts only directly after "is" or a colon."""
    if link.endswith(("to", "as", "be", "use", "try", "on", "-")) and not value.isdigit():
        return is_quoted and link.endswith("to") and is_password(value)
    if is_quoted or value.isdigit():
        return is_password(value) and (is_quoted or len(value) >= 6 or is_last_word)
    if get_regex(r"[A-Za-z]{3,}(?:-[A-Za-z]{3,}){2,}|\w+[!@#$%&*]\w{2,}[!@#$%&*]?").fullmatch(value):
        return is_password(value)
    is_noun = get_regex("[A-Za-z][a-z]{6,}!?|(?:[A-Z][a-z]+){3,}!?").fullmatch(value) and is_last_word
    is_direct = link.strip() == "is"
    return bool(
        is_noun and is_direct and is_password(value) and not get_regex(_PREDICATE_ADJECTIVE).fullmatch(value)
    )


def _has_digits(value: str, minimum: int) -> bool:
    return sum(map(str.isdigit, value)) >= minimum


def _is_separate_word(text: str, start: int, end: int) -> bool:
    is_joined_left = get_regex(r"(?<=[\w.$/])(?<!\\[nrt])").match(text, start)
    return not is_joined_left and not get_regex(r"""[\w(\["]|[./-]\w|\\+"|'\W""").match(text, end)


def _match_optional(pattern: str, text: str, offset: int) -> re.Match[str]:
    """Match a `pattern` that also accepts the empty string."""
    match = _get_unicode_regex(pattern).match(text, offset)
    assert match
    return match


@cache
def _get_unicode_regex(pattern: str) -> re.Pattern[str]:
    """Unlike `get_regex`, use Unicode word boundaries."""
    return re.compile(pattern)

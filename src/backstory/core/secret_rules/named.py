"""Values assigned to a name that denotes a secret, in any language or file format.

The trigger is the suffix of such a name plus a separator. The full name is classified first, then the value.
"""

import re
from collections.abc import Iterator
from functools import partial

from backstory.core.secret_rules.names import classify_name
from backstory.core.secret_rules.rule import (
    ARGUMENT,
    LINE_BREAK,
    QUOTE,
    QUOTED,
    WINDOW_CHARS,
    SecretSpan,
    get_regex,
    match_secret,
)
from backstory.core.secret_rules.values import (
    is_code,
    is_non_dictionary,
    is_password_in_prose,
    is_random,
    is_secret_value,
    is_strong_password,
)

AFTER_NAME = rf"(?:{QUOTE})?(?:\]|\*\*)?"
_SUFFIX = "(?:[_.-][A-Za-z0-9]+|[A-Z][a-z]+|[0-9]+)?(?:_[A-Z0-9]+)?"
_PASSWORD_END = (
    f"(?i:pass(?:word|wd|phrase)|secret){_SUFFIX}|(?i:passcode|pwd?|pswd|psk|seed_phrase)|MNEMONIC"
    "|[Pp]ass|[A-Z_]PASS|_(?:pin|PIN)|[Cc]ommunity"  # test runners print a bare `PASS:`
)
_TOKEN_END = (
    f"(?i:token|api[_-]?key){_SUFFIX}|(?i:key(?:[_-]?(?:data|base|string|material|value|[0-9]))"
    f"?|auth|authorization|credentials?|creds"
    "|_pat|_sk|_sas|salt|pepper|sessid|cookie|license|hmac|seed|encrypt|plaintext)"
)
_SEPARATORS = {
    "pair": (
        r"""(?:,?(?:\s|\\[rn])+|,\\*")["'\\]*[vV]alue["'\\]* ?[:=] ?"""  # name: DB_PASSWORD, value: x
        r"|</key>(?:\s|\\[rnt])*<string>"  # a property list
        r"| \{(?:\s|\\[rn])+default += "  # a Terraform variable
    ),
    "typed": r"(?:\??: ?[A-Za-z&][\w.&'|\[\] ]{0,20}| string|\[\]) = ",  # key: str = "x"
    "block": rf"(?:: [|>]-?{LINE_BREAK}[ \t]+|{LINE_BREAK} +- )",  # YAML
    "assigned": r"[ \t]*(?:=>|[:?]?=|:(?:\*\*)?|：|%3D)[ \t]*(?:(?:\x1b|\\u001b)\[[\d;]*m)?",
    "argument": r"(?:, ?|\(|\)? (?:\|\||\?\?|or) )",  # setPassword("x"), getenv("API_KEY", "x")
    "element": r">(?:<!\[CDATA\[)?",  # XML
    "spaced": r"[ \t]+(?:\| +|is:? )?",  # flags, SQL, tables, prose
}
# `key=name` is common in code, so only a password may be a plain word, and only after certain separators.
_NO_PLAIN_WORD = r"""(?:[a-z_+/.~!#-&*@^\\-]*[0-9A-Z"'`]|[a-z]{16})"""
TRIGGER = (
    f"(?:{_PASSWORD_END}|{_TOKEN_END}){AFTER_NAME}(?:{'|'.join(_SEPARATORS.values())}){_NO_PLAIN_WORD}|PASS="
    f"|(?:{_PASSWORD_END}){AFTER_NAME}(?:{_SEPARATORS['pair']}|{_SEPARATORS['assigned']}|{_SEPARATORS['element']})"
)
_NAMED_SEPARATORS = "|".join(f"(?P<{name}>{separator})" for name, separator in _SEPARATORS.items())
_NAME_AND_SEPARATOR = f"({_PASSWORD_END}|PASS(?==)|{_TOKEN_END}){AFTER_NAME}(?:{_NAMED_SEPARATORS})"
_CHANGED_VALUE = (
    rf"""(?:{QUOTE}[^\n"]{{0,200}}{QUOTE}|null|\(sensitive value\)) +-> (?={QUOTE})"""  # Terraform
)
_CALL_OR_ASSIGNMENT = r"[a-z_][a-z_.]{2,40}(?:\(|=[a-z])"
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."


class _Assignment:
    """A name, its separator, and the text that precedes them."""

    def __init__(self, name_match: re.Match[str]) -> None:
        preceding_text = name_match.string[max(0, name_match.start() - 100) : name_match.start()]
        self.line_prefix = preceding_text.rstrip(_NAME_CHARACTERS)
        self.name = preceding_text[len(self.line_prefix) :] + name_match[1]
        if self.line_prefix.endswith("\\") and self.name[0] in "nrt":
            self.line_prefix, self.name = self.line_prefix + self.name[0], self.name[1:]
        is_two_word_name = self.name.lower() == "key" and get_regex(
            r"(?i)(?:api|access|secret|license) \Z"
        ).search(preceding_text)
        alias = "api key" if is_two_word_name else "password" if self.name == "PASS" else self.name
        self.kind = classify_name(alias)
        if self.kind == "unknown_key" and "cache" in self.line_prefix[-30:].lower():
            self.kind = ""
        elif self.kind == "unknown_key" and self.name.startswith("--") and self.name != "--key":
            self.kind = "credential"  # --certificate-key
        self.separator_kind = name_match.lastgroup or ""
        self.separator_text = name_match[self.separator_kind]


def is_not_map_key(text: str, offset: int) -> bool:
    """Exclude `"key": "title"`, which can occur thousands of times in one JSON document."""
    return not get_regex(r"""(?<=["'])[Kk]ey\\*["']: ?\\*["'][^"']{0,19}["']""").match(text, offset)


def find_assigned_secret(text: str, offset: int) -> Iterator[SecretSpan]:
    name_match = get_regex(_NAME_AND_SEPARATOR).match(text, offset, offset + WINDOW_CHARS)
    if not name_match or not (assignment := _Assignment(name_match)).kind:
        return
    if assignment.separator_text.endswith("- ") and not assignment.name.startswith("--"):
        return
    offset = name_match.end()
    if old_value := get_regex(_CHANGED_VALUE).match(text, offset):
        yield from match_secret(
            assignment.kind.removeprefix("unknown_"),
            ARGUMENT,
            partial(is_secret_value, assignment.kind),
            text,
            old_value.end(),
        )
    if quoted := get_regex(QUOTED).match(text, offset, offset + WINDOW_CHARS):
        pattern, accepted = ARGUMENT, _is_quoted_secret(assignment, quoted)
    elif get_regex(_CALL_OR_ASSIGNMENT).match(text, offset):
        return
    else:
        pattern = _get_unquoted_pattern(assignment)
        unquoted = get_regex(pattern).match(text, offset, offset + 120)
        accepted = unquoted is not None and _is_unquoted_secret(
            assignment, unquoted[0], text[unquoted.end() : unquoted.end() + 8]
        )
    if accepted:
        yield from match_secret(assignment.kind.removeprefix("unknown_"), pattern, bool, text, offset)


def _is_quoted_secret(assignment: _Assignment, quoted: re.Match[str]) -> bool:
    value = quoted["quoted"]
    # The quote may close a string rather than open one: "password=" + password + "&".
    between_strings = r"""["']?\s*[+,.]\s*[\w$.]+\s*[+,.()]["'\s]*$|[\s,;)\]}]+(?:$|[\s"'.])|\\n"""
    if get_regex(between_strings).match(value) or not is_secret_value(assignment.kind, value):
        return False
    if assignment.separator_kind == "spaced":
        if "`" in quoted["quote"]:  # Markdown, where the next word is as often a name
            return is_password_in_prose(value)
        is_union_of_types = "|" in assignment.separator_text
        return not is_union_of_types and (" " not in value or assignment.name.startswith("-"))
    if assignment.separator_kind == "argument":
        return _is_secret_argument(assignment, value)
    return bool(quoted["closed"]) or _is_distinctive(value)


def _is_secret_argument(assignment: _Assignment, value: str) -> bool:
    """After a comma or a parenthesis, the value is usually the next name in a list."""
    if get_regex("set|with|[A-Z_]+$").match(assignment.name.rpartition(".")[2]):
        return _is_distinctive(value)
    if assignment.kind == "unknown_key" or len(value) < 7 or not _is_distinctive(value):
        return False
    return is_random(value) or assignment.kind == "password"


def _is_distinctive(value: str) -> bool:
    return " " not in value and (is_non_dictionary(value) or is_password_in_prose(value))


def _get_unquoted_pattern(assignment: _Assignment) -> str:
    """Return the pattern for an unquoted value. Its terminator depends on the enclosing syntax."""
    if assignment.separator_kind == "element" or assignment.separator_text.endswith("<string>"):
        return r"(?P<value>[^\s<]+?)(?=</|\]\]>)"
    if assignment.line_prefix.endswith(("?", "&", "&amp;")):  # a query string
        return r"""(?P<value>[^\s"'`\\&#<>)]++)"""
    if assignment.line_prefix.endswith(";") and not assignment.name.isupper():  # a connection string
        return r"""(?P<value>[^\s"'`\\;<]++)"""
    next_field = r"[;,&][A-Za-z_][A-Za-z_. ]{2,30}[=:]|</\w"
    end = r"""[,;.)\]}]{0,4}(?:[\s"'`\0\x1b，。]|\\+[nrt"'\s]|$)"""
    return rf"(?P<value>(?:\w++|(?!{next_field}|{end}).)++)"


def _is_unquoted_secret(assignment: _Assignment, value: str, after: str) -> bool:
    if assignment.separator_kind in ("argument", "typed") or value.startswith((":", "--", "<<")):
        return False
    if not is_secret_value(assignment.kind, value):
        return False
    is_env = assignment.name.isupper() and assignment.separator_text == "="
    if (value[0] == "=" and not (is_env and is_random(value))) or (assignment.name == "PWD" and "/" in value):
        return False
    if assignment.separator_kind == "spaced" and not assignment.name.startswith("--"):
        is_plausible = (
            len(value) >= 6 if assignment.kind == "password" else len(value) >= 16 and is_random(value)
        )
        return is_plausible and is_password_in_prose(value)
    if is_env and (is_random(value) or get_regex(r"\w*[!#%^&*@(][^(]*[!#%^&*@]").match(value)):
        return True
    return not is_code(value) or is_strong_password(value) or _is_literal_position(assignment, value, after)


def _is_literal_position(assignment: _Assignment, value: str, after: str) -> bool:
    """Return whether an identifier-like `value` is in a position where it must be a literal."""
    if get_regex(r"[(\[]|^[$*&!@]|^(?:self|this|os|process|env|var|args|config|settings)\.").search(value):
        return False
    if (
        assignment.separator_kind in ("element", "pair")
        or assignment.name.startswith("-D")
        or assignment.line_prefix.endswith(("?", "&"))
    ):
        return True
    if assignment.name.startswith("--"):
        return assignment.separator_text == "="
    if assignment.separator_text == "=" and get_regex(r";[A-Z][\w ]*=[^;]*;\Z|(?:Server|Host)=.*;\Z").search(
        assignment.line_prefix
    ):
        return True
    if get_regex(r"[,;)\]}]").match(after):
        return False
    if assignment.name.isupper() and assignment.separator_text == "=":
        return not get_regex(r"[A-Z_]+|.*[a-z]\.[a-z].*").fullmatch(value)
    return bool(get_regex(f"{LINE_BREAK}|$").match(after)) and _is_config_value(assignment, value)


def _is_config_value(assignment: _Assignment, value: str) -> bool:
    """Match a plain word at the end of a YAML or INI line. Assignments in code are usually indented."""
    indent_pattern = r"[\s\d+>→-]*" if ":" in assignment.separator_text else r"(?: *\d+[\t→]|[+-])?"
    plain_word = "(?!.*(?:pass|secret|token|key|name))(?:[a-z]{5,}!?|[a-z]+(?:-[a-z]+)+)"
    return bool(
        get_regex(rf"(?:^|{LINE_BREAK}){indent_pattern}\Z").search(assignment.line_prefix)
        and get_regex(plain_word).fullmatch(value)
    )

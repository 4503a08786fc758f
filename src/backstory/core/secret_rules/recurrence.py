"""Replace further occurrences of a secret that a rule has already found."""

import re
from binascii import b2a_base64

from backstory.core.secret_rules.encoded import decode_base64
from backstory.core.secret_rules.rule import FALLBACK_KIND, format_marker, get_regex
from backstory.core.secret_rules.values import is_password_in_prose, is_strong_password

MAX_KNOWN_SECRETS = 64
_MIN_VALUE_CHARS = 7
_MAX_VALUE_CHARS = 500


class KnownSecrets:
    """Only distinctive values are kept: a password such as `postgres` also occurs as an ordinary word."""

    def __init__(self) -> None:
        self.kinds_by_value: dict[str, str] = {}

    def add(self, value: str, kind: str) -> None:
        """Add `value`, and its decoded form if it is base64."""
        if len(self.kinds_by_value) >= MAX_KNOWN_SECRETS or value in self.kinds_by_value:
            return
        if kind == FALLBACK_KIND or not _is_distinctive(value):
            return
        self.kinds_by_value[value] = kind
        if get_regex("[A-Za-z0-9+/]+={0,2}").fullmatch(value) and _is_distinctive(
            decoded := decode_base64(value).strip()
        ):
            self.kinds_by_value[decoded] = kind

    def redact(self, text: str) -> str:
        for value, kind in self.kinds_by_value.items():
            for spelling in (value, b2a_base64(value.encode(), newline=False).decode()):
                if spelling in text:
                    # A short value may be part of a longer word or number by chance.
                    boundary = "(?![A-Za-z0-9])" if len(spelling) < 12 else ""
                    text = re.sub(re.escape(spelling) + boundary, format_marker(kind), text)
        return text


def _is_distinctive(value: str) -> bool:
    if not _MIN_VALUE_CHARS <= len(value) <= _MAX_VALUE_CHARS or not get_regex("[!-~]+").fullmatch(value):
        return False
    return is_password_in_prose(value) or is_strong_password(value)

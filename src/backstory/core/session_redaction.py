"""Redaction that uses the context of a session: the command behind an output, and earlier secrets."""

import struct
from collections.abc import Sequence
from zlib import crc32

from backstory.core.redaction import redact_all, replace_spans
from backstory.core.secret_rules.candidates import find_output_secrets
from backstory.core.secret_rules.command_output import find_printed_secrets, is_secret_printer
from backstory.core.secret_rules.recurrence import MAX_KNOWN_SECRETS, KnownSecrets
from backstory.core.secret_rules.rule import get_regex

_FINGERPRINT = struct.Struct("<HI")  # length and CRC-32: too short to identify a generated secret
_MAX_CHECKSUMS_PER_CHAR = 1


class SessionRedactor:
    """Redacts the texts of one session. `state` is the result of `dump_state` in an earlier sync."""

    def __init__(self, state: bytes = b"") -> None:
        self._known_secrets = KnownSecrets()
        self._fingerprints: set[tuple[int, int]] = set(_FINGERPRINT.iter_unpack(state))

    @property
    def value_count(self) -> int:
        """The number of distinctive secrets found in this session so far."""
        return len(self._get_all_fingerprints())

    def redact_all(self, texts: Sequence[str], commands: Sequence[str] = ()) -> list[str]:
        """Redact `texts`. `commands[i]`, if given, is the shell command that printed `texts[i]`, or ""."""
        results = redact_all(list(texts), self._known_secrets)
        for index, command in enumerate(commands):
            if command:
                output = results[index]
                is_printer = is_secret_printer(command)
                spans = find_printed_secrets(output) if is_printer else find_output_secrets(output, command)
                if found_spans := list(spans):
                    results[index] = replace_spans(output, found_spans, self._known_secrets)[0]
        if self._fingerprints:
            for text in results:
                self._recover_values(text)
        return list(map(self.redact_known, results)) if self._known_secrets.kinds_by_value else results

    def redact_known(self, text: str) -> str:
        """Replace only the secrets that were already found, for text that was stored before them."""
        return self._known_secrets.redact(text)

    def dump_state(self) -> bytes:
        fingerprints = sorted(self._get_all_fingerprints())[: 4 * MAX_KNOWN_SECRETS]
        return b"".join(_FINGERPRINT.pack(*fingerprint) for fingerprint in fingerprints)

    def _get_all_fingerprints(self) -> set[tuple[int, int]]:
        values = self._known_secrets.kinds_by_value
        return self._fingerprints | {(len(value), crc32(value.encode())) for value in values}

    def _recover_values(self, text: str) -> None:
        """Add the substrings of `text` that start at a word boundary and match a stored fingerprint."""
        lengths = sorted({length for length, _ in self._fingerprints})
        remaining_checksums = 10_000 + _MAX_CHECKSUMS_PER_CHAR * len(text)
        for word in dict.fromkeys(get_regex(rf"[!-~]{{{lengths[0]},}}").findall(text)):
            data = word.encode()
            for boundary in get_regex(r"(?<![A-Za-z0-9]).|(?<=^-[a-zA-Z]).|(?<=\\n).").finditer(word):
                start = boundary.start()
                for length in lengths:
                    if start + length > len(data):
                        break
                    if (length, crc32(data[start : start + length])) in self._fingerprints:
                        self._known_secrets.add(word[start : start + length], "secret")
                    remaining_checksums -= 1
                if remaining_checksums <= 0:
                    return

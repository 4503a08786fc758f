"""The redactor that all stored text passes. `secret_rules.scanner` finds the secrets."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

from backstory.core.secret_rules.candidates import find_candidate_trigger
from backstory.core.secret_rules.names import classify_field, classify_name
from backstory.core.secret_rules.recurrence import KnownSecrets
from backstory.core.secret_rules.rule import SecretSpan, encode_text, format_marker
from backstory.core.secret_rules.scanner import SecretScanner, find_trigger
from backstory.core.text import strip_control_characters


def redact(text: str) -> str:
    """Replace each secret in `text` with `[REDACTED_<KIND>]`. Call it before truncating `text`."""
    return _redact_text(text, encode_text(text))[0]


def sanitize_text(text: str) -> str:
    """Remove control characters from `text`, then redact it."""
    return redact(strip_control_characters(text)) if text else ""


def find_secret_kinds(text: str) -> list[str]:
    """Return the kind of each secret in `text`, without its value."""
    return _redact_text(text, encode_text(text))[1]


findings = find_secret_kinds  # its name in the public interface


def redact_all(texts: list[str], known_secrets: KnownSecrets | None = None) -> list[str]:
    """Redact each of `texts` separately, with one trigger scan. Add the values found to `known_secrets`."""
    encoded = [encode_text(text) for text in texts]
    batch = b"\0".join(encoded)
    starts = [0, *accumulate(len(data) + 1 for data in encoded)]
    rule_offsets = _find_first_offsets(find_trigger, batch, starts)
    candidate_offsets = _find_first_offsets(find_candidate_trigger, batch, starts)
    results = list(texts)
    for index in sorted(rule_offsets | candidate_offsets):
        start = rule_offsets.get(index, len(encoded[index]))
        results[index] = _redact_text(texts[index], encoded[index], start, known_secrets)[0]
    return results


def _find_first_offsets(
    find_match: Callable[[bytes, int], Any], batch: bytes, starts: list[int]
) -> dict[int, int]:
    """Map the index of each text that has a match to the offset of its first match."""
    offsets, index = {}, 0
    while starts[index] < len(batch) and (match := find_match(batch, starts[index])):
        index = bisect_right(starts, match.start()) - 1
        offsets[index] = match.start() - starts[index]
        index += 1
    return offsets


def replace_spans(text: str, spans: list[SecretSpan], known_secrets: KnownSecrets) -> tuple[str, list[str]]:
    """Return `text` with `spans` replaced by markers, and their kinds. Add the values to `known_secrets`."""
    pieces: list[str] = []
    kinds = []
    copied_until = 0
    # Of two spans with the same start, the later one was matched by format and has the more specific kind.
    for start, end, kind in reversed(sorted(spans, key=lambda span: -span[0])):  # noqa: C413
        if start >= copied_until:
            pieces += text[copied_until:start], format_marker(kind)
            kinds.append(kind)
            known_secrets.add(text[start:end], kind)
        copied_until = max(copied_until, end)
    return "".join([*pieces, text[copied_until:]]), kinds


def redact_values(value: Any, name: str = "") -> Any:
    """Return a copy of JSON-like data with each string redacted, entirely if its key is a secret's name."""
    return _redact_tree(value, name, cache(redact))  # keys and most values repeat from row to row


def _redact_tree(value: Any, name: str, redact_text: Callable[[str], str]) -> Any:
    if isinstance(value, (str, int)):
        if classify_name(name) and (kind := classify_field(name, str(value))):
            return format_marker(kind)
        return redact_text(value) if isinstance(value, str) else value
    if isinstance(value, dict):
        redacted = {}
        for key, item in value.items():
            label = value.get("name") if key == "value" else key  # {"name": "DB_PASSWORD", "value": ...}
            name = label if isinstance(label, str) else ""
            redacted[redact_text(key) if isinstance(key, str) else key] = _redact_tree(
                item, name, redact_text
            )
        return redacted
    if isinstance(value, (list, tuple)):
        items, flag = [], ""
        for item in value:
            items.append(_redact_tree(item, flag or name, redact_text))
            flag = item if isinstance(item, str) and item.startswith("--") else ""  # ["--password", ...]
        return items if isinstance(value, list) else tuple(items)
    return value


def _redact_text(
    text: str, data: bytes, start: int = 0, session_secrets: KnownSecrets | None = None
) -> tuple[str, list[str]]:
    scanner, known_secrets, kinds = SecretScanner(len(text)), KnownSecrets(), []
    # A marker changes the context of adjacent text, so scan again until nothing is found.
    while spans := scanner.scan(text, data, start) or scanner.scan_candidates(text):
        text, new_kinds = replace_spans(text, spans, known_secrets)
        text = known_secrets.redact(text) if scanner.has_capacity else text
        kinds += new_kinds
        data, start = encode_text(text), 0
    if session_secrets is not None:
        for value, kind in known_secrets.kinds_by_value.items():
            session_secrets.add(value, kind)
    return text, kinds

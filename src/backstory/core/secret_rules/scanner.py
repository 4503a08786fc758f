"""Find the secrets in a text with bounded work.

One RE2 automaton searches for the triggers of all rules at once. A rule is compiled and run only where its
trigger occurs, so clean text costs a single pass.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from backstory.core.secret_rules.candidates import find_candidate_secrets
from backstory.core.secret_rules.rule import (
    FALLBACK_KIND,
    MARKER_PATTERN,
    NO_SECRET,
    SecretSpan,
    build_re2_options,
    encode_text,
    get_regex,
)
from backstory.core.secret_rules.table import RULES

# A text may run this many rules, plus one per `CHARS_PER_RULE_RUN`, before `_FALLBACK_PATTERN` applies.
BASE_RULE_RUNS = 1000
CHARS_PER_RULE_RUN = 300
_MINOR_COST = 0.2  # of a trigger that runs no rule, and of each value that a rule examines
_RESCAN_COST = 0.2  # as a fraction of the size-dependent limit
_MAX_TRIGGER_BYTES = 2048
# Every word that has a digit or is very long, and whatever is assigned to a password name
_FALLBACK_PATTERN = (
    rf"""{MARKER_PATTERN}|(?i:pass(?:word|wd|phrase)?|pwd|secret)["']? ?[:=] ?["']?(?!\[)([^\s"']++)"""
    r"""|(?<![^\s"'\]])((?:(?=[^\s"'\[\d]{0,24}+\d)[^\s"'\[]{6}|[^\s"'\[]{24})[^\s"'\[]*+)"""
)


class SecretScanner:
    """Scans one text, and its partly redacted versions, within one work limit."""

    def __init__(self, char_count: int) -> None:
        self._remaining_runs = BASE_RULE_RUNS + char_count / CHARS_PER_RULE_RUN
        self._is_first_scan = True

    @property
    def has_capacity(self) -> bool:
        return self._remaining_runs > 0

    def scan(self, text: str, data: bytes, start: int) -> list[SecretSpan]:
        """Run the rules at each trigger in `data`, the encoded `text`, from the byte offset `start`."""
        secrets: list[SecretSpan] = []
        char_offset = byte_offset = 0
        covered = range(0)  # the inside of the last value found
        while match := find_trigger(data, start):
            start, end = match.span()
            char_offset += len(data[byte_offset:start].decode("utf-8", "surrogatepass"))
            byte_offset = start
            if char_offset in covered:
                start += len(encode_text(text[char_offset : covered.stop]))
                continue
            if not self.has_capacity:
                secrets += _find_fallback_secrets(text, char_offset) if self._is_first_scan else ()
                break
            is_marker = data.startswith(b"[", start)
            if spans := self._run_rules(text, char_offset, data[start : end + 256]):
                secrets += spans
                covered = range(spans[-1][0] + 1, max(spans[-1][1], covered.stop))
            # Triggers may overlap. A marker is skipped whole, or its kind would be read as a name.
            start = end if is_marker else start + 1
        self._is_first_scan = False
        self._remaining_runs -= len(text) / CHARS_PER_RULE_RUN * _RESCAN_COST
        return secrets

    def scan_candidates(self, text: str) -> list[SecretSpan]:
        """Find values by their shape. Call it once `scan` finds nothing: the rules know a value's kind."""
        if not self.has_capacity:
            return []
        spans = list(find_candidate_secrets(text))
        self._remaining_runs -= len(text) / CHARS_PER_RULE_RUN * _RESCAN_COST
        return spans

    def _run_rules(self, text: str, offset: int, trigger_data: bytes) -> list[SecretSpan]:
        """Return the result of the first rule that finds a secret at `offset`."""
        self._remaining_runs -= _MINOR_COST
        for index in sorted(_get_trigger_set().Match(trigger_data) or ()):
            rule = RULES[index]
            if rule.guard is None or rule.guard(text, offset):
                spans = list(rule.finder(text, offset))
                self._remaining_runs -= 1 + len(spans) * _MINOR_COST
                if spans := [span for span in spans if span is not NO_SECRET]:
                    return spans
        return []


def find_trigger(data: bytes, start: int) -> Any:
    """Return the first trigger match at or after `start`, or None.

    RE2 may read to the end of its input to rule out an earlier match, so a growing window limits each search.
    """
    search, window_bytes = _get_trigger_regex().search, 2 * _MAX_TRIGGER_BYTES
    while (end := start + window_bytes) < len(data):
        match = search(data, start, end)
        if match and match.start() < end - _MAX_TRIGGER_BYTES:
            return match
        start, window_bytes = end - _MAX_TRIGGER_BYTES, 2 * window_bytes
    return search(data, start) if start < len(data) else None


def _find_fallback_secrets(text: str, offset: int) -> Iterator[SecretSpan]:
    word_start = max(text.rfind(separator, 0, offset) for separator in " \n\"'") + 1
    for match in get_regex(_FALLBACK_PATTERN).finditer(text, word_start):
        if match.lastindex:
            yield *match.span(match.lastindex), FALLBACK_KIND


@cache
def _get_trigger_regex() -> Any:
    pattern = "|".join([MARKER_PATTERN, *(rule.trigger for rule in RULES)])
    return re2.compile(pattern.encode(), build_re2_options())


@cache
def _get_trigger_set() -> Any:
    """Return a set that reports which rules' triggers match at the start of its input."""
    trigger_set = re2.Set.MatchSet(build_re2_options())
    for rule in RULES:
        trigger_set.Add(rule.trigger)
    trigger_set.Compile()
    return trigger_set

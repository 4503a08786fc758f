"""Normalize external text for storage and display."""

import re

_ESCAPES = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_SURROGATES = r"[\ud800-\udfff]"
_PLAIN_BYTES = bytes(range(32, 127)) + b"\t\n"


def strip_control_characters(text: str) -> str:
    """Drop terminal escapes and control codes, turn CR and CRLF into LF, and replace lone surrogates."""
    # Deleting the plain bytes is many times faster than a pattern, and leaves few characters to examine.
    if not (other_bytes := text.encode("utf-8", "surrogatepass").translate(None, _PLAIN_BYTES)):
        return text
    other_characters = other_bytes.decode("utf-8", "surrogatepass")
    if other_characters.isprintable():
        return text
    text = re.sub(_ESCAPES, "", text.replace("\r\n", "\n").replace("\r", "\n"))
    for character in set(re.findall(_CONTROLS, other_characters)):
        text = text.replace(character, "")
    return re.sub(_SURROGATES, "\ufffd", text) if re.search(_SURROGATES, other_characters) else text


def truncate_line(text: str, max_chars: int) -> str:
    """Collapse whitespace and truncate to `max_chars`, with an ellipsis. Redact `text` first."""
    line = " ".join(text.split(maxsplit=max_chars))
    return line if len(line) <= max_chars else line[: max_chars - 1].rstrip() + "…"


def format_count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"

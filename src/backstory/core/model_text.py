"""Escape untrusted text before it reaches a model or a terminal.

Text from a clone, an index or a tool result must pass `escape_untrusted`. Every function here calls it.
"""

import re
from collections.abc import Sequence

from backstory.core.budget import truncate_to_tokens
from backstory.core.text import strip_control_characters

# These tags wrap all output for a model, so that ingest can recognize it in the agent's log.
OWN_OUTPUT_START = "<backstory>"
OWN_OUTPUT_END = "</backstory>"

_MAX_IDENTIFIER_TOKENS = 80

# Unicode's Default_Ignorable_Code_Point property, and the interlinear annotation characters.
_INVISIBLE_RANGES = (
    *((0xAD, 0xAD), (0x34F, 0x34F), (0x61C, 0x61C), (0x115F, 0x1160), (0x17B4, 0x17B5), (0x180B, 0x180F)),
    *((0x200B, 0x200F), (0x202A, 0x202E), (0x2060, 0x206F), (0x3164, 0x3164), (0xFE00, 0xFE0F)),
    *((0xFEFF, 0xFEFF), (0xFFA0, 0xFFA0), (0xFFF0, 0xFFFB), (0x1BCA0, 0x1BCA3), (0x1D173, 0x1D17A)),
    (0xE0000, 0xE0FFF),
)
# JSON encoders escape only the C0 controls.
_JSON_ESCAPED_RANGES = (*_INVISIBLE_RANGES, (0x7F, 0x9F), (0x2028, 0x2029))
# Emoji, Persian and Indic scripts need a joiner or a presentation selector after a non-ASCII character.
_SCRIPT_JOINER = r"[\ufe0e\ufe0f]?[\u200c\u200d]?"

# Tags that Backstory, the hosts and the model APIs put around messages.
_RESERVED_TAGS = (
    r"backstory|system|assistant|human|developer|instructions|system[-_]\w+|antml:\w+|\w+_instructions"
    r"|function_(?:calls|results?)|tool_(?:use|call|result|response|output)(?:s|_error)?|state_snapshot"
    r"|user[-_](?:prompt|message|query|shell|action)\w*|task-notification|turn_aborted|local-command-\w+"
    r"|(?:hook|untrusted|session|loaded|environment|app)[-_](?:context|prompt)"
    r"|command-(?:name|message|args)|bash-(?:input|stdout|stderr)"
)
# As opening tags, these are common placeholders (`ssh <user>@host`), so only the closing tag is escaped.
_RESERVED_CLOSING_TAGS = r"user|result|output|invoke|error|\w++-reminder|\w+_(?:context|output|results?)"
_RESERVED_TAG_NAME = rf"(?:\s*+/\s*+)?(?:{_RESERVED_TAGS})|\s*+/\s*+(?:{_RESERVED_CLOSING_TAGS})"
_TAG_START = rf"(?i)<(?=(?:{_RESERVED_TAG_NAME})(?![\w.:])|\|\w++\|>)"


def escape_untrusted(text: str) -> str:
    """Remove control and invisible characters, and write the `<` of each reserved tag as `&lt;`."""
    text = strip_control_characters(text)
    if not text.isascii():
        if invisible := _find_characters(text, _INVISIBLE_RANGES):
            text = re.sub(f"[{invisible}]+", _keep_script_joiner, text)
        text = text.replace("\u2028", "\n").replace("\u2029", "\n")
    return re.sub(_TAG_START, "&lt;", text) if _has_tag(text) else text


def wrap_output(text: str) -> str:
    """Escape `text` and put it between our tags. Empty text gives an empty string."""
    body = escape_untrusted(text)
    return f"{OWN_OUTPUT_START}\n{body}\n{OWN_OUTPUT_END}" if body else ""


def escape_output(text: str) -> str:
    """Escape finished output. If `wrap_output` produced it, the outer tags are kept."""
    start, end = f"{OWN_OUTPUT_START}\n", f"\n{OWN_OUTPUT_END}"
    if text.startswith(start) and text.endswith(end):
        return wrap_output(text[len(start) : -len(end)])
    return escape_untrusted(text)


def escape_json(json_text: str) -> str:
    """Write what `escape_untrusted` would change as `\\uXXXX`, so that the decoded value is unchanged."""
    if not json_text.isascii() or "\x7f" in json_text:
        for char in _find_characters(json_text, _JSON_ESCAPED_RANGES):
            json_text = json_text.replace(char, _to_json_escape(char))
    return re.sub(_TAG_START, r"\\u003c", json_text) if _has_tag(json_text) else json_text


def quote_lines(text: str) -> str:
    """Prefix each line after the first, so that no line of a message can pass for another speaker's."""
    return escape_untrusted(text).replace("\n", "\n| ")


def collapse_whitespace(text: str) -> str:
    """Escape `text` and put it on one line."""
    return " ".join(escape_untrusted(text).split())


def quote_text(text: str, max_tokens: int) -> str:
    """Put `text` on one line, between quotation marks that it cannot close."""
    text = truncate_to_tokens(collapse_whitespace(text), max_tokens)
    return "“" + text.replace("”", '"') + "”" if '"' in text else f'"{text}"'


def quote_identifier(name: str) -> str:
    """Escape a stored id or path, and quote it if it contains whitespace."""
    name = collapse_whitespace(name)
    return quote_text(name, _MAX_IDENTIFIER_TOKENS) if " " in name else name


def format_list(items: Sequence[str], max_items: int) -> str:
    omitted_count = len(items) - max_items
    return ", ".join(items[:max_items]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def format_paths(paths: Sequence[str], max_items: int) -> str:
    return format_list([quote_identifier(path) for path in paths], max_items)


def _find_characters(text: str, ranges: Sequence[tuple[int, int]]) -> str:
    """Return the distinct characters of `text` in `ranges`. A regex for all of them is slow to compile."""
    code_points = (code for code in map(ord, set(text)) if code >= 0x7F)
    return "".join(chr(code) for code in code_points if any(low <= code <= high for low, high in ranges))


def _has_tag(text: str) -> bool:
    """A cheap test that usually avoids compiling `_TAG_START`."""
    return "<" in text and re.search(r"<(?:\s*+/|[|\w])", text) is not None


def _keep_script_joiner(match: re.Match[str]) -> str:
    previous = match.string[match.start() - 1 : match.start()]
    is_keycap = match[0] == "\ufe0f" and match.string.startswith("\u20e3", match.end())
    return (
        match[0] if is_keycap or (not previous.isascii() and re.fullmatch(_SCRIPT_JOINER, match[0])) else ""
    )


def _to_json_escape(char: str) -> str:
    code_units = char.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{code_unit}" for code_unit in code_units)

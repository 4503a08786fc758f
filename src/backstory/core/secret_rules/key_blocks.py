"""Private key blocks in tool output: complete or truncated, escaped, indented, numbered or in a diff."""

from collections.abc import Iterator

from backstory.core.secret_rules.rule import LINE_BREAK, WINDOW_CHARS, SecretSpan, get_regex
from backstory.core.secret_rules.values import is_random

_LABEL = r"[A-Z0-9 ]{0,24}(?:PRIVATE KEY|SECRET KEY|OpenVPN Static key V1)(?: BLOCK)? ?-{4,5}"
_BASE64_LINE = r"[A-Za-z0-9+/=]{32,}+"
# Between two lines: quotes, a break, then a line number, a file name, or a diff's or a log's prefix.
_LINE_SEPARATOR = (
    rf"""(?:[ "',+]{{0,8}}+(?:\\+["'][ ,+]*)?{LINE_BREAK}{{1,2}}(?:(?!-----)[^\n]){{0,100}}?|[ \t]+)"""
)
_SHORT_LINE = (
    rf"""(?:["',+]*(?:{LINE_BREAK}| )[\s\d"'+>#|→:-]{{0,30}}"""
    r"""(?![A-Z]?[a-z]{3,12}(?![\w+/=]))[A-Za-z0-9+/=]++(?=[\r\n"'\\.…]|$))?"""  # data, not a word
)
KEY_BODY_PATTERN = f"{_BASE64_LINE}(?:{_LINE_SEPARATOR}{_BASE64_LINE})*+{_SHORT_LINE}"

_MAX_BLOCK_CHARS = 20_000


def find_block_from_header(text: str, offset: int) -> Iterator[SecretSpan]:
    if not (header := get_regex(f"-{{4,5}} ?BEGIN {_LABEL}").match(text, offset)):
        return
    start = header.end()
    boundary = get_regex(f"-{{4,5}} ?(?:BEGIN |(END {_LABEL}))").search(text, start)
    body = text[start : boundary.start() if boundary else None]
    line = get_regex(_BASE64_LINE).search(body, 0, WINDOW_CHARS)
    has_data = line is not None and is_random(line[0])
    if boundary and boundary[1] and len(body) < _MAX_BLOCK_CHARS and (has_data or _is_base64_only(body)):
        yield offset, boundary.end(), "private_key"
    elif line and has_data and body.count("\n", 0, line.start()) < 7:  # headers may come first
        yield (
            offset,
            start + (get_regex(KEY_BODY_PATTERN).match(body, line.start()) or line).end(),
            "private_key",
        )
    elif (partial_line := get_regex(_SHORT_LINE).match(body)) and get_regex("MI|MH|MC|b3B").search(
        partial_line[0]
    ):
        yield offset, start + partial_line.end(), "private_key"


def find_block_from_footer(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find a block whose first lines were truncated. The pattern matches the reversed text."""
    if footer := get_regex(f"-{{4,5}} ?END {_LABEL}").match(text, offset):
        separator = r"""(?:n\\+(?:r\\+)?|t\\+|[\s"',→|>#-]|(?<=[\t→\\])\d+|\+(?=\s))"""
        data = r"(?:(?![nt]\\)[A-Za-z0-9+/=])"
        short_lines = rf"{separator}++(?:{data}{{1,31}}+{separator}++){{0,2}}"
        lines = rf"{short_lines}{data}{{32,}}+(?:{separator}++{data}{{32,}}+)*+"
        if body := get_regex(lines).match(text[max(0, offset - _MAX_BLOCK_CHARS) : offset][::-1]):
            yield offset - body.end(), footer.end(), "private_key"


def _is_base64_only(body: str) -> bool:
    return bool(
        get_regex(r"[\sA-Za-z0-9+/=\\]*").fullmatch(body) and get_regex(r"[A-Z][a-z]|MI|\d").search(body)
    )

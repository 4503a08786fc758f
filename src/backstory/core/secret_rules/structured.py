"""Secrets whose name is in another field or line: name/value records, nested blocks and table columns."""

import re
from collections.abc import Iterator

from backstory.core.secret_rules.names import classify_name
from backstory.core.secret_rules.rule import (
    ARGUMENT,
    LINE_BREAK,
    NO_SECRET,
    QUOTE,
    SecretSpan,
    get_regex,
    match_secret,
)
from backstory.core.secret_rules.values import (
    NON_SECRET_CONTEXT,
    is_code,
    is_placeholder,
    is_secret_value,
    is_strong_password,
)

_MAX_RECORD_CHARS = 400
_MAX_BLOCK_CHARS = 20_000
_MAX_TABLE_ROWS = 200
_VALUE_FIELD = "(?:[Vv]alue|VALUE|default|result|plaintext|secret_data|secret_string|SecretString)"
_NAME_FIELD = "(?:[Nn]ame|NAME|[Kk]ey|variable)"
_FIELD_SEPARATOR = rf"(?:{QUOTE})?(?: *[:=] *|>)"
_SECRET_WORDS = ("passw", "passphrase", "_pass", "secret", "token", "credential", "sensitive", "securestring")
_KEY_WORDS = ("_key", "-key", "/key", ".key", "apikey", "accesskey", "keyname")
_VALUE_START = rf"(?:{_VALUE_FIELD}{_FIELD_SEPARATOR}|--(?:value|secret-string) )"
_NAME = (
    rf"(?:{_NAME_FIELD}{_FIELD_SEPARATOR}|--(?:name|secret-id) )(?<!</name>)(?:{QUOTE})?([\w./:-]{{1,80}})"
)
# `variable "db_password" {` in HCL, or `"db_password": {` in JSON
_BLOCK_NAME = rf"""{QUOTE}([\w.-]{{1,80}}+){QUOTE}(?: {QUOTE}\w+{QUOTE})?:? ?\{{"""
_SENSITIVE_FLAG = rf"[Ss]ensitive(?:{QUOTE})? *[:=] *true|SecureString|keyName"

RECORD_TRIGGER = rf"""{_VALUE_START}(?:{QUOTE}[^\s"']|[^\s(\[.]*[0-9])"""
BLOCK_TRIGGER = (
    r"(?:(?:stringD|d)ata|(?i:secrets?|passwords?|tokens?|credentials|(?:api|access|secret)_?keys?|_keys))"
    rf"(?:{QUOTE})?(?::[ ]*{LINE_BREAK}|(?::| +=) *(?:(?:tomap\(|tolist\()?[\[{{]|<<-?[A-Z]))"
)
TABLE_TRIGGER = r"""(?i:password|passwd|secret|token|key)\\*"?(?:,[\w"\\]| ?[|\t│]|  |\r?\n|\\[rnt])"""
NEXT_LINE_TRIGGER = f"(?i:password|secret|token|key){LINE_BREAK}"


def has_secret_word_nearby(text: str, offset: int) -> bool:
    context = text[max(0, offset - _MAX_RECORD_CHARS) : offset + 150].lower()
    return any(word in context for word in (*_SECRET_WORDS, *_KEY_WORDS))


def find_record_value(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the `value` field of a record in which another field names a secret."""
    if not (field := get_regex(_VALUE_START).match(text, offset)):
        return
    record_start = rf"\}}|(?:{_VALUE_START}|valueFrom)(?<!</value>)"
    before = get_regex(record_start).split(text[max(0, offset - _MAX_RECORD_CHARS) : offset])[-1]
    if get_regex(rf"(?:\{{(?:\s|\\[rn])*|- )(?:{QUOTE})?\Z").search(before[-30:]) and text[offset] in "Vv":
        # The value opens the record, so its name may follow.
        names = get_regex(_NAME).findall(text[field.end() : field.end() + 150].partition("}")[0])[:1]
        names = names or get_regex(_BLOCK_NAME).findall(before)[-1:]
    elif get_regex(_SENSITIVE_FLAG).search(before):
        names = ["secret"]
    else:
        names = get_regex(_NAME).findall(before)[-1:] + get_regex(_BLOCK_NAME).findall(before)[-1:]
    if kind := next(filter(None, map(classify_name, names)), ""):
        yield from _match_field_value(kind, text, field.end())


def find_block_values(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the values under `data:` in a Kubernetes Secret, or in a map or list with a secret name."""
    header = get_regex(BLOCK_TRIGGER).match(text, offset)
    if not header:
        return
    name = _get_trailing_name(text, offset) + get_regex(r"\W").split(header[0])[0]
    is_manifest = name in ("data", "stringData") and (
        name == "stringData" or _is_in_secret_manifest(text, offset)
    )
    if not is_manifest and classify_name(name.removesuffix("s").removesuffix("S")) in ("", "unknown_key"):
        return
    end = _find_block_end(text, header)
    yield from [NO_SECRET] * ((end - offset) // 100 + text.count("\n", offset, end))
    scalar = (
        rf"""(?:(?<=[\[,\n])|(?<=\\n)|: | = |":"""
        rf"""|- )[ ]*(?:{QUOTE})?(?P<value>[^\s"'`\\,]++)(?={QUOTE}(?! ?[:=])|,|{LINE_BREAK}|$)"""
    )
    for match in get_regex(scalar).finditer(text, header.end() - 1, end):
        value = match["value"]
        is_text = len(value) >= 4 and not value.endswith(":") and not is_placeholder(value)
        if is_text and (
            is_manifest or is_strong_password(value) or _is_hex_token(value, text, match.start())
        ):
            yield *match.span("value"), "secret"
        else:
            yield NO_SECRET


def match_next_line(text: str, offset: int) -> re.Match[str] | None:
    value = r"""(?=[^\s"'\\]*\d)([^\s"'\\]{8,200}+)"""
    pattern = (
        rf"""[A-Za-z]+{LINE_BREAK}(?:[^\n=(]{{0,80}}?: )? *(?:{QUOTE})?{value}(?:{QUOTE})?(?:{LINE_BREAK}"""
        rf"""|$)"""
    )
    return get_regex(pattern).match(text, offset)


def find_next_line_value(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find a value that ends the line after a line that ends with a secret's name."""
    match = match_next_line(text, offset)
    name = _get_trailing_name(text, offset) + get_regex(r"\W").split(text[offset : offset + 9])[0]
    if not match or classify_name(name) in ("", "unknown_key") or not is_strong_password(match[1]):
        return
    if not get_regex(NON_SECRET_CONTEXT).search(text[offset : match.start(1)].replace("\\n", " ")):
        yield *match.span(1), "secret"


def is_table_header(text: str, offset: int) -> bool:
    line_prefix = text[max(0, offset - 200) : offset].rpartition("\n")[2].rpartition("\\n")[2]
    line = line_prefix.lstrip() + text[offset : offset + 30].partition("\n")[0].partition("\\n")[0]
    return bool(get_regex(r"""[\w "*\\-]*?(?:[|│,\t]|  )[^=:(){};.]*$""").match(line))


def find_column_values(text: str, offset: int) -> Iterator[SecretSpan]:
    """Find the cells under a secret's name in a CSV file or a Markdown, SQL or fixed-width table."""
    line_prefix = get_regex(LINE_BREAK).split(text[max(0, offset - 200) : offset])[-1]
    delimiter = get_regex(r"[|│,\t]|  ").search(line_prefix[::-1]) or get_regex(r"[|│,\t]|  ").search(
        text, offset, offset + 30
    )
    if not delimiter or not get_regex(r"[\w |│,\t\"*-]*").fullmatch(line_prefix):
        return
    cell_pattern = r"(?:[^\s\\]| (?! ))++" if delimiter[0] == "  " else rf"[^{delimiter[0]}\r\n]++"
    lines = _iter_lines(text, offset - len(line_prefix))
    header_start, header_end = next(lines)
    header_cells = list(get_regex(cell_pattern).finditer(text, header_start, min(header_end, offset + 200)))
    header_cells = [cell for cell in header_cells if cell[0].strip()]
    column = next((index for index, cell in enumerate(header_cells) if cell.end() > offset), None)
    if column is None or len(header_cells) < 2 or len(header_cells[column][0].split()) > 4:
        return
    if not (kind := classify_name(header_cells[column][0])):
        return
    for _, (start, end) in zip(range(_MAX_TABLE_ROWS), lines, strict=False):
        yield from [NO_SECRET] * (1 + (end - start) // 50)
        if get_regex(r"[\s|:+=│─┼├┤-]+").fullmatch(text, start, end):
            continue
        cells = [cell for cell in get_regex(cell_pattern).finditer(text, start, end) if cell[0].strip()]
        if len(cells) != len(header_cells):
            return
        value = cells[column][0].strip(" \"'`")
        if not _is_literal_secret(kind, value) or " " in value:
            if not is_placeholder(value):
                return
            continue
        value_start = text.index(value, cells[column].start())
        yield value_start, value_start + len(value), kind.removeprefix("unknown_")


def _match_field_value(kind: str, text: str, offset: int) -> Iterator[SecretSpan]:
    is_quoted = get_regex(QUOTE).match(text, offset) is not None
    pattern = ARGUMENT if is_quoted else r"""(?P<value>(?:[^\s"'`\\,<]|,(?![\sA-Z]))++)"""

    def is_secret(value: str) -> bool:
        return is_secret_value(kind, value) if is_quoted else _is_literal_secret(kind, value)

    return match_secret(kind.removeprefix("unknown_"), pattern, is_secret, text, offset)


def _is_literal_secret(kind: str, value: str) -> bool:
    return is_secret_value(kind, value) and (not is_code(value) or is_strong_password(value))


def _is_hex_token(value: str, text: str, offset: int) -> bool:
    is_metadata = get_regex(r"(?i)(?:id|sha\d*|hash|digest|version|name)\W*\Z").search(
        text, max(0, offset - 12), offset
    )
    return not is_metadata and get_regex("(?=.*[a-f])[0-9a-f-]{24,}").fullmatch(value) is not None


def _is_in_secret_manifest(text: str, offset: int) -> bool:
    """`kubectl` sorts the keys, so `kind` can precede or follow `data`."""
    before = text[max(0, offset - 1000) : offset].rpartition("apiVersion")[2].rpartition("---")[2]
    after = text[offset : offset + _MAX_BLOCK_CHARS].partition("apiVersion")[0]
    pattern = get_regex(r"""(?:kind|type)[\\"]*: *[\\"]*(?:Secret\b|Opaque|kubernetes\.io/)""")
    ends = [
        (part, part.find(word) + 15) for part in (before, after) for word in ("Secret", "Opaque", "tes.io/")
    ]
    return any(pattern.search(part, max(0, end - 50), end) for part, end in ends)


def _find_block_end(text: str, header: re.Match[str]) -> int:
    limit = min(len(text), header.end() + _MAX_BLOCK_CHARS)
    if header[0][-1] != "\n" and not header[0].endswith("\\n"):
        terminator = r"[\]}]" if header[0][-1] in "[{" else rf"{LINE_BREAK} *[A-Z]+\b"
        closing = get_regex(terminator).search(text, header.end(), limit)
        return closing.start() if closing else header.end()
    line_prefix = get_regex(LINE_BREAK).split(text[max(0, header.start() - 100) : header.start()])[-1]
    indentation = _measure_indentation(line_prefix)
    end = header.end()
    for start, line_end in _iter_lines(text, header.end()):
        line = text[start : min(line_end, start + 100)]
        if start >= limit or _measure_indentation(line) + line.lstrip().startswith("- ") <= indentation:
            break
        end = line_end
    return end


def _measure_indentation(line: str) -> int:
    """Include a line number, a diff marker or a log timestamp, whose width is the same on each line."""
    return len(line) - len(get_regex(r"\A(?:\d{4}-\S+| *\d+[\t→:]|[+-](?=  |\w))? *").sub("", line))


def _iter_lines(text: str, start: int) -> Iterator[tuple[int, int]]:
    line_pattern = get_regex(rf"((?:[^\r\n\\]++|\\++(?![rn]))*+)({LINE_BREAK})?")
    while line := line_pattern.match(text, start, start + _MAX_BLOCK_CHARS):
        yield line.span(1)
        if not line[2]:
            return
        start = line.end()


def _get_trailing_name(text: str, offset: int) -> str:
    reversed_name = get_regex(r"(?:[\w./-](?!\\))*").match(text[max(0, offset - 80) : offset][::-1])
    return reversed_name[0][::-1] if reversed_name else ""

"""The meta volume: each domain's tag dictionary, and the line counts of its size bands."""

import re
from collections.abc import Iterable

from backstory.index.formats.entry import parse_tag
from backstory.index.formats.manifest import make_invalid_file_error, parse_header_lines
from backstory.index.formats.paths import META_FILE

META_MARKER = "#AOCI-META-VOLUME: 1"
PROTOCOL_LINES = (
    "#Object-Protocol: repository-cognition-object/v2",
    "#FRAS-Discipline: 2",
    "#FRAS-v2-Limits-Authority: machine-contract",
    "#S-Admission: non-inferable-and-error-preventing",
    "#Object-Kinds: code=file database=table",
)
DICTIONARY_HEADINGS = {"code": "#[Tag dictionary: code]", "database": "#[Tag dictionary: database]"}
AXIS_NAMES = {"A": "A Layer", "B": "B Module", "C": "C Importance", "D": "D Trait", "E": "E Scale"}

_AXIS_LINE_PATTERN = rf"#\s*({'|'.join(AXIS_NAMES.values())}|A层级|B模块|C重要度|D特征|E规模)\s*[:：](.*)"
_SYMBOL_PATTERNS = {"A": "[A-Za-z](?![A-Za-z])", "B": "[A-Za-z]+", "C": r"[1-9](?!\d)", "D": "[A-Za-z]+"}
_SYMBOL_PATTERNS["E"] = _SYMBOL_PATTERNS["A"]


class TagDictionary:
    """Each axis's labels by symbol."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.axes: dict[str, dict[str, str]] = {axis: {} for axis in AXIS_NAMES}
        for line in lines:
            if match := re.match(_AXIS_LINE_PATTERN, line):
                self._add_symbols(match[1][0], re.sub(r"[(（][^()（）]*[)）]", " ", match[2]).split())

    def _add_symbols(self, axis: str, words: list[str]) -> None:
        for word in words:
            if symbol := re.match(_SYMBOL_PATTERNS[axis], word):
                label = word[symbol.end() :]
                if self.axes[axis].setdefault(symbol[0], label) != label:
                    raise make_invalid_file_error(
                        META_FILE, f"gives the symbol {symbol[0]} of axis {axis} two labels"
                    )

    def get_tag_error(self, tag_text: str) -> str:
        """Describe why `tag_text` is invalid; return "" if it is valid."""
        tag = parse_tag(tag_text)
        if not tag:
            return "a tag is layer, module, importance digit, optional trait and size, such as CG9L"
        for (axis, symbols), symbol in zip(self.axes.items(), tag, strict=True):
            if symbol and symbol not in symbols:
                return f"{symbol} is not in {AXIS_NAMES[axis]} ({' '.join(symbols) or 'empty'})"
        return ""

    def get_size_bands(self, line_count: int) -> list[str]:
        """Return the size symbols (axis E) whose range contains `line_count`."""
        return [symbol for symbol, label in self.axes["E"].items() if _band_contains(label, line_count)]

    def get_size_warning(self, tag_text: str, line_count: int) -> str:
        """Return a warning if the tag's size symbol does not match `line_count`, else ""."""
        tag, bands = parse_tag(tag_text), self.get_size_bands(line_count)
        return (
            f"E should be {bands[0]} for {line_count} lines"
            if tag and bands and tag.scale not in bands
            else ""
        )


def parse_meta(text: str, domains: Iterable[str]) -> dict[str, TagDictionary]:
    """Parse the code and database dictionaries. Those named in `domains` must be complete."""
    lines = parse_header_lines(META_FILE, text, META_MARKER, forbidden_prefixes=("#Volume:",))
    for required_line in (*PROTOCOL_LINES, *DICTIONARY_HEADINGS.values()):
        if required_line not in lines:
            raise make_invalid_file_error(META_FILE, f"lacks the line `{required_line}`")
    heading_indexes = [index for index, line in enumerate(lines) if line.startswith("#[Tag dictionary:")]
    lines_by_heading = {
        lines[start]: lines[start:end]
        for start, end in zip(heading_indexes, [*heading_indexes[1:], None], strict=True)
    }
    if len(lines_by_heading) != len(heading_indexes):
        raise make_invalid_file_error(META_FILE, "repeats a dictionary heading")
    dictionaries = {
        domain: TagDictionary(lines_by_heading[heading]) for domain, heading in DICTIONARY_HEADINGS.items()
    }
    for domain in domains:
        for axis in "ABCE":
            if not dictionaries[domain].axes[axis]:
                raise make_invalid_file_error(
                    META_FILE, f"has no `#{AXIS_NAMES[axis]}:` line in its {domain} dictionary"
                )
    return dictionaries


def _band_contains(label: str, line_count: int) -> bool:
    if bound := re.search(r"([<>])(=?)(\d{1,9})", label):
        limit = int(bound[3])
        return bool(bound[2]) if line_count == limit else (line_count < limit) == (bound[1] == "<")
    span = re.search(r"(\d{1,9})-(\d{1,9})", label)
    return span is not None and int(span[1]) <= line_count <= int(span[2])

"""The root manifest, `aoci.txt`: the locale, and which volumes are in use."""

import re
from typing import NamedTuple

from backstory.index.formats.entry import match_entry_head
from backstory.index.formats.errors import InvalidIndexError
from backstory.index.formats.paths import CODE_FILE, DATABASE_FILE, MANIFEST_FILE, META_FILE
from backstory.index.formats.volume import BOM

MANIFEST_MARKER = "#AOCI-ROOT-MANIFEST: 1"
FORMAT_LINE = "#Format-Version: cognition-volumes/v1"
LOCALES = ("en-US", "zh-CN")
VOLUME_DECLARATIONS = {
    META_FILE: f"#Volume: id=meta kind=meta path={META_FILE} format=meta-v1 depends=-",
    CODE_FILE: f"#Volume: id=code kind=code path={CODE_FILE} format=object-fras-v2 depends=meta",
    DATABASE_FILE: (
        f"#Volume: id=database kind=database path={DATABASE_FILE} format=table-fras-v2 depends=meta"
    ),
}
META_ONLY_PREFIXES = ("#[Tag dictionary:", "#Object-Protocol:", "#FRAS-Discipline:", "#S-Admission:")

_STATE_KEYS = (
    "Root-SHA256 Meta-SHA256 Volume-SHA256 Composite-SHA256 Composite-Identity Scope-Identity Entry-Count "
    "Object-Count Asset-State Alignment-State Missing Stale Generated-At Git-HEAD Receipt MCP-Session DSN "
    "Password Credential Environment"
)
_RESERVED_PREFIXES = ("===", *(f"#{key}:" for key in _STATE_KEYS.split()))


class Manifest(NamedTuple):
    locale: str
    declared: frozenset[str]
    enabled: frozenset[str]


def is_legacy(data: bytes) -> bool:
    return not re.match(rb"(?:\xef\xbb\xbf|\s|<{7}.*\n)*#AOCI-ROOT-MANIFEST", data)


def parse_manifest(text: str) -> Manifest:
    lines = parse_header_lines(MANIFEST_FILE, text, MANIFEST_MARKER, forbidden_prefixes=META_ONLY_PREFIXES)
    if FORMAT_LINE not in lines:
        raise make_invalid_file_error(
            MANIFEST_FILE, f"lacks the line `{FORMAT_LINE}`, the only format that this version reads"
        )
    locales = [line.removeprefix("#Locale:").strip() for line in lines if line.startswith("#Locale:")]
    if len(locales) != 1 or locales[0] not in LOCALES:
        raise make_invalid_file_error(
            MANIFEST_FILE, f"needs exactly one `#Locale:` line, with {' or '.join(LOCALES)}"
        )
    names_by_declaration = {declaration: name for name, declaration in VOLUME_DECLARATIONS.items()}
    states: dict[str, str] = {}
    for line in (" ".join(line.split()) for line in lines if line.startswith("#Volume:")):
        declaration, _, state = line.partition(" state=")
        name = names_by_declaration.get(declaration)
        if name is None or name in states or state not in ("", "enabled", "disabled"):
            raise make_invalid_file_error(MANIFEST_FILE, f"has an unknown or repeated volume line: `{line}`")
        states[name] = state
    enabled = frozenset(name for name, state in states.items() if state != "disabled")
    if META_FILE not in enabled:
        raise make_invalid_file_error(MANIFEST_FILE, "does not enable the meta volume")
    return Manifest(locales[0], frozenset(states), enabled)


def declare_volume(text: str, name: str) -> str:
    """Return the manifest `text` with a declaration of volume `name` appended."""
    newline = "\r\n" if "\r\n" in text else "\n"
    return (
        f"{text}{'' if text.endswith(newline) else newline}{VOLUME_DECLARATIONS[name]} state=enabled{newline}"
    )


def parse_header_lines(name: str, text: str, marker: str, forbidden_prefixes: tuple[str, ...]) -> list[str]:
    """Split the manifest or meta volume into lines, rejecting reserved and forbidden ones."""
    lines = [line.rstrip() for line in text.lstrip(BOM).split("\n")]
    if lines[0] != marker or marker in lines[1:]:
        raise make_invalid_file_error(name, f"must have `{marker}` as its first line, and only there")
    for line_number, line in enumerate(lines, 1):
        if line.startswith("<<<<<<<"):
            raise make_invalid_file_error(name, f"has a merge conflict on line {line_number}")
        if is_reserved(line) or line.startswith(forbidden_prefixes):
            raise make_invalid_file_error(
                name, f"may not hold line {line_number}, which starts `{line.partition(':')[0][:40]}`"
            )
    return lines


def is_reserved(line: str) -> bool:
    return line.startswith(_RESERVED_PREFIXES) or (line[:1] != "#" and match_entry_head(line) is not None)


def make_invalid_file_error(name: str, problem: str) -> InvalidIndexError:
    return InvalidIndexError(f"{name} {problem}.", "Edit it, or restore it from Git.")

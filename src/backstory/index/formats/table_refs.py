"""A table's identity: `database://source/namespace/table`."""

import re
from urllib.parse import quote, unquote

from backstory.core.errors import BackstoryError

SCHEME = "database://"
# These have syntactic meaning in an entry name, a section header or an R list.
_RESERVED_CHARACTERS = frozenset("%/[],|=#")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_$.-]+")


def build_table_ref(source: str, namespace: str, table: str) -> str:
    return f"{SCHEME}{source}/{_encode_name(namespace)}/{_encode_name(table)}"


def parse_table_ref(ref: str) -> tuple[str, str, str]:
    """Return the decoded source, namespace and table name."""
    segments = ref.removeprefix(SCHEME).split("/")
    if not ref.startswith(SCHEME) or len(segments) != 3 or not all(segments):
        raise BackstoryError(f"{ref!r} does not name a table.", f"Write {SCHEME}SOURCE/NAMESPACE/TABLE.")
    return segments[0], unquote(segments[1]), unquote(segments[2])


def to_canonical_ref(ref: str) -> str:
    """Return the percent-encoded form, which hashes and bindings use."""
    return build_table_ref(*parse_table_ref(ref))


def to_readable_ref(ref: str) -> str:
    """Return the display form, in which only reserved and unprintable characters are encoded."""
    source, namespace, table = parse_table_ref(ref)
    return f"{SCHEME}{source}/{_escape_reserved(namespace)}/{_escape_reserved(table)}"


def _encode_name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else quote(name, safe="$&+=:@", errors="replace")


def _escape_reserved(name: str) -> str:
    if _PLAIN_NAME.fullmatch(name):
        return name
    text = "".join(
        quote(char, safe="", errors="replace")
        if char in _RESERVED_CHARACTERS or not char.isprintable()
        else char
        for char in name
    )
    return re.sub(r"^ | $", "%20", text)

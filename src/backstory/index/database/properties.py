"""Hashes of the table properties that the evidence hash omits, such as enum values and policies.

The accepted hashes have their own tracked file, because AOCI-CODE rejects unknown keys in its baseline.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory.core.files import read_text, safe_join, write_atomic
from backstory.index.database.model import PropertyKind, SchemaDetail, SchemaSnapshot, hash_json
from backstory.index.formats.table_refs import SCHEME

PROPERTIES_FILE = ".aoci/database-properties.txt"
_HEADER = "# backstory database-properties/v1: table, evidence hash, properties hash[, initial hash]\n"
_GIT_SETTINGS = {
    ".aoci/.gitignore": ("!.gitattributes", "!database-properties.txt"),
    ".aoci/.gitattributes": ("database-properties.txt merge=union",),
}
_AMBIGUOUS_SHA256 = "0" * 64


class AcceptedProperties(NamedTuple):
    """Properties hashes by table ref. A table that another program accepted has none."""

    current: dict[str, str]
    # The first that was accepted with the table's evidence hash. It applies to entries that recorded none.
    initial: dict[str, str]


def hash_properties(table_refs: list[str], details: list[SchemaDetail]) -> dict[str, str]:
    """Return a hash for each of `table_refs`, including those with no property."""
    properties = defaultdict(list)
    for detail in details:
        if detail.kind in PropertyKind:
            properties[detail.tables[0]].append((detail.kind, detail.name, detail.text))
    return {ref: hash_json(sorted(properties[ref])) for ref in table_refs}


def load_accepted_properties(root: Path, accepted: SchemaSnapshot | None) -> AcceptedProperties:
    """Return the hashes that were accepted together with each table's evidence hash.

    A table with two, after a merge, matches neither.
    """
    evidence_hashes = accepted.get_table_hashes() if accepted else {}
    properties = AcceptedProperties({}, {})
    for ref, evidence_sha, *shas in _read_rows(root):
        if evidence_hashes.get(ref) == evidence_sha:
            for hashes, sha in ((properties.current, shas[0]), (properties.initial, shas[-1])):
                if hashes.setdefault(ref, sha) != sha:
                    hashes[ref] = _AMBIGUOUS_SHA256
    return properties


def accept_properties(root: Path, snapshot: SchemaSnapshot, hashes: dict[str, str]) -> None:
    """Replace the rows of the snapshot's source with `hashes`."""
    rows = [row for row in _read_rows(root) if not row[0].startswith(f"{SCHEME}{snapshot.source_id}/")]
    initial_hashes = hashes | load_accepted_properties(root, snapshot).initial
    rows += [
        [ref, sha, *dict.fromkeys((hashes[ref], initial_hashes[ref]))]
        for ref, sha in snapshot.get_table_hashes().items()
        if ref in hashes
    ]
    for name, required_lines in _GIT_SETTINGS.items():
        lines = _read_lines(root, name)
        if missing_lines := [line for line in required_lines if line not in lines]:
            write_atomic(
                safe_join(root, name), "".join(f"{line}\n" for line in lines + missing_lines).encode()
            )
    # Blank lines let Git merge changes to adjacent tables.
    text = _HEADER + "".join(f"\n{' '.join(row)}\n" for row in sorted(rows))
    write_atomic(safe_join(root, PROPERTIES_FILE), text.encode())


def _read_rows(root: Path) -> list[list[str]]:
    rows = (line.split() for line in _read_lines(root, PROPERTIES_FILE) if line.startswith(SCHEME))
    return [row for row in rows if len(row) in (3, 4)]


def _read_lines(root: Path, name: str) -> list[str]:
    with suppress(FileNotFoundError):
        return read_text(safe_join(root, name)).splitlines()
    return []

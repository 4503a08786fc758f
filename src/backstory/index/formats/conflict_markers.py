"""Git conflict markers, and the three-way merge of mappings."""

import re
from collections.abc import Mapping
from io import BytesIO


def has_conflict_markers(data: bytes) -> bool:
    offset = data.find(b"<")  # much faster than searching for the whole marker, and rare in a baseline
    return offset >= 0 and data.find(b"<<<<<<<", offset) >= 0 and re.search(rb"(?m)^<{7}", data) is not None


def split_conflict_sides(data: bytes) -> list[bytes]:
    """Return base, ours and theirs. The base is empty unless the markers are in diff3 style."""
    sides: dict[bytes, list[bytes]] = {b"|": [], b"<": [], b"=": []}
    side, has_base = b">", False
    for line in BytesIO(data):
        if re.match(rb"<{7}" if side == b">" else rb"\|{7}|>{7}|={7,}\s*$", line):
            side = line[:1]
            has_base |= side == b"|"
        else:
            for lines in sides.values() if side == b">" else [sides[side]]:
                lines.append(line)
    base, ours, theirs = (b"".join(lines) for lines in sides.values())
    return [base if has_base else b"", ours, theirs]


def get_their_changes[T](
    base: Mapping[str, T], ours: Mapping[str, T], theirs: Mapping[str, T]
) -> dict[str, T | None]:
    """Return the changes made only in `theirs`. A modification wins over a deletion."""
    return {
        key: theirs.get(key)
        for key in base.keys() | theirs.keys()
        if theirs.get(key) not in (base.get(key), ours.get(key)) and ours.get(key) in (base.get(key), None)
    }

"""Where a new directory goes in the code volume and the baseline.

Git reports a conflict when two branches insert at the same line. Both files therefore end with a run of
anchor lines that never change, and a new directory is inserted after the anchor that its name selects.
"""

ANCHOR_COUNT = 31  # prime, so names such as `v1` and `v2` select different anchors

# Separators: a `===` line without a path ends a section and starts none.
VOLUME_ANCHORS = (
    "=== Merge anchors: new directories are inserted below, so that branches do not conflict ===",
    *(f"=== {number} ===" for number in range(1, ANCHOR_COUNT)),
)


def get_anchor_index(directory: str) -> int:
    return int.from_bytes(directory.encode(errors="replace")) % ANCHOR_COUNT

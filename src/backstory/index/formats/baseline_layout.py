"""The order of the baseline's records and the blank lines between them, chosen so that branches merge.

A layout is a list of rows: a record's path, or None for a blank line. Blank lines separate directories, and
those before the records of the index files are the merge anchors. No edit adds or removes one.
"""

import json
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby

from backstory.index.formats.entry import split_key
from backstory.index.formats.json_codec import encode_json
from backstory.index.formats.merge_anchors import ANCHOR_COUNT, get_anchor_index
from backstory.index.formats.paths import INDEX_FILES

type Row = str | None


def build_rows(paths: Iterable[str]) -> list[Row]:
    """Group `paths` by directory. The index files come last, because the last record has no comma."""
    paths = sorted(paths, key=split_key)
    rows: list[Row] = []
    for _, directory_paths in groupby((path for path in paths if path not in INDEX_FILES), _get_group):
        rows += [*directory_paths, None]
    return [*rows, *[None] * ANCHOR_COUNT, *(path for path in paths if path in INDEX_FILES)]


def parse_rows(paths: Iterable[str], files_json: bytes) -> list[Row]:
    """Return `paths`, the keys of the `files` object, with the blank lines that `files_json` has."""
    matches = re.finditer(rb'\n(\n++)(?:    ("(?:[^"\\]|\\.)*+"): \{)?', files_json.replace(b"\r", b""))
    blank_counts = {json.loads(match[2]): len(match[1]) for match in matches if match[2]}
    return [row for path in paths for row in (*[None] * blank_counts.get(path, 0), path)]


def insert_rows(rows: list[Row], new_paths: Iterable[str]) -> list[Row]:
    """Insert each path after a record of its own directory, where no other directory's paths go."""
    indexes_by_group = defaultdict(list)
    for index, row in enumerate(rows):
        indexes_by_group[None if row is None else _get_group(row)].append(index)
    anchor_indexes = indexes_by_group[None][-ANCHOR_COUNT - 1 : -1]
    insertions = defaultdict(list)
    for path in sorted(new_paths):
        group = _get_group(path)
        if indexes := indexes_by_group.get(group):
            position = bisect(indexes, path, key=lambda index: rows[index] or "")
            insertions[indexes[max(0, position - 1)]].append(path)
        elif len(anchor_indexes) == ANCHOR_COUNT:
            insertions[anchor_indexes[get_anchor_index(group)]].append(path)
        else:
            insertions[bisect(rows, path, key=lambda row: row or "") - 1].append(path)
    new_rows: list[Row] = [*insertions[-1]]
    for index, row in enumerate(rows):
        new_rows += [row, *insertions.get(index, ())]
    return new_rows


def encode_baseline(fields: Mapping[str, object], records: Mapping[str, object], rows: list[Row]) -> bytes:
    """Encode `fields` with `records` in the order of `rows`. A row whose record is None is omitted."""
    rows = [row for row in rows if row is None or records[row] is not None]
    data = encode_json({**fields, "files": {row: records[row] for row in rows if row is not None}})
    start = data.index(b'\n  "files": {')
    pieces, blank_count = [data[:start]], 0
    for row in rows:
        if row is None:
            blank_count += 1
        elif blank_count:
            end = data.index(b"\n    %b: " % encode_json(row, indent=0), start)
            pieces += data[start:end], b"\n" * blank_count
            start, blank_count = end, 0
    return b"".join([*pieces, data[start:]])


def _get_group(path: str) -> str:
    return "/" if path in INDEX_FILES else split_key(path)[0]

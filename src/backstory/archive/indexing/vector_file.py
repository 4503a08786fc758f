"""The vector file: a header, then fixed-size rows that are only appended or filtered."""

import os
import struct
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.generations import get_vectors_path
from backstory.archive.model.chunks import compute_stable_id
from backstory.core.files import PRIVATE_FILE_MODE, TEMPORARY_SUFFIX, write_atomic

HEADER_BYTES = 4096
NO_PASSAGE = -1
_FORMAT = 2  # Increment on any change to the row layout or to passage boundaries


class VectorHeader(Struct):
    model: str
    endpoint: str
    dimensions: int
    passage_prefix: str = ""
    format: int = _FORMAT


class VectorRow(NamedTuple):
    """The metadata that precedes each vector."""

    chunk: int
    version: int  # of the chunk
    row_count: int  # Row count of the chunk; fewer are present after an interrupted run
    part: int  # `NO_PASSAGE` in the only row of a chunk that has no text to embed
    session: int
    time: int
    type_code: int
    text_hash: int  # A text is embedded only once


ROW_STRUCT = struct.Struct("<" + "q" * len(VectorRow._fields))


def get_chunk_versions(catalog: Catalog) -> dict[int, int]:
    """Return the version of every chunk that is not ignored."""
    return {
        compute_stable_id(row.path): compute_stable_id(row.stat_signature)
        for row in catalog.get_chunk_rows()
        if not row.ignored
    }


def read_vector_header(root: Path) -> VectorHeader | None:
    """Return the header of a file in any format, or None if there is no valid one."""
    try:
        with get_vectors_path(root).open("rb") as file:
            return msgspec.json.decode(file.read(HEADER_BYTES), type=VectorHeader)
    except FileNotFoundError, ValueError:
        return None


class VectorFile:
    """Callers must hold the writer lock to modify the file."""

    def __init__(self, path: Path, header: VectorHeader) -> None:
        self.path, self.header = path, header
        self.row_bytes = ROW_STRUCT.size + 4 * header.dimensions

    @classmethod
    def open(cls, root: Path) -> VectorFile | None:
        header = read_vector_header(root)
        return cls(get_vectors_path(root), header) if header and header.format == _FORMAT else None

    @classmethod
    def create(cls, root: Path, header: VectorHeader) -> VectorFile:
        write_atomic(
            get_vectors_path(root), msgspec.json.encode(header).ljust(HEADER_BYTES), mode=PRIVATE_FILE_MODE
        )
        return cls(get_vectors_path(root), header)

    def count_rows(self) -> int:
        return (self.path.stat().st_size - HEADER_BYTES) // self.row_bytes

    def iter_rows(self) -> Iterator[tuple[VectorRow, bytes]]:
        with self.path.open("rb") as file:
            file.seek(HEADER_BYTES)
            while len(data := file.read(self.row_bytes)) == self.row_bytes:
                yield VectorRow._make(ROW_STRUCT.unpack_from(data)), data[ROW_STRUCT.size :]

    def append_rows(self, rows: list[tuple[VectorRow, bytes]]) -> None:
        with self.path.open("r+b") as file:
            # Overwrites a partial row left by a killed process.
            file.seek(HEADER_BYTES + self.count_rows() * self.row_bytes)
            file.writelines(ROW_STRUCT.pack(*row) + vector for row, vector in rows)

    def find_complete_chunks(self, versions: Mapping[int, int]) -> set[int]:
        """Return the chunks whose rows are all present and current."""
        row_counts = Counter(row[:3] for row, _ in self.iter_rows() if versions.get(row.chunk) == row.version)
        return {chunk for (chunk, _, rows), present in row_counts.items() if present >= rows}

    def prune_rows(self, versions: Mapping[int, int]) -> None:
        """Drop every row but those of complete, current chunks."""
        complete = self.find_complete_chunks(versions)

        def is_kept(row: VectorRow) -> bool:
            return row.chunk in complete and row.version == versions[row.chunk]

        if all(is_kept(row) for row, _ in self.iter_rows()):
            return
        temporary = self.path.with_suffix(TEMPORARY_SUFFIX)
        write_atomic(temporary, msgspec.json.encode(self.header).ljust(HEADER_BYTES), mode=PRIVATE_FILE_MODE)
        with temporary.open("ab") as file:
            file.writelines(
                ROW_STRUCT.pack(*row) + vector for row, vector in self.iter_rows() if is_kept(row)
            )
        os.replace(temporary, self.path)

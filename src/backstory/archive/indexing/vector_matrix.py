"""The vector file as arrays."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from backstory.archive.indexing.vector_file import HEADER_BYTES, VectorFile, VectorRow


class VectorMatrix:
    def __init__(self, file: VectorFile) -> None:
        self.header = file.header
        row_type = np.dtype(
            [("metadata", "<i8", len(VectorRow._fields)), ("vector", "<f4", file.header.dimensions)]
        )
        # Not memory-mapped: Windows could then not replace the file, as `forget` does.
        rows = np.fromfile(file.path, row_type, file.count_rows(), offset=HEADER_BYTES)
        self.vectors = np.asarray(rows["vector"])
        # Copied, since a column that is spread over the whole file is slow to scan.
        self.columns = dict(zip(VectorRow._fields, np.array(rows["metadata"].T, order="C"), strict=True))
        self._chunk_versions = self.columns["chunk"] ^ self.columns["version"]

    def select_current_rows(self, versions: Mapping[int, int]) -> NDArray[np.bool_]:
        """Return a mask of the rows whose chunk has the version that `versions` gives."""
        current = np.array([chunk ^ version for chunk, version in versions.items()], np.int64)
        return np.isin(self._chunk_versions, current)

    def find_complete_chunks(self, versions: Mapping[int, int]) -> set[int]:
        """Return the chunks whose rows are all present and current."""
        mask = self.select_current_rows(versions)
        chunks, first_rows, counts = np.unique(
            self.columns["chunk"][mask], return_index=True, return_counts=True
        )
        return set(chunks[counts >= self.columns["row_count"][mask][first_rows]].tolist())


def load_matrix(root: Path) -> VectorMatrix | None:
    """Return None if there is no vector file in the current format."""
    file = VectorFile.open(root)
    stat = file and file.path.stat()
    return _load_cached(root, (stat.st_ino, stat.st_size, stat.st_mtime_ns)) if stat else None


@lru_cache(maxsize=1)
def _load_cached(root: Path, _stat_signature: object) -> VectorMatrix | None:
    file = VectorFile.open(root)
    return VectorMatrix(file) if file else None

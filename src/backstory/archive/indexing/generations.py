"""Generations of derived data. A rebuild fills a new generation, then switches a pointer file to it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from backstory.archive.indexing.catalog import Catalog
from backstory.archive.indexing.errors import CorruptIndexError
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, write_atomic
from backstory.core.secret_rules.version import RULES_VERSION

_CATALOG_VERSION = 6  # increment on any change to the catalog's schema or records
_INDEX_VERSION = 4  # increment on any change to the search schema, to passages or to tokenizing
# A generation of any other version is never opened, so text that older redaction rules missed is not served.
_GENERATION_PREFIX = f"v{_CATALOG_VERSION}.{_INDEX_VERSION}.{RULES_VERSION}-"


def get_derived_directory(root: Path) -> Path:
    return root / "steer_db" / "backstory"


def get_vectors_path(root: Path) -> Path:
    """The file is outside the generations: a rebuild takes seconds, and embedding may take hours."""
    return get_derived_directory(root) / "vectors"


def get_writer_lock_path(root: Path) -> Path:
    """The lock is outside `steer_db/`, which may be deleted at any time."""
    return root / "locks" / "backstory.lock"


def get_current_generation(root: Path) -> Path | None:
    try:
        name = (get_derived_directory(root) / "current").read_text(encoding="ascii", errors="replace")
    except FileNotFoundError:
        return None
    is_current = name.startswith(_GENERATION_PREFIX) and name.removeprefix(_GENERATION_PREFIX).isalnum()
    return get_derived_directory(root) / name if is_current else None


def create_generation(root: Path) -> Path:
    from backstory.archive.indexing.tantivy_engine import SearchIndex, restrict_file_modes

    generation = get_derived_directory(root) / f"{_GENERATION_PREFIX}{os.urandom(4).hex()}"
    SearchIndex(make_private_directory(generation / "index"), create=True)
    Catalog(generation / "catalog.db", create=True).close()
    restrict_file_modes(generation)
    restrict_file_modes(generation / "index")
    return generation


def is_usable(generation: Path) -> bool:
    """Whether the catalog and the search index open. Deeper corruption triggers a rebuild when it is read."""
    from backstory.archive.indexing.tantivy_engine import SearchIndex

    try:
        SearchIndex(generation / "index").get_snapshot()
        with closing(Catalog(generation / "catalog.db")) as catalog:
            catalog.get_metadata()
    except CorruptIndexError, FileNotFoundError, sqlite3.DatabaseError:
        return False
    return True


def publish_generation(generation: Path) -> None:
    """Make `generation` the current one and delete the others."""
    import shutil

    write_atomic(
        generation.with_name("current"), generation.name.encode(), mode=PRIVATE_FILE_MODE, durable=False
    )
    for other in generation.parent.glob("v[0-9]*-*"):
        if other != generation:
            shutil.rmtree(other, ignore_errors=True)  # Windows keeps files that a reader has open


def get_unfinished_marker_path(generation: Path) -> Path:
    """The marker exists while chunk files may be ahead of the indexes, and so after a writer was killed."""
    return generation / "writing"

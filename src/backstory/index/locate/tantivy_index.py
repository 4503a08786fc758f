"""The map on disk: one tantivy index per worktree, with one document per file.

Each document stores the signature of its file. There is no separate manifest, so the last commit of a
killed process shows exactly which files remain to be read.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import cast

from tantivy import Filter, Index, Query, Schema, SchemaBuilder, Searcher, TextAnalyzerBuilder, Tokenizer

from backstory.core.config import get_store_root
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout
from backstory.core.tokenizer import get_analyzer

_MAP_DIRECTORY = "map-2"  # increment when documents change, so each version has its own directory
_MAX_IDENTIFIER_BYTES = 100


class CorruptMapError(BackstoryError):
    pass


def get_map_directory(root: Path) -> Path:
    checkout = find_checkout(root)
    # Tantivy accepts only UTF-8 paths; undecodable bytes become surrogates, which are not printable.
    if checkout and checkout.root == root.resolve() and str(checkout.git_dir).isprintable():
        return checkout.git_dir / "backstory" / _MAP_DIRECTORY
    from hashlib import sha256

    return (
        get_store_root()
        / "steer_db/backstory/maps"
        / sha256(os.fsencode(root.resolve())).hexdigest()[:16]
        / _MAP_DIRECTORY
    )


@cache
def get_map_schema() -> Schema:
    """No field keeps positions, so a file's text cannot be put back together."""
    builder = SchemaBuilder()
    builder.add_integer_field("stamp", indexed=True, fast=True)
    builder.add_integer_field("symbol_count", fast=True)
    builder.add_float_field("prior", fast=True)
    builder.add_text_field("path", stored=True, tokenizer_name="raw", index_option="basic")
    builder.add_text_field("outline", stored=True, tokenizer_name="nothing", index_option="basic")
    for name in ("role", "module", "path_endings"):
        builder.add_text_field(name, tokenizer_name="raw", index_option="basic")
    for name in ("defines", "identifiers"):
        builder.add_text_field(name, tokenizer_name="names", index_option="basic")
    for name in ("entry", "symbols"):
        builder.add_text_field(name, tokenizer_name="words", index_option="basic")
    for name in ("path_words", "text"):
        builder.add_text_field(name, tokenizer_name="words", index_option="freq")
    return builder.build()


def open_map(directory: Path | None) -> Index:
    """Open or create the map in `directory`; in memory if it is None."""
    index = Index(get_map_schema(), str(directory) if directory else None)
    for name, tokenizer, max_bytes in (
        ("names", Tokenizer.whitespace(), _MAX_IDENTIFIER_BYTES),
        ("nothing", Tokenizer.raw(), 0),
    ):
        index.register_tokenizer(
            name, TextAnalyzerBuilder(tokenizer).filter(Filter.remove_long(max_bytes)).build()
        )
    index.register_tokenizer("words", get_analyzer())
    return index


def is_map_built(directory: Path) -> bool:
    return os.path.isfile(directory / "meta.json")


def read_fast_field(searcher: Searcher, field: str) -> list[int]:
    """Return the integer `field` of every document."""
    hits = searcher.search(Query.all_query(), searcher.num_docs or 1, count=False).hits
    return cast(list[int], searcher.fast_field_values(field, [address for _, address in hits]))


@contextmanager
def translate_corruption_errors(directory: Path) -> Iterator[None]:
    """Tantivy reports a corrupt file as `ValueError`, or as a Rust panic whose class cannot be imported."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, ValueError) and type(error).__name__ != "PanicException":
            raise
        cause = f"The map in {directory} cannot be used: {error}."
        raise CorruptMapError(
            cause, "Check the free disk space, and run `backstory map refresh --full`."
        ) from error

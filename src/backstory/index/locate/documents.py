"""Convert files to search documents. A document keeps redacted words and symbol names, and no text."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from backstory.core.redaction import redact, redact_all
from backstory.core.text import strip_control_characters
from backstory.core.tokenizer import expand_for_search
from backstory.index.formats.entry import parse_entry
from backstory.index.locate.identifiers import extract_identifiers, get_module_name, get_path_suffixes
from backstory.index.locate.results import Symbol
from backstory.index.locate.symbols import find_all_symbols
from backstory.index.worktree.file_roles import FileRole, classify_file

_MAX_DATA_CHARS = 64_000  # the start identifies a data file; the rest only enlarges the cache


class PendingFile(NamedTuple):
    path: str
    signature: int
    entry: str


class FileBatch(NamedTuple):
    root: str
    byte_limit: int
    files: list[PendingFile]


class FileDocument(msgspec.Struct):
    """The fields of the tantivy schema."""

    stamp: int
    path: str
    role: FileRole
    prior: float
    symbol_count: int
    outline: str
    path_words: str
    path_endings: list[str]
    module: str
    entry: str
    symbols: str
    defines: str
    identifiers: str
    text: str


def build_documents(batch: FileBatch) -> Iterator[list[str]]:
    """Yield the batch's documents as one list of JSON strings. Runs in a worker process."""
    sources = {file.path: _read_source(batch, file.path) for file in batch.files}
    texts = {path: _decode_source(source) for path, source in sources.items()}
    roles = {path: classify_file(path, text) for path, text in texts.items()}
    symbols = find_all_symbols(
        {path: sources[path] for path in sources if roles[path] is not FileRole.DERIVED}
    )
    documents = (
        _build_document(file, texts[file.path], roles[file.path], symbols.get(file.path, []))
        for file in batch.files
    )
    yield [msgspec.json.encode(document).decode() for document in documents]


def _read_source(batch: FileBatch, path: str) -> bytes:
    """A file that cannot be read is still found by its path."""
    try:
        with open(f"{batch.root}/{path}", "rb", opener=_open_regular_file) as file:
            source = file.read(batch.byte_limit) or b""
    except OSError:
        return b""
    # The redactor would miss a partial secret, so truncate at a line boundary.
    return source if len(source) < batch.byte_limit else source[: source.rfind(b"\n") + 1]


def _open_regular_file(name: str, flags: int) -> int:
    """The file may have been swapped for a link or a pipe since it was listed. Windows has neither flag."""
    return os.open(name, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))


def _decode_source(source: bytes) -> str:
    return "\0" if b"\0" in source[:8000] else source.decode("utf-8-sig", errors="replace")


def _build_document(file: PendingFile, text: str, role: FileRole, symbols: list[Symbol]) -> FileDocument:
    path, text = file.path, redact(text)
    if role in (FileRole.OTHER, FileRole.DERIVED):
        text = text[:_MAX_DATA_CHARS]
    symbols = _exclude_secret_symbols(symbols)
    names = [symbol.name for symbol in symbols]
    return FileDocument(
        stamp=file.signature,
        path=path,
        role=role,
        prior=(1 + len(text) / 1000) ** 0.1,  # BM25 favours short files, but more tasks land in long ones
        symbol_count=len(symbols),
        outline=msgspec.json.encode([(symbol.name, symbol.kind, symbol.line) for symbol in symbols]).decode(),
        path_words=expand_for_search(path),
        path_endings=get_path_suffixes(path),
        module=get_module_name(path),
        entry=expand_for_search(_get_entry_text(file.entry)),
        symbols=expand_for_search(" ".join(names)),
        defines=" ".join(extract_identifiers(" ".join(name.rpartition(":")[2] for name in names))),
        identifiers=" ".join(extract_identifiers(text)),
        text=expand_for_search(text),
    )


def _get_entry_text(line: str) -> str:
    """An entry without its relations, which describe other files."""
    entry = parse_entry(line) if line else None
    return redact(
        strip_control_characters(f"{entry.function}\n{entry.access}\n{entry.constraint}" if entry else line)
    )


def _exclude_secret_symbols(symbols: list[Symbol]) -> list[Symbol]:
    """Symbols are parsed from the unredacted source, so that their line numbers are correct."""
    redacted = redact_all([symbol.name for symbol in symbols])
    return [symbol for symbol, name in zip(symbols, redacted, strict=True) if name == symbol.name]

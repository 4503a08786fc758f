"""The brief's section on the files that are relevant to the task, with their index entries."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from backstory.app.brief.budget import BriefSection
from backstory.core.budget import count_tokens
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout
from backstory.core.model_text import quote_identifier, quote_text
from backstory.core.redaction import redact
from backstory.index.formats.paths import has_index

_MAX_WORKING_FILES, _MAX_LOCATED_FILES = 6, 5
_MIN_RELATIVE_SCORE = 0.5  # a file below this fraction of the best score matches only common terms
_MAX_SMALL_GIT_INDEX_BYTES = 50_000  # about 500 files, which are scanned in well under a second


def build_file_sections(
    root: Path, topic: str, working_paths: Sequence[str], *, refresh: bool
) -> list[BriefSection]:
    """List `working_paths`, then the files that match `topic`. `refresh` updates the locate cache first."""
    lines = _iter_file_lines(root, topic, list(dict.fromkeys(working_paths))[:_MAX_WORKING_FILES], refresh)
    return [BriefSection("Files that matter:", lines, 0.2, "files (backstory locate WORDS)")]


def _format_entry_line(path: str, entry: str, is_stale: bool) -> str:
    label = "STALE index entry" if is_stale else "index entry"
    return f"{path}, {label}: {quote_text(entry, count_tokens(entry))}"


def _iter_file_lines(root: Path, topic: str, working_paths: list[str], refresh: bool) -> Iterator[str]:
    with suppress(BackstoryError, OSError):  # `doctor` reports a corrupt index; the brief is still built
        if working_paths and has_index(root):
            from backstory.index.lookup.entries import look_up_entries
            from backstory.index.storage.loader import load_index

            for resolved_entry in look_up_entries(load_index(root), working_paths).values():
                working_paths = [
                    *working_paths,
                    resolved_entry.key,
                ]  # the key differs from the path if the file was renamed
                yield _format_entry_line(
                    quote_identifier(resolved_entry.key), resolved_entry.line, resolved_entry.stale
                )
    with suppress(BackstoryError, OSError):
        yield from _iter_located_lines(root, topic, working_paths, refresh) if topic else ()


def _iter_located_lines(root: Path, topic: str, working_paths: list[str], refresh: bool) -> Iterator[str]:
    from backstory.index.locate.service import locate_files

    hits = locate_files(
        root, topic, limit=_MAX_LOCATED_FILES, refresh=refresh or _is_small_and_uncached(root)
    )
    for hit in hits:
        if hit.path not in working_paths and hit.score >= hits[0].score * _MIN_RELATIVE_SCORE:
            symbols = ", ".join(f"{symbol.name}:{symbol.line}" for symbol in hit.symbols[:3])
            label = redact(quote_identifier(hit.path) + (f" ({symbols})" if symbols else ""))
            yield _format_entry_line(label, hit.entry, hit.stale) if hit.entry else label


def _is_small_and_uncached(root: Path) -> bool:
    from backstory.index.locate.tantivy_index import get_map_directory, is_map_built

    checkout = find_checkout(root)
    if checkout is None or is_map_built(get_map_directory(root)):
        return False
    return (checkout.git_dir / "index").stat().st_size < _MAX_SMALL_GIT_INDEX_BYTES

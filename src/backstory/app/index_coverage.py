"""The state of a repository's indexes, as the page shows it."""

from collections import Counter
from pathlib import Path
from posixpath import dirname
from typing import Literal

from msgspec import Struct

from backstory.core.git import find_checkout, read_git_paths
from backstory.index.formats.paths import MANIFEST_FILE, find_covering_index, has_index
from backstory.index.retrieval.full_overview import get_overview_body
from backstory.index.retrieval.status import FileState, IndexStatus, get_file_states, get_index_status
from backstory.index.storage.loader import load_index
from backstory.index.verification.verify import VerificationResult

MissingEntryReason = Literal["no_index", "out_of_scope", "not_written"]


class Coverage(Struct):
    files: list[FileState]
    counts: Counter[str]  # by state; at the top level, tables are included
    table_count: int


class ChunkTokenUsage(Struct):
    first_entry: int  # 1-based; 0 if the chunk has no entries
    last_entry: int
    first_key: str
    token_count: int
    text: str


def list_index_directories(root: Path) -> list[str]:
    """Return the relative path of each directory that has an index. The root is an empty string."""
    pathspec = f":(glob)**/{MANIFEST_FILE}"
    arguments = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", pathspec)
    manifests = read_git_paths(root, *arguments) if find_checkout(root) else []
    candidates = sorted({"", *map(dirname, manifests)})
    return [name for name in candidates if (root / name).resolve() == root / name and has_index(root / name)]


def get_coverage(index_root: Path, verification: VerificationResult, directory: str = "") -> Coverage:
    files = [file for file in get_file_states(index_root) if file.path.startswith(directory)]
    table_states: dict[str, str] = {}
    if not directory:
        table_states = dict.fromkeys(load_index(index_root).database.lines, "current")
        for state in ("missing", "stale", "unbaselined", "orphan"):
            table_states |= dict.fromkeys(getattr(verification.governance.database_drift, state), state)
    counts = Counter([*(file.state for file in files), *table_states.values()])
    return Coverage(files, counts, len(table_states))


def get_token_report(index_root: Path) -> tuple[IndexStatus, list[ChunkTokenUsage]]:
    body = get_overview_body(load_index(index_root), "all")
    keys = [body.keys[line_number] for line_number in sorted(body.keys)]
    chunks = []
    for chunk in body.chunks:
        first = chunk.first if 0 < chunk.first <= chunk.last else 0
        text = "\n".join(body.lines[chunk.start : chunk.end])
        chunks.append(
            ChunkTokenUsage(first, chunk.last, keys[first - 1] if first else "", chunk.tokens, text)
        )
    return get_index_status(index_root), chunks


def explain_missing_entry(root: Path, path: str) -> MissingEntryReason:
    index_root, key = find_covering_index(root, path)
    if not has_index(index_root):
        return "no_index"
    is_in_scope = any(file.path == key and file.state != "skipped" for file in get_file_states(index_root))
    return "not_written" if is_in_scope else "out_of_scope"

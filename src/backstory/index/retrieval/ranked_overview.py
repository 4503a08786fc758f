"""The part of the index that matters for a task, within a budget, with an outline of the rest."""

import heapq
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from backstory.core.budget import count_tokens, truncate_to_tokens
from backstory.core.errors import BackstoryError
from backstory.core.model_text import collapse_whitespace, escape_untrusted
from backstory.core.redaction import redact
from backstory.index.formats.entry import get_domain, parse_importance, rename_entry, split_key
from backstory.index.formats.paths import MANIFEST_FILE, has_index
from backstory.index.locate.results import RelevantFile
from backstory.index.lookup.entries import ResolvedEntry, look_up_entries, resolve_entries
from backstory.index.retrieval.full_overview import OverviewChunk, get_overview_body, render_chunk
from backstory.index.retrieval.search import search_entries
from backstory.index.storage.loader import RepositoryIndex, load_index

MIN_OVERVIEW_TOKENS = 100

_OUTLINE_BUDGET_RATIO = 0.15
_MAX_OUTLINE_DEPTH = 12
_FOOTER_TOKENS = 45
_TYPICAL_LINE_TOKENS = 20
_MAX_TABLES = 5
_MAX_TESTS = 3


class RankedOverview(Struct):
    """`shown` lists the keys in rank order. Files with no entry are found by path and symbols."""

    text: str
    tokens: int
    shown: list[str]
    left_out: int


def build_ranked_overview(root: Path, task: str, budget: int, scope: str = "all") -> RankedOverview:
    """Without a task, the most important entries."""
    if budget < MIN_OVERVIEW_TOKENS:
        raise BackstoryError(f"budget is {budget} tokens; the minimum is {MIN_OVERVIEW_TOKENS}.")
    index = load_index(root) if has_index(root) or not task.strip() else None
    keys = [key for key in index.lines if scope in ("all", get_domain(key))] if index else []
    max_rows = budget // _TYPICAL_LINE_TOKENS
    if task.strip():
        rows = _rank_rows(root, index, task, scope, max_rows)
    else:
        assert index
        rows = _format_rows(
            resolve_entries(
                index, heapq.nlargest(max_rows, keys, key=lambda key: parse_importance(index.lines[key]))
            )
        )
    header_lines = [truncate_to_tokens("\n".join(_get_project_lines(index)), budget // 5)] if index else []
    outline = _format_outline(keys, int(budget * _OUTLINE_BUDGET_RATIO))
    remaining_bytes = (budget - _FOOTER_TOKENS) * 3 - len("\n".join([*header_lines, outline]).encode())
    shown = {}
    for key, row in rows.items():
        if (size := len(row.encode()) + 1) <= remaining_bytes:
            shown[key], remaining_bytes = row, remaining_bytes - size
        elif shown:
            break
    left_out = len(keys) - sum(bool(index and index.get_line(key)) for key in shown)
    footer = f"{left_out:,} entries not shown: use aoci_search or aoci_get_entries." if left_out else ""
    if len(shown) < len(rows):
        footer = f"{len(rows) - len(shown):,} more rows need a larger budget. {footer}".rstrip()
    parts = [
        *header_lines,
        *(shown.values() or ["Nothing matches."] * (not rows)),
        outline,
        footer,
    ]
    text = "\n".join(part for part in parts if part)
    return RankedOverview(text, count_tokens(text), list(shown), left_out)


def build_full_overview(root: Path, scope: str = "all") -> RankedOverview:
    """Every chunk of the overview at once, for a terminal or a pipe."""
    index = load_index(root)
    body = get_overview_body(index, scope)
    text, _ = render_chunk(index, body, OverviewChunk(1, len(body.keys), 0, 0, len(body.lines)))
    return RankedOverview(text, count_tokens(text), list(body.keys.values()), 0)


def _rank_rows(
    root: Path, index: RepositoryIndex | None, task: str, scope: str, max_rows: int
) -> dict[str, str]:
    from backstory.index.locate.service import locate_relevant_files

    files = locate_relevant_files(root, task, max_rows) if scope in ("all", "code") else []
    entry_rows = _format_rows(look_up_entries(index, [file.path for file in files]).values()) if index else {}
    file_rows, listed_tests = [], set()
    for file in files:
        if file.path not in listed_tests or file.path in entry_rows:
            file_rows.append((file.path, _format_file_row(file, entry_rows.get(file.path))))
            listed_tests.update(file.tests[:_MAX_TESTS])
    if not index or not index.database.sections or scope not in ("all", "database"):
        return dict(file_rows)
    table_hits = search_entries(root, task, scope="database", limit=_MAX_TABLES if files else max_rows).hits
    return dict([*file_rows[:_MAX_TABLES], *_format_rows(table_hits).items(), *file_rows[_MAX_TABLES:]])


def _format_file_row(file: RelevantFile, entry_row: str | None) -> str:
    """Return the file's entry or path, its matching symbols with line numbers, and its tests."""
    directory = split_key(file.path)[0]
    test_names = [
        split_key(test)[1] if split_key(test)[0] == directory else test for test in file.tests[:_MAX_TESTS]
    ]
    details = [",".join(map(str, file.symbols)), f"tests:{','.join(test_names)}" if test_names else ""]
    detail_text = " ".join(filter(None, details))
    if entry_row:
        return f"{entry_row}\n  {_sanitize_line(detail_text)}" if detail_text else entry_row
    return _sanitize_line(f"{file.path} (no entry) {detail_text}")


def _sanitize_line(text: str) -> str:
    return redact(collapse_whitespace(escape_untrusted(text)))


def _format_rows(entries: Iterable[ResolvedEntry]) -> dict[str, str]:
    """Each line with its whole path in place of its name."""
    return {
        entry.key: escape_untrusted(entry._replace(line=rename_entry(entry.line, entry.key)).marked_line)
        for entry in entries
    }


def _get_project_lines(index: RepositoryIndex) -> list[str]:
    lines = [line.strip() for line in index.get_text(MANIFEST_FILE).split("\n")]
    return [
        _sanitize_line(line)
        for line in lines
        if line.startswith(("#Project:", "#Global-Invariants:")) and line[-2:] != " -"
    ]


def _format_outline(keys: list[str], budget: int) -> str:
    """Directories with their entry counts. The fuller a directory, the sooner it is listed."""
    counts: Counter[str] = Counter()
    for directory, count in Counter(
        "/".join(key.split("/", _MAX_OUTLINE_DEPTH)[:-1]) for key in keys
    ).items():
        while directory and not directory.endswith(":/"):
            counts[directory] += count
            directory = directory.rpartition("/")[0]
    # Omit a directory whose entries are all in one subdirectory.
    single_child_parents = {
        parent for path, count in counts.items() if counts.get(parent := path.rpartition("/")[0]) == count
    }
    label, items = "Outline (entries): ", []
    remaining_bytes = budget * 3 - len(label)
    for directory, count in counts.most_common():
        if directory not in single_child_parents:
            item = escape_untrusted(f"{directory}/ {count}")
            if (remaining_bytes := remaining_bytes - len(item.encode()) - 2) < 0:
                break
            items.append(item)
    return label + ", ".join(sorted(items)) if items else ""

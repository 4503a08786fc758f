"""Add what the index and the records say about a target. An error in one part becomes a caveat.

Each part is imported only if the repository uses it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from backstory.app.why.results import WhyResult
from backstory.continuity.records.recalled import RecalledRecord
from backstory.continuity.storage.presence import may_have_records
from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.index.formats.entry import is_table_key
from backstory.index.formats.paths import find_covering_index, has_index
from backstory.index.lookup.table_results import TableReport

_CLOSED_STATUSES = ("superseded", "resolved")
_MAX_MENTIONS = 50
_MAX_RECORDS = 500


def add_path_memory(root: Path, result: WhyResult, key: str, limit: int) -> None:
    """`key` is `result.path`, with a trailing slash for a directory."""
    with catch_read_errors(result.caveats, "The index"):
        index_directory, index_key = find_covering_index(root, key)
        if has_index(index_directory):
            _add_entry(result, index_directory, index_key, key.removesuffix(index_key))
    # A former path that another file now uses would match that file's records.
    former_paths = [path for path in result.former_paths if not os.path.lexists(root / path)]
    add_path_records(root, result, [key, *former_paths], limit, mentioned_name=result.path)


def add_path_records(
    root: Path, result: WhyResult, paths: Sequence[str], limit: int, mentioned_name: str = ""
) -> None:
    with catch_read_errors(result.caveats, "The records"):
        records = []
        if paths and may_have_records(root):
            from backstory.continuity.records.queries import find_records_for_paths

            records = find_records_for_paths(root, *paths, include_inactive=True, limit=_MAX_RECORDS)
        mentions = _find_mentions(root, mentioned_name) if mentioned_name else []
        _add_records(result, [*records, *mentions], limit)


def explain_table(root: Path, index_directory: Path, table: TableReport, limit: int) -> WhyResult:
    from backstory.index.formats import table_refs
    from backstory.index.lookup.relations import find_relations
    from backstory.index.storage.loader import load_index

    result = WhyResult(kind="table", path=table_refs.to_readable_ref(table.object_ref), table=table)
    result.entry, result.stale = table.entry or None, table.stale
    result.stale_reason = table.state if table.stale else ""
    result.exists = table.state != "cognition_orphan"
    result.uses, result.used_by = find_relations(load_index(index_directory), table.object_ref)
    with catch_read_errors(result.caveats, "The records"):
        _add_records(
            result,
            _find_mentions(root, table_refs.parse_table_ref(table.object_ref)[2], is_table_name=True),
            limit,
        )
    return result


def _add_entry(result: WhyResult, index_directory: Path, key: str, prefix: str) -> None:
    """`prefix` is the index directory's path relative to the repository root."""
    from backstory.index.lookup.entries import look_up_entries
    from backstory.index.lookup.relations import find_relations
    from backstory.index.storage.loader import load_index

    index = load_index(index_directory)
    former_keys = [
        old_path.removeprefix(prefix) for old_path in result.former_paths if old_path.startswith(prefix)
    ]
    missing_keys = [old_path for old_path in former_keys if not os.path.lexists(index.root / old_path)]
    for name in (key, *missing_keys):
        if resolved_entry := look_up_entries(index, [name]).get(name):
            result.entry, result.stale = resolved_entry.line, resolved_entry.stale
            # An entry remains under a former path only if the file changed as well as moved.
            result.stale_reason = (
                "source_changed" if resolved_entry.stale and name != key else resolved_entry.reason
            )
            break
    links = [find_relations(index, name) for name in (key, *missing_keys)]
    result.uses, result.used_by = (
        list(
            dict.fromkeys(redact(other if is_table_key(other) else prefix + other) for other in chain(*side))
        )
        for side in zip(*links, strict=True)
    )


def _find_mentions(root: Path, name: str, *, is_table_name: bool = False) -> list[RecalledRecord]:
    """Find decisions, failures and notes that contain the whole `name`. `shop.orders.total` names a table."""
    if not may_have_records(root):
        return []
    from backstory.continuity.records.queries import search_records

    boundaries = (
        (r"(?i)(?<![\w/-])", r"(?![\w/-])") if is_table_name else (r"(?<![\w/.-])", r"(?![\w/-]|\.\w)")
    )
    name_pattern = re.compile(re.escape(name).join(boundaries))
    return [
        record
        for record in search_records(root, name, _MAX_MENTIONS)
        if record.kind in ("decision", "failure", "note")
        and name_pattern.search(f"{record.text} {record.why}")
    ]


def _add_records(result: WhyResult, records: list[RecalledRecord], limit: int) -> None:
    distinct = {record.id: record for record in records}.values()
    newest = sorted(distinct, key=lambda record: record.timestamp, reverse=True)
    ranked = sorted(
        newest, key=lambda record: (record.status in _CLOSED_STATUSES, result.path not in record.files)
    )
    result.records, result.left_out["records"] = ranked[:limit], len(ranked[limit:])


@contextmanager
def catch_read_errors(caveats: list[str], part: str) -> Iterator[None]:
    try:
        yield
    except (BackstoryError, OSError) as error:
        caveats.append(redact(f"{part} could not be read: {error}"))

"""A summary of the index, and each file's state."""

from pathlib import Path

from msgspec import Struct

from backstory.index.database.table_drift import TableEntries
from backstory.index.retrieval.full_overview import get_overview_body
from backstory.index.storage.format_check import IndexProblem
from backstory.index.storage.issue_reports import read_open_reports
from backstory.index.storage.loader import load_index
from backstory.index.storage.usage_log import UsageTotals, get_usage_totals
from backstory.index.verification.drift import scan_drift
from backstory.index.verification.verify import evaluate_index


class IndexStatus(Struct):
    """`entries` counts those of files, and `files` those that should have one. Drift includes tables."""

    result: str
    locale: str
    entries: int
    tables: int
    files: int
    missing: int
    stale: int
    orphan: int
    tokens: int
    chunks: int
    ledger: UsageTotals
    reports: dict[str, str]
    problems: list[IndexProblem]


class FileState(Struct):
    """`state` is current, missing, stale, unbaselined, skipped or orphan. An orphan has no size."""

    path: str
    state: str
    size: int
    lines: int


def get_index_status(root: Path) -> IndexStatus:
    index = load_index(root)
    drift_scan = scan_drift(index)
    governance = evaluate_index(index, drift_scan, TableEntries(index)).governance
    pending_work = governance.pending_work
    return IndexStatus(
        result=governance.result,
        locale=index.locale,
        entries=len(drift_scan.format_check.source_hashes),
        tables=len(index.database.lines),
        files=len(drift_scan.files) - len(drift_scan.drift.skipped),
        missing=len(pending_work["missing"]),
        stale=len(pending_work["stale"] + pending_work["unbaselined"]),
        orphan=len(pending_work["orphan"]),
        tokens=index.token_count,
        chunks=len(get_overview_body(index, "all").chunks),
        ledger=get_usage_totals(root),
        reports=read_open_reports(root),
        problems=governance.findings,
    )


def get_file_states(root: Path) -> list[FileState]:
    drift_scan = scan_drift(load_index(root))
    drift = drift_scan.drift
    states = {
        path: name for name in ("missing", "stale", "unbaselined", "skipped") for path in getattr(drift, name)
    }
    files = [
        FileState(path, states.get(path, "current"), file.size, file.line_count)
        for path, file in drift_scan.files.items()
    ]
    return files + [FileState(path, "orphan", 0, 0) for path in drift.orphan]

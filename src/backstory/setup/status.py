"""A summary of the whole product for one repository. It reads no logs and changes nothing."""

from pathlib import Path

from msgspec import Struct

from backstory.app.archive import Archive
from backstory.app.scoped_archive import ScopedArchive
from backstory.continuity.portability.status import get_portability_status
from backstory.continuity.records.queries import list_failures
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.listing import load_task_listing
from backstory.core.git import find_project_root
from backstory.index.formats.paths import find_index_root, has_index
from backstory.index.retrieval.status import IndexStatus, get_index_status
from backstory.setup.host_entries import list_active_hosts, list_installed_kinds


class HistorySummary(Struct):
    logs_found: int
    logs_pending: int
    sessions: int  # of this repository
    last_session_at: str | None
    warnings: list[str]


class RecordsSummary(Struct):
    shared: bool
    open_tasks: int
    open_failures: int
    warnings: list[str]


class ProductStatus(Struct):
    agents: dict[str, bool]  # whether each detected agent is connected
    history: HistorySummary
    records: RecordsSummary
    index: IndexStatus | None


def get_product_status(directory: Path | str) -> ProductStatus:
    root, index_root = find_project_root(directory), find_index_root(directory)
    return ProductStatus(
        {host: _is_connected(host, root) for host in list_active_hosts(root)},
        _summarize_history(root),
        _summarize_records(root),
        get_index_status(index_root) if has_index(index_root) else None,
    )


def _is_connected(host: str, root: Path) -> bool:
    return any(list_installed_kinds(host, scope) & {"server", "hooks"} for scope in (None, root))


def _summarize_history(root: Path) -> HistorySummary:
    status = Archive(sync=False).status()
    sessions = [] if status.problems else ScopedArchive(root).sessions(limit=None)
    last_session_at = sessions[0].updated_at if sessions else None
    warnings = status.problems + status.warnings
    return HistorySummary(status.logs_found, status.pending, len(sessions), last_session_at, warnings)


def _summarize_records(root: Path) -> RecordsSummary:
    sharing = get_portability_status(root)
    open_tasks = load_task_listing(RecordStore(root)).open_logs
    return RecordsSummary(sharing.enabled, len(open_tasks), len(list_failures(root)), sharing.warnings)

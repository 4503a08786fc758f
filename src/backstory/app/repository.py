"""One repository's memory, from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.app.index_service import IndexService
from backstory.app.record_backup import protect_private_records
from backstory.core.git import find_project_root

if TYPE_CHECKING:
    from backstory.app.brief.builder import Brief
    from backstory.app.finalize import FinalizeResult
    from backstory.app.record import RecordResult
    from backstory.app.search import CombinedResults
    from backstory.app.why.results import BlameResult, WhyResult
    from backstory.continuity.records.recalled import RecalledRecord
    from backstory.continuity.storage.store import RecordStore
    from backstory.continuity.tasks.model import Task
    from backstory.index.authoring.create import ScanResult
    from backstory.index.authoring.update import UpdateResult
    from backstory.index.locate.results import FileHit
    from backstory.index.lookup.entries import ResolvedEntry
    from backstory.index.retrieval.ranked_overview import RankedOverview
    from backstory.index.retrieval.status import IndexStatus
    from backstory.index.verification.verify import VerificationResult


class Repository:
    """The repository that encloses `path`. Each method imports its part on first use."""

    def __init__(self, path: str | Path = ".") -> None:
        self.root = find_project_root(path)
        self._index = IndexService(path)
        protect_private_records(self.root)

    # All three parts

    def resume(self, task: str | None = None, budget: int = 800) -> Brief:
        """Where the work stands, within `budget` tokens."""
        from backstory.app.brief.builder import build_brief

        return build_brief(self.root, task=task, budget=budget)

    def why(self, path: str | Path, limit: int = 5, *, team: bool = False) -> WhyResult:
        """Explain `PATH[:LINE[-LINE]]`, a symbol, a table, a commit or `A..B`. `team` asks the cluster."""
        from backstory.app.why.builder import explain_target

        return explain_target(self.root, str(path), limit=limit, team=team)

    def blame(self, path: str | Path) -> BlameResult:
        """Return each run of lines in `PATH[:FIRST-LAST]` with its commit and session."""
        from backstory.app.why.lines import blame_file

        return blame_file(self.root, str(path))

    def search(self, query: str, limit: int = 10, *, team: bool = False) -> CombinedResults:
        """This repository's history and records. `Archive.search` has filters, and sees every repository."""
        from backstory.app.scoped_archive import ScopedArchive
        from backstory.app.search import search_with_records
        from backstory.app.search_request import build_search_request

        request = build_search_request(query, limit=limit, semantic=False)
        return search_with_records(ScopedArchive(self.root, sync=True, team=team), self.root, request)

    # Continuity

    def record(self, kind: str, text: str, **fields: Any) -> RecordResult:
        """As the MCP tool: `fields` are `why`, `next`, `files`, `status` and `id`."""
        from backstory.app.record import create_record

        return create_record(self.root, kind, text, **fields)

    def decide(
        self, text: str, why: str = "", files: Sequence[str] = (), supersedes: str = ""
    ) -> RecordResult:
        return self.record("decision", text, why=why, files=files, id=supersedes)

    def failures(self, *, resolved: bool = False) -> list[RecalledRecord]:
        """The open failures; with `resolved`, all."""
        from backstory.continuity.records.queries import list_failures

        return list_failures(self.root, include_resolved=resolved)

    def tasks(self) -> list[Task]:
        from backstory.continuity.tasks.commands import list_tasks

        return list_tasks(self.root)

    def start_task(self, goal: str, *, task_id: str = "", **fields: Any) -> Task:
        """`fields` are a task's, such as `next_action` and `active_files`."""
        from backstory.continuity.tasks.commands import start_task

        return start_task(self._open_store(), goal, task_id=task_id, patch=fields)

    def update_task(self, task_id: str = "", **fields: Any) -> Task:
        """Replace the texts and add to the lists of a task, by default this worktree's."""
        from backstory.continuity.tasks.commands import update_task

        return update_task(self._open_store(), fields, task_id=task_id)

    def close_task(self, task_id: str = "", status: str = "resolved") -> Task:
        from backstory.continuity.tasks.commands import close_task

        return close_task(self._open_store(), status, task_id=task_id)

    def finalize(self, summary: str, *, success: bool = True, **fields: Any) -> FinalizeResult:
        """Record how a session ended. `fields` are those of `ExecutionReport`, such as `next_steps`."""
        from backstory.app.finalize import ExecutionReport, finalize_session

        return finalize_session(self.root, ExecutionReport(success=success, summary=summary, **fields))

    # The index

    def locate(self, text: str, limit: int = 10) -> list[FileHit]:
        """Return the files that are relevant to the task `text`, best first."""
        return self._index.locate_files(text, limit=limit)

    def overview(self, task: str = "", budget: int = 2000) -> RankedOverview:
        """Return the entries most relevant to `task`, or else the most important, within `budget` tokens."""
        return self._index.get_ranked_overview(task, budget)

    def entry(self, path: str) -> ResolvedEntry | None:
        return self._index.find_entry(path)

    def scan(self) -> ScanResult:
        """Create the index, and write its first baseline."""
        return self._index.scan_repository()

    def update_entry(self, path: str, entry: str, source_sha256: str = "") -> UpdateResult:
        """`source_sha256` identifies the version that `entry` describes; by default, the current one."""
        return self._index.update_entry(path, entry, source_sha256)

    def verify(self) -> VerificationResult:
        """Compare the index with the files and tables."""
        return self._index.verify_index()

    def status(self) -> IndexStatus:
        return self._index.get_status()

    def _open_store(self) -> RecordStore:
        from backstory.app.record import open_record_store

        return open_record_store(self.root)

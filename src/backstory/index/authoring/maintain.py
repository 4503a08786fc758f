"""Start the authoring loop: find the pending work and return its first batch."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from backstory.core.errors import BackstoryError
from backstory.core.redaction import redact
from backstory.core.text import format_count
from backstory.index.authoring.apply import apply_changes
from backstory.index.authoring.batch_selection import (
    AuthoringBatch,
    BatchPlan,
    BatchSelector,
)
from backstory.index.authoring.candidates import EntryCandidate
from backstory.index.authoring.create import scan_repository
from backstory.index.authoring.instructions import (
    format_authoring_rules,
    format_short_authoring_rules,
    format_short_dictionary,
)
from backstory.index.authoring.requests import MaintenanceIntent
from backstory.index.authoring.workload import Workload, WorkloadPlanner, WorkShard
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.entry import get_domain, is_table_key
from backstory.index.formats.paths import META_FILE, has_index, parse_key
from backstory.index.lookup.entries import list_keys_under
from backstory.index.storage.format_check import IndexProblem
from backstory.index.storage.loader import RepositoryIndex, load_index
from backstory.index.storage.transaction import lock_for_writing
from backstory.index.verification.drift import DriftScan, scan_drift
from backstory.index.verification.verify import VerificationResult, evaluate_index

_MAX_LISTED = 10


class DriftSummary(Struct):
    """The number of files and tables in each class of drift that has any, and the first findings."""

    counts: dict[str, int]
    findings: list[IndexProblem]


class MaintenanceResult(Struct, kw_only=True, omit_defaults=True):
    """`aligned` is true only if every file has a current entry. The loop ends when nothing is offered."""

    version: int
    status: str
    result: str
    aligned: bool
    affected_domains: list[str]
    next_action: str
    instructions: str = ""
    authoring_meta: str = ""
    candidates: list[EntryCandidate]
    orphan_remove_candidates: list[str]
    code_plan: BatchPlan | None = None
    database_plan: BatchPlan | None = None
    renamed: dict[str, str] = {}
    governance: DriftSummary


def maintain_index(
    root: Path,
    scope: str = "all",
    shard: str = "",
    intent: MaintenanceIntent | None = None,
    object_refs: Sequence[str] = (),
) -> MaintenanceResult:
    """Offer the entries that recent changes affect, restricted to `object_refs` if any are given.

    The `build` intent offers every missing entry, and creates the index if there is none. The
    `cognition_optimization` intent offers current entries for review. Otherwise the index is written only to
    move the entries of renamed files, or to finish an interrupted write.
    """
    work_shard, keys = WorkShard.parse(scope, shard), [parse_key(ref) for ref in object_refs]
    if intent == "build" and not has_index(root):
        scan_repository(root)
    index, drift_scan, renamed = _load_and_apply_renames(root)
    tables = TableEntries(index)
    verification = evaluate_index(index, drift_scan, tables)
    governance = verification.governance
    counts = {name: len(class_keys) for name, class_keys in governance.pending_work.items() if class_keys}
    summary = DriftSummary(counts, governance.findings[:_MAX_LISTED])
    if intent == "cognition_optimization":
        (rules, meta), deferred_count = _get_full_guidance(index), 0
        selector = BatchSelector(index, drift_scan, tables, [rules, meta, summary, renamed])
        batch = selector.select_review_batch(keys, work_shard)
    else:
        _check_keys_exist(index, keys)
        planner = WorkloadPlanner(index, drift_scan, tables, work_shard)
        workload = planner.plan_first_batch(keys, is_build=intent == "build" or work_shard.shard_count > 1)
        (rules, meta), deferred_count = _get_guidance(index, drift_scan, workload), workload.deferred_count
        selector = BatchSelector(index, drift_scan, tables, [rules, meta, summary, renamed])
        batch = selector.select_next_batch(workload)
    domains = {candidate.domain for candidate in batch.candidates} | set(map(get_domain, batch.orphans))
    return MaintenanceResult(
        version=1,
        status="authoring_required" if domains else "stopped" if _find_blocker(verification) else "applied",
        result=governance.result,
        aligned=verification.ok,
        affected_domains=sorted(domains),
        next_action=describe_next_action(batch, verification, work_shard, deferred_count),
        instructions=rules if batch.candidates else "",
        authoring_meta=meta if batch.candidates else "",
        candidates=batch.candidates,
        orphan_remove_candidates=batch.orphans,
        code_plan=batch.get_domain_plan("code"),
        database_plan=batch.get_domain_plan("database"),
        renamed=renamed,
        governance=summary,
    )


def describe_next_action(
    batch: AuthoringBatch, verification: VerificationResult, work_shard: WorkShard, deferred_count: int
) -> str:
    steps = []
    if batch.candidates and all(candidate.reported for candidate in batch.candidates):
        steps.append("Only reported objects are left: write those that you now can, and otherwise stop.")
    elif batch.candidates:
        steps.append("Send entries[] of {object_ref, candidate_id, new_entry} to aoci_update_entry.")
    if any(candidate.change == "update" for candidate in batch.candidates):
        steps.append("Where existing_entry is still true, send confirm:true in place of new_entry.")
    if batch.orphans:
        steps.append("Send orphan_remove_candidates as removals[].")
    if steps and work_shard.shard_count > 1:
        steps.append(f'Pass shard:"{work_shard.number}/{work_shard.shard_count}".')
    is_finished = not steps
    if is_finished:
        steps.append(
            "Done: the index is aligned." if verification.ok else _find_blocker(verification) or "Done."
        )
    if deferred_count:
        files = format_count(deferred_count, "other file has", "other files have")
        steps.append(f"{files} no entry.")
    if deferred_count and is_finished:
        steps.append('If the user asks for those, call aoci_maintain with intent:"build".')
    return " ".join(steps)


def _load_and_apply_renames(root: Path) -> tuple[RepositoryIndex, DriftScan, dict[str, str]]:
    """Return the index, its drift, and the first few renames that were stored."""
    index = load_index(root)
    drift_scan, renamed = scan_drift(index), {}
    if drift_scan.drift.renamed or index.interrupted:
        with lock_for_writing(root):
            index = load_index(root)
            drift_scan = scan_drift(index)
            if renamed := drift_scan.drift.renamed:
                index, drift_scan = apply_changes(index, drift_scan, TableEntries(index), {})
    return index, drift_scan, dict(islice(renamed.items(), _MAX_LISTED))


def _check_keys_exist(index: RepositoryIndex, keys: list[str]) -> None:
    for key in keys:
        if not (
            is_table_key(key)
            or os.path.lexists(index.root / key)
            or list_keys_under(index, key)
            or index.get_line(key)
        ):
            raise BackstoryError(
                f"object_refs names {key!r}, which does not exist.", "Give paths from the root."
            )


def _get_guidance(index: RepositoryIndex, drift_scan: DriftScan, workload: Workload) -> tuple[str, str]:
    """Return the rules and the dictionary, each no longer than `workload` requires."""
    if (
        workload.is_build
        or workload.tables
        or not drift_scan.format_check.entry_errors.keys().isdisjoint(workload.stale)
    ):
        return _get_full_guidance(index)
    if workload.missing:
        return format_short_authoring_rules(index.locale), redact(
            format_short_dictionary(index.dictionaries["code"])
        )
    return "", ""


def _get_full_guidance(index: RepositoryIndex) -> tuple[str, str]:
    return format_authoring_rules(index.locale), redact(index.get_text(META_FILE))


def _find_blocker(verification: VerificationResult) -> str:
    """Return the first problem that writing entries cannot fix, or ""."""
    governance = verification.governance
    errors = [
        f"{problem.cause} {problem.fix}" for problem in governance.findings if problem.severity == "error"
    ]
    return next(iter([*errors, *governance.database_drift.waiting]), "")

"""Store a batch of entries atomically."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from msgspec import Struct

from backstory.core.errors import BackstoryError, BusyError
from backstory.core.redaction import find_secret_kinds
from backstory.core.text import strip_control_characters
from backstory.index.authoring.apply import apply_changes
from backstory.index.authoring.batch_selection import BatchPlan, BatchSelector
from backstory.index.authoring.batch_validation import STOPPING_RULE_CODES, BatchFinding, BatchValidator
from backstory.index.authoring.candidates import EntryCandidate
from backstory.index.authoring.maintain import describe_next_action
from backstory.index.authoring.requests import EntryProposal, RootOverview
from backstory.index.authoring.workload import WorkloadPlanner, WorkShard
from backstory.index.database.table_drift import TableEntries
from backstory.index.formats.entry import is_table_key, to_object_ref
from backstory.index.formats.errors import InvalidIndexError, WriteConflictError
from backstory.index.formats.hashing import fingerprint_repository_file
from backstory.index.formats.paths import MANIFEST_FILE, parse_key
from backstory.index.storage.issue_reports import close_reports
from backstory.index.storage.loader import RepositoryIndex, load_index, require_index
from backstory.index.storage.transaction import lock_for_writing
from backstory.index.verification.drift import scan_drift
from backstory.index.verification.verify import evaluate_index

MAX_BATCH_ENTRIES = 200
MAX_BATCH_BYTES = 16 << 20

_MAX_OVERVIEW_CHARS = 2000


class StopReason(Struct):
    code: str
    cause: str


class UpdateAudit(Struct):
    warnings: list[str]


class UpdateResult(Struct, kw_only=True, omit_defaults=True):
    """`remaining` counts the requested work that is left, including the batch in `candidates`."""

    version: int
    status: str
    aligned: bool
    attempted: int
    applied: int
    remaining: int
    formal_writes_started: bool
    finding_count: int
    findings: list[BatchFinding]
    retry_scope: list[str]
    preserve_other_candidates: bool
    stop: StopReason | None = None
    audit: UpdateAudit | None = None
    preview: bool = False
    next_action: str
    candidates: list[EntryCandidate] | None = None
    orphan_remove_candidates: list[str] | None = None
    code_plan: BatchPlan | None = None
    database_plan: BatchPlan | None = None


def update_entries(
    root: Path,
    proposals: Sequence[EntryProposal] = (),
    removals: Sequence[str] = (),
    *,
    overview: RootOverview | None = None,
    shard: str = "",
    preview: bool = False,
    next_batch: bool = True,
) -> UpdateResult:
    """The status is `applied`, `repair_required` (invalid entry text) or `stopped` (any other failure)."""
    byte_count = sum(len(proposal.new_entry.encode(errors="replace")) for proposal in proposals)
    if len(proposals) > MAX_BATCH_ENTRIES or byte_count > MAX_BATCH_BYTES:
        raise BackstoryError(
            f"The batch has {len(proposals)} entries and {byte_count:,} bytes; "
            f"expected at most {MAX_BATCH_ENTRIES} entries and {MAX_BATCH_BYTES:,} bytes.",
            "Split the batch.",
        )
    work_shard, attempted = WorkShard.parse("all", shard), len(proposals) + len(removals)
    if not attempted and overview is None:
        raise BackstoryError("entries and removals are both empty.", "Give at least one of them.")
    require_index(root)
    result = UpdateResult(
        version=1,
        status="stopped",
        aligned=False,
        attempted=attempted,
        applied=0,
        remaining=attempted,
        formal_writes_started=False,
        finding_count=0,
        findings=[],
        retry_scope=[],
        preserve_other_candidates=False,
        preview=preview,
        next_action="",
    )
    try:
        with nullcontext() if preview else lock_for_writing(root):
            _validate_and_apply(
                load_index(root), proposals, removals, overview, work_shard if next_batch else None, result
            )
    except (WriteConflictError, InvalidIndexError, BusyError, OSError) as error:
        if not result.applied:
            result.stop = StopReason(getattr(error, "code", "write_failed"), str(error))
        result.next_action = f"{error} Then call aoci_maintain."
    return result


def update_entry(
    root: Path, name: str, line: str | None, source_sha256: str = "", *, preview: bool = False
) -> UpdateResult:
    """Store `line`, or confirm the stored one if it is None. `source_sha256` defaults to the current hash."""
    proposal = EntryProposal(
        path=name,
        new_entry=line or "",
        confirm=line is None,
        source_sha256=source_sha256 or _get_current_hash(root, parse_key(name)),
    )
    return update_entries(root, [proposal], preview=preview, next_batch=False)


def remove_entry(root: Path, name: str) -> UpdateResult:
    """Remove one orphan."""
    key = parse_key(name)
    if load_index(root).get_line(key) is None:
        raise BackstoryError(f"{to_object_ref(key)} has no entry.")
    result = update_entries(root, removals=[name], next_batch=False)
    if result.stop:
        raise WriteConflictError(result.stop.cause)
    if result.findings:
        raise BackstoryError(
            f"{to_object_ref(key)} still exists, so its entry stays.", "Only an orphan can be removed."
        )
    return result


def _get_current_hash(root: Path, key: str) -> str:
    """Return "" for an unknown file or table; validation then reports it."""
    if is_table_key(key):
        state = TableEntries(load_index(root)).states.get(key)
        return state.source_sha256 if state else ""
    source = fingerprint_repository_file(root, key)
    return source.sha256 if source else ""


def _validate_and_apply(
    index: RepositoryIndex,
    proposals: Sequence[EntryProposal],
    removals: Sequence[str],
    overview: RootOverview | None,
    work_shard: WorkShard | None,
    result: UpdateResult,
) -> None:
    drift_scan, tables = scan_drift(index, write=not result.preview), TableEntries(index)
    validator = BatchValidator(index, drift_scan, tables)
    for item_number, proposal in enumerate(proposals, 1):
        validator.add_proposal(item_number, proposal)
    for item_number, name in enumerate(removals, len(proposals) + 1):
        validator.add_removal(item_number, name)
    manifest_text = _set_overview_lines(index.get_text(MANIFEST_FILE), overview) if overview else None
    result.audit = UpdateAudit(validator.warnings) if validator.warnings else None
    if validator.findings:
        _reject_batch(result, validator.findings)
        return
    if result.preview:
        result.status, result.next_action = "valid", "Nothing was written."
        return
    result.formal_writes_started = True
    index, drift_scan = apply_changes(index, drift_scan, tables, validator.lines, manifest_text)
    result.status, result.applied = "applied", result.attempted
    close_reports(index.root, set(validator.lines))
    tables = TableEntries(index)
    verification = evaluate_index(index, drift_scan, tables)
    result.aligned = verification.ok
    if work_shard is None:
        result.remaining = sum(map(len, verification.governance.pending_work.values()))
        return
    workload = WorkloadPlanner(index, drift_scan, tables, work_shard).plan_next_batch(validator.lines)
    batch = BatchSelector(index, drift_scan, tables, result).select_next_batch(workload)
    result.remaining = batch.target_count + len(batch.orphans)
    result.candidates, result.orphan_remove_candidates = batch.candidates, batch.orphans
    result.code_plan, result.database_plan = batch.get_domain_plan("code"), batch.get_domain_plan("database")
    result.next_action = describe_next_action(batch, verification, work_shard, workload.deferred_count)


def _reject_batch(result: UpdateResult, findings: list[BatchFinding]) -> None:
    result.findings, result.finding_count = findings, len(findings)
    result.retry_scope = list(dict.fromkeys(finding.canonical_object_identity for finding in findings))
    result.preserve_other_candidates = True
    result.next_action = (
        "Nothing was written. Correct the objects in retry_scope and send the whole batch again."
    )
    if stopping_finding := next(
        (finding for finding in findings if finding.rule_code in STOPPING_RULE_CODES), None
    ):
        result.stop = StopReason(
            stopping_finding.rule_code,
            f"{stopping_finding.path}: {stopping_finding.cause}. {stopping_finding.safe_repair_action}",
        )
    else:
        result.status = "repair_required"


def _set_overview_lines(text: str, overview: RootOverview) -> str:
    """Return the manifest `text` with its project and invariants lines set."""
    for label, value in (("Project", overview.project), ("Global-Invariants", overview.invariants)):
        if (
            "\n" in value
            or strip_control_characters(value) != value
            or len(value) > _MAX_OVERVIEW_CHARS
            or find_secret_kinds(value)
        ):
            raise BackstoryError(
                f"{label} must be one line of at most {_MAX_OVERVIEW_CHARS} characters, with no secret."
            )
        if value:
            line = f"#{label}: {value.strip()}"
            if old_line := re.search(rf"(?m)^#{label}:[^\r\n]*", text):
                text = text[: old_line.start()] + line + text[old_line.end() :]
            else:
                text = text.replace(
                    "\n#Volume:", "\n" + line + ("\r" if "\r\n" in text else "") + "\n#Volume:", 1
                )
    return text

"""Verify that an index is well formed and aligned with its sources."""

from pathlib import Path

from msgspec import Struct

from backstory.index.database.table_drift import TableDrift, TableEntries
from backstory.index.formats.errors import WriteConflictError
from backstory.index.formats.paths import CODE_FILE, DATABASE_FILE, MANIFEST_FILE
from backstory.index.storage.format_check import IndexProblem
from backstory.index.storage.journal import read_pending_steps
from backstory.index.storage.loader import RepositoryIndex, load_index
from backstory.index.verification.changed import select_changed_drift
from backstory.index.verification.drift import CodeDrift, DriftScan, scan_drift
from backstory.index.worktree import file_signatures

ALIGNED = "aligned"


class TokenBudgetReport(Struct):
    """Reported only: a ranked slice can be served from an index of any size."""

    tokens: int
    target_tokens: int
    warning_tokens: int
    max_tokens: int


class Governance(Struct):
    result: str
    code_drift: CodeDrift
    database_drift: TableDrift
    budget: TokenBudgetReport
    findings: list[IndexProblem]

    @property
    def pending_work(self) -> dict[str, list[str]]:
        """The files and tables in each class of drift that requires work."""
        return {
            name: getattr(self.code_drift, name) + getattr(self.database_drift, name)
            for name in ("stale", "unbaselined", "missing", "orphan")
        }


class VerificationResult(Struct):
    ok: bool
    exit_code: int
    structure_valid: bool
    governance_aligned: bool
    entry_count: int
    governance: Governance


def verify_index(root: Path, *, write: bool = True, changed_since: str | None = None) -> VerificationResult:
    """Verify every entry, or only what has changed since the revision `changed_since`.

    No tracked file is changed. Without `write`, the local caches are not refreshed either.
    """
    index = load_index(root)
    # Only the change time reveals an edit that preserved size and modification time.
    drift_scan = scan_drift(index, write=write, ignore_cache=not file_signatures.HAS_CHANGE_TIME)
    if changed_since is None:
        return evaluate_index(index, drift_scan, TableEntries(index))
    return _evaluate_drift(index, *select_changed_drift(index, drift_scan, changed_since))


def evaluate_index(index: RepositoryIndex, drift_scan: DriftScan, tables: TableEntries) -> VerificationResult:
    return _evaluate_drift(index, drift_scan, tables.get_drift())


def _evaluate_drift(
    index: RepositoryIndex, drift_scan: DriftScan, database: TableDrift
) -> VerificationResult:
    code, findings = drift_scan.drift, _collect_problems(index, drift_scan)
    errors = [finding for finding in findings if finding.severity == "error"]
    if any(finding.code != "entry_invalid" for finding in errors):
        result = "blocked"
    elif database.waiting:
        result = "evidence_required"
    elif errors or code.paths_to_write or code.orphan or database != TableDrift():
        result = "authoring_required"
    else:
        result = ALIGNED
    limits = index.settings.cognition_budget.whole_index
    budget = TokenBudgetReport(
        index.token_count, limits.target_tokens, limits.warning_tokens, limits.max_tokens
    )
    aligned = result == ALIGNED
    return VerificationResult(
        ok=aligned,
        exit_code=2 if errors else 0 if aligned else 1,
        structure_valid=not errors,
        governance_aligned=aligned,
        entry_count=len(drift_scan.format_check.source_hashes) + len(index.database.lines),
        governance=Governance(result, code, database, budget, findings),
    )


def _collect_problems(index: RepositoryIndex, drift_scan: DriftScan) -> list[IndexProblem]:
    problems = [
        IndexProblem("merge_conflict", f"{name} contains merge conflict markers.", "Run `backstory repair`.")
        for name in index.conflicted_files
    ]
    problems += drift_scan.format_check.problems
    problems += [
        IndexProblem("entry_invalid", f"The entry of {key} is invalid: {error}.", "Write it again.")
        for key, error in drift_scan.format_check.entry_errors.items()
    ]
    warnings = [
        (
            "index_file_ignored",
            f"Git ignores {name}, so clones will lack it.",
            f"See `git check-ignore -v {name}`.",
        )
        for name in drift_scan.ignored_index_files
    ]
    warnings += [
        (
            "unmanaged_volume_candidate",
            f"{name} is not read, as {MANIFEST_FILE} omits it.",
            "Declare it or delete it.",
        )
        for name in (CODE_FILE, DATABASE_FILE)
        if name in index.files and name not in index.manifest.declared
    ]
    if index.is_legacy:
        warnings.append(
            ("legacy_index", f"{MANIFEST_FILE} is a single-file index.", "`backstory scan` imports it.")
        )
    if index.interrupted:
        try:
            if read_pending_steps(index.root):
                warnings.append(
                    ("write_interrupted", "A write was interrupted.", "`backstory repair` finishes it.")
                )
        except WriteConflictError as error:
            problems.append(IndexProblem(error.code, error.cause, error.fix))
    if problems:  # these quote the volumes
        from backstory.core.redaction import redact

        problems = [IndexProblem(problem.code, redact(problem.cause), problem.fix) for problem in problems]
    return problems + [IndexProblem(*warning, severity="warning") for warning in warnings]

"""Health checks of the archive, continuity and the index."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from backstory.app.archive import Archive
from backstory.app.attach import get_attach_hint
from backstory.archive.model.reports import EXCLUDED_PROJECT, FORGOTTEN_SESSION
from backstory.continuity.portability import configure, status
from backstory.core.git import find_checkout
from backstory.core.text import format_count
from backstory.index.formats.paths import has_index
from backstory.index.verification.verify import verify_index
from backstory.setup import merge_driver
from backstory.setup.checks.model import DOCTOR_FIX_HINT, CheckResult, HealthCheck
from backstory.setup.edit_plan import EditPlan
from backstory.setup.repair import repair_repository

_MAX_DETAILS = 5


def check_archive() -> Iterator[CheckResult]:
    archive = Archive(sync=False)
    state = archive.status()
    summary = f"The archive has read {state.logs_read:,} of the {format_count(state.logs_found, 'log')} found"
    if state.problems:
        yield CheckResult(
            HealthCheck("archive", "error", "The archive needs a rebuild", state.problems, DOCTOR_FIX_HINT),
            archive.rebuild,
        )
    elif state.pending:  # a running session always has unread records
        pending_note = (
            f"{format_count(state.pending, 'log')} will be read by the next search, hook or `backstory sync`."
        )
        yield CheckResult(HealthCheck("archive", "ok", summary, [pending_note]), archive.sync)
    else:
        yield CheckResult(HealthCheck("archive", "ok", summary))
    if state.warnings:
        summary = "Some logs or exclusions need attention"
        yield CheckResult(HealthCheck("archive_warnings", "warning", summary, state.warnings))
    if skipped := [
        skip for skip in state.skipped if skip.reason not in (FORGOTTEN_SESSION, EXCLUDED_PROJECT)
    ]:
        summary = f"Records were skipped in {format_count(len({skip.path for skip in skipped}), 'log')}"
        details = [f"{skip.path}: {skip.reason} ({skip.count:,})" for skip in skipped[:_MAX_DETAILS]]
        yield CheckResult(
            HealthCheck("archive_skipped", "warning", summary, details, "See `backstory list`.")
        )


def check_unattached_history(root: Path) -> Iterator[CheckResult]:
    if hint := get_attach_hint(root):
        yield CheckResult(HealthCheck("attach", "warning", "Some history has no repository", fix=hint))


def check_damage(root: Path) -> Iterator[CheckResult]:
    if damaged := repair_repository(root, dry_run=True).repaired:
        summary = f"A conflict or a torn write has damaged {format_count(len(damaged), 'file')}"
        yield CheckResult(
            HealthCheck("repair", "error", summary, damaged, DOCTOR_FIX_HINT),
            partial(repair_repository, root),
        )


def check_continuity(root: Path) -> Iterator[CheckResult]:
    state = status.get_portability_status(root)
    summary = f"Continuity is {'shared through Git' if state.enabled else 'kept on this machine'}"
    fix = " ".join(state.recommendations)
    yield CheckResult(
        HealthCheck("continuity", "warning" if state.warnings else "ok", summary, state.warnings, fix)
    )


def check_index(root: Path) -> Iterator[CheckResult]:
    if not has_index(root):
        yield CheckResult(
            HealthCheck("index", "ok", "There is no index; `backstory init --index` starts one")
        )
        return
    result = verify_index(root, write=False)
    governance = result.governance
    details = [f"{finding.cause} {finding.fix}" for finding in governance.findings[:_MAX_DETAILS]]
    details += governance.database_drift.waiting
    counts = {state: len(keys) for state, keys in governance.pending_work.items() if keys}
    summary = f"The index has {format_count(result.entry_count, 'entry', 'entries')}"
    summary += "".join(f", {count:,} {state}" for state, count in counts.items())
    if not result.structure_valid:
        check = HealthCheck("index", "error", "The index is malformed", details, "See `backstory verify`.")
    elif counts.keys() - {"missing"}:  # a partial index is normal
        fix = "See `backstory verify`, and ask your agent to call `aoci_maintain`."
        check = HealthCheck("index", "warning", summary, details, fix)
    else:
        check = HealthCheck("index", "warning" if details else "ok", summary, details)
    yield CheckResult(check)


def check_merge_driver(root: Path) -> Iterator[CheckResult]:
    if not find_checkout(root) or not (configure.is_portable(root) or has_index(root)):
        return
    if merge_driver.is_registered(root):
        yield CheckResult(HealthCheck("merge_driver", "ok", "The merge driver is registered"))
    else:
        check = HealthCheck(
            "merge_driver", "warning", "The merge driver is not registered in this clone", fix=DOCTOR_FIX_HINT
        )
        yield CheckResult(check, partial(_register_merge_driver, root))


def _register_merge_driver(root: Path) -> None:
    merge_driver.register_driver(root)
    EditPlan(root).apply()  # so that `uninstall` knows of this repository

"""Check the archive, continuity, the index and the hosts, and apply the repairs that are safe."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec

from backstory.app.archive import Archive
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout
from backstory.core.redaction import redact
from backstory.setup import host_entries
from backstory.setup.checks import components
from backstory.setup.checks import hosts as host_checks
from backstory.setup.checks.mcp_server import check_server
from backstory.setup.checks.model import CheckResult, CheckStatus, HealthCheck


class DoctorReport(msgspec.Struct):
    status: CheckStatus
    checks: list[HealthCheck]
    recommended_actions: list[str]
    fixed: list[str]


def run_doctor(root: Path, *, fix: bool = False, rebuild: bool = False) -> DoctorReport:
    if rebuild:
        Archive(sync=False).rebuild()
    is_project = find_checkout(root) or any((root / name).is_dir() for name in (".aictx", ".aoci"))
    project = root if is_project and root != Path.home().resolve() else None
    findings = _run_checks(project)
    repaired, failures = list[HealthCheck](), list[CheckResult]()
    for check, repair in findings if fix else ():
        if repair:
            with _capture_errors(check.name, failures):
                repair()
                repaired.append(check)
    if repaired:
        findings = _run_checks(project)
    checks = [finding.check for finding in (*findings, *failures, *check_server(root))]
    statuses = {check.status for check in checks}
    failing_names = {check.name for check in checks if check.status != "ok"}
    return DoctorReport(
        "error" if "error" in statuses else "warning" if "warning" in statuses else "ok",
        checks,
        list(dict.fromkeys(check.fix for check in checks if check.fix)),
        [check.summary for check in repaired if check.status != "ok" and check.name not in failing_names],
    )


def _run_checks(root: Path | None) -> list[CheckResult]:
    hosts = host_entries.list_active_hosts(root)
    checkers: dict[str, Callable[[], Iterator[CheckResult]]] = {"archive": components.check_archive}
    if root:
        checkers["attach"] = partial(components.check_unattached_history, root)
        checkers["repair"] = partial(components.check_damage, root)
        checkers["continuity"] = partial(components.check_continuity, root)
        checkers["index"] = partial(components.check_index, root)
        checkers["merge_driver"] = partial(components.check_merge_driver, root)
    checkers |= {name: partial(host_checks.check_host, name, root) for name in hosts}
    checkers["hooks"] = host_checks.check_hook_failures
    checkers["predecessors"] = partial(host_checks.check_legacy_tools, hosts, root)
    findings: list[CheckResult] = []
    for name, checker in checkers.items():
        with _capture_errors(name, findings):
            findings += checker()
    if not hosts:
        findings.append(CheckResult(HealthCheck("hosts", "warning", "No agent was found on this machine")))
    return findings


@contextmanager
def _capture_errors(name: str, findings: list[CheckResult]) -> Iterator[None]:
    """Append an error to `findings` instead of raising it, so that the other checks still run."""
    try:
        yield
    except BackstoryError as error:
        findings.append(CheckResult(HealthCheck(name, "error", redact(error.cause), fix=error.fix)))
    except OSError as error:
        findings.append(CheckResult(HealthCheck(name, "error", str(error))))

"""Check that each agent is connected, and that the configured program exists."""

import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from backstory.agents import AGENT_SPECS
from backstory.app.hooks.error_log import ERROR_LOG_NAME
from backstory.core.config import get_store_root
from backstory.core.files import read_text
from backstory.setup import host_entries
from backstory.setup.checks.model import DOCTOR_FIX_HINT, CheckResult, HealthCheck
from backstory.setup.config_files.managed_entries import EntryKind, find_disabled_entries
from backstory.setup.config_files.text_file import parse_file
from backstory.setup.edit_plan import EditPlan
from backstory.setup.executable import PROGRAM_NAME
from backstory.setup.hosts.registry import HOST_MODULES
from backstory.setup.legacy_tools import find_legacy_entries

_SECONDS_PER_DAY = 24 * 60 * 60
_ENTRY_LABELS: dict[EntryKind, str] = {"server": "the MCP server", "hooks": "the hooks"}


def check_host(name: str, root: Path | None) -> Iterator[CheckResult]:
    yield _check_connection(name, root)
    if retention := HOST_MODULES[name].describe_log_retention():
        fix = "Raise that setting to keep resuming old sessions; the archive keeps whatever it has read."
        summary = f"{AGENT_SPECS[name].display_name} deletes its logs after {retention}"
        yield CheckResult(HealthCheck(f"{name}_logs", "warning", summary, fix=fix))


def _check_connection(name: str, root: Path | None) -> CheckResult:
    """Configured programs are located but never run: a cloned repository may have chosen them."""
    title, kinds = AGENT_SPECS[name].display_name, set[EntryKind]()
    missing_programs, disabled, outdated = set[str](), set[str](), list[EditPlan]()
    for scope in dict.fromkeys([None, root]):
        entries = host_entries.list_host_entries([name], scope)
        for path, kind in {(entry.path, entry.kind) for entry in entries if entry.path.is_file()}:
            if program := host_entries.read_installed_entries(path).get(kind):
                kinds.add(kind)
                if not shutil.which(program):
                    missing_programs.add(f"{path} runs {program}, which is missing.")
            disabled_kinds = parse_file(path, path.read_bytes(), partial(find_disabled_entries, path))
            disabled |= {f"{path} disables {_ENTRY_LABELS[kind]}." for kind in disabled_kinds}
        host_entries.plan_host_entries(plan := EditPlan(scope), entries, host_entries.EntryOptions())
        outdated += [plan] if plan.list_changes() else []

    def apply_plans() -> None:
        for plan in outdated:
            plan.apply()

    install_hint = f"Run `backstory install --agent {name}`."
    if missing_programs:
        fix = DOCTOR_FIX_HINT if outdated else f"Put `{PROGRAM_NAME}` on your PATH."
        check = HealthCheck(name, "error", f"{title} cannot start Backstory", sorted(missing_programs), fix)
    elif not kinds:
        check = HealthCheck(name, "warning", f"{title} is not connected", fix=install_hint)
    elif disabled:
        summary = f"Backstory is disabled in {title}"
        check = HealthCheck(name, "warning", summary, sorted(disabled), "Remove that setting to enable it.")
    elif outdated:
        paths = [change.path for plan in outdated for change in plan.list_changes()]
        summary = f"{title} has entries of another version or path"
        check = HealthCheck(name, "warning", summary, paths, DOCTOR_FIX_HINT)
    else:
        labels = " and ".join(label for kind, label in _ENTRY_LABELS.items() if kind in kinds)
        supports_hooks = any(entry.kind == "hooks" for entry in host_entries.list_host_entries([name], None))
        details = [f"It has no hooks. {install_hint}"] if supports_hooks and "hooks" not in kinds else []
        check = HealthCheck(name, "ok", f"{title} has {labels}", details)
    return CheckResult(check, apply_plans if outdated else None)


def check_hook_failures() -> Iterator[CheckResult]:
    """Hooks do not report failures to the host, so `doctor` reports them from the error log."""
    log = get_store_root() / ERROR_LOG_NAME
    if log.is_file() and time.time() - log.stat().st_mtime < _SECONDS_PER_DAY:
        last_line = read_text(log).splitlines()[-1:]
        yield CheckResult(
            HealthCheck("hooks", "warning", "A hook failed within the last day", last_line, f"See {log}.")
        )


def check_legacy_tools(hosts: list[str], root: Path | None) -> Iterator[CheckResult]:
    for scope in dict.fromkeys([None, root]):
        for tool, paths, is_installed in find_legacy_entries(
            scope, host_entries.list_host_entries(hosts, scope)
        ):
            summary = f"Agents still get {tool.title}'s entries" + (
                "" if is_installed else ", though it is not installed"
            )
            fix = f"Run `backstory {'init' if scope else 'install'} --replace`."
            yield CheckResult(HealthCheck(tool.name, "warning", summary, [str(path) for path in paths], fix))

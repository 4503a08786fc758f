"""`install` connects the user's agents everywhere; `init` sets up one repository."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from backstory.agents import AGENT_SPECS
from backstory.continuity.portability import configure
from backstory.continuity.storage import layout
from backstory.core.errors import BackstoryError
from backstory.index.authoring import create
from backstory.index.formats.paths import STATE_FILES, has_index
from backstory.setup import git_visibility, host_entries, merge_driver
from backstory.setup.edit_plan import EditPlan, FileChange
from backstory.setup.host_entries import EntryOptions
from backstory.setup.hosts import codex, protocol
from backstory.setup.legacy_tools import ConfirmCallback, plan_legacy_removal

_NO_AGENT_NOTE = "No agent was found. Name one with `--agent`, or run this again once one is installed."


class HostOptions(NamedTuple):
    """`confirm` asks the user a yes-or-no question. If it is None, each question's default applies."""

    agents: Sequence[str] | None = None
    hooks: bool | None = None
    mcp: bool = True
    replace: bool | None = None
    confirm: ConfirmCallback | None = None
    project_entries: bool = False  # add entries to a repository even if the user's configuration has them


class MemoryOptions(NamedTuple):
    portable: bool | None = None
    gitignore: bool = True
    with_index: bool = False
    locale: str | None = None
    scope_profile: str | None = None


class SetupResult(msgspec.Struct):
    dry_run: bool
    changes: list[FileChange]
    notes: list[str]
    root: str | None = None
    hosts: list[str] = []
    portable_continuity: bool | None = None
    next_steps: list[str] = []
    files_to_commit: list[str] = []


def install_for_user(options: HostOptions, *, dry_run: bool = False) -> SetupResult:
    plan = EditPlan(None)
    result = _plan_hosts(plan, options, dry_run)
    if result.changes and not dry_run:
        plan.apply()
    return result


def init_repository(
    root: Path, options: HostOptions, memory: MemoryOptions, *, dry_run: bool = False
) -> SetupResult:
    if root == Path.home().resolve():
        raise BackstoryError(
            f"{root} is the home directory.", "Run `backstory install`, or `init` in a repository."
        )
    plan = EditPlan(root)
    result = _plan_hosts(plan, options, dry_run)
    had_git_rules = bool(configure.list_files_with_rules(root))
    if (
        not configure.has_sharing_choice(root)
        and memory.portable is None
        and memory.gitignore
        and options.confirm
    ):
        memory = memory._replace(portable=options.confirm(configure.SHARING_PROMPT))

    sharing, paths = _set_up_memory(root, result.hosts, memory, dry_run=True)  # validate before any write
    existing = set(filter(Path.exists, paths))
    if not dry_run:
        sharing, paths = _set_up_memory(root, result.hosts, memory, dry_run=False)
        plan.apply(added_git_rules=not had_git_rules)
    for path in paths:
        was_deleted = not dry_run and not path.exists()
        result.changes.append(
            FileChange(str(path), "delete" if was_deleted else "update" if path in existing else "create")
        )
    result.root, result.portable_continuity = str(root), sharing.portable
    result.notes += sharing.notes
    if result.changes and not dry_run:
        changed_paths = [Path(change.path) for change in result.changes]
        data_paths = [root / layout.RECORDS_DIRECTORY, root / ".aoci", *(root / name for name in STATE_FILES)]
        result.files_to_commit = git_visibility.list_uncommitted(root, changed_paths + data_paths)
    return result


def _plan_hosts(plan: EditPlan, options: HostOptions, dry_run: bool) -> SetupResult:
    root = plan.root
    hosts = host_entries.select_hosts(options.agents, root)
    # A second server entry or instruction block would cost tokens in every session.
    inherited = {
        host: host_entries.list_installed_kinds(host, None) & {"server", "instructions"}
        for host in (hosts if root and not options.project_entries else ())
    }
    entries = [
        entry._replace(update_only=entry.kind in inherited.get(host, ()))
        for host in hosts
        for entry in host_entries.list_host_entries([host], root)
    ]
    connected = [host for host, kinds in inherited.items() if "server" in kinds]
    none_found = not hosts and not options.agents
    if none_found and root:  # an agent installed later can still use the command line
        entries.append(protocol.create_instructions_entry(codex.get_agents_file(root)))
    notes, had_hooks = plan_legacy_removal(plan, entries, options.replace, options.confirm)
    hooks = True if options.hooks is None and (root is None or had_hooks) else options.hooks
    # Codex's compaction prompt is replaced only when hooks are requested explicitly.
    notes += host_entries.plan_host_entries(
        plan, entries, EntryOptions(options.mcp, hooks, instructions=True, compaction=options.hooks)
    )
    if none_found:
        notes.append(_NO_AGENT_NOTE)
    if connected:
        names = ", ".join(AGENT_SPECS[host].display_name for host in connected)
        notes.append(f"Already connected by `backstory install`: {names}.")
    if hooks is None:  # hooks from an earlier run are kept, and may still await review
        paths = [entry.path for entry in entries if entry.kind == "hooks" and entry.path.is_file()]
        hooks = any("hooks" in host_entries.read_installed_entries(path) for path in paths)
    unapproved = [host for host in hosts if hooks or host not in connected]
    steps = list(host_entries.list_next_steps(unapproved, root, hooks))
    return SetupResult(dry_run, plan.list_changes(), notes, hosts=hosts, next_steps=steps)


def _set_up_memory(
    root: Path, hosts: list[str], memory: MemoryOptions, *, dry_run: bool
) -> tuple[configure.SharingResult, list[Path]]:
    sharing = configure.configure_sharing(root, memory.portable, gitignore=memory.gitignore, dry_run=dry_run)
    paths = [root / name for name in sharing.changed]
    is_index_requested = memory.with_index or memory.locale or memory.scope_profile
    if is_index_requested:
        names = create.create_index(root, memory.locale, memory.scope_profile, dry_run=dry_run)
        paths += [root / name for name in names]
    for host in hosts if is_index_requested or has_index(root) else ():
        if create.apply_host_settings(root, host, dry_run=dry_run):
            paths.append(root / ".aoci/config.local.json")
    if merge_driver.register_driver(root, dry_run=dry_run):
        paths += git_visibility.get_git_files(root, "config")
    return sharing, list(dict.fromkeys(paths))

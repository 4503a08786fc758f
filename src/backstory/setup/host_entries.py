"""Select the entries to write to each host's config files, for one repository or for the user."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from backstory.agents import AGENT_SPECS, HOSTS, get_agent_home
from backstory.core.errors import BackstoryError
from backstory.setup import git_visibility
from backstory.setup.config_files import managed_entries, text_file
from backstory.setup.config_files.managed_entries import EntryKind
from backstory.setup.edit_plan import EditPlan, resolve_destination
from backstory.setup.executable import PORTABLE_PROGRAM, PROGRAM_NAME, Program, get_current_program
from backstory.setup.hosts.protocol import HostEntry
from backstory.setup.hosts.registry import HOST_MODULES

# An executable or a repository file with one of these names often belongs to something else.
_AMBIGUOUS_NAMES = ("continue", "copilot", "goose", "pi", "vscode")


@dataclass(frozen=True)
class EntryOptions:
    """Per entry kind: True adds it, False removes it, and None updates it only if it is present."""

    server: bool | None = None
    hooks: bool | None = None
    instructions: bool | None = None
    compaction: bool | None = None


def select_hosts(agents: Sequence[str] | None, root: Path | None) -> list[str]:
    """Return the hosts in `agents`, or else those detected on this machine or in `root`."""
    if not agents:
        return [name for name in HOSTS if _is_host_in_use(name, root)]
    if unknown := set(agents) - {*HOSTS, "all", "none"}:
        raise BackstoryError(f"Unknown agent {min(unknown)!r}.", f"Choose from {', '.join(HOSTS)} or all.")
    return [name for name in HOSTS if name in agents or "all" in agents]


def list_active_hosts(root: Path | None) -> list[str]:
    """Return the hosts on this machine, and those connected in `root`. Others are only a teammate's."""
    return [
        name
        for name in select_hosts(None, root)
        if _is_host_in_use(name, None) or list_installed_kinds(name, root)
    ]


def list_host_entries(hosts: Sequence[str], root: Path | None) -> list[HostEntry]:
    return [entry for name in hosts for entry in HOST_MODULES[name].iter_entries(root)]


def read_installed_entries(path: Path) -> dict[EntryKind, str]:
    """Return the kinds of Backstory entry in `path`, each with the program that it runs."""
    return text_file.parse_file(
        path, text_file.read_if_exists(path) or b"", partial(managed_entries.find_entries, path)
    )


def list_installed_kinds(host: str, root: Path | None) -> set[EntryKind]:
    """Return the kinds of entry that `host` has in `root`, or in the user's configuration if it is None."""
    entries = [entry for entry in list_host_entries([host], root) if entry.path.is_file()]
    return {entry.kind for entry in entries if entry.kind in read_installed_entries(entry.path)}


def plan_host_entries(plan: EditPlan, entries: list[HostEntry], options: EntryOptions) -> list[str]:
    """Add the edits that implement `options` to `plan`, and return notes for the user."""
    root, notes, selected = plan.root, [], []
    for entry in entries:
        enabled = getattr(options, entry.kind)
        if enabled and entry.update_only:
            enabled = None
        if not enabled and not entry.path.exists():
            continue
        path = resolve_destination(root, entry.path)
        if path is None:
            notes.append(f"{entry.path.name} links outside this repository, so it got no instructions.")
        elif enabled is False:
            plan.add_edit(path, partial(managed_entries.remove_entries, path, kind=entry.kind))
        elif enabled or entry.kind in read_installed_entries(path):
            selected.append(entry._replace(path=path))

    program = get_current_program()
    executable_configs = list(
        dict.fromkeys(entry.path for entry in selected if entry.kind in ("server", "hooks"))
    )
    visibilities = git_visibility.classify_visibility(root, executable_configs)
    excluded_names = [
        path.relative_to(root).as_posix()
        for path in executable_configs
        if root and visibilities[path] == "to_hide"
    ]
    for exclude_file in git_visibility.get_git_files(root, "info/exclude") if excluded_names else ():
        plan.add_edit(exclude_file, partial(git_visibility.add_exclude_rules, names=excluded_names))
        notes.append(f"Kept out of Git, since they name this machine's paths: {', '.join(excluded_names)}.")
    if "shared" in visibilities.values() and not shutil.which(PROGRAM_NAME):
        notes.append(f"The configs that Git tracks run `{PROGRAM_NAME}` by name. Put it on your PATH.")
    for entry in selected:
        entry_program = PORTABLE_PROGRAM if visibilities.get(entry.path) == "shared" else program
        plan.add_edit(entry.path, partial(_write_entry, entry, entry_program))
    return list(dict.fromkeys(notes))


def list_next_steps(hosts: Sequence[str], root: Path | None, hooks: bool) -> Iterator[str]:
    for name in hosts:
        if steps := list(HOST_MODULES[name].iter_next_steps(root, hooks)):
            yield f"{AGENT_SPECS[name].display_name}: {'; '.join(steps)}."


def _write_entry(entry: HostEntry, program: Program, text: str) -> str:
    return entry.write(text, program)


def _is_host_in_use(name: str, root: Path | None) -> bool:
    directories = [HOST_MODULES[name].get_config_directory(), Path(get_agent_home(name))]
    if name in _AMBIGUOUS_NAMES:
        # Connecting VS Code creates Copilot CLI's `hooks` directory.
        return any(path.name != "hooks" for directory in directories for path in directory.glob("*"))
    markers = (f".{name}", f"{name.upper()}.md", f"{name}.json", f"{name}.jsonc")
    marker_paths = directories + [root / marker for marker in markers] if root else directories
    return bool(shutil.which(name)) or any(path.exists() for path in marker_paths)

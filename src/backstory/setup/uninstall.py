"""Undo `install` and `init`. The archive, the records and the index are kept."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from backstory.agents import HOSTS
from backstory.continuity.portability import configure
from backstory.core.config import get_store_root
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout
from backstory.setup import backups, git_visibility, host_entries, merge_driver
from backstory.setup.config_files import instructions
from backstory.setup.edit_plan import FileChange, resolve_destination, undo_edits
from backstory.setup.install import SetupResult


def uninstall(root: Path, *, here: bool = False, user: bool = False, dry_run: bool = False) -> SetupResult:
    """Everywhere, unless limited to this repository's worktrees (`here`) or to `install` (`user`)."""
    everywhere = not here and not user
    scopes: list[Path | None] = [None] if user or everywhere else []
    if here or everywhere:
        other_roots = [
            known
            for known in backups.iter_known_roots()
            if everywhere or _has_same_git_directory(known, root)
        ]
        scopes += [
            scope_root
            for scope_root in dict.fromkeys([root, *other_roots])
            if scope_root != Path.home().resolve()
        ]
    notes = [
        f"The memory is kept: the archive in {get_store_root()}, and each repository's .aictx/ and index."
    ]
    files = {}
    for scope in scopes:
        # Backups alone would miss a moved repository. Committed entries belong to the team and are kept.
        known = [Path(name) for name in backups.load_backups(scope).files]
        discovered = [path for path in _find_files_with_entries(scope) if path not in known]
        committed = git_visibility.filter_tracked(scope, discovered) if scope and not here else []
        files[scope] = [
            *_iter_destinations(scope, known),
            *(path for path in discovered if path not in committed),
        ]
        if committed:
            names = ", ".join(path.name for path in committed)
            notes.append(f"Kept the committed entries in {scope}: {names}. `--here` removes those too.")

    def undo_scopes(dry_run: bool) -> list[FileChange]:
        changes = [change for scope in scopes for change in _undo_scope(scope, files[scope], dry_run=dry_run)]
        return list({change.path: change for change in changes}.values())

    changes = undo_scopes(dry_run=True)  # so that a refusal comes before any write
    return SetupResult(dry_run, changes if dry_run else undo_scopes(dry_run=False), notes, str(root))


def _undo_scope(root: Path | None, files: list[Path], *, dry_run: bool) -> list[FileChange]:
    added_git_rules = backups.load_backups(root).added_git_rules
    if root is None or not root.is_dir():
        return undo_edits(root, files, dry_run=dry_run)
    changes = undo_edits(root, files + git_visibility.get_git_files(root, "info/exclude"), dry_run=dry_run)
    if merge_driver.unregister_driver(root, dry_run=dry_run):
        changes += [FileChange(str(path), "update") for path in git_visibility.get_git_files(root, "config")]
    for name in configure.remove_blocks(root, dry_run=dry_run) if added_git_rules else ():
        changes.append(FileChange(str(root / name), "update" if (root / name).exists() else "delete"))
    return changes


def _find_files_with_entries(root: Path | None) -> list[Path]:
    candidates = [entry.path for entry in host_entries.list_host_entries(list(HOSTS), root)]
    candidates += [root / name for name in instructions.FILE_NAMES] if root else []
    paths = filter(Path.is_file, dict.fromkeys(_iter_destinations(root, candidates)))
    # The substring test skips unrelated configs, which may not parse.
    return [
        path
        for path in paths
        if b"backstory" in path.read_bytes() and host_entries.read_installed_entries(path)
    ]


def _iter_destinations(root: Path | None, paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        with suppress(
            BackstoryError, ValueError
        ):  # behind a symlink in the repository, which is never written through
            if target := resolve_destination(root, path):
                yield target


def _has_same_git_directory(first_root: Path, second_root: Path) -> bool:
    first, second = find_checkout(first_root), find_checkout(second_root)
    return bool(first and second and first.common_dir == second.common_dir)

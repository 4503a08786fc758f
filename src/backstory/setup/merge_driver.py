"""The one Git merge driver, for continuity's views and the index."""

import shlex
import sys
from pathlib import Path

from backstory.continuity.portability import merge as merging
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, read_git_text, run_git
from backstory.core.managed_block import ManagedBlock
from backstory.index.authoring.repair import merge_file
from backstory.index.storage import merge as index_merge

_SECTION = "merge.backstory"
_BLOCK = ManagedBlock("# BACKSTORY:START merge", "# BACKSTORY:END merge")


def register_driver(root: Path, *, dry_run: bool = False) -> bool:
    """Register the driver in this clone's Git config and attributes. Return True if either changed."""
    checkout = find_checkout(root)
    if checkout is None:
        return False
    patterns = (*merging.PATTERNS, *index_merge.ATTRIBUTE_PATTERNS)
    rules = "\n".join(f"{pattern} merge=backstory" for pattern in patterns)
    outdated = _read_configured_command(root) != _build_driver_command()
    if outdated and not dry_run:
        run_git(root, "config", "--local", f"{_SECTION}.driver", _build_driver_command())
    return _BLOCK.write_body(checkout.common_dir / "info" / "attributes", rules, dry_run=dry_run) or outdated


def unregister_driver(root: Path, *, dry_run: bool = False) -> bool:
    checkout = find_checkout(root)
    if checkout is None:
        return False
    configured = bool(_read_configured_command(root))
    if configured and not dry_run:
        run_git(root, "config", "--local", "--remove-section", _SECTION)
    return _BLOCK.write_body(checkout.common_dir / "info" / "attributes", None, dry_run=dry_run) or configured


def is_registered(root: Path) -> bool:
    return find_checkout(root) is not None and not register_driver(root, dry_run=True)


def merge_files(root: Path, path: str, base: Path, ours: Path, theirs: Path) -> None:
    """Merge three versions of `path` and write the result to `ours`, as Git expects."""
    versions = base.read_bytes(), ours.read_bytes(), theirs.read_bytes()
    if merging.is_view_path(path):
        ours.write_bytes(merging.merge_view(path, *versions))
    elif location := index_merge.resolve_merged_file(root, path):
        ours.write_bytes(merge_file(*location, *versions))
    else:
        raise BackstoryError(f"{path} is not a file that Backstory merges.", "Check your Git attributes.")


def _build_driver_command() -> str:
    """If a driver fails, Git keeps only our side, with no markers. So fall back to its own merge."""
    python = shlex.quote(Path(sys.executable).as_posix()).replace("%", "%%")
    driver = f"{python} -P -m backstory merge-driver %O %A %B %P"  # -P: never import from the repository
    return f"{driver} || git merge-file -L ours -L base -L theirs --marker-size=%L %A %O %B"


def _read_configured_command(root: Path) -> str:
    return read_git_text(root, "config", "--local", "--get", f"{_SECTION}.driver", allowed_codes=(0, 1))

"""Keep machine-specific paths out of Git."""

import os
import shutil
from pathlib import Path
from typing import Literal

from backstory.core.git import find_checkout, read_git_paths, run_git
from backstory.setup.config_files.managed_entries import EXCLUDE_BLOCK
from backstory.setup.config_files.text_file import decode_text, encode_text
from backstory.setup.executable import PROGRAM_NAME

GitVisibility = Literal["shared", "ignored", "to_hide"]


def classify_visibility(root: Path | None, paths: list[Path]) -> dict[Path, GitVisibility]:
    """A shared file names the program without a path. A file that we create is excluded from Git."""
    if not root or not paths or not find_checkout(root):
        return dict.fromkeys(paths, "ignored")
    names = [path.relative_to(root).as_posix() for path in paths]
    tracked_paths = filter_tracked(root, paths)
    stdin = os.fsencode("\0".join(names) + "\0")
    fields = os.fsdecode(
        run_git(root, "check-ignore", "-vz", "--stdin", stdin=stdin, allowed_codes=(0, 1))
    ).split("\0")
    rules = dict(zip(fields[3::4], fields[2::4], strict=True))

    def classify_path(path: Path, name: str) -> GitVisibility:
        if path in tracked_paths or rules.get(name, "").startswith("!"):
            return "shared"
        if name in rules:
            return "ignored"
        # The user may intend to commit an existing file, so it is not excluded if the bare name resolves.
        return "shared" if path.exists() and shutil.which(PROGRAM_NAME) else "to_hide"

    return {path: classify_path(path, name) for path, name in zip(paths, names, strict=True)}


def filter_tracked(root: Path, paths: list[Path]) -> list[Path]:
    if not paths or not find_checkout(root):
        return []
    names = (path.relative_to(root).as_posix() for path in paths)
    return [root / name for name in read_git_paths(root, "ls-files", "-z", "--", *names)]


def get_git_files(root: Path | None, *names: str) -> list[Path]:
    """Return the paths of `names` in the Git common directory, or an empty list outside Git."""
    checkout = find_checkout(root) if root else None
    return [(checkout.common_dir / name).resolve() for name in names] if checkout else []


def add_exclude_rules(text: str, names: list[str]) -> str:
    data = encode_text(text)
    lines = {*(EXCLUDE_BLOCK.get_body(data) or "").splitlines(), *(f"/{name}" for name in names)}
    return decode_text(EXCLUDE_BLOCK.insert(data, "\n".join(sorted(lines))))


def list_uncommitted(root: Path, paths: list[Path]) -> list[str]:
    """Return the modified or untracked files at or below `paths` that Git does not ignore."""
    names = [path.relative_to(root).as_posix() for path in paths if path.is_relative_to(root)]
    if not find_checkout(root):
        return []
    status = read_git_paths(root, "status", "--porcelain", "--no-renames", "-uall", "-z", "--", *names)
    return sorted(entry[3:] for entry in status)

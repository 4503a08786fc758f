"""Converts the paths of an edit to repository-relative form."""

import os
import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from backstory.archive.model.messages import Message
from backstory.archive.model.repository_identity import is_within


def get_absolute_path(name: str, cwd: str) -> str:
    """Join as text, with `/`, because the log may come from another operating system."""
    name, cwd = name.replace("\\", "/"), cwd.replace("\\", "/")
    return posixpath.normpath(name if name[1:2] == ":" else posixpath.join(cwd, name))


def get_relative_path(path: str, worktree: str) -> str:
    """Return the absolute `path` relative to `worktree`, or unchanged if it is outside."""
    root = worktree.replace("\\", "/")
    real_path = path if is_within(path, root) else os.path.realpath(path).replace("\\", "/")
    return real_path[len(root) :].lstrip("/") if is_within(real_path, root) else path


def make_paths_relative(message: Message, cwd: str, worktree: str) -> Message:
    return map_paths(message, lambda name: get_relative_path(get_absolute_path(name, cwd), worktree))


def map_paths(message: Message, function: Callable[[str], str]) -> Message:
    """Return a copy of an edit message with `function` applied to each path."""
    files = tuple(map(function, message.files))
    edits = tuple(
        replace(edit, path=function(edit.path), old_path=edit.old_path and function(edit.old_path))
        for edit in message.edits
    )
    return replace(message, text=", ".join(files), files=files, edits=edits)

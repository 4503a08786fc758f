"""Keep a clone's private records out of Git until that clone's user agrees to share.

The sharing policy is a tracked file, so a teammate's commit can enable it. A `.gitignore` inside `.aictx/`,
the guard, takes precedence over the rules that such a commit brings.
"""

import os

from backstory.continuity.storage import layout
from backstory.continuity.storage.directory import RecordDirectory
from backstory.continuity.storage.fragments import get_log_name
from backstory.core.git import Checkout, read_git_paths

CONSENT_HINT = (
    "This repository now shares records, but this clone's are still private. "
    "Run `backstory portability share` to share new ones."
)
_GUARD_CONTENT = (
    b"# Backstory: these records are private. `backstory portability share` removes this file.\n*\n"
)


def has_guard(directory: RecordDirectory) -> bool:
    return directory.read(layout.PRIVACY_GUARD).startswith(b"# Backstory:")


def add_guard(directory: RecordDirectory) -> None:
    if not directory.read(layout.PRIVACY_GUARD):
        directory.replace(layout.PRIVACY_GUARD, _GUARD_CONTENT)


def remove_guard(directory: RecordDirectory) -> None:
    if has_guard(directory):
        directory.delete(layout.PRIVACY_GUARD)


def has_consent(checkout: Checkout) -> bool:
    return os.path.exists(checkout.common_dir / layout.SHARING_CONSENT)


def set_consent(checkout: Checkout, *, is_given: bool) -> None:
    path = checkout.common_dir / layout.SHARING_CONSENT
    if is_given:
        path.touch()
    else:
        path.unlink(missing_ok=True)


def move_private_files(checkout: Checkout, source: RecordDirectory, backup: RecordDirectory) -> None:
    """Move the records that only the guard hides from `source` to `backup`, then remove the guard."""
    tracked_paths = set(read_git_paths(checkout.root, "ls-files", "-z", "--", layout.RECORDS_DIRECTORY))
    for name in source.list_files(*layout.ALL_LOGS, *layout.VIEWS):
        if f"{layout.RECORDS_DIRECTORY}/{name}" not in tracked_paths:
            backup.copy_missing(
                source, get_log_name(name) if name.startswith(layout.FRAGMENTS) else name, name
            )
            source.delete(name)
    remove_guard(source)

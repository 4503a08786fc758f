"""Detect with a few `stat` calls that another program has written records since the last backup."""

import os
from contextlib import suppress

from backstory.continuity.storage import layout
from backstory.core.git import Checkout

_WATCHED_NAMES = (
    *(layout.ROW_LOGS + layout.SNAPSHOTS),
    *(layout.TASKS, layout.SUBSYSTEMS, layout.AREAS),
    *(layout.POLICY, layout.PRIVACY_GUARD, layout.LOCK),
)


def compute_signature(checkout: Checkout) -> bytes:
    """Return the size and modification time of the main worktree's record files; `b""` if there are none."""
    parts = []
    for name in _WATCHED_NAMES:
        with suppress(OSError):
            status = os.lstat(f"{checkout.main_root}/{layout.RECORDS_DIRECTORY}/{name}")
            parts.append(f"{name} {status.st_size} {status.st_mtime_ns}\n")
    return "".join(parts).encode()


def is_signature_current(checkout: Checkout) -> bool:
    if not (signature := compute_signature(checkout)):
        return True
    with suppress(OSError):
        return (checkout.common_dir / layout.BACKUP_SIGNATURE).read_bytes() == signature
    return False


def save_signature(checkout: Checkout, signature: bytes) -> None:
    with suppress(OSError):  # the next command examines the records again
        (checkout.common_dir / layout.BACKUP_SIGNATURE).write_bytes(signature)

"""Open a repository's history for a command that must not wait for a full sync."""

from pathlib import Path

from backstory.app.bounded_sync import sync_bounded
from backstory.app.scoped_archive import ScopedArchive

_SYNC_TIMEOUT_SECONDS = 5


def open_synced_archive(root: Path, *, sync: bool = True, team: bool = False) -> tuple[ScopedArchive, str]:
    """Sync this repository's logs within a short timeout. Return the archive and any sync warning."""
    sync_warning = sync_bounded(root, _SYNC_TIMEOUT_SECONDS) if sync and not team else ""
    return ScopedArchive(root, team=team), sync_warning

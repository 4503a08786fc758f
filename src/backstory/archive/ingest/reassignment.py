"""Assigns stored sessions to another checkout without reading their logs."""

from collections.abc import Mapping
from pathlib import Path

from backstory.archive.ingest.sync import acquire_writer_lock, sync_archive
from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
from backstory.archive.model.settings import load_archive_settings
from backstory.core.config import set_user_setting


def reassign_directories(
    root: Path, mapping: Mapping[str, str], progress: ProgressCallback | None = None
) -> None:
    """Add `mapping` (old worktree to checkout) to `[archive.moved]`, and apply it to the stored chunks."""
    with acquire_writer_lock(root):
        set_user_setting("archive", "moved", {**load_archive_settings(root).moved, **mapping}, root)
    sync_archive(root, SyncOptions(agents=(), progress=progress))

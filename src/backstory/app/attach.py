"""Suggest `attach` when history that belongs to no checkout appears to be this repository's."""

import sqlite3
from pathlib import Path

from backstory.archive.model.repository_identity import identify_directory
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.operations.attach.candidates import find_likely_directories, is_other_local_repository
from backstory.archive.operations.chunk_summaries import load_chunk_summaries
from backstory.core.config import get_store_root
from backstory.core.text import format_count


def get_attach_hint(root: Path) -> str:
    """Return one sentence, or "" if `attach` would not help. It neither syncs nor runs Git."""
    identity = identify_directory(root)
    if not identity.checkout:
        return ""
    try:
        chunks = load_chunk_summaries(
            get_store_root(), lambda name: is_other_local_repository(name, identity)
        )
    except sqlite3.Error:  # the next sync rebuilds a damaged catalog
        return ""
    directories = find_likely_directories(chunks, identity)
    examined_directories = load_archive_settings(get_store_root()).moved if directories else {}
    if session_keys := {
        key for name in directories if name not in examined_directories for key in directories[name]
    }:
        sessions = format_count(len(session_keys), "session")
        return f"{sessions} in directories that are gone may be this repository's: run `backstory attach`."
    return ""

"""Finds privacy settings that match nothing, which usually means that they are misspelled."""

from pathlib import Path

from backstory.archive.indexing.catalog import Catalog
from backstory.archive.storage.excluded_projects import ExcludedProjects
from backstory.archive.storage.ignore_rules import IGNORE_FILE, IgnoreRules
from backstory.core.config import get_settings_path


def find_settings_warnings(root: Path, catalog: Catalog) -> list[str]:
    entries = ExcludedProjects(root).find_unmatched_entries(list(catalog.get_known_worktrees().values()))
    warnings = [
        f"[archive] exclude in {get_settings_path(root)}: {entry!r} matches no known project or directory."
        for entry in entries
    ]
    if (rules := IgnoreRules(root)).text:
        patterns = rules.find_unmatched_patterns([row.path for row in catalog.get_chunk_rows()])
        warnings += [f"{root / IGNORE_FILE}: {pattern!r} matches no stored chunk." for pattern in patterns]
    return warnings

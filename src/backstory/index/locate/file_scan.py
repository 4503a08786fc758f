"""The files that belong in the map, each with a signature that changes whenever its document would."""

import time
from pathlib import Path
from zlib import crc32

import msgspec

from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout
from backstory.index.formats.settings import load_index_settings
from backstory.index.locate.config import read_map_config
from backstory.index.storage.loader import get_or_parse, load_entry_lines
from backstory.index.worktree.file_signatures import NOT_A_FILE, RECENTLY_CHANGED, get_stat_signatures
from backstory.index.worktree.scope import (
    READABLE_ROLES,
    IndexScope,
    exclude_symlinked_directories,
    parse_file_listing,
)


class FileScan:
    def __init__(self, root: Path) -> None:
        if root in (Path.home(), root.parent) and not find_checkout(root):
            raise BackstoryError(f"{root} is not a project.", "Run this in a project directory.")
        self.root = root
        self.byte_limit, self.warnings = read_map_config(root)
        try:
            self.entries = load_entry_lines(root)
        except BackstoryError as error:
            self.entries = {}
            self.warnings.append(f"Index entries were not used: {error}")
        self.paths = self._compute_signatures(_list_mapped_paths(root))

    def _compute_signatures(self, paths: list[str]) -> dict[int, str]:
        """A recently changed file gets a unique signature, so the next refresh reads it again."""
        now = time.time_ns()
        paths_by_signature = {}
        for path, stat_signature in zip(paths, get_stat_signatures(self.root, paths), strict=True):
            if stat_signature != NOT_A_FILE:
                checksum = crc32((path + self.entries.get(path, "")).encode(errors="replace"))
                paths_by_signature[
                    hash(
                        (
                            checksum,
                            self.byte_limit,
                            now if stat_signature == RECENTLY_CHANGED else stat_signature,
                        )
                    )
                ] = path
        return paths_by_signature


def _list_mapped_paths(root: Path) -> list[str]:
    scope = IndexScope(root, load_index_settings(root))
    listing = scope.list_files()
    paths = get_or_parse(
        root,
        "mapped paths",
        msgspec.json.encode([scope.settings, scope.allowed_secret_files]) + listing,
        lambda: [path for path in parse_file_listing(listing) if scope.get_role(path) in READABLE_ROLES],
    )
    return exclude_symlinked_directories(root, paths)

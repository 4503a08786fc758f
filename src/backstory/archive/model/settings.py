"""The `[archive]` table of the user's settings."""

from pathlib import Path

from msgspec import Struct

from backstory.agents import AGENTS
from backstory.core.config import load_user_settings


class ArchiveSettings(Struct, forbid_unknown_fields=True):
    keep_all_output: bool = False
    extra_roots: dict[str, list[str]] = {}  # by agent: further directories laid out like ~/.claude
    moved: dict[str, str] = {}  # a directory that logs name, and its current path
    exclude: list[str] = []  # projects that are never stored

    def __post_init__(self) -> None:
        for agent in self.extra_roots.keys() - AGENTS:
            raise ValueError(f"extra_roots has the key {agent!r}; expected one of {', '.join(AGENTS)}")


def load_archive_settings(root: Path) -> ArchiveSettings:
    return load_user_settings("archive", ArchiveSettings, root)

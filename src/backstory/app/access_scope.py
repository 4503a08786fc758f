"""The repositories whose history an agent may read. Only the user's settings can add to them."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from backstory.archive.model.repository_identity import identify_directory
from backstory.core.config import load_user_settings


class AgentAccessSettings(Struct, forbid_unknown_fields=True):
    """The `[agents]` table."""

    history: Literal["repository", "all"] = "repository"
    groups: list[list[str]] = []  # Directories of repositories whose agents may read each other's history


def get_own_repositories(root: Path) -> tuple[str, ...]:
    """Return every identity under which the history of the repository at `root` is stored."""
    return identify_directory(root).repositories


def get_allowed_repositories(root: Path) -> tuple[str, ...]:
    """Return the value for `Filters.repository`. It is empty if all history may be read."""
    settings = load_user_settings("agents", AgentAccessSettings)
    if settings.history == "all":
        return ()
    own_repositories = get_own_repositories(root)
    repositories = list(own_repositories)
    for group in settings.groups:
        # A relative or missing directory would resolve to whichever repository encloses it.
        directories = [path for name in group if (path := Path(name).expanduser()).is_absolute()]
        members = [name for path in directories if path.is_dir() for name in get_own_repositories(path)]
        if not set(own_repositories).isdisjoint(members):
            repositories += members
    return tuple(dict.fromkeys(repositories))

"""Read access to the history of one repository."""

from pathlib import Path

from msgspec import structs

from backstory.app.access_scope import get_allowed_repositories, get_own_repositories
from backstory.app.base_archive import BaseArchive
from backstory.archive.model.filters import Filters


class ScopedArchive(BaseArchive):
    """An archive whose every read is restricted to the repository that contains `repository_root`.

    With `widen`, reads also include what the user's `[agents]` settings allow. Do not set it where the
    result is written to a file.
    """

    _is_scoped = True

    def __init__(
        self, repository_root: Path, *, sync: bool = False, team: bool = False, widen: bool = False
    ) -> None:
        super().__init__(sync=sync, team=team)
        self.repository_root = repository_root
        self._repositories = (get_allowed_repositories if widen else get_own_repositories)(repository_root)

    def _restrict_filters(self, filters: Filters) -> Filters:
        if filters.repository:
            raise TypeError("ScopedArchive does not accept a repository filter")
        return structs.replace(filters, repository=self._repositories)

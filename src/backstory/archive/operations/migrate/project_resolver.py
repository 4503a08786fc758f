"""Resolve the bare project names of aicx's legacy store to repositories."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path, PureWindowsPath

from msgspec import structs

from backstory.archive.indexing import generations
from backstory.archive.indexing.catalog import Catalog
from backstory.archive.model.chunks import Sidecar
from backstory.archive.model.events import LogSource
from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity
from backstory.archive.model.repository_resolver import RepositoryResolver
from backstory.archive.model.settings import load_archive_settings
from backstory.archive.readers.discovery import find_logs
from backstory.archive.readers.registry import get_reader
from backstory.core.redaction import sanitize_text


class LegacyProjectResolver:
    """A name is enough to choose a directory in the store.

    Only a recorded or supplied working directory also gives the repository identity that lets agents see the
    history, because two clients can each have a repository named `api`.
    """

    def __init__(
        self, root: Path, sidecars: Iterable[tuple[str, Sidecar]], project_directories: Mapping[str, str]
    ) -> None:
        settings, known_identities = load_archive_settings(root), _load_known_identities(root)
        self._resolver, self._project_directories = (
            RepositoryResolver(known_identities, settings.moved),
            project_directories,
        )
        self._recorded_directories: dict[str, set[str]] = {}
        for name, meta in sidecars:
            self._recorded_directories.setdefault(name, set()).update(filter(None, [meta.cwd]))
        locations = {(source.cwd, source.remote) for source in _iter_log_sources(settings.extra_roots)}
        for cwd, remote in sorted(locations):
            self._resolver.add_recorded_remote(cwd, remote)
        identities = [
            *known_identities.values(),
            *(self._resolver.resolve_directory(*location) for location in locations),
        ]
        self._projects = {(PureWindowsPath(identity.root).name, identity.project) for identity in identities}
        stored_projects = {identity.project for identity in identities}
        stored_projects |= {"/".join(day.parts[-3:-1]) for day in root.glob("store/*/*/????_????")}
        self._projects |= {(project.partition("/")[2], project) for project in stored_projects}

    def resolve_sidecar(self, name: str, meta: Sidecar) -> Sidecar:
        cwd = self._project_directories.get(name) or meta.cwd or self._get_unambiguous_directory(name, meta)
        identity = self._resolver.resolve_directory(cwd)
        if identity.project == NO_PROJECT:
            identity = identity._replace(project=self._find_project_by_name(name, meta.project), root="")
        project, repository, worktree = map(
            sanitize_text, (identity.project, identity.repository, identity.root)
        )
        return structs.replace(
            meta, project=project, repository=repository, worktree=worktree, cwd=sanitize_text(cwd)
        )

    def _get_unambiguous_directory(self, name: str, meta: Sidecar) -> str:
        """Return the directory that the project's other files record, if they agree on the repository."""
        directories = self._recorded_directories.get(name, set()) if meta.project != NO_PROJECT else set()
        repositories = {self._resolver.resolve_directory(directory).repository for directory in directories}
        return min(directories) if len(repositories) == 1 else ""

    def _find_project_by_name(self, name: str, default_project: str) -> str:
        projects_by_key = {
            project.lower(): project
            for project_name, project in sorted(self._projects)
            if project_name.lower() == name.lower()
        }
        projects = [
            project
            for project in projects_by_key.values()
            if project != NO_PROJECT and project.lower() != default_project.lower()
        ]
        return projects[0] if len(projects) == 1 and default_project != NO_PROJECT else default_project


def _load_known_identities(root: Path) -> dict[str, RepositoryIdentity]:
    if generation := generations.get_current_generation(root):
        with suppress(sqlite3.DatabaseError), closing(Catalog(generation / "catalog.db")) as catalog:
            return catalog.get_known_worktrees()
    return {}


def _iter_log_sources(extra_roots: dict[str, list[str]]) -> Iterator[LogSource]:
    """Read the log headers, so that a dry run predicts a real run without a sync."""
    for log in find_logs(extra_roots):
        with suppress(Exception):  # `sync` reports the logs that cannot be read
            yield from get_reader(log.agent).list_sources(log.path)

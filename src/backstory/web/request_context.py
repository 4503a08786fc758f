"""The request state that a view receives."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlencode

from backstory.agents import AGENTS
from backstory.app import browsing
from backstory.app.access_scope import get_own_repositories
from backstory.app.archive import Archive
from backstory.app.index_coverage import list_index_directories
from backstory.archive.model.results import SearchHit, Session, format_session_name
from backstory.core.errors import BackstoryError
from backstory.core.text import strip_control_characters
from backstory.index.formats.entry import is_table_key
from backstory.web.rendering import render_template


class RequestContext:
    def __init__(self, archive: Archive, roots: Mapping[str, Path], path: str, query: Mapping[str, str]):
        self.archive, self.roots, self.path, self.query = archive, roots, path, query
        self._requested_repository = query.get("repo", "")

    @property
    def repository(self) -> str:
        return self._requested_repository or next(iter(self.roots))

    @property
    def root(self) -> Path:
        if self.repository not in self.roots:
            cause = f"This page does not serve a repository named {self._requested_repository!r}."
            raise BackstoryError(cause, "Start it with `backstory ui --also DIR`.")
        return self.roots[self.repository]

    @cached_property
    def index_directories(self) -> list[str]:
        return list_index_directories(self.root)

    @property
    def index_directory(self) -> str:
        """The directory of the selected index, relative to the repository. A monorepo may have several."""
        requested = self.get_text("index")
        if requested and requested not in self.index_directories:
            raise BackstoryError(f"`index` is {requested!r}, which is not a directory with an index.")
        return requested or next(iter(self.index_directories), "")

    @property
    def index_root(self) -> Path:
        return self.root / self.index_directory

    @cached_property
    def choices(self) -> browsing.FilterChoices:
        return browsing.get_filter_choices(self.archive)

    def find_repository_name(self, identity: str) -> str:
        """Return the name of the served repository with this archive identity, or an empty string."""
        return next((name for name, root in self.roots.items() if identity in get_own_repositories(root)), "")

    def get_text(self, name: str) -> str:
        return strip_control_characters(self.query.get(name, ""))

    def get_int(self, name: str, default: int, *, minimum: int = 0, maximum: int = 10**9) -> int:
        text = self.get_text(name) or str(default)
        if not (text.isdecimal() and len(text) < 12 and minimum <= int(text) <= maximum):
            raise BackstoryError(
                f"`{name}` is {text[:20]!r}; it must be a whole number from {minimum:,} to {maximum:,}."
            )
        return int(text)

    def build_url(self, path: str, /, **query: object) -> str:
        """Return the URL of a view for the current repository. Empty values are omitted."""
        query = {
            "repo": self._requested_repository if self._requested_repository in self.roots else "",
            "index": self.query.get("index"),
            **query,
        }
        parameters = {name: value for name, value in query.items() if value not in ("", None)}
        return quote(path) + ("?" + urlencode(parameters, safe="/", errors="replace") if parameters else "")

    def build_session_url(self, session: SearchHit | Session, **query: object) -> str:
        name, team = format_session_name(session.session_id, session.machine), 1 if session.machine else None
        return self.build_url("/session", id=name, agent=session.agent, team=team, **query)

    def build_entry_url(self, key: str) -> str:
        """Return the `/why` URL of a file or table of the selected index."""
        is_relative = self.index_directory and not is_table_key(key)
        return self.build_url("/why", path=f"{self.index_directory}/{key}" if is_relative else key)

    def build_current_url(self, **query: object) -> str:
        """Return the current URL with `query` merged into its parameters."""
        return self.build_url(self.path, **{**self.query, **query})

    def build_more_url(self, total_count: int, limit: int, maximum: int) -> str:
        """Return the current URL with a higher `limit`, or an empty string if all items are shown."""
        return (
            self.build_current_url(limit=min(limit * 3, maximum))
            if total_count > limit and limit < maximum
            else ""
        )

    def render(self, template: str, **values: object) -> str:
        return render_template(template, agents=AGENTS, context=self, url_for=self.build_url, **values)

"""The database sources declared in `.aoci/config.json`. They contain no address or secret."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec

from backstory.core.errors import BackstoryError, NotInitialisedError
from backstory.index.database.model import TableSelection
from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.paths import CONFIG_FILE, read_index_config

ENGINES = ("postgresql", "mysql", "mariadb", "opengauss", "sqlite")
CONFIG_KEY = "database_sources"
_SOURCE_ID = re.compile(r"[a-z][a-z0-9_-]{0,62}")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_CONFIG_FIX = f"Edit {CONFIG_KEY} in {CONFIG_FILE}."


class DatabaseSource(msgspec.Struct, kw_only=True):
    source_id: str
    engine: str
    database: str = ""
    path: str = ""
    namespaces: list[str] = []
    include_namespaces: list[str] = []
    exclude_namespaces: list[str] = []
    include_tables: list[str] = []
    exclude_tables: list[str] = []
    credential_env: str = ""
    connect_timeout_seconds: Annotated[int, msgspec.Meta(ge=1, le=300)] = 10
    query_timeout_seconds: Annotated[int, msgspec.Meta(ge=1, le=900)] = 30
    enabled: bool = True

    @property
    def is_active(self) -> bool:
        """Whether evidence is required. Other tools may declare engines that are not supported here."""
        return self.enabled and self.engine in ENGINES

    def get_selection(self) -> TableSelection:
        patterns = (
            self.include_namespaces,
            self.exclude_namespaces,
            self.include_tables,
            self.exclude_tables,
        )
        lists = (sorted(set(names)) for names in (self.namespaces, *patterns))
        return TableSelection(self.source_id, self.engine, self.database or self.path, *lists)

    def selects_namespace(self, name: str) -> bool:
        is_included = name in self.namespaces or _matches_any(name, self.include_namespaces)
        return is_included and not _matches_any(name, self.exclude_namespaces)

    def selects_table(self, name: str) -> bool:
        is_included = not self.include_tables or _matches_any(name, self.include_tables)
        return is_included and not _matches_any(name, self.exclude_tables)


def parse_source(declaration: object) -> DatabaseSource:
    """Validate `declaration` and apply defaults. Errors omit the values, which may be a pasted DSN."""
    try:
        source = msgspec.convert(declaration, DatabaseSource)
    except msgspec.ValidationError as error:
        raise BackstoryError(f"A database source is not valid: {error}.") from None
    if not _SOURCE_ID.fullmatch(source.source_id):
        raise BackstoryError(
            "A source id must be a lower-case letter followed by up to 62 of a-z, 0-9, _ and -."
        )
    if source.engine == "sqlite":
        source.namespaces = source.namespaces or ["main"]
    else:
        default = source.database if source.engine in ("mysql", "mariadb") else "public"
        source.namespaces = source.namespaces or [default]
        source.credential_env = source.credential_env or get_default_variable(source.source_id)
    if source.engine in ENGINES and (problem := _validate_source(source)):
        raise BackstoryError(f"Source {source.source_id} {problem}.")
    return source


def get_default_variable(source_id: str) -> str:
    return f"AOCI_DB_{source_id.upper().replace('-', '_')}_DSN"


def load_declarations(root: Path) -> list[dict[str, Any]]:
    """Return the raw declarations, including keys that only other tools use."""
    declared = read_index_config(root).get(CONFIG_KEY) or []
    if not isinstance(declared, list) or not all(isinstance(item, dict) for item in declared):
        raise IndexConfigError(f"{CONFIG_KEY} is not a list of objects.", _CONFIG_FIX)
    return declared


def load_sources(root: Path) -> dict[str, DatabaseSource]:
    declared = load_declarations(root)
    try:
        sources = [parse_source(declaration) for declaration in declared]
    except BackstoryError as error:
        raise IndexConfigError(error.cause, _CONFIG_FIX) from None
    return {source.source_id: source for source in sources}


def find_source(root: Path, source_id: str | None) -> DatabaseSource:
    """Return the source `source_id`, or the only source if `source_id` is None."""
    sources = load_sources(root)
    if not sources:
        raise NotInitialisedError(
            "This repository declares no database.", "Run `backstory database source add`."
        )
    if source_id is None and len(sources) == 1:
        return next(iter(sources.values()))
    if source_id not in sources:
        cause = "There are several sources." if source_id is None else "No source has the given id."
        raise BackstoryError(cause, f"Select one of these source ids: {', '.join(sources)}.")
    return sources[source_id]


def _validate_source(source: DatabaseSource) -> str:
    location = source.database or source.path
    if re.search(r"://|@(tcp|unix)\(|\b(password|host)=|^file:", location):
        return "is given a connection string, which belongs in the environment and never in the repository"
    if not location.isprintable():
        return "has a control character in its name or path"
    if source.engine == "sqlite":
        if not source.path or source.database or source.credential_env or source.namespaces != ["main"]:
            return "is SQLite, which takes a path and no database name, credential or namespace but main"
    elif not source.database or source.path:
        return "needs a database name, and no path"
    elif not _VARIABLE_NAME.fullmatch(source.credential_env):
        return "needs the name of an environment variable as its credential, not the value"
    elif source.engine in ("mysql", "mariadb") and source.namespaces != [source.database]:
        return "can have no namespace but its database's name"
    return ""


def _matches_any(name: str, patterns: list[str]) -> bool:
    return bool(patterns) and any(fnmatchcase(name, pattern.replace("[^", "[!")) for pattern in patterns)

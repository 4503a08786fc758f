"""Facts about the local archive that the page needs for its forms and links."""

from contextlib import suppress
from functools import lru_cache

from msgspec import Struct

from backstory.app.archive import Archive
from backstory.archive.indexing.generations import get_current_generation, get_vectors_path
from backstory.archive.model.results import Session
from backstory.archive.team.settings import is_connected
from backstory.core.text import truncate_line

_MAX_SUGGESTIONS = 300
_MAX_SUGGESTION_SESSIONS = 500
_MIN_DESCRIPTIVE_TITLE_CHARS = 25
_SUBTITLE_SEARCH_MESSAGES = 20
_MAX_SUBTITLE_CHARS = 200


class FilterChoices(Struct):
    projects: list[str]
    branches: list[str]  # of recent sessions, the latest first
    files: list[str]
    has_vectors: bool
    has_team: bool


def get_revision(archive: Archive) -> str:
    """Return a value that changes whenever any process modifies the archive."""
    if generation := get_current_generation(archive.root):
        with suppress(FileNotFoundError):
            status = (generation / "catalog.db").stat()
            return f"{generation.name}-{status.st_mtime_ns}-{status.st_size}"
    return ""


def get_filter_choices(archive: Archive) -> FilterChoices:
    projects, branches, files = _load_filter_values(archive, get_revision(archive))
    has_vectors = get_vectors_path(archive.root).exists()
    return FilterChoices(projects, branches, files, has_vectors, is_connected(archive.root))


def list_child_sessions(archive: Archive, session_id: str) -> list[Session]:
    """Return a local session's sub-agents and forks."""
    return [] if archive.team else archive.query_local(lambda view: view.list_children(session_id)) or []


@lru_cache(maxsize=2)
def _load_filter_values(archive: Archive, _revision: str) -> tuple[list[str], list[str], list[str]]:
    rows = archive.query_local(lambda view: view.catalog.get_disk_usage()) or []
    sessions = archive.query_local(lambda view: view.list_sessions(_MAX_SUGGESTION_SESSIONS)) or []
    branches = dict.fromkeys(session.branch for session in sessions if session.branch)
    files = dict.fromkeys(path for session in sessions for path in session.files_edited)
    return (
        sorted((row[0] for row in rows), key=str.lower),
        list(branches)[:_MAX_SUGGESTIONS],
        list(files)[:_MAX_SUGGESTIONS],
    )


def get_session_subtitle(archive: Archive, session: Session) -> str:
    """Return the agent's first reply if the title is too short to identify the session, as "continue" is."""
    if len(session.title) >= _MIN_DESCRIPTIVE_TITLE_CHARS or archive.team:
        return ""
    transcript = archive.transcript(session.name, limit=_SUBTITLE_SEARCH_MESSAGES, agent=session.agent)
    replies = (message.text for message in transcript.messages if message.role == "assistant")
    return truncate_line(next(replies, ""), _MAX_SUBTITLE_CHARS)

"""Find the sessions that edited a file or a directory."""

from collections.abc import Mapping
from typing import NamedTuple

from backstory.app.scoped_archive import ScopedArchive
from backstory.app.why.edit_context import describe_edit
from backstory.app.why.results import SessionEdit
from backstory.app.why.stored_edits import ChunkListing, Period, StoredEdit, load_messages
from backstory.archive.model.messages import FileEdit
from backstory.archive.search.views import ArchiveView


class PathNames(NamedTuple):
    """A file's current and former paths. An edit under a path outside its period is to another file."""

    current: str  # ends with a slash for a directory
    since: str
    former_paths: Mapping[str, str]

    def includes(self, name: str) -> bool:
        is_descendant = self.current.endswith("/") and name.startswith(self.current)
        return is_descendant or name == self.current or name in self.former_paths

    def matches_at(self, name: str, timestamp: str) -> bool:
        if name in self.former_paths:
            return not self.former_paths[name] or timestamp[:19] <= self.former_paths[name][:19]
        return self.includes(name) and timestamp[:19] >= self.since[:19]


def find_session_edits(archive: ScopedArchive, names: PathNames, limit: int) -> tuple[list[SessionEdit], int]:
    """Return the last edit of each of the latest `limit` sessions, and the number of sessions omitted."""

    def includes_any(paths: list[str]) -> bool:
        return any(map(names.includes, paths))

    def read(view: ArchiveView) -> tuple[list[StoredEdit], int]:
        last_edits: dict[str, StoredEdit] = {}
        listing, seen_names = ChunkListing(view), set()
        for session, chunk, start in listing.iter_chunks(Period(None, None), includes_any):
            seen_names.add(session.name)
            if session.name in last_edits:
                continue
            for position, message in enumerate(load_messages(view, chunk.path), start):
                for path in message.files if message.role == "edit" else ():
                    if names.matches_at(path, message.time):
                        last_edits[session.name] = StoredEdit(session, position, message.time, FileEdit(path))
            if len(last_edits) == limit:
                others = (other for other in listing.sessions if other.name not in seen_names)
                return list(last_edits.values()), sum(includes_any(other.files_edited) for other in others)
        return list(last_edits.values()), 0

    edits, omitted_count = archive.query(read, file=(names.current, *names.former_paths)) or ([], 0)
    edits.sort(key=lambda edit: edit.timestamp, reverse=True)
    return [describe_edit(archive, edit) for edit in edits], omitted_count

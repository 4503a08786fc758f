"""Convert a selection of sessions, projects or text into a tombstone."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from backstory.agents import AGENTS
from backstory.archive.model.filters import Filters, get_project_aliases, parse_time_range
from backstory.archive.model.messages import Message
from backstory.archive.model.summaries import ChunkSummary
from backstory.archive.search.views import NotFoundError
from backstory.archive.storage.chunk_files import load_chunk
from backstory.archive.storage.legacy_discovery import is_legacy_path
from backstory.archive.storage.phrase_hashes import hash_phrase, normalize_phrase
from backstory.archive.storage.tombstones import (
    SessionDeletion,
    Tombstone,
    Tombstones,
    hash_message,
    hash_name,
    is_placeholder,
)
from backstory.core.errors import BackstoryError
from backstory.core.text import strip_control_characters

MIN_MATCH_BYTES = 4

SessionKey = tuple[str, str]  # an agent and a session id


class ForgetSelection(Struct, kw_only=True, frozen=True):
    """`match` cannot be combined with other fields. The other fields are combined with AND."""

    sessions: tuple[str, ...] = ()  # ids or id prefixes
    project: str = ""  # same syntax as the project filter
    agent: str = ""
    before: str = ""  # a date or time; messages from then on are kept
    match: str | None = None

    @property
    def projects(self) -> list[str]:
        return [name.strip() for name in self.project.split(",") if name.strip()]

    def validate(self) -> None:
        has_filter = bool(self.sessions or self.projects or self.before)
        if self.match is None and not has_filter:
            raise BackstoryError(
                "Nothing was selected.", "Pass a session, a project, a date or a text to match."
            )
        if self.match is not None and (has_filter or self.agent):
            raise BackstoryError(
                "match removes a text wherever it occurs, so it cannot be combined with a filter.",
                "Pass the text alone.",
            )
        byte_count = len(normalize_phrase(strip_control_characters(self.match or "")))
        if self.match is not None and byte_count < MIN_MATCH_BYTES:
            raise BackstoryError(
                f"match is {byte_count} bytes long; the minimum is {MIN_MATCH_BYTES}.",
                "Pass a longer phrase.",
            )
        parse_time_range(Filters(since=self.before))


class DeletionPlan:
    """`tombstone` describes the deletion, and `chunk_paths` lists the chunks that it may affect."""

    def __init__(self, root: Path, summaries: list[ChunkSummary], selection: ForgetSelection) -> None:
        self._root, self._selection = root, selection
        self._summaries_by_session: dict[SessionKey, list[ChunkSummary]] = {}
        for summary in summaries:
            self._summaries_by_session.setdefault((summary.meta.agent, summary.meta.session_id), []).append(
                summary
            )
        phrase = None if selection.match is None else hash_phrase(strip_control_characters(selection.match))
        self.tombstone = Tombstone(at=_format_timestamp(datetime.now(UTC)), phrase=phrase)
        self.whole_sessions: set[SessionKey] = set()
        deletions = {} if phrase else self._select_deletions()
        self._record_message_hashes(deletions)
        self.tombstone.losses = list(deletions.values())
        self.chunk_paths = [
            summary.path
            for key, session_chunks in self._summaries_by_session.items()
            if phrase or key in deletions
            for summary in session_chunks
        ]

    def _select_deletions(self) -> dict[SessionKey, SessionDeletion]:
        selection = self._selection
        since = parse_time_range(Filters(since=selection.before))[0]
        before = "" if since is None else _format_timestamp(datetime.fromtimestamp(max(since, 0), UTC))[:19]
        requested_projects = {name.lower() for name in selection.projects}
        keys = [key for key in self._summaries_by_session if selection.agent.lower() in ("", key[0].lower())]
        if selection.sessions:
            keys = list(
                self._add_subagents(
                    {key for name in selection.sessions for key in self._find_by_id_prefix(name, keys)}
                )
            )
        deletions = {}
        for key in keys:
            session_chunks = self._summaries_by_session[key]
            selected_chunks = [
                summary
                for summary in session_chunks
                if not requested_projects or _belongs_to_projects(summary, requested_projects)
            ]
            if not selected_chunks or (
                before and all(summary.first_at[:19] >= before for summary in selected_chunks)
            ):
                continue
            # aicx can file part of a session under a repository that was only mentioned.
            selected_paths = {summary.path for summary in selected_chunks}
            is_whole_session = all(
                summary.path in selected_paths
                for summary in [summary for summary in session_chunks if summary.is_native] or session_chunks
            )
            projects = (
                []
                if is_whole_session
                else sorted({hash_name(summary.meta.project) for summary in selected_chunks})
            )
            deletions[key] = SessionDeletion(hash_name(*key), projects=projects, before=before)
        self.whole_sessions = self._add_subagents(
            {key for key, deletion in deletions.items() if not (deletion.projects or before)}
        )
        return deletions | {
            key: SessionDeletion(hash_name(*key), whole=True) for key in sorted(self.whole_sessions)
        }

    def _find_by_id_prefix(self, id_prefix: str, keys: list[SessionKey]) -> list[SessionKey]:
        matches = [key for key in keys if key[1] == id_prefix] or [
            key for key in keys if id_prefix and key[1].startswith(id_prefix)
        ]
        if len(matches) > 1:
            candidates = ", ".join(f"{session} ({agent})" for agent, session in matches[:5])
            raise BackstoryError(
                f"Several sessions match {id_prefix!r}: {candidates}.", "Pass more of the id, or the agent."
            )
        if not matches and not any(
            Tombstones(self._root).is_session_forgotten(agent, id_prefix) for agent in AGENTS
        ):
            raise NotFoundError(
                f"No session has an id that starts with {id_prefix!r}.", "See `backstory sessions list`."
            )
        return matches

    def _add_subagents(self, keys: set[SessionKey]) -> set[SessionKey]:
        """Return `keys` and the keys of their sub-agents, recursively."""
        parents = {
            key: (key[0], summary.meta.parent_id)
            for key, session_chunks in self._summaries_by_session.items()
            for summary in session_chunks
            if summary.meta.parent_id and not summary.meta.forked
        }
        while subagent_keys := {key for key, parent in parents.items() if parent in keys} - keys:
            keys = keys | subagent_keys
        return keys

    def _record_message_hashes(self, deletions: dict[SessionKey, SessionDeletion]) -> None:
        """Record a hash of each removed message, to match copies in forks and later re-reads."""
        tombstones = Tombstones(
            self._root, [Tombstone(phrase=self.tombstone.phrase, losses=list(deletions.values()))]
        )
        fingerprints: set[int] = set()
        days: set[tuple[str, str]] = set()
        for key in list(self._summaries_by_session if self.tombstone.phrase else deletions):
            removed_messages = [
                message
                for summary in self._summaries_by_session[key]
                for message in self._iter_removed_messages(summary.path, tombstones)
            ]
            _add_message_hashes(deletions, key, [message for message in removed_messages if message.key])
            fingerprints.update(map(_fingerprint_message, removed_messages))
            days.update((key[0], message.time[:10]) for message in removed_messages)
        # Legacy stores hold the same messages without a session id, or with only its prefix.
        for key in self._summaries_by_session.keys() - deletions.keys():
            foreign_chunks = (
                summary
                for summary in self._summaries_by_session[key]
                if not summary.is_native and (key[0], summary.meta.date) in days
            )
            messages = (
                message
                for summary in foreign_chunks
                for message in load_chunk(self._root, summary.path).messages
            )
            _add_message_hashes(
                deletions,
                key,
                [message for message in messages if _fingerprint_message(message) in fingerprints],
            )

    def _iter_removed_messages(self, path: str, tombstones: Tombstones) -> Iterator[Message]:
        chunk = load_chunk(self._root, path)
        return iter_removed_messages(
            chunk.messages,
            remaining_chunk.messages if (remaining_chunk := tombstones.erase_forgotten(chunk)) else None,
        )


def iter_removed_messages(before: list[Message], after: list[Message] | None) -> Iterator[Message]:
    for index, message in enumerate(before):
        if (after is None or is_placeholder(after[index])) and not is_placeholder(message):
            yield message


def _belongs_to_projects(summary: ChunkSummary, projects: set[str]) -> bool:
    if is_legacy_path(summary.path):  # the legacy store has no owners; `migrate` matches by bare name
        projects = projects | {name.rpartition("/")[2] for name in projects}
    return not projects.isdisjoint(get_project_aliases(summary.meta.project, summary.meta.repository))


def _add_message_hashes(
    deletions: dict[SessionKey, SessionDeletion], key: SessionKey, messages: list[Message]
) -> None:
    if messages:
        deletions.setdefault(key, SessionDeletion(hash_name(*key))).marks = " ".join(
            dict.fromkeys(map(hash_message, messages))
        )


def _fingerprint_message(message: Message) -> int:
    return hash((message.time[:19], message.text.strip().partition("\n")[0][:60]))


def _format_timestamp(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"

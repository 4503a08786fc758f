"""Assigns each message of a session to one repository, so that no chunk has another repository's text."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from backstory.archive.analysis import read_paths
from backstory.archive.analysis.shell_command import analyze_command
from backstory.archive.ingest.edit_paths import get_absolute_path, make_paths_relative
from backstory.archive.ingest.name_sanitizer import sanitize_name
from backstory.archive.model.messages import Message
from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity, is_within
from backstory.archive.model.repository_resolver import RepositoryResolver

_MAX_OPEN_CALLS = 50
_MAX_PATHS_PER_CALL = 50
_OMITTED_OUTPUT = "[omitted: output from another repository]"
_LEADING_DIRECTORY = re.compile(
    r"""[\s(]*(?:cd|pushd|(?:git|make) -C) +(?:"([^"$]+)"|'([^']+)'|([^\s;&|$`]+))"""
)
_TEMPORARY_DIRECTORY = re.compile(
    r"(?i)(?:/private)?/(?:tmp|var/tmp|var/folders)(?:/|$)|.*\\AppData\\Local\\Temp"
)


class Location(Struct, frozen=True, array_like=True):
    project: str
    repository: str
    worktree: str
    cwd: str
    moved_to: str = ""  # the present location of `cwd`, if it was reassigned


class OpenCall(Struct, frozen=True, array_like=True):
    cwd: str  # when the call started
    location: Location
    reads_other_repository: bool = False


class LocationState(Struct):
    """The part of a cursor that `LocationTracker` owns."""

    current: Location
    spans_repositories: bool = False
    open_calls: dict[str, OpenCall] = {}
    plan_item_owners: dict[int, str] = {}  # the repository in which each checklist item first appeared

    def copy(self) -> LocationState:
        return replace(self, open_calls=dict(self.open_calls))


class LocationTracker:
    def __init__(
        self, resolver: RepositoryResolver, stored: Mapping[str, RepositoryIdentity], log_modified_ns: int
    ) -> None:
        """`stored` has the identity under which each directory's messages are already stored."""
        self._resolver, self._stored, self._log_modified_ns = resolver, stored, log_modified_ns
        self._locate = cache(self._locate_uncached)
        self.state = LocationState(Location(NO_PROJECT, "", "", ""))

    def change_directory(self, cwd: str, remote: str = "") -> None:
        previous, location = self.state.current, self._locate(cwd, remote)
        if previous.repository and _is_incidental(location, previous):
            location = replace(previous, cwd=cwd, moved_to=location.moved_to or previous.moved_to)
        elif previous.repository not in ("", location.repository) and not _is_incidental(previous, location):
            self.state.spans_repositories = True
        self.state.current = location

    def is_state_current(self, state: LocationState) -> bool:
        """Whether `state` reflects the present `[archive.moved]` setting."""
        reassignment = self._resolver.get_reassignment(state.current.cwd)
        return not reassignment or reassignment.identity[1:3] == (
            state.current.repository,
            state.current.worktree,
        )

    def assign_message(self, message: Message) -> Iterator[tuple[Location, Message]]:
        """Yield the parts of `message` that may be stored, each with its location."""
        state = self.state
        call = state.open_calls.get(message.call) or OpenCall(state.current.cwd, state.current)
        if message.role in ("command", "shell", "tool"):
            call = state.open_calls[message.call] = self._open_call(message)
            if len(state.open_calls) > _MAX_OPEN_CALLS:
                del state.open_calls[next(iter(state.open_calls))]
        elif message.role in ("output", "result"):
            if message.outcome != "running":
                state.open_calls.pop(message.call, None)
            if call.reads_other_repository and message.text:
                message = replace(message, text=_OMITTED_OUTPUT, failed_tests=(), error_lines=())
        elif message.role == "plan" and not message.subtype:
            message = self._filter_plan_items(message)
        elif message.role == "summary" and state.spans_repositories:
            return  # it paraphrases messages of several repositories, which are all stored
        if message.files:
            yield from self._split_edit(message, call.cwd, call.location)
        else:
            yield call.location, message

    def _open_call(self, message: Message) -> OpenCall:
        current, text, is_command = self.state.current, message.text, message.role != "tool"
        match = _LEADING_DIRECTORY.match(text) if is_command else None
        directory = match[1] or match[2] or match[3] if match else ""
        paths: list[str] = []
        if read_paths.may_name_outside_path(text, current.worktree):
            iter_paths = read_paths.iter_command_paths if is_command else read_paths.iter_tool_paths
            paths = [*map(self._resolve_path, islice(iter_paths(text), _MAX_PATHS_PER_CALL))]
            if is_command and not directory and "cd " in text:
                directory = analyze_command(text).directory
        location = self._locate_target(self._resolve_path(directory), current) if directory else current
        reads_other_repository = any(self._has_other_repository(path, location, text) for path in paths)
        return OpenCall(current.cwd, location, reads_other_repository)

    def _resolve_path(self, path: str) -> str:
        return get_absolute_path(os.path.expanduser(path), self.state.current.cwd)

    def _has_other_repository(self, path: str, location: Location, call_text: str) -> bool:
        """Whether `path` is in another repository, or is a parent directory that the call searches."""
        worktree = location.worktree.replace("\\", "/")
        if is_within(path, worktree) or read_paths.is_tool_installation(path):
            return False
        target = self._locate(path)
        if target.project != NO_PROJECT:
            return target.repository != location.repository
        return is_within(worktree, path) and read_paths.is_recursive_search(call_text)

    def _split_edit(
        self, message: Message, cwd: str, location: Location
    ) -> Iterator[tuple[Location, Message]]:
        names_by_location: dict[Location, list[str]] = {}
        for name in message.files:
            directory = os.path.dirname(get_absolute_path(name, cwd))
            target = self._locate_target(directory, location)
            target = next((known for known in names_by_location if known.worktree == target.worktree), target)
            names_by_location.setdefault(target, []).append(name)
        for target, names in names_by_location.items():
            edits = tuple(edit for edit in message.edits if edit.path in names or len(names_by_location) == 1)
            part = replace(message, files=tuple(names), edits=edits)
            yield target, make_paths_relative(part, cwd, target.worktree)

    def _locate_target(self, directory: str, default: Location) -> Location:
        """Return the worktree that a call from `default` acts on by naming `directory`."""
        target = self._locate(directory)
        if target.project == NO_PROJECT or target.worktree == default.worktree:
            return default
        if is_within(directory, default.worktree) and not is_within(target.worktree, default.worktree):
            return default
        if target.repository != default.repository and not _is_incidental(default, target):
            self.state.spans_repositories = True
        return target

    def _filter_plan_items(self, message: Message) -> Message:
        """A checklist is logged whole on each change, so it can have items from an earlier repository."""
        state, repository = self.state, self.state.current.repository
        items = [(line, crc32(line[len("- [ ] ") :].encode())) for line in message.text.split("\n")]
        state.plan_item_owners = {key: state.plan_item_owners.get(key, repository) for _, key in items}
        if not state.spans_repositories:
            return message
        own_lines = (line for line, key in items if state.plan_item_owners[key] == repository)
        return replace(message, text="\n".join(own_lines))

    def _locate_uncached(self, cwd: str, remote: str = "") -> Location:
        reassignment = self._resolver.get_reassignment(cwd)
        identity = reassignment.identity if reassignment else self._resolve_identity(cwd, remote)
        project, repository, worktree = map(sanitize_name, identity[:3])
        return Location(project, repository, worktree, cwd, reassignment.directory if reassignment else "")

    def _resolve_identity(self, cwd: str, remote: str) -> RepositoryIdentity:
        """A stored identity holds whatever happened to its directory since, except in a nested repository."""
        identity = self._resolver.resolve_directory(cwd, remote, self._log_modified_ns)
        stored_root = max((root for root in self._stored if is_within(cwd, root)), key=len, default="")
        is_nested = identity.root != stored_root and is_within(identity.root, stored_root)
        if not stored_root or (is_nested and identity.project != NO_PROJECT):
            return identity
        return self._stored[stored_root]


def _is_incidental(location: Location, base: Location) -> bool:
    """Whether `location` is a directory outside Git that work on `base` uses, not a project of its own."""
    cwd, home = location.cwd, os.path.expanduser("~")
    if location.project != NO_PROJECT:
        return False
    if is_within(cwd, base.worktree) or is_within(base.worktree, cwd) or cwd == "/":
        return True
    if is_within(cwd, home):
        return cwd[len(home) + 1 :].startswith(".")
    return bool(_TEMPORARY_DIRECTORY.match(cwd))

"""Derive the state of a session's work from its messages."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from backstory.app.repository_paths import is_repository_path
from backstory.app.scoped_archive import ScopedArchive
from backstory.app.user_messages import get_request_text, is_correction, is_request, is_short_prompt
from backstory.archive.model.messages import Message
from backstory.archive.model.results import Session

if TYPE_CHECKING:
    from backstory.app.brief.command_runs import CommandRun
    from backstory.app.brief.open_failures import OpenFailure

_MAX_MESSAGES = 1500
_HEAD_MESSAGE_COUNT = 10
_MAX_COMMAND_RUNS = 150
_BACKSTORY_CALL_PATTERN = r"backstory[\W_]+(?:json\s+)?(?:resume|finalize)\b"


class SessionState:
    """Each value is computed on first use, so a session that gets one line in the brief is barely read."""

    def __init__(self, archive: ScopedArchive, session: Session, subagents: Sequence[Session] = ()) -> None:
        self.session = session
        self._archive, self._subagents = archive, subagents

    @cached_property
    def messages(self) -> list[Message]:
        """The last `_MAX_MESSAGES` messages."""
        return self._read_messages(-_MAX_MESSAGES)

    @cached_property
    def last_message(self) -> Message:
        return next(reversed(self._read_messages(-1)), Message("user", "", ""))

    @cached_property
    def first_request(self) -> str:
        requests = filter(is_request, self._read_messages(0, _HEAD_MESSAGE_COUNT))
        return next(map(get_request_text, requests), self.session.title)

    @cached_property
    def requests(self) -> list[str]:
        """The first request, then the later ones that are not short prompts."""
        later_requests = [get_request_text(self.messages[index]) for index in self._request_indexes]
        return [self.first_request, *(text for text in later_requests if text != self.first_request)]

    @property
    def short_prompt(self) -> str:
        """The last prompt, if it is too short for `requests`."""
        text = next((message.text for message in reversed(self.messages) if is_request(message)), "")
        return text if is_short_prompt(text) and text != self.first_request else ""

    @property
    def corrections(self) -> list[str]:
        """What the user said to steer the agent, the latest first."""
        indexes = reversed(range(len(self.messages)))
        texts = (self.messages[index].text for index in indexes if is_correction(self.messages, index))
        return list(dict.fromkeys(texts))

    @property
    def approved_plan(self) -> str:
        plans = (message for message in reversed(self.messages) if message.subtype == "approved")
        return next(map(get_request_text, plans), "")

    @property
    def stored_edited_files(self) -> list[str]:
        """The files edited within the repository, by the session or its sub-agents. It reads no message."""
        sessions = (self.session, *self._subagents)
        paths = (path for session in sessions for path in reversed(session.files_edited))
        return list(filter(is_repository_path, dict.fromkeys(paths)))

    @cached_property
    def edited_files(self) -> list[str]:
        """`stored_edited_files`, ordered by the latest edit."""
        paths = (
            path for message in reversed(self.messages) if message.role == "edit" for path in message.files
        )
        return list(dict.fromkeys([*filter(is_repository_path, paths), *self.stored_edited_files]))

    @cached_property
    def last_edit_index(self) -> int:
        indexes = (
            index
            for index, message in enumerate(self.messages)
            if message.role == "edit" and any(map(is_repository_path, message.files))
        )
        return max(indexes, default=-1)

    @property
    def open_items(self) -> list[str]:
        checklists = (message for message in reversed(self.messages) if message.role == "plan")
        checklist = next((message.text for message in checklists if message.subtype != "proposed"), "")
        return re.findall(r"(?m)^- \[ \] (.+)", checklist)

    @cached_property
    def command_runs(self) -> list[CommandRun]:
        from backstory.app.brief.command_runs import collect_command_runs

        return collect_command_runs(self.messages)[-_MAX_COMMAND_RUNS:]

    @cached_property
    def open_failures(self) -> list[OpenFailure]:
        from backstory.app.brief.open_failures import find_open_failures

        return find_open_failures(
            self.command_runs,
            request_position=max(self._request_indexes, default=-1),
            edit_position=self.last_edit_index,
        )

    @property
    def has_progress(self) -> bool:
        return bool(self.stored_edited_files or self.open_items or self.open_failures)

    @property
    def stop_reason(self) -> str:
        """An interruption or the host's own error, if the session ended with one."""
        message = self.last_message
        if message.role == "interrupt":
            return "the user"
        return message.text if message.role == "result" and message.failed and not message.call else ""

    @property
    def is_calling_backstory(self) -> bool:
        """Whether the last message is a Backstory call that has no result yet."""
        message = self.last_message
        return message.role in ("command", "tool") and bool(re.search(_BACKSTORY_CALL_PATTERN, message.text))

    def get_last_text(self, role: str) -> str:
        texts = (message.text for message in reversed(self.messages) if message.role == role)
        return next(filter(str.strip, texts), "")

    @cached_property
    def _request_indexes(self) -> list[int]:
        return [
            index
            for index, message in enumerate(self.messages)
            if is_request(message) and not is_short_prompt(message.text)
        ]

    def _read_messages(self, start: int, limit: int | None = None) -> list[Message]:
        session = self.session
        return self._archive.transcript(
            session.session_id, start=start, limit=limit, agent=session.agent
        ).messages

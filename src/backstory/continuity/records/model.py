"""The row types of the four logs: aictx's fields, plus a row id and hashes of the referenced files."""

from typing import ClassVar

from msgspec import Struct

from backstory.continuity.storage.encoding import hash_value, redact_excerpt, to_fields
from backstory.core.timestamps import Timestamp


class RecordRow(Struct, kw_only=True, gc=False):
    kind: ClassVar[str]

    id: str = ""
    timestamp: Timestamp = ""
    microseconds: int = 0  # orders the rows of one second
    file_hashes: tuple[str, ...] = ()  # "HASH PATH", with no hash if the file did not exist yet
    author: str = ""  # Git's `user.name`
    author_agent: str = ""
    author_session: str = ""

    def get_identity(self) -> str:
        """Return `id` or, for a row that aictx wrote, a hash that is unchanged by redaction."""
        return self.id or redact_excerpt(self).hash_fields()

    def hash_fields(self) -> str:
        return hash_value({key: value for key, value in to_fields(self).items() if value})

    def get_text(self) -> str:
        """Return the record's main text."""
        raise NotImplementedError

    def get_search_text(self) -> str:
        """Return the text that queries are matched against."""
        raise NotImplementedError

    def get_paths(self) -> list[str]:
        raise NotImplementedError


class Decision(RecordRow, kw_only=True):
    kind = "decision"

    decision: str = ""
    title: str = ""
    rationale: str = ""
    alternatives: list[str] = []
    constraints: list[str] = []
    risks: list[str] = []
    related_paths: list[str] = []
    subsystem: str = ""
    supersedes: list[str] = []
    base_commit: str = ""  # HEAD when the decision was made
    execution_id: str = ""

    def get_text(self) -> str:
        return self.decision or self.title

    def get_search_text(self) -> str:
        list_items = self.related_paths + self.alternatives + self.constraints + self.risks
        return " ".join([self.decision, self.title, self.rationale, self.subsystem, *list_items])

    def get_paths(self) -> list[str]:
        return self.related_paths


class Handoff(RecordRow, kw_only=True):
    kind = "handoff"

    status: str = ""
    reason: str = ""
    summary: str = ""
    task_type: str = ""
    completed: list[str] = []
    next_steps: list[str] = []
    blocked: list[str] = []
    risks: list[str] = []
    recommended_starting_points: list[str] = []
    files_observed: int = 0
    tests_observed: list[str] = []
    agent_id: str = ""
    branch: str = ""
    execution_id: str = ""

    def get_text(self) -> str:
        return self.summary

    def get_search_text(self) -> str:
        list_items = self.recommended_starting_points + self.next_steps + self.blocked + self.risks
        return " ".join([self.summary, self.reason, *list_items])

    def get_paths(self) -> list[str]:
        return self.recommended_starting_points


class Failure(RecordRow, kw_only=True):
    kind = "failure"

    failure_id: str = ""
    signature: str = ""
    failure_signature: str = ""
    status: str = ""
    task_type: str = ""
    error_text: str = ""
    failed_command: str = ""
    attempted_fix_summary: str = ""
    files_involved: list[str] = []
    resolution_hint: str = ""
    occurrences: int = 0
    resolves: list[str] = []  # the occurrence id of each row that this row closes
    last_execution_id: str = ""

    def get_occurrence_id(self) -> str:
        """Unlike a content hash, this id is unchanged when aictx marks the row resolved in place."""
        return self.id or f"{self.timestamp}/{self.occurrences}"

    def get_text(self) -> str:
        return self.error_text

    def get_search_text(self) -> str:
        texts = [self.error_text, self.failed_command, self.attempted_fix_summary, self.resolution]
        return " ".join(texts + self.files_involved)

    def get_paths(self) -> list[str]:
        return self.files_involved

    @property
    def resolution(self) -> str:
        """`resolution_hint`, unless it is the boilerplate that aictx writes outside MCP."""
        return self.resolution_hint if self.id or self.last_execution_id.startswith("mcp-") else ""


class Strategy(RecordRow, kw_only=True):
    kind = "strategy"

    task_id: str = ""  # aictx's name for the execution id
    task_text: str = ""
    task_type: str = ""
    area_id: str = ""
    success: bool = False
    is_failure: bool = False
    primary_entry_point: str = ""
    entry_points: list[str] = []
    files_used: list[str] = []
    files_edited: list[str] = []
    commands_executed: list[str] = []
    tests_executed: list[str] = []
    notable_errors: list[str] = []

    def get_text(self) -> str:
        return self.task_text

    def get_search_text(self) -> str:
        return " ".join([self.task_text, *self.files_edited, *self.notable_errors])

    def get_paths(self) -> list[str]:
        return self.files_edited

"""A task, and the events from which its state is folded."""

from typing import Any

from msgspec import Struct

from backstory.core.timestamps import Timestamp

CLOSED_STATUSES = ("resolved", "abandoned")
STATUSES = ("in_progress", "blocked", "paused", *CLOSED_STATUSES)
TEXT_FIELDS = ("goal", "status", "current_hypothesis", "next_action")
VERSION = 1


class GitContext(Struct, omit_defaults=True):
    available: bool | None = None
    reason: str = ""
    branch: str = ""
    head: str = ""
    dirty: bool | None = None
    changed_files: list[str] | None = None
    captured_at: str = ""


class Task(Struct, kw_only=True):
    version: int = VERSION
    task_id: str = ""
    status: str = "in_progress"
    goal: str = ""
    current_hypothesis: str = ""
    next_action: str = ""
    active_files: list[str] = []
    progress: list[str] = []
    verified: list[str] = []
    unverified: list[str] = []
    discarded_paths: list[str] = []
    discarded_hypotheses: list[dict[str, Any]] = []  # hypothesis, reason, ...
    uncertainties: list[dict[str, Any]] = []  # claim, confidence, needs_validation
    recommended_commands: list[str] = []
    risks: list[str] = []
    source_execution_ids: list[str] = []
    contract_gaps: list[dict[str, Any]] = []
    created_at: str = ""
    updated_at: str = ""
    git_context: GitContext | None = None
    concurrent: dict[str, list[str]] = {}  # values that other clones gave a field at the same time

    @property
    def is_aictx_carryover(self) -> bool:
        """Whether this is one of aictx's internal reminders and not a user's task."""
        return self.status == "paused" and self.task_id.startswith("contract-carryover-")

    @property
    def is_open(self) -> bool:
        return self.status not in CLOSED_STATUSES and not self.is_aictx_carryover

    def list_dead_ends(self) -> list[str]:
        reasons = ([item.get("hypothesis"), item.get("reason")] for item in self.discarded_hypotheses)
        return [": ".join(str(part) for part in parts if part) for parts in reasons] + self.discarded_paths

    def list_open_questions(self) -> list[str]:
        return self.unverified + [str(item["claim"]) for item in self.uncertainties if item.get("claim")]

    def get_search_text(self) -> str:
        texts = [self.goal, self.current_hypothesis, self.next_action, *self.list_dead_ends()]
        return " ".join(
            texts
            + self.list_open_questions()
            + self.risks
            + self.progress
            + self.verified
            + self.active_files
        )


class SkippedTask(Struct):
    task_id: str
    goal: str
    status: str
    next_action: str
    reason: str  # a code that scripts can rely on
    explanation: str


class TaskEvent(Struct, kw_only=True, omit_defaults=True):
    id: str = ""
    counter: int = 0  # Lamport counter: one more than the highest that the writer had seen
    event: str = ""
    task_id: str = ""
    timestamp: Timestamp = ""
    source: str = ""
    status: str = ""
    fields: list[str] = []
    values: dict[str, Any] = {}  # a list adds to its field, and anything else replaces it
    removed: dict[str, list[Any]] = {}
    replaces: list[str] = []  # ids of the events whose text values this event overwrites
    author: str = ""
    author_agent: str = ""
    author_session: str = ""

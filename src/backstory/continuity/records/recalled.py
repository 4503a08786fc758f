"""A record of any kind, as it is shown. Result types can refer to it without importing the store."""

from msgspec import UNSET, Struct, UnsetType

from backstory.core.budget import truncate_to_tokens
from backstory.core.model_text import (
    collapse_whitespace,
    format_list,
    format_paths,
    quote_identifier,
    quote_text,
)

_WHY_LABELS = {"decision": "Why", "failure": "Tried", "handoff": "Task", "task": "Hypothesis"}


class RecalledRecord(Struct, kw_only=True):
    id: str
    kind: str  # decision, failure, handoff, strategy, note or task
    text: str
    why: str = ""  # a decision's reason, what was tried against a failure, or a handoff's task
    timestamp: str = ""
    files: list[str] = []
    status: str = ""
    next_steps: list[str] = []
    details: dict[str, str] = {}
    stale: list[str] = []
    author: str = ""
    agent: str = ""
    session_id: str = ""
    confirmed_at: str = ""
    superseded_by: str = ""
    failure_id: str | UnsetType = UNSET  # aictx's longer name for a failure

    def format_line(self, budget: int = 120) -> str:
        """Format the record as one line, origin first. Long fields are truncated, not omitted."""
        origin = " ".join(map(quote_identifier, filter(None, [self.id, self.timestamp[:10], self.status])))
        changes = [change.rsplit(" ", 2) for change in self.stale]
        stale = format_list([" ".join([quote_identifier(path), *verb]) for path, *verb in changes], 2)
        origin += f"; stale: {stale}" if stale else ""
        other_paths = [path for path in self.files if all(path != change[0] for change in changes[:2])]
        parts = {_WHY_LABELS.get(self.kind, ""): self.why, "Next": "; ".join(self.next_steps), **self.details}
        parts = {label: text for label, text in parts.items() if text and text != self.text}
        labelled_parts = [f"{label}: {quote_text(text, budget // 2)}" for label, text in parts.items()]
        files = [f"Files: {format_paths(other_paths, 3)}"] if other_paths else []
        line = " ".join([f"[{origin}]", quote_text(self.text, budget // 2), *labelled_parts, *files])
        return truncate_to_tokens(collapse_whitespace(line), budget * 3 // 2)

"""A task as lines of text, for the brief and the terminal."""

from collections.abc import Iterator

from backstory.continuity.tasks.model import Task
from backstory.core.model_text import format_list, quote_identifier, quote_text


def iter_task_lines(task: Task, budget: int) -> Iterator[str]:
    """Yield the fields of `task` in order of priority. List items are ordered newest first."""
    text_fields = {"Goal": "goal", "Next action": "next_action", "Hypothesis": "current_hypothesis"}
    for label, field in text_fields.items():
        if text := getattr(task, field):
            yield f"{label}: {quote_text(text, budget)}"
        for concurrent_value in task.concurrent.get(field, []):
            yield f"{label}, set at the same time elsewhere: {quote_text(concurrent_value, budget)}"
    for concurrent_value in task.concurrent.get("status", []):
        yield f"Marked {concurrent_value} at the same time elsewhere"
    list_fields = {
        "Dead ends": task.list_dead_ends(),
        "Progress": task.progress,
        "Files": task.active_files,
        "Unverified": task.list_open_questions(),
        "Risks": task.risks,
        "Commands": task.recommended_commands,
        "Verified": task.verified,
    }
    for label, items in list_fields.items():
        quoted_items = [
            quote_identifier(item) if label == "Files" else quote_text(item, budget // 2)
            for item in reversed(items)
        ]
        if quoted_items:
            yield f"{label}: {format_list(quoted_items, max(3, budget // 20))}"

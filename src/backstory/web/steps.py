"""A page of a transcript, with each tool call paired with its results."""

import re

from msgspec import Struct, structs

from backstory.archive.model.messages import Message
from backstory.archive.model.results import Transcript
from backstory.archive.model.tool_calls import RESULT_ROLES, pair_calls

# A result more messages than this after its call is not paired, so a page needs only this margin.
MAX_RESULT_DISTANCE = 12

_MAX_MESSAGE_CHARS = 200_000  # a browser stalls on a message of several megabytes
_MAX_ERROR_LINES = 6
_CHECKLIST_ITEM = re.compile(r"(?m)^- \[(.)\] (.*)")


class ChecklistItem(Struct):
    text: str
    state: str  # open, done or removed


class TranscriptStep(Struct):
    position: int
    message: Message
    results: list[Message] = []
    is_target: bool = False  # contains the message that the URL points to
    checklist: list[ChecklistItem] = []  # of a to-do list: the items that changed since the previous one
    unchanged_count: int = 0

    @property
    def status(self) -> str:
        """The outcome to flag, or an empty string if the step succeeded."""
        last = self.results[-1] if self.results else self.message
        if last.outcome in ("refused", "interrupted", "running"):
            return last.outcome
        return "failed" if last.failed or last.verdict == "failed" else ""

    @property
    def exit_code(self) -> int | None:
        return self.results[-1].exit if self.results else None

    @property
    def error_lines(self) -> list[str]:
        lines: list[str] = []
        for result in self.results:
            lines += (": ".join(filter(None, (test.name, test.error))) for test in result.failed_tests)
            lines += (line for line in result.error_lines if not any(line in shown for shown in lines))
        if self.results and not lines:  # no error line was recognized, or the chunk predates them
            return self.results[-1].text.strip().splitlines()[-1:]
        return lines[:_MAX_ERROR_LINES]


def build_steps(transcript: Transcript, start: int, stop: int, target_index: int) -> list[TranscriptStep]:
    """Return the steps that begin in `start:stop`. `transcript` needs `MAX_RESULT_DISTANCE` of margin."""
    messages = [_truncate_message(message) for message in transcript.messages]
    call_indexes = {
        result_index: call.index
        for call in pair_calls(messages)
        for result_index in call.result_indexes
        if result_index - call.index <= MAX_RESULT_DISTANCE
    }
    steps: dict[int, TranscriptStep] = {}
    checklist: dict[str, str] = {}
    for index, message in enumerate(messages):
        position = transcript.start + index
        step = steps.setdefault(call_indexes.get(index, index), TranscriptStep(position, message))
        if message.role in RESULT_ROLES:
            step.results.append(message)
        elif message.role == "plan" and not message.subtype:
            checklist = _diff_checklist(step, checklist)
        step.is_target |= position == target_index
    return [step for step in steps.values() if start <= step.position < stop]


def _diff_checklist(step: TranscriptStep, previous: dict[str, str]) -> dict[str, str]:
    """Set `step.checklist` to the changes since `previous`, and return the state of each current item."""
    items = _CHECKLIST_ITEM.findall(step.message.text)
    current = {text: "done" if marker == "x" else "open" for marker, text in items}
    changed = [ChecklistItem(text, state) for text, state in current.items() if previous.get(text) != state]
    step.unchanged_count = len(current) - len(changed)
    removed = [text for text, state in previous.items() if text not in current and state == "open"]
    step.checklist = changed + [ChecklistItem(text, "removed") for text in removed]
    return current


def _truncate_message(message: Message) -> Message:
    omitted_count = len(message.text) - _MAX_MESSAGE_CHARS
    if omitted_count <= 0:
        return message
    notice = f"… and {omitted_count:,} more characters: see `backstory sessions show`."
    return structs.replace(message, text=f"{message.text[:_MAX_MESSAGE_CHARS]}\n\n{notice}")

"""Pair each command or tool call in a transcript with its results."""

from collections.abc import Sequence

from msgspec import Struct

from backstory.archive.model.messages import Message, Outcome

CALL_ROLES = ("command", "shell", "tool")
RESULT_ROLES = ("output", "result")


class ToolCall(Struct):
    """A call and its results. A command that outlives its call has more than one result."""

    index: int
    call: Message
    results: list[Message]
    result_indexes: list[int]
    outcome: Outcome = "running"  # of the last result

    @property
    def output(self) -> str:
        return "\n".join(result.text for result in self.results if result.text)

    @property
    def exit(self) -> int | None:
        return self.results[-1].exit if self.results else None


def pair_calls(messages: Sequence[Message]) -> list[ToolCall]:
    """Return the calls in `messages`, in order. A result whose call is not in `messages` is ignored."""
    calls: list[ToolCall] = []
    calls_by_id: dict[str, ToolCall] = {}
    for index, message in enumerate(messages):
        if message.role in CALL_ROLES:
            calls.append(ToolCall(index, message, [], []))
            if message.call:
                calls_by_id[message.call] = calls[-1]
        elif message.role in RESULT_ROLES and (call := calls_by_id.get(message.call)):
            call.results.append(message)
            call.result_indexes.append(index)
            call.outcome = message.outcome or _infer_outcome(message, messages[index + 1 : index + 2])
    return calls


def _infer_outcome(result: Message, following: Sequence[Message]) -> Outcome:
    """Derive the outcome of a result that has none, as in chunk format 1."""
    if result.exit == -1 and not result.text:  # how Codex logs an interrupted command
        return "interrupted"
    if not result.failed:
        return "" if result.exit is None else "passed"
    if result.exit is None and any(message.role == "interrupt" for message in following):
        return "interrupted"
    return "failed"

"""Turn a tool's result into events, for hosts that log it as text with an error flag."""

import re
from typing import Any

from msgspec.structs import replace

from backstory.archive.model.messages import Outcome
from backstory.archive.readers.diffs import strip_file_headers
from backstory.archive.readers.event_builder import EventBuilder

# A status line is at the start or end of the output; one in the middle was printed by the command.
_STATUS_LINE_CHARS = 4096


def split_exit_code(text: str, pattern: re.Pattern[str]) -> tuple[str, int | None]:
    """Remove the host's status line from `text`, and return the exit code in its first group."""
    match = pattern.match(text) or pattern.search(text, max(0, len(text) - _STATUS_LINE_CHARS))
    return (text[: match.start()] + text[match.end() :], int(match[1])) if match else (text, None)


def add_tool_result(
    builder: EventBuilder[Any],
    call_id: str,
    text: str,
    outcome: Outcome,
    *,
    exit_code: int | None = None,
    exit_pattern: re.Pattern[str] | None = None,
    diff: str = "",
) -> None:
    """Add the result of the pending call `call_id`.

    A command that passed without a line matching `exit_pattern` exited with 0. `diff` is the host's unified
    diff of an edit, which has the line numbers and context that the call's arguments lack.
    """
    if not (pending := builder.state.calls.get(call_id)):
        return
    if pending.kind != "command":
        exit_code = None
    elif exit_pattern:
        text, logged_code = split_exit_code(text, exit_pattern)
        exit_code = logged_code if exit_code is None else exit_code
        exit_code = 0 if exit_code is None and outcome == "passed" else exit_code
    if exit_code is not None and outcome in ("", "passed", "failed"):
        outcome = "failed" if exit_code else "passed"
    hunks = strip_file_headers(diff) if pending.kind == "edit" and len(pending.edits) == 1 else ""
    edits = [replace(pending.edits[0], diff=hunks)] if hunks else []
    builder.add_result(call_id, text, outcome, exit_code=exit_code, edits=edits)

"""Parse the text that Codex returns to the model for a command or a patch."""

import re
from typing import NamedTuple

from msgspec import convert

from backstory.archive.model.messages import Outcome
from backstory.archive.readers.json_decoding import ANY_DECODER, ExitCode, decode_json

_HEADER_PREFIXES = ("Exit code:", "Wall time", "Chunk ID:", "Process ", "Command: ")
_STATUS_LINE = re.compile(
    r"^(?:(?:Exit code:|Process exited with code) (-?\d{1,10})|Process running with session ID (\d+))",
    re.MULTILINE,
)
_LAUNCH_ERROR = re.compile(r"(?:exec_command|shell|shell_command) failed\b|failed in sandbox|execution error")
_LAUNCH_EXIT_CODE = re.compile(r"\bexit_code: (-?\d{1,10})")
_REFUSAL = re.compile(r"(?:exec command|patch) rejected|[^\n]{0,500}?rejected by user")


class ToolOutput(NamedTuple):
    text: str
    outcome: Outcome = ""
    exit_code: int | None = None
    process_id: str = ""  # set while the command is running


def parse_tool_output(text: str) -> ToolOutput:
    if text.startswith('{"output":'):
        try:
            wrapper = decode_json(ANY_DECODER, text)
            return classify_exit_code(
                str(wrapper["output"]), convert(wrapper["metadata"]["exit_code"], ExitCode)
            )
        except ValueError, LookupError, TypeError:
            return ToolOutput(text)
    if text.startswith(_HEADER_PREFIXES):
        # The `Command:` line quotes the whole command, which can contain the other header lines.
        start = max(text.find("\nChunk ID: "), 0) if text.startswith("Command: ") else 0
        header, separator, output = text[start:].partition("\nOutput:")
        output = output[1:] if separator else text
        if not (status := _STATUS_LINE.search(header)):
            return ToolOutput(output, "interrupted" if "aborted by user" in header else "")
        return (
            classify_exit_code(output, int(status[1]))
            if status[1]
            else ToolOutput(output, "running", None, status[2])
        )
    return parse_tool_error(text)


def parse_tool_error(text: str) -> ToolOutput:
    """Classify a response that has no status header."""
    if text.startswith("aborted"):
        return ToolOutput(text, "interrupted")
    if _LAUNCH_ERROR.match(text):
        exit_match = _LAUNCH_EXIT_CODE.search(text)
        if not exit_match and "Rejected(" in text:
            return ToolOutput(text, "refused")
        return ToolOutput(text, "failed", int(exit_match[1]) if exit_match else None)
    return ToolOutput(text, "refused" if _REFUSAL.match(text) else "")


def classify_exit_code(text: str, exit_code: int) -> ToolOutput:
    """Codex reports -1 for a command that it stopped."""
    return ToolOutput(
        text, "interrupted" if exit_code == -1 else "failed" if exit_code else "passed", exit_code
    )

"""The fields of Gemini CLI records that are decoded, and parsers for the text formats inside them."""

import re
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import Count
from backstory.archive.readers.markup import get_content_text, strip_host_elements

_INJECTED_TAGS = ("hook_context", "session_context", "loaded_context")
_INJECTED_PREFIXES = (
    "This is the Gemini CLI. We are setting up",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
    "System: Please continue.",
    "System: Potential loop detected",
)
_SHELL_FIELD = re.compile(r"(Error|Exit Code|Signal|Background PIDs|Process Group PGID): (.*)")


class GeminiPart(Struct, rename="camel"):
    text: str | None = None
    thought: Any = None
    function_response: Raw = Raw()
    inline_data: Raw = Raw()
    file_data: Raw = Raw()


GeminiContent = str | GeminiPart | list[str | GeminiPart] | None


class GeminiThought(Struct):
    subject: str | None = None
    description: str | None = None


class GeminiTokenUsage(Struct):
    input: Count | None = 0
    output: Count | None = 0
    cached: Count | None = 0
    thoughts: Count | None = 0


class GeminiToolCall(Struct, rename="camel"):
    id: str = ""
    name: str = ""
    args: dict[str, Any] = {}
    status: str = ""
    result: Any = None
    result_display: Any = None
    timestamp: str | None = None


class GeminiEntry(Struct, rename="camel"):
    id: str = ""
    type: str = ""
    timestamp: str | None = None
    content: GeminiContent = None
    display_content: GeminiContent = None
    thoughts: list[GeminiThought] | None = None
    tokens: GeminiTokenUsage | None = None
    model: str | None = None
    tool_calls: list[GeminiToolCall] | None = None


class GeminiHeader(Struct, rename="camel"):
    session_id: str = ""
    project_hash: str = ""
    start_time: str | None = None
    kind: str | None = None


class GeminiDocument(GeminiHeader):
    """A whole session in one JSON value, as up to version 0.20; also what `$set` holds."""

    summary: str | None = None
    messages: list[Raw] = []


class JournalLine(Struct):
    """The fields that determine the operation of a journal line."""

    id: str = ""
    type: str = ""
    session_id: str = field(default="", name="sessionId")
    set: GeminiDocument | None = field(default=None, name="$set")
    patch: Raw = field(default=Raw(), name="$patch")
    rewind_to: str = field(default="", name="$rewindTo")


ENTRY_DECODER = Decoder(GeminiEntry, strict=False)
HEADER_DECODER = Decoder(GeminiHeader)
DOCUMENT_DECODER = Decoder(GeminiDocument)
LINE_DECODER = Decoder(JournalLine)


def get_part_texts(content: GeminiContent) -> list[str]:
    part_texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            part_texts.append(part)
        elif part and part.text and not part.thought:
            part_texts.append(part.text)
        elif part and (part.inline_data or part.file_data):
            part_texts.append("[media]")
    return part_texts


def is_tool_reply(entry: GeminiEntry) -> bool:
    parts = entry.content if isinstance(entry.content, list) else [entry.content]
    return any(isinstance(part, GeminiPart) and part.function_response for part in parts)


def get_user_text(entry: GeminiEntry) -> str:
    """The text of a `user` entry, without context and files that the host added."""
    if is_tool_reply(entry):
        return ""
    user_texts = []
    for text in get_part_texts(entry.display_content or entry.content):
        text = strip_host_elements(text, _INJECTED_TAGS.__contains__)
        text, files_follow, _ = text.partition("--- Content from referenced files ---")
        if text.strip() and not text.startswith(_INJECTED_PREFIXES):
            user_texts.append(text)
        if files_follow:
            break
    return "\n".join(user_texts).strip()


def get_result_text(call: GeminiToolCall) -> str:
    """Return the result text of `call`. After a resume, `call.result` also holds those of parallel calls."""
    part_texts, matches_call = [], True
    for part in call.result if isinstance(call.result, list) else [call.result]:
        if isinstance(part, dict) and (function_response := part.get("functionResponse")):
            matches_call = function_response.get("id", call.id) == call.id
            response = function_response.get("response") or {}
            part = response.get("output") or response.get("error") or response.get("content")
        elif isinstance(part, dict) and ("inlineData" in part or "fileData" in part):
            part = "[media]"
        if matches_call and (text := get_content_text(part)):
            part_texts.append(
                text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
            )
    return "\n".join(part_texts)


def parse_shell_result(text: str) -> tuple[str, int | None]:
    """Return the output and exit code. The host's status lines follow the output, each at most once."""
    fields: dict[str, str] = {}
    while True:
        rest, _, last_line = text.rpartition("\n")
        field_match = _SHELL_FIELD.fullmatch(last_line)
        if (
            not field_match
            or field_match[1] in fields
            or (field_match[1] == "Error" and field_match[2] != "(none)")
        ):
            break
        fields[field_match[1]], text = field_match[2], rest
    if text.startswith("Command: "):
        text = text.partition("\nOutput: ")[2]
    elif not text.startswith("Output: ") and not fields:
        return text, None  # moved to the background, timed out or refused
    output = "" if text in ("(empty)", "Output: (empty)") else text.removeprefix("Output: ")
    if signal := _parse_integer(fields.get("Signal", "")):
        return output, 128 + signal  # as a shell reports it
    return output, _parse_integer(fields.get("Exit Code", "" if "Signal" in fields else "0"))


def _parse_integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"-?\d{1,10}", text) else None

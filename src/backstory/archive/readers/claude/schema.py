"""The fields of Claude Code records that are decoded. The decoder skips all others."""

import re
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import RAW_NULL, Count

IGNORED_RECORD_TYPES = frozenset(
    """agent-color agent-name agent-setting api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot bridge-session call-started content-replacement cost-state
    file-history-delta file-history-snapshot last-prompt mode permission-mode session-owner tag tools-used
    worktree-state""".split()  # noqa: SIM905
)
METADATA_RECORD_TYPES = frozenset(
    {"attachment", "system", "ai-title", "custom-title", "summary", "pr-link", "progress", "queue-operation"}
)
_LEADING_TYPE = re.compile(rb'\{"type":"([\w-]+)"')


class ContentBlock(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Raw = RAW_NULL  # mostly file contents, which are never decoded
    is_error: bool | None = None


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = 0


class ClaudeTokenUsage(Struct, gc=False):
    input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    output_tokens: Count | None = 0
    cache_creation: CacheCreation | None = None
    iterations: list[ClaudeTokenUsage] | None = None
    type: str | None = None  # of an iteration
    model: str | None = None  # of an iteration


class ClaudeMessage(Struct, gc=False):
    content: str | list[ContentBlock] = ""
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: ClaudeTokenUsage | None = None


class PromptOrigin(Struct, gc=False):
    kind: str = "human"


class Attachment(Struct, gc=False, rename="camel"):
    type: str = ""
    prompt: Raw = RAW_NULL
    command_mode: str = "prompt"
    origin: PromptOrigin | None = None
    is_meta: bool | None = None


class ToolUseResult(Struct, gc=False, rename="camel"):
    """The structured result of any tool. MCP tools choose their own fields, so none has a fixed type."""

    return_code_interpretation: Any = None
    background_task_id: Any = None
    interrupted: Any = None
    stdout: Raw = RAW_NULL
    git_operation: Any = None
    answers: Any = None
    annotations: Any = None
    plan: Any = None
    type: Any = None
    original_file: Raw = RAW_NULL
    old_string: Any = None
    new_string: Any = None
    replace_all: Any = None
    content: Raw = RAW_NULL
    structured_patch: Raw = RAW_NULL


class Progress(Struct, gc=False, rename="camel"):
    """If `type` is "agent_progress", `message` is a copy of one record of a sub-agent."""

    type: Any = None
    agent_id: Any = None
    message: Raw = RAW_NULL


class ClaudeRecord(Struct, gc=False, rename="camel"):
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: Any = None
    type: str = ""
    message: ClaudeMessage | None = None
    uuid: str | None = None
    timestamp: str | None = None
    tool_use_result: ToolUseResult | list[Raw] | str | bool | float | None = None
    tool_denial_kind: Any = None
    tool_call_ended: Any = None
    subtype: str | None = None
    attachment: Attachment | None = None
    origin: PromptOrigin | None = None
    prompt_source: str | None = None
    entrypoint: str | None = None
    plan_content: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    ai_title: str | None = None
    custom_title: str | None = None
    summary: Any = None
    leaf_uuid: str | None = None
    pr_url: str | None = None
    content: Raw = RAW_NULL  # of a queue operation
    data: Progress | list[Raw] | str | bool | float | None = None


class ForkOrigin(Struct, rename="camel"):
    session_id: str = ""


class ClaudeHeaderRecord(ClaudeRecord):
    """A record with the fields that identify its session."""

    session_id: str | None = None
    agent_id: str | None = None
    request_session_id: str | None = None
    forked_from: ForkOrigin | None = None


RECORD_DECODER = Decoder(ClaudeRecord, strict=False)
HEADER_RECORD_DECODER = Decoder(ClaudeHeaderRecord, strict=False)
PROMPT_DECODER: Decoder[str | list[ContentBlock]] = Decoder(str | list[ContentBlock])


def is_ignored_line(line: bytes) -> bool:
    """Detect common ignored records from their first bytes. Others are detected after decoding."""
    if line.startswith(b'{"type":"'):
        type_match = _LEADING_TYPE.match(line)
        return type_match is not None and type_match[1].decode() in IGNORED_RECORD_TYPES
    data_offset = line.find(b"{", 1, 1000)
    is_progress = data_offset > 0 and line.endswith(b'"type":"progress","data":', 0, data_offset)
    return is_progress and line.startswith(
        (b'{"type":"bash_', b'{"type":"hook_', b'{"type":"mcp_'), data_offset
    )


def get_block_texts(content: str | list[ContentBlock]) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [
        block.text if block.type == "text" else f"[{block.type}]"
        for block in content
        if block.type != "tool_result"
    ]

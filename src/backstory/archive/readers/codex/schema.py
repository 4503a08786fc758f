"""The fields of Codex records that are decoded. The decoder skips all others."""

import re
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import RAW_NULL, Count, ExitCode

# The types of records, events and items that repeat others or hold only the host's own state.
IGNORED_TYPES = frozenset(
    """world_state inter_agent_communication inter_agent_communication_metadata realtime_item retained_context
    security_risk_score dynamic_tools_updated additional_tools ghost_snapshot compaction compaction_summary
    compaction_trigger context_compaction configuration_update tool_search_call tool_search_output
    image_generation_call image_generation_end raw_response_completed sub_agent_activity
    thread_settings_applied item_started context_compacted agent_reasoning_raw_content undo_completed
    web_search_end view_image_tool_call guardian_assessment collab_agent_spawn_end collab_waiting_end
    collab_agent_interaction_end collab_close_end collab_resume_end
    dynamic_tool_call_request dynamic_tool_call_response
    SubAgentActivity CollabAgentToolCall ContextCompaction HookPrompt ImageView ImageGeneration Sleep
    EnteredReviewMode ExitedReviewMode""".split()  # noqa: SIM905
)


class CodexGitInfo(Struct):
    branch: str | None = None
    repository_url: str | None = None


class CodexTokenUsage(Struct, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class TokenCount(Struct, gc=False):
    total_token_usage: CodexTokenUsage | None = None
    last_token_usage: CodexTokenUsage | None = None


class CodexFileChange(Struct, gc=False):
    type: str = ""
    content: str | None = None
    unified_diff: str | None = None
    move_path: str | None = None


class Duration(Struct, gc=False):
    secs: Count = 0
    nanos: Count = 0


class CodexItem(Struct, gc=False):
    type: str = ""
    id: str = ""
    content: Any = None
    text: Any = None
    phase: str | None = None
    summary_text: list[str] | None = None
    command: Any = None
    source: Any = None
    status: Any = None
    aggregated_output: str | None = None
    exit_code: ExitCode | None = None
    changes: dict[str, CodexFileChange] | None = None
    stderr: Raw = RAW_NULL
    server: str = ""
    tool: str = ""
    arguments: Any = None
    result: Any = None
    error: Any = None
    query: Any = None
    kind: str | None = None
    output: Any = None
    cwd: str | None = None
    duration: Duration | None = None
    delivery: str | None = None


class McpInvocation(Struct, gc=False):
    server: str = ""
    tool: str = ""
    arguments: Any = None


class EndEvent(CodexItem):
    """The outcome of a call, in rollouts that have no completed items."""

    call_id: str = ""
    success: bool | None = None
    invocation: McpInvocation | None = None


class EndEventRecord(Struct):
    payload: EndEvent


class CodexPayload(Struct, gc=False):
    type: str = ""
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    action: Any = None
    message: Any = None
    text: Any = None
    role: str | None = None
    content: Any = None
    summary: Any = None
    phase: str | None = None
    item: CodexItem | None = None
    cwd: str | None = None
    model: str | None = None
    git: CodexGitInfo | None = None
    usage: CodexTokenUsage | None = None
    info: TokenCount | None = None
    num_turns: Count = 0
    thread_name: str | None = None
    delivery: str | None = None
    recipient: Any = None
    goal: Any = None
    goal_turn_id: str | None = field(default=None, name="turnId")
    error: Any = None


class CodexRecord(Struct, gc=False):
    timestamp: str | None = None
    ordinal: Count | None = None
    type: str = ""
    payload: CodexPayload | None = None


class HistoryBase(Struct):
    """The prefix of an earlier rollout that a fork or a revert continues."""

    end_ordinal_exclusive: Count = 0


class CodexSessionMeta(Struct):
    id: str
    timestamp: str | None = None
    cwd: str | None = None
    git: CodexGitInfo | None = None
    source: Any = None
    history_mode: str | None = None
    history_base: HistoryBase | None = None
    thread_source: Any = None
    agent_path: str | None = None
    cli_version: Any = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    subagent_history_start_ordinal: Count | None = None


class CodexMetaRecord(Struct):
    payload: CodexSessionMeta


RECORD_DECODER = Decoder(CodexRecord, strict=False)
BARE_ITEM_DECODER = Decoder(CodexPayload, strict=False)
META_RECORD_DECODER = Decoder(CodexMetaRecord)
END_EVENT_DECODER = Decoder(EndEventRecord, strict=False)
BARE_META_DECODER = Decoder(CodexSessionMeta)

# Records that repeat others or hold nothing to keep, recognised without decoding them.
DUPLICATE_RECORD = re.compile(
    rb'\{"timestamp":"[^"]*+",(?:"ordinal":\d++,)?"type":"(?:world_state"|response_item","payload":\{"type":"'
    rb'(?:reasoning|message|additional_tools|ghost_snapshot|tool_search_output|compaction)")'
)

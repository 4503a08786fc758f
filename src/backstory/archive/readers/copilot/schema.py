"""The fields that are read from GitHub Copilot's session events."""

from typing import Any

from msgspec import Raw, Struct, field

from backstory.archive.readers.json_decoding import Count, ExitCode


class CopilotEvent(Struct, rename="camel"):
    type: str
    id: str = ""
    timestamp: str = ""
    agent_id: str = ""  # set on a sub-agent's events
    data: Raw = Raw(b"{}")


class CopilotContext(Struct):
    cwd: str = ""
    branch: str | None = None


class CopilotUsage(Struct, rename="camel"):
    model: str = ""
    input_tokens: Count = 0  # includes cache reads and writes
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0


class CopilotModelMetrics(Struct):
    usage: CopilotUsage = field(default_factory=CopilotUsage)


class CopilotResult(Struct, rename="camel"):
    content: str = ""
    detailed_content: str = ""


class CopilotError(Struct):
    message: str = ""
    code: str = ""


class CopilotShellStatus(Struct, rename="camel"):
    exit_code: ExitCode | None = None
    shell_id: str = ""


class CopilotData(Struct, rename="camel"):
    """The union of the `data` fields of the event types that are read."""

    session_id: str = ""
    context: CopilotContext = field(default_factory=CopilotContext)
    cwd: str = ""
    branch: str | None = None
    content: str = ""
    source: str | None = None  # set on a user message that the host or a skill wrote
    model: str | None = None
    reasoning_text: str | None = None
    tool_requests: list[Raw] | None = None
    output_tokens: Count = 0
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: Any = None
    success: bool = True
    result: CopilotResult | None = None
    error: CopilotError | str | None = None
    shell_execution: CopilotShellStatus = field(default_factory=CopilotShellStatus)
    kind: CopilotShellStatus = field(default_factory=CopilotShellStatus)
    usage: CopilotUsage = field(default_factory=CopilotUsage)
    model_metrics: dict[str, CopilotModelMetrics] = field(default_factory=dict)
    summary_content: str = ""
    title: str = ""
    message: str = ""

"""The fields that are read from a VS Code chat session. The draft input and the account are not."""

from typing import Any

from msgspec import Struct, field

from backstory.archive.readers.json_decoding import Count, ExitCode


class VsCodeSession(Struct, rename="camel"):
    session_id: str | None = None
    creation_date: float | None = None
    custom_title: str | None = None
    requests: list[Any] | None = None


class VsCodeWorkspace(Struct):
    folder: str = ""
    workspace: str = ""  # the `.code-workspace` file of a multi-root window


class VsCodeText(Struct):
    text: str = ""


class CommandState(Struct, rename="camel"):
    exit_code: ExitCode | None = None


class TerminalData(Struct, rename="camel"):
    command_line: dict[str, Any] | None = None
    command: Any = None
    terminal_command_state: CommandState | None = None
    terminal_command_output: VsCodeText | None = None


class ResponsePart(Struct, rename="camel"):
    kind: str = ""
    value: Any = None
    name: str | None = None
    inline_reference: Any = None
    tool_call_id: str = ""
    is_confirmed: Any = None
    tool_specific_data: TerminalData | None = None
    uri: Any = None


class RoundCall(Struct):
    id: str
    name: str
    arguments: str = "{}"


class CallRound(Struct, rename="camel"):
    tool_calls: list[RoundCall] = field(default_factory=list)


class ResultMetadata(Struct, rename="camel"):
    tool_call_rounds: list[CallRound] = field(default_factory=list)
    tool_call_results: dict[str, Any] = field(default_factory=dict)
    prompt_tokens: Count = 0
    output_tokens: Count = 0
    resolved_model: str = ""


class ErrorDetails(Struct):
    message: str = ""


class RequestResult(Struct, rename="camel"):
    metadata: ResultMetadata = field(default_factory=ResultMetadata)
    error_details: ErrorDetails | None = None


class ModelState(Struct):
    value: int = 1


class VsCodeRequest(Struct, rename="camel"):
    request_id: str = ""
    timestamp: float | None = None
    message: VsCodeText | str = ""
    model_id: str | None = None
    response: list[ResponsePart] | None = None
    result: RequestResult | None = None
    model_state: ModelState | None = None
    is_canceled: bool | None = None
    is_system_initiated: bool | None = None

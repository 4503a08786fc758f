"""The fields of OpenCode's messages and parts that are decoded, for the storage of versions 1 and 2."""

from typing import Any

from msgspec import UNSET, Raw, Struct, UnsetType, field
from msgspec.json import Decoder

from backstory.archive.readers.json_decoding import Count, ExitCode


class CacheTokens(Struct):
    read: Count | None = 0
    write: Count | None = 0


class OpenCodeTokenUsage(Struct):
    total: Count | None = None
    input: Count | None = 0  # JavaScript writes a provider's missing count, NaN, as null
    output: Count | None = 0
    reasoning: Count | None = 0
    cache: CacheTokens = field(default_factory=CacheTokens)


class OpenCodeError(Struct):
    name: str = ""  # version 1
    data: dict[str, Any] = field(default_factory=dict)
    type: str = ""  # version 2
    message: str = ""


class _UnreadObject(Struct):
    pass


class _ModelReference(Struct):
    id: str = ""


class _Location(Struct):
    directory: str = ""


class CallTimes(Struct):
    start: float = 0  # version 1
    end: float = 0
    created: float = 0  # version 2
    ran: float = 0
    completed: float = 0


class ToolMetadata(Struct):
    exit: ExitCode | UnsetType | None = UNSET  # None if the command was killed
    status: Any = None
    state: Any = None
    shell_id: Any = field(default=None, name="shellID")
    filediff: Any = None
    files: Any = None
    exists: Any = None
    answers: Any = None


class OpenCodeMessage(Struct):
    role: str = ""
    model_id: str | None = field(default=None, name="modelID")
    tokens: OpenCodeTokenUsage | None = None
    finish: str | None = None
    error: OpenCodeError | None = None
    summary: bool | str | _UnreadObject | None = None
    # Version 2 keeps these in the message, where version 1 has separate parts.
    model: _ModelReference | None = None
    text: str = ""
    content: list[Raw] = []
    files: list[Any] | None = None
    status: str = ""
    outcome: str = ""
    command: str = ""
    exit: ExitCode | None = None
    output: Any = None
    metadata: ToolMetadata | None = None
    location: _Location | None = None


class ToolState(Struct):
    status: str = ""
    input: dict[str, Any] | str = ""  # a string while the model is still generating it
    output: Any = None
    content: Any = None
    error: Any = None
    metadata: ToolMetadata | None = None
    time: CallTimes | None = None


class OpenCodePart(Struct):
    type: str = ""
    text: str = ""
    synthetic: bool | None = None
    ignored: bool | None = None  # a plugin's status message
    mime: str = ""
    tool: str = ""
    call_id: str = field(default="", name="callID")
    id: str = ""
    name: str = ""
    state: ToolState | None = None
    time: CallTimes | None = None


MESSAGE_DECODER = Decoder(OpenCodeMessage, strict=False)
PART_DECODER = Decoder(OpenCodePart, strict=False)

"""Qwen Code: an append-only JSON Lines file of Gemini-style message parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.drivers import UnknownRecordError
from backstory.archive.readers.json_decoding import Count, to_utc_timestamp
from backstory.archive.readers.record_parser import RecordParser, iter_header_records
from backstory.archive.readers.tool_results import add_tool_result

# Versions without a structured result end a command's text with these fields.
_EXIT_LINES = re.compile(
    r"\nExit Code: (-?\d{1,10})(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*\Z"
)


class FunctionCall(Struct):
    name: str = ""
    id: str = ""
    args: Any = None
    response: dict[str, Any] = field(default_factory=dict)


class QwenPart(Struct, rename="camel"):
    text: str = ""
    thought: bool = False
    function_call: FunctionCall | None = None
    function_response: FunctionCall | None = None


class QwenContent(Struct):
    parts: list[QwenPart] = field(default_factory=list)


class QwenUsage(Struct, rename="camel"):
    prompt_token_count: Count = 0  # includes the cached tokens
    candidates_token_count: Count = 0
    cached_content_token_count: Count = 0


class QwenCallResult(Struct, rename="camel"):
    status: str = ""
    result_display: Any = None


class QwenPayload(Struct, rename="camel"):
    custom_title: str = ""
    display_text: str = ""
    compressed_history: list[QwenContent] | None = None


class QwenOrigin(Struct, rename="camel"):
    session_id: str = ""


class QwenRecord(Struct, rename="camel"):
    type: str
    subtype: str = ""
    uuid: str = ""
    parent_uuid: str | None = None
    session_id: str = ""
    timestamp: str = ""
    provenance: str = "real_user"
    cwd: str = ""
    git_branch: str | None = None
    model: str = ""
    message: QwenContent = field(default_factory=QwenContent)
    usage_metadata: QwenUsage | None = None
    tool_call_result: QwenCallResult = field(default_factory=QwenCallResult)
    system_payload: QwenPayload | None = None
    forked_from: QwenOrigin | None = None


def list_sources(path: str) -> Iterator[LogSource]:
    records = iter_header_records(path, QwenParser.decoder)
    if not (first := next((record for record in records if record.session_id), None)):
        return
    source = LogSource(
        agent="qwen",
        session_id=first.session_id,
        path=path,
        cwd=first.cwd,
        started_at=to_utc_timestamp(first.timestamp),
        first_key=first.uuid,
    )
    if Path(path).parent.parent.name == "subagents":
        source.session_id, source.parent_id = Path(path).stem, first.session_id
    elif first.forked_from:
        source.parent_id, source.forked = first.forked_from.session_id, True
    yield source


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    return QwenParser(source, all_output=all_output).read_jsonl(state)


class QwenParser(RecordParser[QwenRecord]):
    decoder = Decoder(QwenRecord)

    def parse_record(self, record: QwenRecord) -> None:
        self.time, self.key = to_utc_timestamp(record.timestamp), record.uuid
        self.update_context(cwd=record.cwd, branch=record.git_branch, model=record.model)
        payload = record.system_payload or QwenPayload()
        if record.type == "user":
            if record.provenance == "real_user" or self.prompt_role == "delegation":
                text = payload.display_text or "\n".join(part.text for part in record.message.parts)
                self.add_prompt(text, record.parent_uuid or "")
        elif record.type == "assistant":
            self._parse_response(record)
        elif record.type == "tool_result":
            for response in filter(None, (part.function_response for part in record.message.parts)):
                self._parse_result(response, record.tool_call_result)
        elif record.type != "system":
            raise UnknownRecordError(record.type)
        elif record.subtype == "rewind":
            self.rewind_to(record.parent_uuid or "")
        elif record.subtype == "custom_title":
            self.update_context(title=payload.custom_title)
        elif payload.compressed_history and record.subtype == "chat_compression":
            self.add_message("summary", "\n".join(part.text for part in payload.compressed_history[0].parts))

    def _parse_response(self, record: QwenRecord) -> None:
        for part in record.message.parts:
            if call := part.function_call:
                self.add_call(call.id, call.name, call.args)
            elif part.thought:
                self.add_message("reasoning", part.text)
            else:
                self.add_message("assistant", part.text, final=None)
        if usage := record.usage_metadata:
            cached = usage.cached_content_token_count
            self.add_usage(
                Usage(max(0, usage.prompt_token_count - cached), cached, usage.candidates_token_count)
            )

    def _parse_result(self, call: FunctionCall, result: QwenCallResult) -> None:
        display = result.result_display if isinstance(result.result_display, dict) else {}
        text = str(call.response.get("error") or call.response.get("output") or "")
        outcome: Outcome = "failed" if "error" in call.response else "passed"
        if result.status == "cancelled" or text.startswith("[Operation Cancelled]"):
            outcome = "refused" if "did not allow" in text else "interrupted"
        if isinstance(exit_code := display.get("exitCode"), int):
            add_tool_result(self, call.id, display.get("output") or "", outcome, exit_code=exit_code)
        elif call.name == "run_shell_command" and "output" in call.response and not _EXIT_LINES.search(text):
            add_tool_result(self, call.id, text, "running")  # started in the background
        else:
            diff = display.get("fileDiff") or ""
            add_tool_result(self, call.id, text, outcome, exit_pattern=_EXIT_LINES, diff=diff)

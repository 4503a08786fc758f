"""GitHub Copilot CLI: one append-only JSON Lines file for a session and its sub-agents."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.json import Decoder
from msgspec.structs import replace

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.copilot.schema import (
    CopilotData,
    CopilotError,
    CopilotEvent,
    CopilotResult,
    CopilotUsage,
)
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import open_jsonl
from backstory.archive.readers.parser_state import PendingCall, put_bounded
from backstory.archive.readers.record_parser import RecordParser, iter_header_records
from backstory.archive.readers.tool_results import add_tool_result, split_exit_code

_DATA_DECODER = Decoder(CopilotData)
_EXIT_LINE = re.compile(r"\n?<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,10})>\Z")
_RUNNING_LINE = re.compile(r"\n?<command (?:with|started in [\w ]{1,30} with) shellId: ([\w-]+)[^<>]*>\Z")
_ANSWER_PREFIX = re.compile(r"User (?:responded|selected): ")
_USER_NAME = re.compile(r"^name: (?![|>])(.+)\nuser_named: true$", re.MULTILINE)
_SHELL_TOOLS = (
    "read_bash",
    "write_bash",
    "stop_bash",
    "read_powershell",
    "write_powershell",
    "stop_powershell",
)
_USAGE_TYPES = ("session.usage_record", "assistant.message", "session.shutdown")
_READ_TYPES = frozenset(
    {
        *_USAGE_TYPES,
        *("session.start", "session.resume", "session.context_changed", "session.title_changed"),
        *("session.compaction_complete", "session.error", "abort", "user.message", "system.notification"),
        *("tool.execution_start", "tool.execution_complete"),
    }
)


def list_sources(path: str, agent: str = "copilot") -> Iterator[LogSource]:
    events = iter_header_records(path, CopilotParser.decoder)
    if not (start := next((event for event in events if event.type == "session.start"), None)):
        return
    data, log_path = decode_json(_DATA_DECODER, start.data), Path(path)
    # A fork starts with a copy of its parent's `session.start`, so the path has the session's own id.
    session_id = log_path.parent.name if log_path.name == "events.jsonl" else log_path.stem
    parent_id = data.session_id if data.session_id != session_id else ""
    source = LogSource(
        agent=agent,
        session_id=session_id,
        path=path,
        cwd=data.context.cwd,
        started_at=to_utc_timestamp(start.timestamp),
        parent_id=parent_id,
        forked=bool(parent_id),
        first_key=next((event.id for event in events if event.type == "user.message"), ""),
    )
    yield source
    for event in _iter_sub_agent_starts(path):
        yield replace(
            source,
            session_id=f"{event.agent_id}-{session_id[:8]}",
            started_at=to_utc_timestamp(event.timestamp),
            parent_id=session_id,
            forked=False,
            first_key=event.id,
        )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    parser = CopilotParser(source, all_output=all_output)
    yield from parser.read_jsonl(state)
    with suppress(OSError):
        workspace = Path(source.path).with_name("workspace.yaml").read_text("utf-8", errors="replace")
        if not parser.agent_id and (match := _USER_NAME.search(workspace)):
            yield ContextChange(title=match[1].strip("\"'"))


def _iter_sub_agent_starts(path: str) -> Iterator[CopilotEvent]:
    with open_jsonl(path) as log:
        for line in log:
            if b'"subagent.started"' in line:
                with suppress(*RECORD_ERRORS):
                    event = decode_json(CopilotParser.decoder, line)
                    if event.type == "subagent.started" and event.agent_id:
                        yield event


class CopilotParser(RecordParser[CopilotEvent]):
    decoder = Decoder(CopilotEvent)

    @property
    def agent_id(self) -> str:
        """The `agentId` of the events to read; empty for the main agent."""
        is_sub_agent = self.prompt_role == "delegation"
        return self.source.session_id.removesuffix(f"-{self.source.parent_id[:8]}") if is_sub_agent else ""

    def parse_record(self, record: CopilotEvent) -> None:
        if (
            record.type not in _READ_TYPES
        ):  # the host has about a hundred types, and adds more in most releases
            return
        self.time, self.key = to_utc_timestamp(record.timestamp), record.id
        data = decode_json(_DATA_DECODER, record.data)
        if record.agent_id == self.agent_id:
            self.update_context(model=data.model or data.usage.model)
            self._parse_event(record.type, data)
        elif self.agent_id and record.type == "tool.execution_start" and data.tool_call_id == self.agent_id:
            self.add_prompt(data.arguments.get("prompt", ""))
        if record.type in _USAGE_TYPES:
            self._count_tokens(record, data)

    def _parse_event(self, event_type: str, data: CopilotData) -> None:
        match event_type:
            case "user.message" if not data.source and not (self.agent_id and self.state.has_request):
                self.add_prompt(data.content)
            case "assistant.message":
                self.add_message("reasoning", data.reasoning_text or "")
                self.add_message("assistant", data.content, final=not data.tool_requests)
            case "tool.execution_start":
                self._parse_call(data)
            case "tool.execution_complete":
                self._parse_result(data)
            case "system.notification" if data.kind.exit_code is not None:
                call_id = self.state.background_calls.pop(data.kind.shell_id, "")
                add_tool_result(self, call_id, "", "", exit_code=data.kind.exit_code)
            case "session.compaction_complete":
                self.add_message("summary", data.summary_content)
            case "session.error":
                self.add_failure(data.message)
            case "abort":
                self.add_interrupt()
            case "session.start" | "session.resume" | "session.context_changed" | "session.title_changed":
                cwd, branch = data.context.cwd or data.cwd, data.context.branch or data.branch
                self.update_context(cwd=cwd, branch=branch, title=data.title)

    def _parse_call(self, data: CopilotData) -> None:
        if data.tool_name in _SHELL_TOOLS:  # their results belong to the command that is still running
            shell_id = str(data.arguments.get("shellId", ""))
            self.register_call(
                data.tool_call_id, PendingCall("task", tool=data.tool_name, arguments=(shell_id,))
            )
        elif data.tool_name == "ask_user":
            question = str(data.arguments.get("question", ""))
            self.register_call(data.tool_call_id, PendingCall("question", arguments=(question,)))
        else:
            self.add_call(data.tool_call_id, data.tool_name, data.arguments)

    def _parse_result(self, data: CopilotData) -> None:
        call_id, calls = data.tool_call_id, self.state.calls
        if not (pending := calls.get(call_id)):
            return
        result, error = data.result or CopilotResult(), data.error or CopilotError()
        error = CopilotError(error) if isinstance(error, str) else error
        text = result.content or error.message
        outcome: Outcome = "passed" if data.success else "failed"
        if error.code in ("rejected", "denied"):
            outcome = "refused"
        if pending.kind == "question" and pending.arguments and (prefix := _ANSWER_PREFIX.match(text)):
            self.add_answers([(calls.pop(call_id).arguments[0], text[prefix.end() :])])
        elif pending.kind == "task":
            command_id = self.state.background_calls.get(calls.pop(call_id).arguments[0], "")
            if data.success:
                outcome = "interrupted" if pending.tool.startswith("stop") else outcome
                self._add_output(command_id, text, outcome, data.shell_execution.exit_code)
        elif pending.kind == "command":
            self._add_output(call_id, text, outcome, data.shell_execution.exit_code)
        else:
            add_tool_result(self, call_id, text, outcome, diff=result.detailed_content.removesuffix("\n"))

    def _add_output(self, call_id: str, text: str, outcome: Outcome, exit_code: int | None) -> None:
        text, logged_code = split_exit_code(text, _EXIT_LINE)
        exit_code = logged_code if exit_code is None else exit_code
        if exit_code is None and (match := _RUNNING_LINE.search(text, max(0, len(text) - 400))):
            put_bounded(self.state.background_calls, match[1], call_id)
            text, outcome = text[: match.start()], "running"
        # `success` only says that the tool ran.
        add_tool_result(self, call_id, text, "" if outcome == "passed" else outcome, exit_code=exit_code)

    def _count_tokens(self, event: CopilotEvent, data: CopilotData) -> None:
        """Older versions log input tokens only in a shutdown's totals, which include sub-agents."""
        if event.type == "session.usage_record":
            self.state.has_usage_records = True
            self._add_tokens(event, data.usage)
        elif self.state.has_usage_records:
            return
        elif data.output_tokens:
            self._add_tokens(
                event, CopilotUsage(data.model or self.state.model, output_tokens=data.output_tokens)
            )
        for model, metrics in data.model_metrics.items():
            self._add_tokens(event, replace(metrics.usage, model=model), is_total=True)

    def _add_tokens(self, event: CopilotEvent, usage: CopilotUsage, *, is_total: bool = False) -> None:
        cache_write, cache_read = usage.cache_write_tokens, usage.cache_read_tokens
        counts = [
            max(0, usage.input_tokens - cache_write - cache_read),
            cache_write,
            cache_read,
            usage.output_tokens,
        ]
        totals = self.state.token_totals.get(usage.model, [0, 0, 0, 0])
        if is_total:
            counts = [max(0, count - total) for count, total in zip(counts, totals, strict=True)]
        put_bounded(self.state.token_totals, usage.model, list(map(sum, zip(counts, totals, strict=True))))
        if event.agent_id == self.agent_id:
            self.add_usage(Usage(counts[0], counts[2], counts[3], cache_write=counts[1], model=usage.model))

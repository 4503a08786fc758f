"""Codex's tool calls. One call may be logged as a request and a response, as a completed item, or as both."""

from typing import Any, Literal
from zlib import crc32

from msgspec import field

from backstory.archive.model.messages import FileEdit, Outcome, Role
from backstory.archive.readers.codex.header import MessageFormat
from backstory.archive.readers.codex.schema import CodexFileChange, CodexItem, CodexPayload
from backstory.archive.readers.codex.scripts import parse_script_calls, parse_script_plan, split_script_output
from backstory.archive.readers.codex.tool_output import (
    ToolOutput,
    classify_exit_code,
    parse_tool_error,
    parse_tool_output,
)
from backstory.archive.readers.diffs import format_added_file, format_diff, strip_file_headers
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import ANY_DECODER, decode_json
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.parser_state import ParserState, PendingCall, put_bounded
from backstory.archive.readers.tools import format_command

_ITEM_OUTCOMES: dict[Any, Outcome] = {"failed": "failed", "declined": "refused"}


class CodexState(ParserState):
    message_format: MessageFormat = "events"
    prompt_role: Role = "user"
    started_at: str = ""
    first_ordinal: int = 0
    record_count: int = 0
    checksum: int = 0
    prompt_ordinals: dict[str, int] = field(default_factory=dict)  # by message key
    # Which of its two forms completed each recent call.
    finished_calls: dict[str, Literal["item", "response"]] = field(default_factory=dict)
    script_calls: dict[str, list[str]] = field(default_factory=dict)  # the call ids in each running script
    goal_checksum: int = 0
    marks_turns: bool = False
    counts_responses: bool = False
    inherits_history: bool = False
    agent_path_checksum: int = 0  # identifies the recipient of a sub-agent's task
    is_in_copied_history: bool = False
    reads_script_commands: bool = True
    is_in_review: bool = False
    total_tokens: tuple[int, int] = (0, 0)


class CodexCallParser(EventBuilder[CodexState]):
    def advance_key(self, content: str) -> None:
        """Key a record by all earlier content, because copies have new times and older records have no ids.

        Tombstones refer to these keys, so a newly supported kind of record must not advance the key.
        """
        state = self.state
        state.record_count += 1
        state.checksum = crc32(content.encode(), state.checksum)
        self.key = f"{state.record_count}-{state.checksum}"

    def reuse_key(self) -> None:
        self.key = f"{self.state.record_count}-{self.state.checksum}"

    def parse_completed_item(self, item: CodexItem, *, is_end_event: bool = False) -> None:
        """Parse an action with its outcome. The call is already pending if the model made it directly."""
        state, call_id = self.state, item.id
        is_new = call_id not in state.calls
        if state.finished_calls.pop(call_id, None) == "response":
            return
        if is_new and item.type == "CommandExecution" and state.script_calls and not is_end_event:
            state.reads_script_commands = False  # resumed by a version that writes items
            return  # this command was already read from its script
        if is_new and is_end_event:
            if state.is_in_review:  # a copy from the reviewing sub-agent, which has its own rollout
                return
            self.reuse_key()
        else:
            self.advance_key(call_id)
        if is_new:
            put_bounded(state.finished_calls, call_id, "item")
        outcome = _ITEM_OUTCOMES.get(str(item.status), "passed")
        if item.type == "CommandExecution":
            self._parse_command_item(item, outcome, is_new=is_new)
        elif item.type == "FileChange":
            edits = [_convert_change(path, change) for path, change in (item.changes or {}).items()]
            if is_new or state.calls[call_id].kind != "edit":
                self.add_edit(call_id, "apply_patch", edits)
            self.add_result(
                call_id, get_content_text(decode_json(ANY_DECODER, item.stderr)), outcome, edits=edits
            )
        else:
            if is_new:
                self.add_tool_call(
                    call_id, f"mcp__{item.server}__{item.tool}" if item.server else item.tool, item.arguments
                )
            content = item.result.get("content") if isinstance(item.result, dict) else item.result
            self.add_result(call_id, get_content_text(content) or get_error_text(item.error), outcome)

    def _parse_command_item(self, item: CodexItem, outcome: Outcome, *, is_new: bool) -> None:
        if is_new:
            role: Role = "shell" if item.source == "user_shell" else "command"
            directory = _parse_directory(item.cwd or "")
            self.add_command(
                item.id, format_command(item.command), role, tool="exec_command", directory=directory
            )
        if item.exit_code and outcome != "refused":
            outcome = classify_exit_code("", item.exit_code).outcome
        duration_ms = item.duration.secs * 1000 + item.duration.nanos // 1_000_000 if item.duration else None
        text = item.aggregated_output or ""
        self.add_result(item.id, text, outcome, exit_code=item.exit_code, duration_ms=duration_ms)

    def parse_request(self, call_id: str, item: CodexPayload) -> None:
        state = self.state
        if state.finished_calls.pop(call_id, None) == "item":
            return
        self.advance_key(call_id)
        name, arguments = item.name or "shell", _get_arguments(item)
        fields = arguments if isinstance(arguments, dict) else {}
        if name == "exec" and isinstance(arguments, str):
            self._parse_script(call_id, arguments)
        elif name in ("write_stdin", "wait"):
            process_key = f"cell {fields.get('cell_id')}" if name == "wait" else str(fields.get("session_id"))
            if origin_id := state.background_calls.get(process_key):
                put_bounded(state.background_calls, call_id, origin_id)
        elif item.namespace and item.namespace != "functions":
            self.add_tool_call(call_id, f"{item.namespace.rstrip('_')}__{name}", arguments)
        else:
            self.add_call(call_id, name, arguments)
            if (pending := state.calls.get(call_id)) and pending.kind == "question":
                questions = fields.get("questions", ())
                pending.arguments = tuple(
                    str(question.get(key)) for question in questions for key in ("id", "question")
                )

    def parse_response(self, call_id: str, output: Any) -> None:
        state = self.state
        is_poll = call_id in state.background_calls
        call_id = state.background_calls.pop(call_id, call_id)
        if not (pending := state.calls.get(call_id)):
            return
        if is_poll and pending.tool == "exec":
            self.reuse_key()
        else:
            self.advance_key(call_id)
        if pending.tool == "exec":
            self._parse_script_response(call_id, output)
            return
        if isinstance(output, dict):
            output = output.get("content")
        elif isinstance(output, str) and output.startswith('[{"') and pending.kind == "tool":
            output = get_content_text(_decode_json_or_text(output)) or output
        text = get_content_text(output)
        if pending.kind == "question" and text.startswith('{"answers":'):
            self.add_result(call_id, "", "passed")
            questions = dict(zip(pending.arguments[::2], pending.arguments[1::2], strict=True))
            answers = decode_json(ANY_DECODER, text)["answers"].items()
            self.add_answers((questions.get(key, key), "\n".join(value["answers"])) for key, value in answers)
            return
        result = parse_tool_output(text)
        if pending.kind == "edit" and not result.outcome:
            result = result._replace(outcome="passed" if text.startswith("Success") else "failed")
        elif pending.kind != "command" and pending.kind != "edit":
            result = ToolOutput(result.text, "interrupted" if result.outcome == "interrupted" else "passed")
        elif is_poll and result.exit_code is None and result.outcome != "running":
            return  # the poll failed or was aborted, which says nothing about the command
        self._add_tool_output(call_id, result, is_poll=is_poll)
        if pending.kind == "command" and result.outcome == "interrupted" and result.exit_code is None:
            put_bounded(state.calls, call_id, pending)  # the process can outlive the call and report later
        elif result.outcome != "running":
            put_bounded(state.finished_calls, call_id, "response")

    def _add_tool_output(self, call_id: str, output: ToolOutput, *, is_poll: bool) -> None:
        if output.process_id:
            put_bounded(self.state.background_calls, output.process_id, call_id)
        if output.text or not (is_poll and output.outcome == "running"):
            self.add_result(call_id, output.text, output.outcome, exit_code=output.exit_code)

    def _parse_script(self, script_id: str, script: str) -> None:
        """Other records report a script's edits and MCP calls and, in the item format, its commands."""
        state = self.state
        if "tools.update_plan(" in script:
            self.add_checklist(parse_script_plan(script))
        self.register_call(script_id, PendingCall("tool", "on failure", "exec"))
        calls = parse_script_calls(script)
        if not state.reads_script_commands:
            state.calls[script_id].arguments = ("runs commands",) if calls else ()
            return
        call_ids: list[str] = []
        for index, call in enumerate(calls):
            call_id = f"{script_id}/{index}"
            if call.command:
                self.add_command(call_id, call.command, tool="exec_command", directory=call.directory)
            elif (origin_id := state.background_calls.get(call.process_id, "")) in state.calls:
                call_id = origin_id
            elif call_ids and not call.process_id:
                continue  # it polls a command of this script
            else:  # the script that started the process did not print its id
                self.add_tool_call(call_id, "write_stdin", {"session_id": call.process_id or None})
            call_ids.append(call_id)
        if call_ids:
            put_bounded(state.script_calls, script_id, call_ids)

    def _parse_script_response(self, script_id: str, output: Any) -> None:
        state = self.state
        blocks = (
            [get_content_text(block) for block in output]
            if isinstance(output, list)
            else [get_content_text(output)]
        )
        header, _, first_block = (blocks[0] if blocks else "").partition("Output:\n")
        blocks = [first_block, *blocks[1:]] if first_block else blocks[1:]
        if header.startswith("Script running with cell ID "):
            put_bounded(state.background_calls, f"cell {header.split()[5]}", script_id)
            if blocks and (call_ids := state.script_calls.get(script_id)):
                self.add_result(call_ids[-1], "\n".join(blocks), "running")
            return
        call_ids = state.script_calls.pop(script_id, [])
        if header.startswith("Script completed"):
            if state.calls[script_id].arguments and not any("session_id" in block for block in blocks):
                state.unrecognized_tool = "exec"  # reported unless an item has recorded a command
            self.add_result(script_id, "", "passed")
            for call_id, call_output in zip(
                call_ids, split_script_output(blocks, len(call_ids)), strict=False
            ):
                self._add_tool_output(call_id, call_output, is_poll=not call_id.startswith(script_id))
            return
        printed, _, error = "\n".join(blocks).partition("Script error:\n")
        outcome: Outcome = "failed" if header.startswith("Script failed") else "interrupted"
        own_call_ids = [call_id for call_id in call_ids if call_id.startswith(script_id)]
        command_error = parse_tool_error(error)
        for call_id in own_call_ids:
            if call_id == own_call_ids[-1] and command_error.outcome:
                self._add_tool_output(call_id, command_error, is_poll=False)
            else:
                self.add_result(call_id, printed if call_id == own_call_ids[-1] else "", "interrupted")
        is_reported = bool(own_call_ids and command_error.outcome)
        self.add_result(script_id, error, "passed" if is_reported else outcome)


def _convert_change(path: str, change: CodexFileChange) -> FileEdit:
    if change.type == "add":
        return FileEdit(path, "create", format_added_file(change.content or ""))
    if change.type == "delete":
        return FileEdit(path, "delete", format_diff(change.content or "", ""))
    diff = strip_file_headers((change.unified_diff or "").partition("\n\nMoved to: ")[0])
    return (
        FileEdit(change.move_path, "rename", diff, path)
        if change.move_path
        else FileEdit(path, "update", diff)
    )


def _parse_directory(path_or_url: str) -> str:
    if not path_or_url.startswith("file://"):
        return path_or_url
    from urllib.parse import unquote

    path = unquote(path_or_url.removeprefix("file://"))
    return path[1:] if path[2:3] == ":" else path  # /C:/...


def _get_arguments(item: CodexPayload) -> Any:
    if isinstance(item.arguments, str):
        return _decode_json_or_text(item.arguments)
    return item.arguments or item.input or item.action


def _decode_json_or_text(text: str) -> Any:
    try:
        return decode_json(ANY_DECODER, text)
    except ValueError:
        return text


def get_error_text(error: Any) -> str:
    return get_content_text(error.get("message") if isinstance(error, dict) else error)

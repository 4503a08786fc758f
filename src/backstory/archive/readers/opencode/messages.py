"""Convert OpenCode's messages and their parts to events."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import UNSET, Raw
from msgspec.structs import replace

from backstory.archive.model.events import Usage
from backstory.archive.model.messages import FileEdit, Outcome, Role
from backstory.archive.readers.diffs import format_diff, strip_file_headers
from backstory.archive.readers.drivers import UnknownRecordError, report_malformed
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import decode_json
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.opencode.schema import (
    MESSAGE_DECODER,
    PART_DECODER,
    OpenCodeError,
    OpenCodeMessage,
    OpenCodePart,
    OpenCodeTokenUsage,
    ToolMetadata,
    ToolState,
)
from backstory.archive.readers.parser_state import ParserState, put_bounded

_CONTENT_PART_TYPES = ("text", "reasoning", "tool", "file", "subtask")
_IGNORED_PART_TYPES = ("step-start", "step-finish", "patch", "snapshot", "compaction", "agent", "retry")
_IGNORED_MESSAGE_TYPES = ("system", "skill", "agent-switched", "model-switched")
_USER_SHELL_NOTICE = "The following tool was executed by the user"
_SUB_AGENT_NOTICE = "You are a subagent spawned by another session.\n"
_REFUSAL_PREFIXES = ("The user rejected permission", "The user has specified a rule", "The user dismissed")
_FEEDBACK_SEPARATOR = "with the following feedback: "
_BUILT_IN_ACTIONS = ("command", "edit")


class OpenCodeMessageParser(EventBuilder[ParserState]):
    prompt_role: Role = "user"
    _command_role: Role = "command"
    _has_error = False  # in this turn; version 2 repeats an error in the `idle` message

    def parse_message(self, message_type: str, record: bytes, part_records: Iterable[bytes]) -> None:
        """`message_type` is empty in version 1, where the record has a role."""
        message = decode_json(MESSAGE_DECODER, record)
        message_type = message_type or message.role
        if message_type == "user":
            self._parse_user_message(message, list(self._decode_parts(part_records)))
        elif message_type == "assistant":
            self._parse_assistant_message(message, self._decode_parts(message.content or part_records))
        elif message_type == "idle":
            if message.outcome == "succeeded":
                self.end_turn()
            elif not self._has_error:
                self._add_error(message.error, is_interrupt=message.outcome == "interrupted")
        elif message_type == "compaction":
            if message.status == "completed":
                self.add_message("summary", get_content_text(message.summary))
        elif message_type == "shell":
            self.add_command(self.key, message.command, "shell")
            output = message.output.get("output") if isinstance(message.output, dict) else message.output
            outcome = _classify_exit_code(message.exit)
            self.add_result(self.key, get_content_text(output), outcome, exit_code=message.exit)
        elif message_type == "synthetic":
            if message.text == _USER_SHELL_NOTICE:  # in a session copied from version 1
                self._command_role = "shell"
            self._parse_background_result(message)
        elif message_type == "location-switched" and message.location:
            self.update_context(cwd=message.location.directory)
        elif message_type not in _IGNORED_MESSAGE_TYPES:
            raise UnknownRecordError(message_type)
        if message.tokens:
            self._add_response_usage(message.tokens)

    def _decode_parts(self, records: Iterable[bytes | Raw]) -> Iterator[OpenCodePart]:
        for record in records:
            part = None
            with report_malformed(self):
                part = decode_json(PART_DECODER, record)
                if part.type not in _CONTENT_PART_TYPES + _IGNORED_PART_TYPES:
                    raise UnknownRecordError(part.type)
            if part and part.type in _CONTENT_PART_TYPES and not part.ignored:
                yield part

    def _parse_user_message(self, message: OpenCodeMessage, parts: list[OpenCodePart]) -> None:
        is_shell = any(part.synthetic and part.text == _USER_SHELL_NOTICE for part in parts)
        self._command_role = "shell" if is_shell else "command"
        self._has_error = False
        texts = [
            message.text.removeprefix(_SUB_AGENT_NOTICE),
            *(get_content_text({"type": file.get("mime")}) for file in message.files or ()),
        ]
        texts += [get_content_text({"type": part.mime}) or part.text for part in parts if not part.synthetic]
        self.add_message(self.prompt_role, "\n".join(filter(None, texts)))

    def _parse_assistant_message(self, message: OpenCodeMessage, parts: Iterator[OpenCodePart]) -> None:
        self.update_context(model=message.model.id if message.model else message.model_id)
        for part in parts:
            if part.type == "reasoning":
                self.add_message("reasoning", part.text)
            elif part.type == "text" and not part.synthetic:
                if message.summary is True:
                    self.add_message("summary", part.text)
                else:
                    self.add_message("assistant", part.text, final=message.finish == "stop")
            elif part.state:
                with report_malformed(self):
                    self._parse_tool_part(part, part.state)
        if error := message.error:
            self._add_error(
                error, is_interrupt=error.name == "MessageAbortedError" or error.type == "aborted"
            )

    def _add_error(self, error: OpenCodeError | None, *, is_interrupt: bool) -> None:
        self._has_error = True
        if is_interrupt:
            self.add_interrupt()
        elif error:
            self.add_failure(get_content_text(error.data.get("message")) or error.message or error.name)

    def _add_response_usage(self, tokens: OpenCodeTokenUsage) -> None:
        uncached, cached, written = tokens.input or 0, tokens.cache.read or 0, tokens.cache.write or 0
        output, reasoning = tokens.output or 0, tokens.reasoning or 0
        if tokens.total == uncached + cached + written + output + reasoning:  # otherwise `output` includes it
            output += reasoning
        self.add_usage(Usage(uncached, cached, output, cache_write=written))

    def _parse_tool_part(self, part: OpenCodePart, state: ToolState) -> None:
        call_id, metadata = part.call_id or part.id, state.metadata or ToolMetadata()
        arguments = state.input if isinstance(state.input, dict) else {}
        self.add_call(call_id, part.tool or part.name, arguments, command_role=self._command_role)
        if not (pending := self.state.calls.get(call_id)):
            return
        if state.status not in ("completed", "error"):
            del self.state.calls[call_id]  # a result would replace this part
            return
        error = get_content_text(state.error.get("message") if isinstance(state.error, dict) else state.error)
        # Version 2 appends its own notices to a command's output as further blocks.
        content = state.content[:1] if pending.kind == "command" and state.content else state.content
        text = get_content_text(state.output or content) or error
        outcome: Outcome = "passed"
        exit_code = None if metadata.exit is UNSET else metadata.exit
        if state.status == "error":
            is_aborted = error.startswith(("Tool execution aborted", "Tool execution interrupted"))
            outcome = (
                "refused"
                if error.startswith(_REFUSAL_PREFIXES)
                else "interrupted"
                if is_aborted
                else "failed"
            )
        elif pending.kind == "command" and metadata.status == "running" and metadata.shell_id:
            put_bounded(self.state.background_calls, str(metadata.shell_id), call_id)
            text, outcome = "", "running"
        elif pending.kind == "command" and metadata.exit is None:
            outcome = "interrupted" if "User aborted the command" in text else "failed"
        elif pending.kind == "command":
            outcome = _classify_exit_code(exit_code)
        has_answers = pending.kind == "question" and isinstance(metadata.answers, list)
        times = state.time or part.time
        start, end = (
            (times.start or times.ran or times.created, times.end or times.completed) if times else (0, 0)
        )
        self.add_result(
            call_id,
            "" if has_answers else text,
            outcome,
            exit_code=exit_code,
            edits=[_refine_edit(pending.edits[0], metadata)] if len(pending.edits) == 1 else (),
            duration_ms=int(end - start) if 0 < start <= end < 1 << 50 else None,
        )
        if has_answers:
            questions = (question["question"] for question in arguments["questions"])
            self.add_answers(zip(questions, map(get_content_text, metadata.answers), strict=False))
        elif outcome == "refused" and pending.kind in _BUILT_IN_ACTIONS:  # an MCP server could imitate it
            self.add_message("user", error.partition(_FEEDBACK_SEPARATOR)[2], subtype="refusal")

    def _parse_background_result(self, message: OpenCodeMessage) -> None:
        metadata = message.metadata
        if metadata and (call_id := self.state.background_calls.pop(str(metadata.shell_id), None)):
            exit_code = None if metadata.exit is UNSET else metadata.exit
            text = message.text.partition('">\n')[2].removesuffix("</shell>").rstrip()
            outcome = "interrupted" if metadata.state == "cancelled" else _classify_exit_code(exit_code)
            self.add_result(call_id, text, outcome, exit_code=exit_code)


def _classify_exit_code(exit_code: int | None) -> Outcome:
    return "" if exit_code is None else "failed" if exit_code else "passed"


def _refine_edit(edit: FileEdit, metadata: ToolMetadata) -> FileEdit:
    """Replace the diff made from the call's arguments with the host's, which has line numbers."""
    file_diff: Any = metadata.filediff or (
        metadata.files[0] if isinstance(metadata.files, list) and metadata.files else None
    )
    if not isinstance(file_diff, dict) or edit.operation != "update":
        return edit
    if "before" in file_diff:
        return replace(edit, diff=format_diff(file_diff["before"], file_diff["after"]))
    diff = strip_file_headers(file_diff.get("patch", ""))
    # OpenCode removes the common indentation from some patches, which then no longer match the file.
    host_lines = set(diff.split("\n"))
    is_dedented = any(
        line not in host_lines and line[:1] + line[1:].lstrip() != line
        for line in edit.diff.split("\n")
        if line[:1] in "+-"
    )
    return replace(edit, diff=diff) if diff and not is_dedented else edit

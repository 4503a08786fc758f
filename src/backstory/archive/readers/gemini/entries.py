"""Convert the final version of each Gemini CLI entry to events."""

import re
from zlib import crc32

from msgspec import Raw, field

from backstory.archive.model.events import Rewind, Usage
from backstory.archive.model.messages import FileEdit, Message, Outcome
from backstory.archive.readers.diffs import strip_file_headers
from backstory.archive.readers.drivers import UnknownRecordError, report_malformed
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.gemini.schema import (
    ENTRY_DECODER,
    GeminiEntry,
    GeminiToolCall,
    get_part_texts,
    get_result_text,
    get_user_text,
    parse_shell_result,
)
from backstory.archive.readers.json_decoding import (
    ANY_DECODER,
    decode_json,
    get_elapsed_ms,
    to_utc_timestamp,
)
from backstory.archive.readers.parser_state import ParserState
from backstory.archive.readers.tools import format_arguments

_SYNTHETIC_REPLIES = (
    "Got it. Thanks for the additional context!",
    "Got it. Thanks for the context!",
    "[The previous response was interrupted before it completed.]",
)
_REFUSAL = re.compile(
    r"(?:\[Operation Cancelled\] Reason: )?(?:User (?:denied|did not allow)|Tool execution.{0,80} denied)"
)
_USER_SHELL_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\s+This produced the following result:\n```\n(.*)",
    re.DOTALL,
)


class GeminiState(ParserState):
    is_sub_agent: bool = False
    entry_has_message: dict[str, bool] = field(default_factory=dict)  # by entry id
    seen_checksums: set[int] = field(default_factory=set)  # of texts and call ids
    is_replaying: bool = False  # a compaction logs the retained entries again under new ids


class GeminiEntryParser(EventBuilder[GeminiState]):
    def decode_entry(self, record: bytes | Raw, offset: int | None) -> GeminiEntry | None:
        with report_malformed(self, offset):
            return decode_json(ENTRY_DECODER, record)
        return None

    def parse_entry(self, entry: GeminiEntry, offset: int | None) -> None:
        self.time, self.key = to_utc_timestamp(entry.timestamp), entry.id
        event_count = len(self.events)
        with report_malformed(self, offset):
            if entry.type == "user":
                self._parse_user_text(get_user_text(entry))
            elif entry.type == "gemini":
                self._parse_model_entry(entry)
            elif entry.type == "error":
                self.add_failure("\n".join(get_part_texts(entry.content)))
            elif entry.type not in ("info", "warning"):
                raise UnknownRecordError(entry.type)
            elif get_part_texts(entry.content) == ["Request cancelled."]:
                self.add_interrupt()
        self.state.entry_has_message[entry.id] = any(
            isinstance(event, Message) for event in self.events[event_count:]
        )

    def rewind_to(self, entry_id: str) -> None:
        entry_has_message, first_key = self.state.entry_has_message, None
        while entry_id in entry_has_message:
            key, has_message = entry_has_message.popitem()
            first_key = key if has_message else first_key
        if first_key:
            self.events.append(Rewind(first_key))

    def _is_repeat(self, text: str) -> bool:
        checksum = crc32(text.encode())
        if self.state.is_replaying and checksum in self.state.seen_checksums:
            return True
        self.state.seen_checksums.add(checksum)
        return False

    def _parse_user_text(self, text: str) -> None:
        if "<state_snapshot>" in text and text.startswith(("<state_snapshot>", "<scratchpad>")):
            self.add_message(
                "summary", text.partition("<state_snapshot>")[2].partition("</state_snapshot>")[0]
            )
            self.state.is_replaying = True
        elif not text or self._is_repeat(text):
            return
        elif command_match := _USER_SHELL_COMMAND.match(text):
            self.add_command(self.key, command_match[1], "shell")
            self.add_result(self.key, command_match[2].removesuffix("```").rstrip(), "")
        else:
            self.add_message("delegation" if self.state.is_sub_agent else "user", text)

    def _parse_model_entry(self, entry: GeminiEntry) -> None:
        text, calls = "".join(get_part_texts(entry.content)).strip(), entry.tool_calls or []
        if isinstance(entry.content, str) and entry.tokens:  # a replayed entry has parts and no tokens
            self.state.is_replaying = False
        self.update_context(model=entry.model)
        for thought in entry.thoughts or ():
            reasoning = (f"**{thought.subject}**\n" if thought.subject else "") + (thought.description or "")
            if not self._is_repeat(reasoning):
                self.add_message("reasoning", reasoning)
        if text not in _SYNTHETIC_REPLIES and not self._is_repeat(text):
            self.add_message("assistant", text, final=not calls)
        for call in calls:
            if not self._is_repeat(call.id):
                self._parse_tool_call(call)
        if tokens := entry.tokens:
            cached, output_tokens = tokens.cached or 0, (tokens.output or 0) + (tokens.thoughts or 0)
            self.add_usage(Usage(max(0, (tokens.input or 0) - cached), cached, output_tokens))

    def _parse_tool_call(self, call: GeminiToolCall) -> None:
        if call.name == "complete_task" and call.status == "success":
            answer: object = call.args
            while isinstance(answer, dict) and len(answer) == 1:
                [answer] = answer.values()
            self.add_message("assistant", format_arguments(answer), final=True)
            return
        self.add_call(call.id, call.name, call.args)
        pending = self.state.calls.get(call.id)
        if pending and call.status in ("success", "error", "cancelled"):
            text, exit_code = get_result_text(call), None
            outcome: Outcome = "passed" if call.status == "success" else "failed"
            if call.status != "success" and _REFUSAL.match(text):
                outcome = "refused"
            elif call.status == "cancelled":
                outcome = "interrupted"
            elif pending.kind == "command":
                text, exit_code = parse_shell_result(text)
                if exit_code:
                    outcome = "failed"
                elif exit_code is None and outcome == "passed":
                    outcome = "running" if "background" in text[:100] else ""
            has_answers = pending.kind == "question" and text.startswith('{"answers":{')
            edits = [_refine_edit(edit, call) for edit in pending.edits]
            duration_ms = get_elapsed_ms(self.time, to_utc_timestamp(call.timestamp))
            self.add_result(
                call.id,
                "" if has_answers else text,
                outcome,
                exit_code=exit_code,
                edits=edits,
                duration_ms=duration_ms,
            )
            if has_answers:
                answers = decode_json(ANY_DECODER, text)["answers"].items()
                self.add_answers(
                    (call.args["questions"][int(index)]["question"], answer) for index, answer in answers
                )
        self.state.calls.clear()  # a later result would replace this entry


def _refine_edit(edit: FileEdit, call: GeminiToolCall) -> FileEdit:
    """Replace the diff made from the call's arguments with the host's, which has line numbers."""
    display = call.result_display
    if not isinstance(display, dict) or not (diff := strip_file_headers(display.get("fileDiff", ""))):
        return edit
    return FileEdit(edit.path, "update" if display.get("originalContent") else edit.operation, diff)

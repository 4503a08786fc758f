"""Claude Code's tool calls: their outcomes, the user's words inside results, and background commands."""

import re
from typing import Any, Self

from msgspec import Struct, field
from msgspec.structs import replace

from backstory.archive.model.messages import Commit, FileEdit, Outcome
from backstory.archive.readers.claude import side_files
from backstory.archive.readers.claude.prompts import INTERRUPT_NOTICES
from backstory.archive.readers.claude.schema import ClaudeRecord, ContentBlock, ToolUseResult
from backstory.archive.readers.diffs import format_diff, format_replacement
from backstory.archive.readers.event_builder import EventBuilder
from backstory.archive.readers.json_decoding import ANY_DECODER, decode_json
from backstory.archive.readers.markup import get_content_text, get_element_text, strip_host_elements
from backstory.archive.readers.parser_state import ParserState, PendingCall, put_bounded
from backstory.core.redaction import redact

_EXIT_CODE_PREFIX = re.compile(r"(?:Error: )?Exit code (-?\d{1,10})\n?")
_SUMMARY_EXIT_CODE = re.compile(r"exit code (-?\d{1,10})\)?$")
_TASK_NUMBER = re.compile(r"#(\w+)")
_BACKGROUND_NOTICE = re.compile(
    r"Command (?:running in background|was manually backgrounded by user) with ID: (\w+)"
)
_PERSISTED_PATH = re.compile(r"<persisted-output>\n[^\n]{0,100}? saved to: (.+)")
_USER_REFUSALS = (
    "The user doesn't want to proceed with this tool use.",
    "The user doesn't want to take this action",
)
_POLICY_REFUSALS = (
    "Permission to use ",
    "Permission for this ",
    "Claude requested permissions",
    "This command requires approval",
    "This Bash command contains multiple operations",
    "<tool_use_error>Sibling tool call errored",
    "<tool_use_error>Cancelled",
    "<tool_use_error>Blocked",
)
_FEEDBACK_SEPARATOR = re.compile(
    r"To tell you how to proceed, the user said:\n"
    r"| The user provided the following reason for the rejection: "
)
_FEEDBACK_FOOTER = "\n\nNote: The user's next message may contain"
_GENERATED_FEEDBACK = "The user wants to clarify these questions"
_TASK_OUTCOMES: dict[str, Outcome] = {"completed": "passed", "failed": "failed", "killed": "interrupted"}
_MAX_TASK_SUBJECT_CHARS = 1000  # every update repeats all subjects
_EMPTY_RESULT = ToolUseResult()


class PromptLink(Struct, array_like=True):
    parent_uuid: str | None
    checksum: int


class ClaudeState(ParserState):
    response_tokens: dict[str, tuple[int, ...]] = field(default_factory=dict)  # counted so far
    prompts: dict[str, PromptLink] = field(default_factory=dict)  # by uuid
    uuid_checksums: dict[int, None] = field(default_factory=dict)  # of the latest messages
    newest_uuid: str = ""
    newest_time: str = ""
    is_replaying: bool = False  # some versions write earlier turns again, up to `newest_uuid`
    has_custom_title: bool = False
    is_automated: bool = False
    shell_call_id: str = ""  # the last command that the user typed
    tasks: dict[str, tuple[str, str]] = field(default_factory=dict)  # subject and status, by task number
    notified_tasks: dict[str, None] = field(default_factory=dict)
    pull_request_checksums: dict[int, None] = field(default_factory=dict)

    def redact(self) -> Self:
        tasks = {number: (redact(subject), status) for number, (subject, status) in self.tasks.items()}
        return replace(super().redact(), tasks=tasks)


class ClaudeCallParser(EventBuilder[ClaudeState]):
    log_path = ""

    def parse_tool_use(self, block: ContentBlock) -> None:
        if block.name in ("TaskCreate", "TaskUpdate"):
            arguments = tuple(str(block.input.get(name) or "") for name in ("taskId", "subject", "status"))
            self.register_call(block.id, PendingCall("task", arguments=arguments))
        else:
            self.add_call(block.id, block.name, block.input)

    def parse_tool_result(self, block: ContentBlock, record: ClaudeRecord) -> None:
        call_id, pending = block.tool_use_id, self.state.calls.get(block.tool_use_id)
        result = (
            record.tool_use_result if isinstance(record.tool_use_result, ToolUseResult) else _EMPTY_RESULT
        )
        if block.is_error:
            self._parse_error(call_id, pending, _get_result_text(block), record)
        elif pending is None:
            return
        elif pending.kind == "task":
            del self.state.calls[call_id]
            self._update_task(_get_result_text(block), *pending.arguments)
        elif pending.kind == "edit":
            edits = [_refine_edit(pending.edits[0], result)] if len(pending.edits) == 1 else []
            self.add_result(call_id, "", "passed", edits=edits)
        elif pending.kind == "question" and isinstance(result.answers, dict):
            self.add_result(call_id, "", "passed")
            self.add_answers((question, _format_answer(question, result)) for question in result.answers)
        elif pending.kind == "plan":
            pending.plan = result.plan if isinstance(result.plan, str) and result.plan else pending.plan
            self.add_result(call_id, "", "passed")
        else:
            text = self._read_output(block, result) if pending.keep_output == "always" else ""
            if pending.kind == "command":
                self._parse_command_result(call_id, text, result)
            elif pending.tool in ("TaskOutput", "BashOutput") and self._parse_task_output(text):
                self.add_result(call_id, "", "passed")
            else:
                self.add_result(call_id, text, "passed")

    def parse_task_notification(self, text: str) -> None:
        """Add the outcome of a background command. The host logs each notification up to three times."""
        task_id, state = get_element_text(text, "task-id"), self.state
        outcome = _TASK_OUTCOMES.get(get_element_text(text, "status"))
        call_id = state.background_calls.get(task_id, "")
        if not outcome or task_id in state.notified_tasks or not (pending := state.calls.get(call_id)):
            return
        put_bounded(state.notified_tasks, task_id, None)
        exit_match = _SUMMARY_EXIT_CODE.search(get_element_text(text, "summary"))
        output = side_files.read_task_output(task_id, get_element_text(text, "output-file"))
        self.key = f"task-{task_id}"
        self.add_result(call_id, output or "", outcome, exit_code=int(exit_match[1]) if exit_match else None)
        if output is None:  # a later TaskOutput result may still supply it
            put_bounded(state.calls, call_id, pending)

    def _parse_task_output(self, text: str) -> bool:
        """Add polled output to its background command, and return whether there is such a command."""
        header, _, output = text.partition("<output>\n")
        call_id = self.state.background_calls.get(get_element_text(header, "task_id"), "")
        if call_id not in self.state.calls:
            return False
        exit_code = get_element_text(header, "exit_code")
        self.add_result(
            call_id,
            output.removesuffix("</output>").rstrip(),
            _TASK_OUTCOMES.get(get_element_text(header, "status"), "running"),
            exit_code=int(exit_code) if re.fullmatch(r"-?\d{1,10}", exit_code) else None,
        )
        return True

    def _parse_command_result(self, call_id: str, text: str, result: ToolUseResult) -> None:
        notice_match = _BACKGROUND_NOTICE.match(text) if result is _EMPTY_RESULT else None
        if task_id := result.background_task_id or (notice_match and notice_match[1]):
            put_bounded(self.state.background_calls, str(task_id), call_id)
            self.add_result(call_id, "", "running")
        elif result.interrupted:
            self.add_result(call_id, text, "interrupted")
        else:
            commit = result.git_operation.get("commit") if isinstance(result.git_operation, dict) else None
            commits = (Commit(str(commit["sha"])),) if isinstance(commit, dict) and "sha" in commit else ()
            exit_code = 1 if result.return_code_interpretation else 0  # grep found nothing, or test was false
            self.add_result(call_id, text, "passed", exit_code=exit_code, commits=commits)

    def _parse_error(
        self, call_id: str, pending: PendingCall | None, text: str, record: ClaudeRecord
    ) -> None:
        feedback, exit_code = "", None
        is_command = pending is not None and pending.kind == "command"
        outcome: Outcome = "failed"
        if is_command and (exit_match := _EXIT_CODE_PREFIX.match(text)):
            text, exit_code = text[exit_match.end() :], int(exit_match[1])
            text = self._read_persisted_output(text) or text
        if record.tool_call_ended == "stopped_during_run" or text.startswith(INTERRUPT_NOTICES):
            outcome = "interrupted"
        elif exit_code is not None:
            pass
        elif text.startswith(_USER_REFUSALS):
            outcome = "refused"
            # An MCP server writes its own error text, so it could imitate a refusal.
            if record.tool_denial_kind or (pending and not pending.tool.startswith("mcp__")):
                text, feedback = "Refused by the user.", "".join(_FEEDBACK_SEPARATOR.split(text, 1)[1:])
        elif record.tool_denial_kind or text.startswith(_POLICY_REFUSALS):
            outcome = "refused"
        elif is_command and str(record.version or "1")[:1] > "1" and not text.startswith("Command timed out"):
            outcome = "refused"  # since version 2, the error of a command that ran starts with its exit code
        if pending and pending.kind == "task":
            del self.state.calls[call_id]
        self.add_result(call_id, text, outcome, exit_code=exit_code)
        if not feedback.startswith(_GENERATED_FEEDBACK):
            self.add_message("user", feedback.partition(_FEEDBACK_FOOTER)[0], subtype="refusal")

    def _read_output(self, block: ContentBlock, result: ToolUseResult) -> str:
        text = _get_result_text(block)
        if not text.startswith("<persisted-output>"):
            return text
        stdout = decode_json(ANY_DECODER, result.stdout)  # longer than the preview in `text`
        return self._read_persisted_output(text) or get_content_text(stdout) or text

    def _read_persisted_output(self, preview: str) -> str | None:
        path_match = _PERSISTED_PATH.match(preview)
        return side_files.read_persisted_output(self.log_path, path_match[1]) if path_match else None

    def _update_task(self, result_text: str, number: str, subject: str, status: str) -> None:
        tasks = self.state.tasks
        if not number:
            number_match = _TASK_NUMBER.search(result_text)
            number = number_match[1] if number_match else str(len(tasks) + 1)
        old_subject, old_status = tasks.get(number, ("", ""))
        if status == "deleted":
            tasks.pop(number, None)
        elif subject or old_subject:
            put_bounded(
                tasks, number, (subject[:_MAX_TASK_SUBJECT_CHARS] or old_subject, status or old_status)
            )
        self.add_checklist(tasks.values())


def _get_result_text(block: ContentBlock) -> str:
    text = get_content_text(decode_json(ANY_DECODER, block.content))
    if text.endswith(("</system-reminder>", "</system-reminder>\n")):
        return strip_host_elements(text, "system-reminder".__eq__)
    return text


def _format_answer(question: str, result: ToolUseResult) -> str:
    answer = get_content_text(result.answers[question])
    annotation = result.annotations.get(question) if isinstance(result.annotations, dict) else None
    notes = get_content_text(annotation.get("notes")) if isinstance(annotation, dict) else ""
    return answer if notes in answer else f"{answer}\n{notes}"


def _refine_edit(edit: FileEdit, result: ToolUseResult) -> FileEdit:
    """Replace the diff made from the call's arguments with one that has line numbers and context."""
    original = decode_json(ANY_DECODER, result.original_file)
    diff = ""
    if isinstance(original, str):
        if isinstance(result.old_string, str) and isinstance(result.new_string, str):
            diff = format_replacement(
                original, result.old_string, result.new_string, replace_all=bool(result.replace_all)
            )
        elif isinstance(content := decode_json(ANY_DECODER, result.content), str):
            diff = format_diff(original, content)
    if not diff and "\t" not in edit.diff:  # `structuredPatch` has spaces in place of tabs
        diff = "".join(map(_format_hunk, decode_json(ANY_DECODER, result.structured_patch) or ()))
    if not diff:
        return edit
    return FileEdit(edit.path, "update" if original or result.type == "update" else edit.operation, diff)


def _format_hunk(hunk: dict[str, Any]) -> str:
    header = f"@@ -{hunk['oldStart']},{hunk['oldLines']} +{hunk['newStart']},{hunk['newLines']} @@"
    return "\n".join([header, *hunk["lines"], ""])

"""The part of parsing that all readers share: messages, tool calls and their results become events."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from backstory.archive.model.events import ContextChange, Event, SkippedRecord, TurnEnd, Usage
from backstory.archive.model.messages import Commit, FileEdit, Message, Outcome, Role, Subtype
from backstory.archive.readers import git_references, tools
from backstory.archive.readers.json_decoding import format_type_name, get_elapsed_ms
from backstory.archive.readers.output_filter import (
    has_external_output,
    is_file_print_command,
    is_own_tool,
    remove_aicx_output,
    remove_own_output,
    strip_own_queries,
)
from backstory.archive.readers.parser_state import ParserState, PendingCall, put_bounded
from backstory.archive.readers.shell_edits import find_shell_edits

_PLAN_HEADING = re.compile(r"^#{1,3} +(?:(?:Implementation )?Plan *[:—–-] +)?(\S.*)", re.MULTILINE)
_COMMAND_SEPARATOR = re.compile(r"[;&|\n]")
_MID_TURN_SUBTYPES = ("refusal", "approval", "answer")
_MAX_TITLE_CHARS = 200


class EventBuilder[S: ParserState]:
    """Collects events. A reader sets `time` and `key` for each record, then adds the record's content."""

    def __init__(self, state: S, *, all_output: bool) -> None:
        self.state = state
        self.all_output = all_output
        self.events: list[Event] = []
        self.time = ""
        self.key = ""

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def finish(self) -> None:
        """Add the events that hold only if the log ends here. Call this after the last checkpoint."""
        self._release_pending_content()
        self.end_turn_if_answered()
        if self.state.unrecognized_tool and not self.state.has_recognized_action:
            tool = format_type_name(self.state.unrecognized_tool)
            self.events.append(
                SkippedRecord(f"calls to tool {tool} were not recognized as commands or edits")
            )

    def update_context(self, **fields: str | None) -> None:
        changes: dict[str, Any] = {
            name: text for name, text in fields.items() if text and text != getattr(self.state, name)
        }
        if changes:
            for name, text in changes.items():
                setattr(self.state, name, text)
            self.events.append(ContextChange(**changes))

    def add_message(
        self,
        role: Role,
        text: str,
        *,
        final: bool | None = False,
        subtype: Subtype = "",
        source_session: str = "",
    ) -> bool:
        """Add `text` unless it is empty, and return whether it was added.

        `final` is None if the host does not record whether the text ends the turn.
        """
        text = (remove_aicx_output(text) if role == "user" else remove_own_output(text)).strip()
        if not text:
            return False
        if role in ("user", "delegation") and subtype not in _MID_TURN_SUBTYPES:
            self._start_turn()
        self._append_message(role, text, final=final is True, subtype=subtype, source_session=source_session)
        self.state.ends_with_text = final is None
        return True

    def add_answers(self, answers: Iterable[tuple[str, str]]) -> None:
        """Add the user's answers as one message, each after its question as a block quote."""
        parts = [
            f"> {' '.join(question.split())}\n{answer}" for question, answer in answers if answer.strip()
        ]
        self.add_message("user", "\n\n".join(parts), subtype="answer")

    def add_approved_plan(self, text: str, source_session: str = "") -> bool:
        """Add a plan that the host submitted in place of a prompt."""
        if not (self.state.has_request or self.state.title) and (heading := _PLAN_HEADING.search(text)):
            self.update_context(title=heading[1].strip()[:_MAX_TITLE_CHARS])
        self._start_turn()
        return self.add_message("plan", text, subtype="approved", source_session=source_session)

    def add_checklist(self, items: Iterable[tuple[str, str]]) -> None:
        """Add the whole current checklist, from the text and status of each item."""
        lines = [
            f"- [{'x' if status == 'completed' else ' '}] {' '.join(text.split())}"
            for text, status in items
            if status != "cancelled"
        ]
        self.add_message("plan", "\n".join(lines))

    def add_usage(self, usage: Usage) -> None:
        if usage.input or usage.cached or usage.output or usage.cache_write:
            usage.key, usage.time = usage.key or self.key, self.time
            usage.model, usage.response_id = usage.model or self.state.model, usage.response_id or usage.key
            self.events.append(usage)

    def end_turn(self) -> None:
        self.events.append(TurnEnd())
        self.state.ends_with_text = False

    def end_turn_if_answered(self) -> None:
        """For hosts that do not mark the end of a turn: text that no call follows is the final answer."""
        if self.state.ends_with_text:
            self.end_turn()

    def add_interrupt(self) -> None:
        self.add_message("interrupt", "Interrupted.")

    def add_failure(self, text: str) -> None:
        """Add an error that ended the turn, such as an exhausted quota."""
        self._append_message("result", remove_own_output(text), failed=True, outcome="failed")
        self.state.ends_with_text = False

    def add_call(self, call_id: str, name: str, arguments: Any, *, command_role: Role = "command") -> None:
        """Add a call to any tool, according to its kind in `TOOL_KINDS`."""
        kind, fields = tools.TOOL_KINDS.get(name), arguments if isinstance(arguments, dict) else {}
        if kind == "command" and (command := tools.get_command(fields)):
            directory = tools.get_directory(fields)
            if edits := tools.parse_patch_command(command, directory):
                self.add_edit(call_id, name, edits)
            else:
                self.add_command(call_id, command, command_role, tool=name, directory=directory)
        elif (kind == "edit" and (edits := tools.parse_edit_arguments(fields))) or (
            kind == "patch" and (edits := tools.parse_patch_arguments(arguments))
        ):
            self.add_edit(call_id, name, edits)
        elif kind == "checklist" and (items := tools.parse_checklist(fields)):
            self.add_checklist(items)
        elif kind == "plan":
            self._append_message("tool", name, call_id, tool=name)
            self.register_call(
                call_id, PendingCall("plan", "on failure", name, plan=fields.get("plan", "").strip())
            )
        else:
            if not name.startswith("mcp") and tools.resembles_command_or_edit(fields):
                self.state.unrecognized_tool = name
            self.add_tool_call(call_id, name, arguments)

    def add_command(
        self, call_id: str, command: str, role: Role = "command", *, tool: str = "", directory: str = ""
    ) -> None:
        """Add a command. A `directory` other than the session's becomes a leading `cd`, as if typed."""
        is_compound = _COMMAND_SEPARATOR.search(command) is not None
        if directory.rstrip("/\\") not in ("", ".", self.state.cwd):
            command = f"cd {shlex.quote(directory)} && {command}"
        pending = PendingCall(
            "command",
            tool=tool,
            may_commit=git_references.may_create_commit(command),
            may_create_pull_request=git_references.may_create_pull_request(command),
            is_compound=is_compound,
            edits=find_shell_edits(command, self.state.cwd),
        )
        if "backstory" in command and (stripped_command := strip_own_queries(command)):
            pending.keep_output = "always" if has_external_output(command) else "never"
            command = stripped_command
        elif not self.all_output and is_file_print_command(command):
            pending.keep_output = "on failure"
        self._append_message(role, remove_own_output(command), call_id, tool=tool)
        self.state.has_recognized_action = True
        self.register_call(call_id, pending)

    def add_tool_call(self, call_id: str, name: str, arguments: Any) -> None:
        """Add a call that is stored as its name and arguments."""
        kind, text = tools.TOOL_KINDS.get(name), name
        if kind or not is_own_tool(name):
            text = remove_own_output(f"{name} {tools.format_arguments(arguments)}").rstrip()
            pending = PendingCall(
                "question" if kind == "question" else "tool",
                "on failure" if kind == "read" and not self.all_output else "always",
                name,
                may_create_pull_request=git_references.may_create_pull_request(name),
            )
            self.register_call(call_id, pending)
        self.state.ends_with_text = False
        self._append_message("tool", text, call_id, tool=name)

    def add_edit(self, call_id: str, tool: str, edits: Sequence[FileEdit]) -> None:
        """Register an attempt to edit. It becomes a message when its result is known."""
        self.state.has_recognized_action = True
        self.register_call(call_id, PendingCall("edit", "on failure", tool, edits=tuple(edits)))

    def register_call(self, call_id: str, pending: PendingCall) -> None:
        self.state.ends_with_text = False
        pending.started_at = self.time
        put_bounded(self.state.calls, call_id, pending)

    def add_result(
        self,
        call_id: str,
        text: str,
        outcome: Outcome,
        *,
        exit_code: int | None = None,
        edits: Sequence[FileEdit] = (),
        commits: tuple[Commit, ...] = (),
        duration_ms: int | None = None,
    ) -> None:
        """Add the result of a pending call, which stays pending if `outcome` is "running".

        `edits` and `commits` are the host's own record, and replace what the call or `text` implies.
        The result of an unknown call is dropped, because it may be Backstory's own output.
        """
        calls = self.state.calls
        pending = calls.get(call_id) if outcome == "running" else calls.pop(call_id, None)
        if pending is None:
            return
        is_error = outcome in ("failed", "refused", "interrupted")
        if duration_ms is None and outcome not in ("running", "refused"):
            duration_ms = get_elapsed_ms(pending.started_at, self.time)
        if pending.kind == "plan":
            self.add_message("plan", pending.plan, subtype="proposed" if is_error else "approved")
        if pending.kind == "edit" and not is_error:
            self._append_edits(call_id, pending.tool, edits or pending.edits, duration_ms)
            return
        if pending.kind == "command" and pending.edits:
            if not is_error or (outcome == "failed" and pending.is_compound):
                self._append_edits(call_id, pending.tool, pending.edits, None)
            pending.edits = ()
        commits = (git_references.find_commits(text) if pending.may_commit else ()) or commits
        has_pull_request = pending.may_create_pull_request and not is_error
        pull_requests = git_references.find_pull_requests(text) if has_pull_request else ()
        if pending.keep_output == "always" or (is_error and pending.keep_output == "on failure"):
            text = remove_own_output(text, may_be_truncated=True)
        else:
            text = ""
        if pending.kind == "edit":
            text = f"Could not edit {', '.join(_list_paths(pending.edits))}: {text}"
        if pending.kind == "command" or text or is_error:
            self._append_message(
                "output" if pending.kind == "command" else "result",
                text,
                call_id,
                exit=exit_code,
                failed=outcome == "failed",
                outcome=outcome,
                duration_ms=duration_ms,
                commits=commits,
                pull_requests=pull_requests,
            )

    def _start_turn(self) -> None:
        self._release_pending_content()
        self.end_turn_if_answered()
        self.state.has_request = True

    def _release_pending_content(self) -> None:
        """Drop the content of calls that got no result, so that checkpoints are possible again."""
        for pending in self.state.calls.values():
            if pending.plan:
                self._append_message("plan", pending.plan, subtype="proposed")
            pending.plan, pending.edits = "", tuple(replace(edit, diff="") for edit in pending.edits)

    def _append_message(self, role: Role, text: str, call_id: str = "", **fields: Any) -> None:
        self.events.append(Message(role, text, self.time, self.key, call_id, **fields))

    def _append_edits(
        self, call_id: str, tool: str, edits: Sequence[FileEdit], duration_ms: int | None
    ) -> None:
        files = _list_paths(edits)
        self._append_message(
            "edit", "", call_id, files=files, edits=tuple(edits), tool=tool, duration_ms=duration_ms
        )


def _list_paths(edits: Iterable[FileEdit]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for edit in edits for path in (edit.old_path, edit.path) if path))

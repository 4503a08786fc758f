"""Codex CLI: each thread is one or more JSON Lines rollouts, which record most things two or three times."""

from collections.abc import Iterator
from zlib import crc32

from backstory.archive.model.events import (
    Checkpoint,
    ContextChange,
    Event,
    LogSource,
    Rewind,
    SkippedRecord,
    Usage,
)
from backstory.archive.model.messages import Role, Subtype
from backstory.archive.readers.codex import prompts
from backstory.archive.readers.codex.header import (
    RolloutHeader,
    list_earlier_rollouts,
    read_header,
    read_last_timestamp_ms,
    read_thread_name,
)
from backstory.archive.readers.codex.schema import (
    BARE_ITEM_DECODER,
    DUPLICATE_RECORD,
    END_EVENT_DECODER,
    IGNORED_TYPES,
    RECORD_DECODER,
    CodexItem,
    CodexPayload,
    CodexTokenUsage,
    TokenCount,
)
from backstory.archive.readers.codex.tool_calls import CodexCallParser, CodexState, get_error_text
from backstory.archive.readers.drivers import UnknownRecordError, read_jsonl_events
from backstory.archive.readers.json_decoding import decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import open_jsonl
from backstory.archive.readers.markup import get_content_text, get_element_text
from backstory.archive.readers.parser_state import put_bounded

_SUMMARY_PREFIX = "Another language model started"
_DELEGATION_TAG = "<codex_delegation>"
_ACTION_ITEM_TYPES = ("CommandExecution", "FileChange", "McpToolCall", "DynamicToolCall")
_END_EVENT_ITEM_TYPES = {
    "exec_command_end": "CommandExecution",
    "patch_apply_end": "FileChange",
    "mcp_tool_call_end": "McpToolCall",
}


def list_sources(path: str) -> Iterator[LogSource]:
    if not (header := read_header(path)):
        return
    meta = header.meta
    if header.delegator_id is None:
        forked = bool(meta.forked_from_id)
    else:  # without a task message to end the copy, it can only be removed as a fork's is
        forked = header.has_unnumbered_copy and not meta.agent_path
    yield LogSource(
        agent="codex",
        session_id=meta.id,
        path=path,
        # Size does not order a thread's files: a revert starts a short one, and a migration shrinks one.
        rank=2 * read_last_timestamp_ms(path) + (not path.endswith(".zst")),
        cwd=meta.cwd or "",
        remote=(meta.git and meta.git.repository_url) or "",
        started_at=to_utc_timestamp(meta.timestamp),
        parent_id=header.delegator_id or meta.forked_from_id or "",
        forked=forked,
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if state:
        with open_jsonl(source.path) as log:
            parser = _CodexParser(log.restore_checkpoint(state, CodexState), all_output=all_output)
            yield from read_jsonl_events(log, parser, parser.parse_line)
    elif header := read_header(source.path):
        yield from _read_rollout_chain([*list_earlier_rollouts(header), header], all_output)
    if name := read_thread_name(source.path, source.session_id):
        yield ContextChange(title=name)


def _read_rollout_chain(headers: list[RolloutHeader], all_output: bool) -> Iterator[Event]:
    """Read a thread's rollouts in order. Each revert hides the turns after the prefix that it keeps."""
    first_header = headers[0]
    meta = first_header.meta
    state = CodexState(
        prompt_role="user" if first_header.delegator_id is None else "delegation",
        started_at=to_utc_timestamp(meta.timestamp),
        first_ordinal=meta.subagent_history_start_ordinal or 0,
        checksum=crc32(meta.id.encode()) if meta.history_base else 0,
        inherits_history=bool(meta.history_base),
        agent_path_checksum=crc32((meta.agent_path or "").encode()),
        is_in_copied_history=first_header.has_unnumbered_copy and bool(meta.agent_path),
    )
    parser = _CodexParser(state, all_output=all_output)
    parser.update_context(cwd=meta.cwd, branch=meta.git.branch if meta.git else None)
    if first_header.is_automated:
        parser.events.append(ContextChange(automated=True))
    for header in headers:
        state.message_format = header.message_format or "requests"
        state.reads_script_commands = header.may_lack_command_items
        if header is not first_header:
            base = header.meta.history_base
            parser.rewind_to_ordinal(base.end_ordinal_exclusive if base else 0)
        can_resume = header is headers[-1] and header.message_format
        try:
            with open_jsonl(header.path) as log:
                events = read_jsonl_events(log, parser, parser.parse_line)
                yield from (
                    events if can_resume else (event for event in events if type(event) is not Checkpoint)
                )
        except OSError, ValueError:
            if header is headers[-1]:
                raise
            yield SkippedRecord("an earlier rollout of the thread cannot be read")


class _CodexParser(CodexCallParser):
    _ordinal = 0

    def parse_line(self, line: bytes) -> None:
        state = self.state
        if state.message_format != "requests" and DUPLICATE_RECORD.match(line):
            return
        record = decode_json(RECORD_DECODER, line)
        if record.ordinal is not None and record.ordinal < state.first_ordinal:
            if not (record.payload and self._is_own_task(record.payload)):
                return
            state.first_ordinal = 0  # a migration marks the whole rollout as the parent's history
        self.time, self._ordinal = to_utc_timestamp(record.timestamp) or state.started_at, record.ordinal or 0
        payload = record.payload
        if payload is None:
            if record.type:
                self._parse_response_item(decode_json(BARE_ITEM_DECODER, line))
        elif record.type == "response_item":
            self._parse_response_item(payload)
        elif record.type == "event_msg":
            if payload.type in _END_EVENT_ITEM_TYPES:
                self._parse_end_event(line)
            else:
                self._parse_event(payload)
        elif record.type == "turn_context":
            self.update_context(cwd=payload.cwd, model=payload.model)
        elif record.type == "token_usage_record" and payload.usage:
            state.counts_responses = True
            self._add_response_usage(payload.usage, payload.model or "")
        elif record.type == "compacted":
            text = get_content_text(payload.message)
            self._add_keyed_message(
                "summary", text.partition("\n")[2] if text.startswith(_SUMMARY_PREFIX) else text
            )
        elif record.type != "session_meta":
            _require_ignored_type(record.type)

    def take_events(self) -> list[Event]:
        if self.state.is_in_copied_history:
            self._drop_copied_events()
        return super().take_events()

    def _drop_copied_events(self) -> None:
        self.events = [event for event in self.events if isinstance(event, ContextChange | SkippedRecord)]

    def rewind_to_ordinal(self, end_ordinal: int) -> None:
        self._rewind_prompts(sum(ordinal >= end_ordinal for ordinal in self.state.prompt_ordinals.values()))
        self.state.calls.clear()

    def _rewind_prompts(self, prompt_count: int) -> None:
        ordinals = self.state.prompt_ordinals
        if undone_keys := [ordinals.popitem()[0] for _ in range(min(prompt_count, len(ordinals)))]:
            self.events.append(Rewind(undone_keys[-1]))

    def _add_keyed_message(self, role: Role, text: str, *, final: bool | None = False) -> None:
        self.advance_key(text)
        self.add_message(role, text, final=final)

    def _add_prompt(self, text: str) -> None:
        if text.startswith(
            ("<environment_context>", "<user_instructions>", "<hook_prompt")
        ) and not prompts.get_user_text(text):
            return
        self.advance_key(text.partition("## My request for Codex:")[2] or text)
        if text.startswith(_DELEGATION_TAG):
            self._add_request("delegation", get_element_text(text, "input") or text)
        elif text.startswith(prompts.PLAN_PREFIX) and self.add_approved_plan(
            text.removeprefix(prompts.PLAN_PREFIX)
        ):
            put_bounded(self.state.prompt_ordinals, self.key, self._ordinal)
        else:
            self._add_request(self.state.prompt_role, prompts.get_user_text(text))

    def _add_request(self, role: Role, text: str, subtype: Subtype = "") -> None:
        if self.add_message(role, text, subtype=subtype):
            put_bounded(self.state.prompt_ordinals, self.key, self._ordinal)

    def _add_goal(self, event: CodexPayload) -> None:
        """The event recurs whenever the goal's status changes. It has a turn id if the model set the goal."""
        objective = get_content_text(event.goal.get("objective"))
        checksum = crc32(objective.encode())
        if checksum != self.state.goal_checksum:
            self.state.goal_checksum = checksum
            self.key = f"{self.state.record_count}-{self.state.checksum}-{checksum}"
            if not event.goal_turn_id:
                self.add_message(self.state.prompt_role, objective, subtype="goal")

    def _add_answer(self, text: str, phase: str | None, delivery: str | None = None) -> None:
        is_final = phase == "final_answer" and delivery != "async"
        self._add_keyed_message(
            "assistant", text, final=is_final if phase or self.state.marks_turns else None
        )

    def _add_response_usage(self, tokens: CodexTokenUsage, model: str = "") -> None:
        state, cached, written = self.state, tokens.cached_input_tokens, tokens.cache_write_input_tokens
        key = f"{state.record_count}-{state.checksum}-{tokens.input_tokens}-{tokens.output_tokens}"
        uncached = max(0, tokens.input_tokens - cached - written)
        self.add_usage(Usage(uncached, cached, tokens.output_tokens, key, written, model=model))

    def _parse_token_count(self, count: TokenCount) -> None:
        """The same count is logged again with each rate limit update, and at the start of a fork."""
        state, total = self.state, count.total_token_usage
        if total and (totals := (total.input_tokens, total.output_tokens)) != state.total_tokens:
            state.total_tokens = totals
            if state.record_count or not state.inherits_history:
                self._add_response_usage(count.last_token_usage or total)

    def _parse_event(self, event: CodexPayload) -> None:
        state = self.state
        if event.type == "item_completed" and event.item:
            self._parse_item(event.item)
        elif event.type in ("user_message", "agent_message", "agent_reasoning"):
            if state.message_format != "requests":
                self._parse_message_event(event)
        elif event.type == "token_count":
            if event.info and not state.counts_responses:
                self._parse_token_count(event.info)
        elif event.type in ("task_started", "turn_started"):
            state.marks_turns = True
        elif event.type in ("task_complete", "turn_complete") and not event.error:
            self.end_turn()
        else:
            self._parse_control_event(event)

    def _parse_message_event(self, event: CodexPayload) -> None:
        if event.type == "agent_message":
            self._add_answer(event.message, event.phase, event.delivery)
        elif event.type == "user_message":
            self._add_prompt(event.message)
        else:
            self._add_keyed_message("reasoning", event.text)

    def _parse_control_event(self, event: CodexPayload) -> None:
        if event.type == "turn_aborted":
            self.state.is_in_review = False
            self.advance_key(event.type)
            self.add_interrupt()
        elif event.type in ("error", "task_complete", "turn_complete"):
            self.advance_key(event.type)
            self.add_failure(get_error_text(event.error or event.message))
        elif event.type == "thread_rolled_back":
            self._rewind_prompts(event.num_turns)
        elif event.type == "thread_name_updated":
            self.update_context(title=event.thread_name)
        elif event.type == "thread_goal_updated":
            self._add_goal(event)
        elif event.type in ("entered_review_mode", "exited_review_mode"):
            self.state.is_in_review = event.type == "entered_review_mode"
        else:
            _require_ignored_type(event.type)

    def _parse_end_event(self, line: bytes) -> None:
        """Parse the older equivalent of a completed item."""
        event = decode_json(END_EVENT_DECODER, line).payload
        event.id, event.type = event.call_id, _END_EVENT_ITEM_TYPES[event.type]
        if event.invocation:
            event.server, event.tool = event.invocation.server, event.invocation.tool
            event.arguments, event.error = event.invocation.arguments, event.result.get("Err")
            event.result = event.result.get("Ok") or {}
            event.status = "failed" if event.error or event.result.get("isError") else "completed"
        elif event.success is False and not event.status:
            event.status = "failed"
        self.parse_completed_item(event, is_end_event=True)

    def _parse_item(self, item: CodexItem) -> None:
        if item.type in _ACTION_ITEM_TYPES:
            self.parse_completed_item(item)
        elif item.type == "Plan":
            self.advance_key(text := get_content_text(item.text))
            self.add_message("plan", text, subtype="proposed")
        elif item.type == "FunctionCallOutput":
            if (text := get_content_text(item.output)).startswith(_DELEGATION_TAG):
                self.reuse_key()
                self._add_request("delegation", get_element_text(text, "input") or text)
        elif item.type == "Extension":
            self.reuse_key()
            self.add_tool_call(item.id, item.kind or item.type, {"query": item.query or ""})
            self.add_result(item.id, "", "passed")
        elif item.type not in ("UserMessage", "AgentMessage", "Reasoning", "WebSearch"):
            _require_ignored_type(item.type)
        elif self.state.message_format != "items":
            return
        elif item.type == "UserMessage":
            self._add_prompt(get_content_text(item.content))
        elif item.type == "AgentMessage":
            self._add_answer(get_content_text(item.content), item.phase, item.delivery)
        elif item.type == "Reasoning":
            self._add_keyed_message("reasoning", "\n\n".join(item.summary_text or ()))
        else:
            self.advance_key(item.id)
            self.add_tool_call(item.id, "web_search", {"query": item.query})

    def _parse_response_item(self, item: CodexPayload) -> None:
        call_id = item.call_id or ""
        if item.type in ("function_call_output", "custom_tool_call_output"):
            self.parse_response(call_id, item.output)
        elif item.type in ("function_call", "custom_tool_call", "local_shell_call"):
            self.parse_request(call_id, item)
        elif item.type == "web_search_call":
            if self.state.message_format != "items":
                self.advance_key(item.type)
                self.add_tool_call(call_id, "web_search", item.action)
        elif item.type == "agent_message":
            self._parse_agent_message(item)
        elif item.type not in ("message", "reasoning"):
            _require_ignored_type(item.type)
        elif self.state.message_format == "requests":
            self._parse_model_message(item)

    def _parse_model_message(self, item: CodexPayload) -> None:
        if item.type == "reasoning":
            self._add_keyed_message("reasoning", get_content_text(item.summary))
        elif item.role == "assistant":
            self._add_answer(get_content_text(item.content), item.phase)
        elif item.role == "user":
            parts = map(get_content_text, item.content) if isinstance(item.content, list) else [item.content]
            self._add_prompt("\n".join(part for part in parts if not prompts.is_injected_part(part)))

    def _is_own_task(self, item: CodexPayload) -> bool:
        is_recipient = item.recipient and crc32(item.recipient.encode()) == self.state.agent_path_checksum
        return bool(is_recipient) and "NEW_TASK" in get_content_text(item.content).partition("Payload:")[0]

    def _parse_agent_message(self, item: CodexPayload) -> None:
        """Parse a message between agents. A task is readable only if the provider did not encrypt it."""
        header, _, body = get_content_text(item.content).partition("Payload:\n")
        if "NEW_TASK" not in header:
            return
        if self.state.is_in_copied_history and self._is_own_task(item):
            self._drop_copied_events()
            self.state.is_in_copied_history = False
        encrypted = "".join(part.get("encrypted_content", "") for part in item.content)
        task = body or (encrypted if " " in encrypted else "")
        if not (task or self.state.title) and self._is_own_task(item):
            self.update_context(title=item.recipient.rpartition("/")[2].replace("_", " "))  # the task's name
        self._add_keyed_message("delegation", task or "[encrypted task]")


def _require_ignored_type(record_type: str) -> None:
    if record_type not in IGNORED_TYPES:
        raise UnknownRecordError(record_type)

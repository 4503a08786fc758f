"""Claude Code: one JSON Lines file for each session or sub-agent."""

import os
from collections.abc import Iterator
from operator import sub
from zlib import crc32

from backstory.archive.model.events import ContextChange, Event, LogSource, Rewind, Usage
from backstory.archive.model.messages import Message
from backstory.archive.readers.claude import prompt_history, prompts, side_files
from backstory.archive.readers.claude.header import read_source
from backstory.archive.readers.claude.schema import (
    IGNORED_RECORD_TYPES,
    PROMPT_DECODER,
    RECORD_DECODER,
    Attachment,
    ClaudeMessage,
    ClaudeRecord,
    ClaudeTokenUsage,
    ContentBlock,
    Progress,
    PromptOrigin,
    get_block_texts,
    is_ignored_line,
)
from backstory.archive.readers.claude.tool_calls import ClaudeCallParser, ClaudeState, PromptLink
from backstory.archive.readers.drivers import UnknownRecordError, read_jsonl_events
from backstory.archive.readers.git_references import may_create_commit
from backstory.archive.readers.json_decoding import ANY_DECODER, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import open_jsonl
from backstory.archive.readers.markup import get_content_text, get_element_text
from backstory.archive.readers.parser_state import put_bounded
from backstory.archive.readers.tools import TOOL_KINDS, get_command

_MAX_TRACKED_RESPONSES = 1000
_RESPONSE_ID_SUFFIX_CHARS = 12  # enough to tell responses apart, and keeps checkpoints small
_NO_TOKENS = (0, 0, 0, 0, 0)
_SDK_ENTRYPOINTS = ("sdk-ts", "sdk-py")
_NOTIFICATION_TAG = "<task-notification>"


def list_sources(path: str) -> Iterator[LogSource]:
    if os.path.basename(path) == prompt_history.FILE_NAME:
        yield from prompt_history.list_sources(path)
    elif source := read_source(path):
        yield source


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if source.is_fallback:
        yield from prompt_history.read_events(source)
        return
    with open_jsonl(source.path) as log:
        initial_state = log.restore_checkpoint(state, ClaudeState) if state else ClaudeState()
        parser = _ClaudeParser(initial_state, all_output=all_output)
        parser.log_path = source.path
        yield from read_jsonl_events(log, parser, parser.parse_line)


class _ClaudeParser(ClaudeCallParser):
    def parse_line(self, line: bytes) -> None:
        if is_ignored_line(line):
            return
        record = decode_json(RECORD_DECODER, line)
        if record.type in IGNORED_RECORD_TYPES:
            return
        self.time, self.key = to_utc_timestamp(record.timestamp), record.uuid or ""
        if record.type == "progress":
            if isinstance(record.data, Progress):
                self._parse_progress(record.data)
        elif record.type == "queue-operation":
            if _NOTIFICATION_TAG.encode() in line:
                self._parse_queued_text(get_content_text(decode_json(ANY_DECODER, record.content)))
        elif record.type == "pr-link":
            self._add_pull_request(record.pr_url or "")
        elif self._is_replayed():
            return
        elif record.type in ("assistant", "user"):
            self._parse_message_record(record)
        else:
            self._parse_metadata_record(record)

    def _is_replayed(self) -> bool:
        state = self.state
        if self.time > state.newest_time:
            state.newest_time, state.newest_uuid, state.is_replaying = self.time, self.key, False
        elif state.is_replaying and self.time:
            state.is_replaying = self.key != state.newest_uuid
            return True
        return False

    def _parse_message_record(self, record: ClaudeRecord) -> None:
        state = self.state
        if record.message is None:
            raise TypeError(f"a {record.type} record has no message")
        put_bounded(state.uuid_checksums, crc32(self.key.encode()), None)
        if record.cwd != state.cwd or record.git_branch != state.branch:
            self.update_context(
                cwd=record.cwd, branch=None if record.git_branch == "HEAD" else record.git_branch
            )
        if record.type == "assistant":
            self._parse_assistant_record(record, record.message)
        else:
            self._parse_user_record(record, record.message.content)

    def _parse_metadata_record(self, record: ClaudeRecord) -> None:
        state = self.state
        if record.type == "attachment":
            if record.attachment and record.attachment.type == "queued_command":
                self._parse_queued_command(record, record.attachment)
        elif record.type == "system":
            if record.subtype in ("turn_duration", "stop_hook_summary"):
                put_bounded(state.uuid_checksums, crc32(self.key.encode()), None)
                self.end_turn_if_answered()
        elif record.type == "custom-title":
            state.has_custom_title = True
            self.update_context(title=record.custom_title)
        elif record.type in ("ai-title", "summary"):
            # A summary can describe another session: the one that holds its leaf record.
            is_foreign = record.leaf_uuid and crc32(record.leaf_uuid.encode()) not in state.uuid_checksums
            if not (state.has_custom_title or is_foreign):
                self.update_context(title=record.ai_title or get_content_text(record.summary))
        else:
            raise UnknownRecordError(record.type)

    def _parse_queued_command(self, record: ClaudeRecord, attachment: Attachment) -> None:
        """Input that arrives during a turn gets no `user` record."""
        texts = get_block_texts(decode_json(PROMPT_DECODER, attachment.prompt))
        if attachment.command_mode == "task-notification":
            self._parse_queued_text("".join(texts))
        elif attachment.origin and attachment.origin.kind == "channel":
            self._add_prompt(record, prompts.Prompt(prompts.parse_channel_message("".join(texts))))
        elif attachment.command_mode == "prompt" and _is_human(attachment.origin) and not attachment.is_meta:
            self._add_prompt(record, prompts.parse_prompt(texts, is_typed=attachment.origin is not None))

    def _parse_queued_text(self, text: str) -> None:
        if text.startswith(_NOTIFICATION_TAG):
            self.parse_task_notification(text)

    def _add_pull_request(self, url: str) -> None:
        """Add a pull request that the host linked to the session. It repeats the link after every turn."""
        checksum = crc32(url.encode())
        if url and checksum not in self.state.pull_request_checksums:
            put_bounded(self.state.pull_request_checksums, checksum, None)
            text = f"Linked pull request: {url}"
            self.events.append(Message("output", text, self.time, f"pr-{checksum}", pull_requests=(url,)))

    def _parse_progress(self, progress: Progress) -> None:
        """Add a sub-agent's edits and commits to this session, if the sub-agent has no log of its own."""
        if progress.type != "agent_progress" or self.state.is_replaying:
            return
        copy = decode_json(RECORD_DECODER, progress.message)
        blocks = copy.message.content if copy.message and isinstance(copy.message.content, list) else []
        ends_with_text = self.state.ends_with_text
        for block in blocks:
            if block.type == "tool_result":
                if block.tool_use_id in self.state.calls:
                    self.parse_tool_result(block, copy)
            elif _changes_repository(block) and not side_files.has_sub_agent_log(
                self.log_path, str(progress.agent_id or "")
            ):
                self.parse_tool_use(block)
        self.state.ends_with_text = ends_with_text

    def _parse_assistant_record(self, record: ClaudeRecord, message: ClaudeMessage) -> None:
        if record.is_api_error_message:
            self.add_failure("\n".join(get_block_texts(message.content)))
        if record.is_api_error_message or message.model == "<synthetic>":
            return
        if message.model != self.state.model:
            self.update_context(model=message.model)
        final = message.stop_reason in ("end_turn", "stop_sequence") if message.stop_reason else None
        content = message.content
        try:
            for block in [ContentBlock("text", content)] if isinstance(content, str) else content:
                if block.type == "tool_use":
                    self._set_automated(False)
                    self.parse_tool_use(block)
                elif block.type == "text":
                    self.add_message("assistant", block.text, final=final)
                elif block.type == "thinking":
                    self.add_message("reasoning", block.thinking)
        finally:
            if message.usage:
                self._add_response_usage(message.id or "", message.usage)

    def _add_response_usage(self, response_id: str, usage: ClaudeTokenUsage) -> None:
        self._add_usage_growth(response_id, usage)
        for index, iteration in enumerate(usage.iterations or ()):
            if iteration.type == "advisor_message":  # the only kind that the top-level counts omit
                self._add_usage_growth(response_id and f"{response_id}/{index}", iteration)

    def _add_usage_growth(self, response_id: str, usage: ClaudeTokenUsage) -> None:
        """Each record of a response repeats its usage so far, so only the increase is added."""
        counts = (
            usage.input_tokens or 0,
            usage.cache_read_input_tokens or 0,
            usage.output_tokens or 0,
            usage.cache_creation_input_tokens or 0,
            (usage.cache_creation and usage.cache_creation.ephemeral_1h_input_tokens) or 0,
        )
        short_id = response_id[-_RESPONSE_ID_SUFFIX_CHARS:]
        counted = self.state.response_tokens.get(short_id, _NO_TOKENS)
        if counts == counted:
            return
        counts_so_far = counts if counted is _NO_TOKENS else tuple(map(max, counts, counted, strict=True))
        if response_id:
            put_bounded(self.state.response_tokens, short_id, counts_so_far, _MAX_TRACKED_RESPONSES)
        uncached, cached, output, written, written_1h = map(sub, counts_so_far, counted, strict=True)
        self.add_usage(
            Usage(uncached, cached, output, "", written, written_1h, usage.model or "", "", response_id)
        )

    def _parse_user_record(self, record: ClaudeRecord, content: str | list[ContentBlock]) -> None:
        results = (
            [] if isinstance(content, str) else [block for block in content if block.type == "tool_result"]
        )
        for block in results:
            self.parse_tool_result(block, record)
        if not (texts := get_block_texts(content)):
            return
        first_text, is_typed = texts[0].strip(), record.prompt_source in ("typed", "queued")
        if first_text in prompts.INTERRUPT_NOTICES:
            self.add_interrupt()
            self._add_prompt(record, prompts.parse_prompt(texts[1:]))
        elif record.is_compact_summary or (not is_typed and first_text.startswith(prompts.SUMMARY_PREFIX)):
            self.add_message("summary", prompts.parse_summary(first_text))
        elif first_text.startswith("<bash-") and prompts.is_host_markup(first_text):
            self._parse_user_shell_text(first_text)
        elif (
            not is_typed and first_text.startswith(_NOTIFICATION_TAG) and "</task-notification>" in first_text
        ):
            self.parse_task_notification(first_text)
        elif record.origin and record.origin.kind == "channel":
            self._add_prompt(record, prompts.Prompt(prompts.parse_channel_message(first_text)))
        elif record.is_meta or record.prompt_source == "system":
            return
        elif results:
            if any(block.type == "text" for block in content if not isinstance(block, str)):
                self.add_message("user", prompts.parse_prompt(texts).text, subtype="approval")
        elif _is_human(record.origin) or record.is_sidechain:
            self._add_prompt(record, prompts.parse_prompt(texts, is_typed=is_typed, plan=record.plan_content))

    def _parse_user_shell_text(self, text: str) -> None:
        if text.startswith("<bash-input>"):
            self.state.shell_call_id = self.key
            self.add_command(self.key, get_element_text(text, "bash-input"), "shell")
        else:
            streams = (get_element_text(text, "bash-stdout"), get_element_text(text, "bash-stderr"))
            self.add_result(self.state.shell_call_id, "\n".join(filter(None, streams)), "")

    def _add_prompt(self, record: ClaudeRecord, prompt: prompts.Prompt) -> None:
        if not prompt.text:
            return
        state, link = self.state, PromptLink(record.parent_uuid, crc32(prompt.text.encode()))
        if state.prompts.get(self.key) == link:
            state.is_replaying = self.key != state.newest_uuid
            return
        if link.parent_uuid and not record.is_sidechain:
            self._rewind_to(link.parent_uuid)
        if not state.has_request and record.entrypoint in _SDK_ENTRYPOINTS:
            self._set_automated(True)  # until it calls a tool: editors drive interactive sessions by SDK too
        if record.is_sidechain:
            is_added = self.add_message("delegation", prompt.text)
        elif prompt.subtype == "approved":
            is_added = self.add_approved_plan(prompt.text, prompt.source_session)
        else:
            is_added = self.add_message("user", prompt.text, subtype=prompt.subtype)
        if is_added and self.key:
            put_bounded(state.prompts, self.key, link)

    def _rewind_to(self, parent_uuid: str) -> None:
        """If an earlier prompt has the same parent, the user rewound the conversation to replace it."""
        links = self.state.prompts
        if replaced_key := next(
            (key for key, link in links.items() if link.parent_uuid == parent_uuid), None
        ):
            self.end_turn_if_answered()
            self.events.append(Rewind(replaced_key))
            while replaced_key in links:
                links.popitem()

    def _set_automated(self, is_automated: bool) -> None:
        if is_automated != self.state.is_automated:
            self.state.is_automated = is_automated
            self.events.append(ContextChange(automated=is_automated))


def _is_human(origin: PromptOrigin | None) -> bool:
    return origin is None or origin.kind == "human"


def _changes_repository(block: ContentBlock) -> bool:
    kind = TOOL_KINDS.get(block.name) if block.type == "tool_use" else None
    return kind == "edit" or (kind == "command" and may_create_commit(get_command(block.input)))

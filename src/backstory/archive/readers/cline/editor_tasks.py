"""The task directories of the older Cline and Kilo Code editor extensions."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import Event, LogSource, Usage
from backstory.archive.model.messages import FileEdit, Outcome
from backstory.archive.readers.content_blocks import MessageBlock, add_response_block, list_blocks
from backstory.archive.readers.diffs import format_diff
from backstory.archive.readers.json_decoding import Count, decode_json, to_utc_timestamp
from backstory.archive.readers.markup import get_content_text, get_element_text
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.tool_results import add_tool_result

HISTORY_FILE_NAME = "api_conversation_history.json"

_PROMPT_TAGS = ("task", "user_message", "feedback", "answer")
# Models without native tool calls write one call as XML at the end of their text.
_XML_CALL = re.compile(
    r"^<(execute_command|write_to_file|replace_in_file|apply_diff|read_file|attempt_completion)>",
    re.MULTILINE,
)
_XML_PARAMETERS = ("command", "path", "content", "diff", "result")
_XML_CALL_ID = "xml"
_XML_RESULT_HEADER = re.compile(r"\[\w+(?: for .*?)?\] Result:\s*", re.DOTALL)
_EXIT_CODE = re.compile(r"\A[^\n]{0,1000}?\bExit code: (-?\d{1,10})\n?")
_SEARCH_MARKER = re.compile(
    r"^(?:-{3,}|<{3,}) SEARCH\n(?::(?:start|end)_line:.*\n)*(?:-------\n)?", re.MULTILINE
)
_REPLACE_MARKER = re.compile(r"^(?:\+{3,}|>{3,}) REPLACE", re.MULTILINE)


class EditorTaskSummary(Struct, rename="camel"):
    id: str = ""
    ts: float = 0
    workspace: str = ""
    cwd_on_task_initialization: str = ""
    model_id: str = ""
    tokens_in: Count = 0
    tokens_out: Count = 0
    cache_reads: Count = 0
    cache_writes: Count = 0


class TaskMessage(Struct):
    role: str
    content: str | list[MessageBlock] = field(default_factory=list)
    ts: float = 0


def list_sources(path: str, agent: str) -> Iterator[LogSource]:
    summary, task_id = _read_summary(path), Path(path).parent.name
    yield LogSource(
        agent=agent,
        session_id=task_id,
        path=path,
        cwd=summary.workspace or summary.cwd_on_task_initialization,
        started_at=to_utc_timestamp(int(task_id) if task_id.isdecimal() else summary.ts),
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    parser, summary = EditorTaskParser(source, all_output=all_output), _read_summary(source.path)
    yield from parser.read_records(decode_json(Decoder(list[Raw]), Path(source.path).read_bytes()), state)
    # The task has only totals. They follow the last checkpoint, so the next sync replaces them.
    parser.update_context(model=summary.model_id)
    parser.add_usage(
        Usage(summary.tokens_in, summary.cache_reads, summary.tokens_out, cache_write=summary.cache_writes)
    )
    yield from parser.take_events()


def _read_summary(path: str) -> EditorTaskSummary:
    directory = Path(path).parent
    if summary := read_side_file(str(directory / "history_item.json"), Decoder(EditorTaskSummary)):
        return summary
    history = read_side_file(
        str(directory.parents[1] / "state/taskHistory.json"), Decoder(list[EditorTaskSummary])
    )
    return next((summary for summary in history or () if summary.id == directory.name), EditorTaskSummary())


class EditorTaskParser(RecordParser[TaskMessage]):
    decoder = Decoder(TaskMessage)

    def is_prompt(self, record: TaskMessage) -> bool:
        return record.role == "user" and any(
            _find_prompt(block.text) for block in list_blocks(record.content)
        )

    def parse_record(self, record: TaskMessage) -> None:
        self.time, self.key = to_utc_timestamp(record.ts), f"{self.source.session_id}-{self.record_index}"
        blocks = [
            block for block in list_blocks(record.content) if not block.text.startswith("<environment_")
        ]
        if record.role == "assistant":
            for block in blocks:
                self._parse_response_block(block)
            return
        text = "\n".join(block.text for block in blocks if block.type == "text")
        for block in blocks:
            if block.type == "tool_result":
                self._add_result(block.tool_use_id, get_content_text(block.content))
        if _XML_RESULT_HEADER.match(text):
            self._add_result(f"{_XML_CALL_ID}{self.record_index - 1}", text)
        else:
            self.add_prompt(_find_prompt(text))

    def _parse_response_block(self, block: MessageBlock) -> None:
        if match := _XML_CALL.search(block.text):
            self.add_message("assistant", block.text[: match.start()])
            body = block.text[match.end() :]
            arguments = {name: text for name in _XML_PARAMETERS if (text := get_element_text(body, name))}
            arguments = {name: text.removeprefix("\n") for name, text in arguments.items()}
            block = MessageBlock(
                "tool_use", id=f"{_XML_CALL_ID}{self.record_index}", name=match[1], input=arguments
            )
        if block.name == "attempt_completion":
            self.add_message("assistant", block.input.get("result", ""), final=True)
        elif block.name in ("replace_in_file", "apply_diff") and "diff" in block.input:
            edit = FileEdit(block.input["path"].strip(), "update", _format_replacements(block.input["diff"]))
            self.add_edit(block.id, block.name, [edit])
        else:
            add_response_block(self, block)

    def _add_result(self, call_id: str, text: str) -> None:
        text = text[header.end() :] if (header := _XML_RESULT_HEADER.match(text)) else text
        if text.startswith("The user denied"):
            add_tool_result(self, call_id, "", "refused")
            self.add_message("user", get_element_text(text, "feedback"), subtype="refusal")
        elif call_id not in self.state.calls:  # the result of `attempt_completion` holds the next prompt
            self.add_prompt(_find_prompt(text))
        else:
            has_failed = text.startswith(("The tool execution failed", "Error", "Unable to apply diff"))
            outcome: Outcome = "failed" if has_failed else ""
            add_tool_result(self, call_id, text, outcome, exit_pattern=_EXIT_CODE)


def _find_prompt(text: str) -> str:
    """Return the user's words from `text`, if their element starts in its first lines."""
    return next((get_element_text(text, tag) for tag in _PROMPT_TAGS if f"<{tag}>" in text[:1000]), "")


def _format_replacements(blocks: str) -> str:
    """Convert SEARCH/REPLACE blocks to hunks."""
    hunks = []
    for block in _SEARCH_MARKER.split(blocks)[1:]:
        old_text, _, new_text = f"\n{_REPLACE_MARKER.split(block)[0]}".partition("\n=======\n")
        hunks.append(format_diff(old_text[1:], new_text, first_line=None))
    return "".join(hunks)

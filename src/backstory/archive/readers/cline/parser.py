"""Cline: a manifest and a JSON document of messages for each session, both rewritten whole."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Raw, Struct, convert, field
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.cline import editor_tasks
from backstory.archive.readers.content_blocks import MessageBlock, add_response_block, list_blocks
from backstory.archive.readers.json_decoding import ANY_DECODER, Count, decode_json, to_utc_timestamp
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.tool_results import add_tool_result
from backstory.archive.readers.tools import format_command

_PROMPT = re.compile(r"<user_(?:input|command)\b[^<>]*>(.*)</user_(?:input|command)>", re.DOTALL)
_EXIT_LINE = re.compile(r"\A\[Command exited with code (-?\d{1,10})\]\n*")
_MESSAGES_SUFFIX = ".messages.json"


class ClineGit(Struct):
    url: str | None = None
    branch: str | None = None


class ClineMetadata(Struct):
    title: str = ""
    git: ClineGit = field(default_factory=ClineGit)


class ClineManifest(Struct):
    cwd: str = ""
    started_at: str = ""
    prompt: str | None = None
    metadata: ClineMetadata = field(default_factory=ClineMetadata)


class ClineDocument(Struct):
    messages: list[Raw]


class ClineMetrics(Struct, rename="camel"):
    input_tokens: Count = 0  # includes cache reads and writes
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0


class ClineModel(Struct):
    id: str = ""


class ClineMessage(Struct, rename="camel"):
    role: str
    content: str | list[MessageBlock]
    id: str = ""
    ts: float = 0
    model_info: ClineModel = field(default_factory=ClineModel)
    metrics: ClineMetrics | None = None


class ClineResult(Struct):
    result: object = ""
    error: str | None = None
    success: bool = True


def list_sources(path: str) -> Iterator[LogSource]:
    if not path.endswith(_MESSAGES_SUFFIX):
        yield from editor_tasks.list_sources(path, "cline")
        return
    manifest, root_id = _read_manifest(path), Path(path).parent.name
    name = Path(path).name.removesuffix(_MESSAGES_SUFFIX)
    records = _read_messages(path)
    yield LogSource(
        agent="cline",
        session_id=root_id if name == root_id else f"{name}-{root_id}",
        path=path,
        rank=1,
        cwd=manifest.cwd,
        remote=manifest.metadata.git.url or "",
        started_at=to_utc_timestamp(manifest.started_at),
        parent_id="" if name == root_id else root_id,
        first_key=decode_json(ClineParser.decoder, records[0]).id if records else "",
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if not source.path.endswith(_MESSAGES_SUFFIX):
        yield from editor_tasks.read_events(source, state, all_output=all_output)
        return
    manifest = _read_manifest(source.path)
    if not state:
        yield ContextChange(branch=manifest.metadata.git.branch or "")
    yield from ClineParser(source, all_output=all_output).read_records(_read_messages(source.path), state)
    if not source.parent_id and not (manifest.prompt or "").startswith(manifest.metadata.title):
        yield ContextChange(title=manifest.metadata.title)


def _read_manifest(path: str) -> ClineManifest:
    directory = Path(path).parent
    return (
        read_side_file(str(directory / f"{directory.name}.json"), Decoder(ClineManifest)) or ClineManifest()
    )


def _read_messages(path: str) -> list[Raw]:
    return decode_json(Decoder(ClineDocument), Path(path).read_bytes()).messages


class ClineParser(RecordParser[ClineMessage]):
    decoder = Decoder(ClineMessage)

    def is_prompt(self, record: ClineMessage) -> bool:
        return record.role == "user" and any(
            _PROMPT.match(block.text) for block in list_blocks(record.content)
        )

    def parse_record(self, record: ClineMessage) -> None:
        self.time, self.key = to_utc_timestamp(record.ts), record.id
        self.update_context(model=record.model_info.id)
        for index, block in enumerate(list_blocks(record.content)):
            if record.role == "assistant":
                self._parse_response_block(block)
            elif block.type == "tool_result":
                self._parse_result(block)
            elif match := _PROMPT.match(block.text):
                self.add_prompt(match[1])
            elif not index and not block.text.startswith(("[SYSTEM]", "<")):
                self.add_prompt(block.text)
        if metrics := record.metrics:
            cache_read, cache_write = metrics.cache_read_tokens, metrics.cache_write_tokens
            uncached = max(0, metrics.input_tokens - cache_read - cache_write)
            self.add_usage(Usage(uncached, cache_read, metrics.output_tokens, cache_write=cache_write))

    def _parse_response_block(self, block: MessageBlock) -> None:
        if block.name == "run_commands":
            commands = block.input["commands"]
            for index, command in enumerate([commands] if isinstance(commands, str) else commands):
                words = (
                    [command["command"], *command.get("args", ())] if isinstance(command, dict) else command
                )
                self.add_command(f"{block.id}:{index}", format_command(words), tool=block.name)
        elif block.name == "submit_and_exit":
            self.add_message("assistant", block.input["summary"], final=True)
        else:
            add_response_block(self, block)

    def _parse_result(self, block: MessageBlock) -> None:
        call_id, content = block.tool_use_id, block.content
        if isinstance(content, str) and content.startswith('{"query"'):
            content = [decode_json(ANY_DECODER, content)]
        if isinstance(content, list) and all(
            isinstance(item, dict) and "success" in item for item in content
        ):
            results = convert(content, list[ClineResult])
        else:
            results = [ClineResult(content, success=not block.is_error)]
        texts = [get_content_text(result.result) or result.error or "" for result in results]
        for index, (result, text) in enumerate(zip(results, texts, strict=True)):
            outcome: Outcome = "passed" if result.success else "failed"
            add_tool_result(self, f"{call_id}:{index}", text, outcome, exit_pattern=_EXIT_LINE)
        has_passed = all(result.success for result in results)
        add_tool_result(self, call_id, "\n".join(texts), "passed" if has_passed else "failed")

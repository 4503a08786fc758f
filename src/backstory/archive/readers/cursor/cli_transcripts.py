"""The Cursor CLI's conversations. A transcript has no results or directory, so `store.db` supplies them."""

import glob
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource
from backstory.archive.readers.content_blocks import MessageBlock, add_response_block, list_blocks
from backstory.archive.readers.cursor.cli_store import CliStore, StoreMetadata, StorePart, read_store
from backstory.archive.readers.json_decoding import RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.jsonl import is_blank, open_jsonl
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.tool_results import add_tool_result

_STORE_NAME = "store.db"
_EXIT_LINE = re.compile(r"\AExit code: (-?\d{1,10})\n*")
_TIMESTAMP = re.compile(r"<timestamp>\w+, (.{10,40}) \(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>")
_MAX_SLUG_DEPTH = 32


class TranscriptContent(Struct):
    content: str | list[MessageBlock] = field(default_factory=list)


class TranscriptLine(Struct):
    role: str = ""
    message: TranscriptContent = field(default_factory=TranscriptContent)
    status: str = ""  # of a `turn_ended` line


class ChatMetadata(Struct):
    cwd: str = ""


def list_sources(path: str) -> Iterator[LogSource]:
    log_path, store_path = Path(path), _find_store(path)
    chat = store_path and read_side_file(str(store_path.with_name("meta.json")), Decoder(ChatMetadata))
    source = LogSource(
        agent="cursor", session_id=log_path.stem.lower(), path=path, cwd=chat.cwd if chat else ""
    )
    if log_path.name == _STORE_NAME:
        metadata = read_store(path).metadata
        source.session_id, source.started_at = (
            log_path.parent.name.lower(),
            to_utc_timestamp(metadata.created_at),
        )
        source.parent_id = metadata.subagent_info.parent_agent_id.lower() if metadata.subagent_info else ""
    else:
        source.rank, source.cwd = 1, source.cwd or _resolve_slug(_get_project_directory(log_path).name)
        source.parent_id = log_path.parents[1].name.lower() if log_path.parent.name == "subagents" else ""
        with open(path, encoding="utf-8", errors="replace") as file:
            source.started_at = _parse_timestamp(file.readline(1 << 20))
    yield source


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    store = CliStore(StoreMetadata(), [])
    if source.path.endswith(_STORE_NAME):
        store = read_store(source.path)
        records = _convert_store_messages(store)
    else:
        with suppress(*RECORD_ERRORS):  # the transcript is readable without the store
            store = read_store(str(store_path)) if (store_path := _find_store(source.path)) else store
        with open_jsonl(source.path) as log:
            records = [line for line in log if not is_blank(line)]
            with suppress(*RECORD_ERRORS):
                decode_json(CursorTranscriptParser.decoder, log.partial_line)
                records.append(log.partial_line)
    parser = CursorTranscriptParser(source, all_output=all_output)
    parser.results, parser.last_turn_index = _match_results(records, store), parser.find_last_prompt(records)
    if not state:
        yield ContextChange(model=store.metadata.last_used_model)
    yield from parser.read_records(records, state)
    if store.metadata.name != "New Agent":
        yield ContextChange(title=store.metadata.name)


def _get_project_directory(log_path: Path) -> Path:
    return next(
        (parent.parent for parent in log_path.parents if parent.name == "agent-transcripts"), log_path
    )


def _find_store(path: str) -> Path | None:
    if path.endswith(_STORE_NAME):
        return Path(path)
    home = _get_project_directory(Path(path)).parent.parent
    pattern = f"chats/*/{glob.escape(Path(path).stem)}"
    return next((directory / _STORE_NAME for directory in home.glob(pattern, case_sensitive=False)), None)


def _resolve_slug(slug: str) -> str:
    """Return the one existing directory whose path has this slug, or "" if there is none or several."""
    drive, _, rest = slug.partition("-")
    pending = [(f"{drive}:\\", f"{rest}-") if os.name == "nt" else ("/", f"{slug}-")]
    matches = []
    for _ in range(_MAX_SLUG_DEPTH):
        matches += [directory for directory, remainder in pending if not remainder]
        pending = [
            child for directory, remainder in pending for child in _list_matching(directory, remainder)
        ]
    return matches[0] if len(set(map(os.path.realpath, matches))) == 1 else ""


def _list_matching(directory: str, remainder: str) -> Iterator[tuple[str, str]]:
    with suppress(OSError):
        for name in os.listdir(directory) if remainder else ():
            prefix = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-") + "-"
            if remainder.startswith(prefix) and os.path.isdir(path := os.path.join(directory, name)):
                yield path, remainder.removeprefix(prefix)


def _parse_timestamp(text: str) -> str:
    if match := _TIMESTAMP.search(text):
        offset = timedelta(hours=int(match[3] or 0), minutes=int(match[4] or 0))
        with suppress(ValueError):
            time = datetime.strptime(match[1], "%b %d, %Y, %I:%M %p")
            return to_utc_timestamp(
                time.replace(tzinfo=timezone(-offset if match[2] == "-" else offset)).isoformat()
            )
    return ""


def _convert_store_messages(store: CliStore) -> list[bytes]:
    """Return the store's messages as transcript lines."""
    lines = []
    for message in store.messages:
        blocks = [
            MessageBlock(
                "tool_use" if part.type == "tool-call" else part.type,
                part.text,
                name=part.tool_name,
                input=part.args,
            )
            for part in message.parts
        ]
        if message.role == "assistant" or any("<user_query>" in block.text for block in blocks):
            lines.append(msgspec.json.encode(TranscriptLine(message.role, TranscriptContent(blocks))))
    return lines


def _match_results(records: list[bytes], store: CliStore) -> dict[tuple[int, int], StorePart]:
    """Return the result of each call by line and block index. Calls match by tool, arguments and order."""
    parts = [part for message in store.messages for part in message.parts]
    results_by_id = {part.tool_call_id: part for part in parts if part.type == "tool-result"}
    queues: defaultdict[bytes, deque[StorePart | None]] = defaultdict(deque)
    for part in (part for part in parts if part.type == "tool-call"):
        queues[_get_signature(part.tool_name, part.args)].append(results_by_id.get(part.tool_call_id))
    results = {}
    # After a compaction the store has only the latest calls, so matching starts at the end.
    for line_index in reversed(range(len(records) if queues else 0)):
        with suppress(*RECORD_ERRORS):
            blocks = list_blocks(
                decode_json(CursorTranscriptParser.decoder, records[line_index]).message.content
            )
            for block_index, block in reversed(list(enumerate(blocks))):
                if (queue := queues.get(_get_signature(block.name, block.input))) and (result := queue.pop()):
                    results[line_index, block_index] = result
    return results


def _get_signature(tool: str, arguments: object) -> bytes:
    return msgspec.json.encode([tool, arguments], order="sorted")


class CursorTranscriptParser(RecordParser[TranscriptLine]):
    decoder = Decoder(TranscriptLine)
    results: dict[tuple[int, int], StorePart]
    last_turn_index = 0

    def is_prompt(self, record: TranscriptLine) -> bool:
        return record.role == "user"

    def parse_record(self, record: TranscriptLine) -> None:
        self.key = f"{self.source.session_id}-{self.record_index}"
        blocks = list_blocks(record.message.content)
        text = "\n".join(block.text for block in blocks)
        self.time = _parse_timestamp(text) if record.role == "user" else ""
        if not self.time and self.record_index >= self.last_turn_index:
            self.time = to_utc_timestamp(os.stat(self.source.path).st_mtime * 1000)
        if record.role == "user":
            query = text.partition("<user_query>")[2].rpartition("</user_query>")[0]
            self.add_prompt(query or _TIMESTAMP.sub("", text, count=1))
        elif record.status == "aborted":
            self.add_interrupt()
        for index, block in enumerate(blocks if record.role == "assistant" else ()):
            block.id = f"{self.key}-{index}"
            add_response_block(self, block)
            if block.type == "tool_use":
                self._add_result(block.id, self.results.get((self.record_index, index)))

    def _add_result(self, call_id: str, result: StorePart | None) -> None:
        """Without a result, the outcome is unknown and an edit counts as applied."""
        text = get_content_text(result.result) if result else ""
        has_failed = bool(result and result.is_error) or text.startswith("Error")
        add_tool_result(self, call_id, text, "failed" if has_failed else "", exit_pattern=_EXIT_LINE)

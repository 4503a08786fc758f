"""Kimi Code: one append-only JSON Lines file of loop events for each agent of a session."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, convert, field
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import Outcome
from backstory.archive.readers.json_decoding import Count, to_utc_timestamp
from backstory.archive.readers.markup import get_content_text
from backstory.archive.readers.record_parser import RecordParser, iter_header_records, read_side_file
from backstory.archive.readers.tool_results import add_tool_result

_EXIT_LINE = re.compile(r"\n?Command failed with exit code: (-?\d{1,10})\.\Z")
_REFUSAL = re.compile(r"Tool \"\w+\" was (?:not run|denied)")


class KimiSession(Struct, rename="camel"):
    cwd: str = ""
    work_dir: str = ""
    title: str | None = None
    title_kind: str = ""  # "replaceable" while the title is a copy of the first prompt
    created_at: float | str = ""
    forked_from: str | None = None


class KimiUsage(Struct, rename="camel"):
    input_other: Count = 0
    output: Count = 0
    input_cache_read: Count = 0
    input_cache_creation: Count = 0


class KimiResult(Struct, rename="camel"):
    output: Any = ""
    is_error: bool = False


class KimiPart(Struct):
    text: str = ""
    think: str = ""


class KimiLoopEvent(Struct, rename="camel"):
    type: str
    uuid: str = ""
    part: KimiPart = field(default_factory=KimiPart)
    tool_call_id: str = ""
    name: str = ""
    args: Any = None
    result: KimiResult = field(default_factory=KimiResult)
    usage: KimiUsage | None = None
    model: str = ""


class KimiOrigin(Struct):
    kind: str = "user"


class KimiRecord(Struct, rename="camel"):
    type: str
    time: float = 0
    prompt_id: str = ""
    input: Any = None
    origin: KimiOrigin = field(default_factory=KimiOrigin)
    event: Any = None
    reason: Any = None
    error: Any = None
    count: int = 0
    summary: Any = None
    model: Any = None
    usage: KimiUsage | None = None
    usage_scope: str = "turn"

    @property
    def key(self) -> str:
        return self.prompt_id or f"{self.time:.0f}-{self.type}"


_SESSION_DECODER = Decoder(KimiSession)


def list_sources(path: str) -> Iterator[LogSource]:
    session, log_path = _read_session(path), Path(path)
    session_id, agent_id = log_path.parents[2].name, log_path.parent.name
    records = iter_header_records(path, KimiParser.decoder)
    first_prompt = next((record for record in records if record.type == "turn.prompt"), None)
    is_main = agent_id == "main"
    yield LogSource(
        agent="kimi",
        session_id=session_id if is_main else f"{agent_id}-{session_id.removeprefix('session_')}",
        path=path,
        cwd=session.cwd or session.work_dir,
        started_at=to_utc_timestamp(session.created_at),
        parent_id=(session.forked_from or "") if is_main else session_id,
        forked=is_main and bool(session.forked_from),
        first_key=first_prompt.key if first_prompt else "",
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    parser, session = KimiParser(source, all_output=all_output), _read_session(source.path)
    yield from parser.read_jsonl(state)
    if session.title and session.title_kind != "replaceable" and parser.prompt_role == "user":
        yield ContextChange(title=session.title)


def _read_session(log_path: str) -> KimiSession:
    return read_side_file(str(Path(log_path).parents[2] / "state.json"), _SESSION_DECODER) or KimiSession()


def _get_typed_text(parts: Any) -> str:
    """The host puts a prompt hook's output among the prompt's parts."""
    if isinstance(parts, list):
        parts = [
            part for part in parts if (part.get("meta") or {}).get("source") != "user prompt submit hook"
        ]
    return get_content_text(parts)


class KimiParser(RecordParser[KimiRecord]):
    decoder = Decoder(KimiRecord)

    def parse_record(self, record: KimiRecord) -> None:
        self.time, self.key = to_utc_timestamp(record.time), record.key
        if record.type in ("turn.prompt", "turn.steer"):
            if record.origin.kind == "user" or self.prompt_role == "delegation":
                self.add_prompt(
                    _get_typed_text(record.input), self.key if record.type == "turn.prompt" else None
                )
        elif record.type == "context.append_loop_event":
            self._parse_loop_event(convert(record.event, KimiLoopEvent))
        elif record.type == "usage.record" and record.usage and record.usage_scope != "turn":
            self._add_tokens(
                record.usage
            )  # a turn's requests are counted at `step.end`, which names the model
        elif record.type == "turn.ended":
            if record.reason == "cancelled":
                self.add_interrupt()
            elif isinstance(record.error, dict):
                self.add_failure(str(record.error.get("message", "")))
        elif record.type == "context.apply_compaction":
            summary = record.summary.get("content") if isinstance(record.summary, dict) else record.summary
            self.add_message("summary", get_content_text(summary))
        elif record.type == "context.undo" and record.count > 0 and self.state.turn_keys:
            self.rewind_to(list(self.state.turn_keys)[-record.count :][0])

    def _parse_loop_event(self, event: KimiLoopEvent) -> None:
        self.key = event.uuid or event.tool_call_id or self.key
        if event.type == "content.part":
            self.add_message("reasoning", event.part.think)
            self.add_message("assistant", event.part.text, final=None)
        elif event.type == "tool.call":
            self.add_call(event.tool_call_id, event.name, event.args)
        elif event.type == "tool.result":
            text = get_content_text(event.result.output)
            outcome: Outcome = "failed" if event.result.is_error else "passed"
            if event.result.is_error and _REFUSAL.match(text):
                outcome = "refused"
            elif text.startswith("task_id: "):
                outcome = "running"
            add_tool_result(self, event.tool_call_id, text, outcome, exit_pattern=_EXIT_LINE)
        elif event.type == "step.end" and event.usage:
            self.update_context(model=event.model)
            self._add_tokens(event.usage)

    def _add_tokens(self, usage: KimiUsage) -> None:
        cache_write = usage.input_cache_creation
        self.add_usage(
            Usage(usage.input_other, usage.input_cache_read, usage.output, cache_write=cache_write)
        )

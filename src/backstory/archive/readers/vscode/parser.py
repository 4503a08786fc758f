"""VS Code's Copilot Chat: a mutation log for each session, or a transcript in Copilot CLI's format."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource, Usage
from backstory.archive.model.messages import FileEdit, Outcome
from backstory.archive.readers.copilot import parser as copilot
from backstory.archive.readers.file_uris import to_path
from backstory.archive.readers.json_decoding import ANY_DECODER, decode_json, to_utc_timestamp
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.tool_results import add_tool_result
from backstory.archive.readers.tools import TOOL_KINDS, parse_edit_arguments
from backstory.archive.readers.vscode.mutation_log import replay_session
from backstory.archive.readers.vscode.schema import (
    CommandState,
    RequestResult,
    ResponsePart,
    ResultMetadata,
    RoundCall,
    VsCodeRequest,
    VsCodeSession,
    VsCodeText,
    VsCodeWorkspace,
)

_COMPLETE, _CANCELLED = 1, 2
_DENIED_CONFIRMATIONS = (False, {"type": 0}, {"type": 5})  # denied, or skipped
# The text around an edit opens and closes an empty code fence.
_OPENING_FENCE = re.compile(r"```+\w*\s*\Z")
_CLOSING_FENCE = re.compile(r"\A\s*```+$", re.MULTILINE)
_EDIT_FAILURE_PREFIXES = ("ERROR", "Applying patch failed")


def list_sources(path: str) -> Iterator[LogSource]:
    cwd = _read_workspace_directory(Path(path))
    if _is_transcript(path):
        yield from (
            msgspec.structs.replace(source, cwd=cwd, first_key="")
            for source in copilot.list_sources(path, "vscode")
        )
        return
    session = msgspec.convert(replay_session(path)[0], VsCodeSession)
    yield LogSource(
        agent="vscode",
        session_id=session.session_id or Path(path).stem,
        path=path,
        rank=2 if path.endswith(".jsonl") else 1,
        cwd=cwd,
        started_at=to_utc_timestamp(session.creation_date),
    )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    if _is_transcript(source.path):
        yield from copilot.read_events(source, state, all_output=all_output)
        return
    value, skipped = replay_session(source.path)
    session = msgspec.convert(value, VsCodeSession)
    records = [msgspec.json.encode(request) for request in session.requests or ()]
    yield from VsCodeParser(source, all_output=all_output).read_records(records, state)
    yield from skipped
    yield ContextChange(title=session.custom_title or "")


def _is_transcript(path: str) -> bool:
    return Path(path).parent.name == "transcripts"


def _read_workspace_directory(path: Path) -> str:
    storage_directory = path.parents[2 if _is_transcript(str(path)) else 1]
    workspace = read_side_file(str(storage_directory / "workspace.json"), Decoder(VsCodeWorkspace))
    return (to_path(workspace.folder) or posixpath.dirname(to_path(workspace.workspace))) if workspace else ""


class VsCodeParser(RecordParser[VsCodeRequest]):
    """Each call is logged twice. Response parts have the order and outcomes; rounds have an edit's text."""

    decoder = Decoder(VsCodeRequest)

    def is_prompt(self, record: VsCodeRequest) -> bool:
        return True

    def parse_record(self, record: VsCodeRequest) -> None:
        self.time, self.key = to_utc_timestamp(record.timestamp), record.request_id
        result = record.result or RequestResult()
        self.update_context(
            model=result.metadata.resolved_model or (record.model_id or "").rpartition("/")[2]
        )
        if not record.is_system_initiated:
            self.add_prompt(record.message if isinstance(record.message, str) else record.message.text)
        state = record.model_state.value if record.model_state else _COMPLETE
        is_cancelled = state == _CANCELLED or bool(record.is_canceled)
        answer = self._parse_parts(record.response or [], result.metadata)
        self.add_message("assistant", answer, final=state == _COMPLETE and not is_cancelled)
        if is_cancelled:
            self.add_interrupt()
        elif result.error_details:
            self.add_failure(result.error_details.message)
        self.add_usage(Usage(result.metadata.prompt_tokens, output=result.metadata.output_tokens))

    def _parse_parts(self, parts: list[ResponsePart], metadata: ResultMetadata) -> str:
        """Add all but the text after the last call, which is returned."""
        calls = {
            _get_call_id(call.id): call for round_ in metadata.tool_call_rounds for call in round_.tool_calls
        }
        has_edit_calls = any(map(_is_edit, calls.values()))
        last_parts = {part.tool_call_id: part for part in parts}
        texts: list[str] = []
        follows_edit = False

        def take_text(*, precedes_edit: bool) -> str:
            text = _CLOSING_FENCE.sub("", "".join(texts)) if follows_edit else "".join(texts)
            texts.clear()
            return _OPENING_FENCE.sub("", text) if precedes_edit else text

        for part in parts:
            if part.kind in ("", "markdownContent", "inlineReference"):
                texts.append(_get_part_text(part))
                continue
            is_edit_group = part.kind == "textEditGroup"
            if is_edit_group or (
                part.kind == "toolInvocationSerialized" and last_parts[part.tool_call_id] is part
            ):
                self.add_message("assistant", take_text(precedes_edit=is_edit_group))
                follows_edit = is_edit_group
                if is_edit_group and not has_edit_calls:  # edit mode, or a request that did not finish
                    self.add_edit(self.key, part.kind, [FileEdit(_get_uri_path(part.uri))])
                    self.add_result(self.key, "", "passed")
                elif is_edit_group:
                    self._add_next_edit(calls, metadata, _get_uri_path(part.uri))
                elif call := self._parse_invocation(part, calls.pop(_get_call_id(part.tool_call_id), None)):
                    self._add_round_call(call, metadata)
        for call in filter(_is_edit, calls.values()):
            self._add_round_call(call, metadata)
        return take_text(precedes_edit=False)

    def _add_next_edit(self, calls: dict[str, RoundCall], metadata: ResultMetadata, path: str) -> None:
        name = posixpath.basename(path.replace("\\", "/"))
        if call := next((call for call in calls.values() if _is_edit(call) and name in call.arguments), None):
            self._add_round_call(calls.pop(_get_call_id(call.id)), metadata)

    def _parse_invocation(self, part: ResponsePart, call: RoundCall | None) -> RoundCall | None:
        """Add a terminal command. For any other tool, return `call`."""
        data = part.tool_specific_data
        command = data and ((data.command_line or {}).get("original") or data.command)
        if not data or not isinstance(command, str):
            return call
        self.add_command(part.tool_call_id, command, tool="run_in_terminal")
        output = (data.terminal_command_output or VsCodeText()).text
        exit_code = (data.terminal_command_state or CommandState()).exit_code
        outcome: Outcome = "refused" if part.is_confirmed in _DENIED_CONFIRMATIONS else ""
        add_tool_result(self, part.tool_call_id, output, outcome, exit_code=exit_code)
        return None

    def _add_round_call(self, call: RoundCall, metadata: ResultMetadata) -> None:
        arguments = decode_json(ANY_DECODER, call.arguments)
        if call.name == "multi_replace_string_in_file":
            edits = [edit for item in arguments["replacements"] for edit in parse_edit_arguments(item)]
            self.add_edit(call.id, call.name, edits)
        else:
            self.add_call(call.id, call.name, arguments)
        text = "".join(_iter_result_texts(metadata.tool_call_results.get(call.id)))
        self.add_result(
            call.id, text, "failed" if text.lstrip().startswith(_EDIT_FAILURE_PREFIXES) else "passed"
        )


def _get_call_id(logged_id: str) -> str:
    return logged_id.partition("__vscode-")[0]


def _is_edit(call: RoundCall) -> bool:
    return call.name == "multi_replace_string_in_file" or TOOL_KINDS.get(call.name) in ("edit", "patch")


def _get_uri_path(uri: Any) -> str:
    return to_path(uri if isinstance(uri, str) else uri.get("fsPath") or uri.get("path", ""))


def _get_part_text(part: ResponsePart) -> str:
    if part.kind != "inlineReference":
        return part.value if isinstance(part.value, str) else ""
    reference = part.inline_reference
    name = (
        part.name
        or reference.get("name")
        or posixpath.basename(reference.get("uri", reference).get("path", ""))
    )
    return f"`{name}`"


def _iter_result_texts(node: Any) -> Iterator[str]:
    """Yield the text of a tool result, which is a string or a tree of prompt elements."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _iter_result_texts(child)
    elif isinstance(node, dict):
        for name in ("text", "content", "value", "node", "children"):
            yield from _iter_result_texts(node.get(name))

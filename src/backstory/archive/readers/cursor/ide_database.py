"""The Cursor IDE's `state.vscdb`. It also holds credentials, so only conversation keys are selected."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from zlib import crc32

from msgspec.json import Decoder

from backstory.archive.model.events import ContextChange, Event, LogSource
from backstory.archive.model.messages import FileEdit, Outcome
from backstory.archive.readers.cursor.ide_schema import (
    Bubble,
    BubbleHeader,
    BubbleTool,
    Composer,
    HeaderChunk,
    WorkspaceComposers,
)
from backstory.archive.readers.diffs import format_diff
from backstory.archive.readers.file_uris import to_path
from backstory.archive.readers.json_decoding import ANY_DECODER, RECORD_ERRORS, decode_json, to_utc_timestamp
from backstory.archive.readers.record_parser import RecordParser, read_side_file
from backstory.archive.readers.sqlite_logs import list_tables, open_database
from backstory.archive.readers.tool_results import add_tool_result
from backstory.archive.readers.vscode.schema import VsCodeWorkspace

_IDE_RANK = 3
_USER_BUBBLE = 1
_UNFINISHED_STATUSES = ("loading", "pending", "running")
_COMPOSER_DECODER = Decoder(Composer)
_HEADERS_DECODER = Decoder[list[BubbleHeader] | HeaderChunk](list[BubbleHeader] | HeaderChunk)
_PREFIX_CONDITION = "key >= ?1 || ':' AND key < ?1 || ';'"


def list_sources(path: str) -> Iterator[LogSource]:
    read_workspaces = cache(lambda: _read_workspace_directories(path))
    with open_database(path, "Cursor") as connection:
        if "cursorDiskKV" not in list_tables(connection):
            return
        parent_ids = _read_parent_ids(connection)
        for key, value in _select_prefix(connection, "composerData"):
            composer_id = key.partition(":")[2]
            # A rewritten row gets a new rowid, and the key's index supplies both numbers.
            query = f"SELECT count(*), max(rowid) FROM cursorDiskKV WHERE {_PREFIX_CONDITION}"
            statistics = connection.execute(query, (f"bubbleId:{composer_id}",)).fetchone()
            if not statistics[0]:
                continue
            try:
                composer = decode_json(_COMPOSER_DECODER, value)
                first = next(map(_decode_bubble, _iter_bubbles(connection, composer_id, composer)), None)
            except RECORD_ERRORS:
                composer, first = Composer(), Bubble()  # reading it reports the error
            if first is None:
                continue
            uri = composer.workspace_identifier and composer.workspace_identifier.uri
            parent_id = composer.subagent_info and composer.subagent_info.parent_composer_id
            repository_paths = (repository.repo_path for repository in composer.tracked_git_repos or ())
            cwd = (uri and uri.fs_path) or first.workspace_project_dir or next(repository_paths, "")
            yield LogSource(
                agent="cursor",
                session_id=composer_id.lower(),
                path=path,
                version=f"{statistics} {crc32(value)}",
                rank=_IDE_RANK,
                cwd=to_path(cwd) or read_workspaces().get(composer_id, ""),
                started_at=to_utc_timestamp(first.created_at or first.timestamp or composer.created_at),
                parent_id=(parent_id or parent_ids.get(composer_id, "")).lower(),
                first_key=first.bubble_id,
            )


def read_events(source: LogSource, state: bytes | None, *, all_output: bool) -> Iterator[Event]:
    with open_database(source.path, "Cursor") as connection:
        query = f"SELECT substr(key, 14) FROM cursorDiskKV WHERE {_PREFIX_CONDITION} AND lower(key) = ?2"
        row = connection.execute(query, ("composerData", f"composerdata:{source.session_id}")).fetchone()
        if not row:
            raise ValueError("the session was deleted while it was being read")
        composer = decode_json(_COMPOSER_DECODER, _get_value(connection, f"composerData:{row[0]}") or b"")
        branches = [branch for tracked in composer.tracked_git_repos or () for branch in tracked.branches]
        if len(branches) == 1 and not state:
            yield ContextChange(branch=branches[0].branch_name)
        parser = CursorBubbleParser(source, connection, all_output=all_output)
        yield from parser.read_records(list(_iter_bubbles(connection, row[0], composer)), state)
    yield ContextChange(title=composer.name or "")


def _select_prefix(connection: sqlite3.Connection, prefix: str) -> Iterator[tuple[str, bytes]]:
    query = f"SELECT key, CAST(value AS BLOB) FROM cursorDiskKV WHERE {_PREFIX_CONDITION} ORDER BY key"
    return ((key, value) for key, value in connection.execute(query, (prefix,)) if value)


def _get_value(connection: sqlite3.Connection, key: str) -> bytes | None:
    row = connection.execute("SELECT CAST(value AS BLOB) FROM cursorDiskKV WHERE key = ?", (key,)).fetchone()
    return row[0] if row else None


def _iter_bubbles(connection: sqlite3.Connection, composer_id: str, composer: Composer) -> Iterator[bytes]:
    """Yield the bubbles in message order. A listed bubble can be missing."""
    headers = list(composer.full_conversation_headers_only or ())
    if not headers:
        for _, value in _select_prefix(connection, f"composerConvHeaders:{composer_id}"):
            chunk = decode_json(_HEADERS_DECODER, value)
            headers += chunk if isinstance(chunk, list) else chunk.headers
    values = (_get_value(connection, f"bubbleId:{composer_id}:{header.bubble_id}") for header in headers)
    return filter(None, values)


def _decode_bubble(value: bytes) -> Bubble:
    return decode_json(CursorBubbleParser.decoder, value)


def _read_parent_ids(connection: sqlite3.Connection) -> dict[str, str]:
    parent_ids = {}
    if "composerHeaders" in list_tables(connection):
        for composer_id, value in connection.execute("SELECT composerId, value FROM composerHeaders"):
            with suppress(*RECORD_ERRORS):
                if subagent := decode_json(_COMPOSER_DECODER, value).subagent_info:
                    parent_ids[composer_id] = subagent.parent_composer_id
    return parent_ids


def _read_workspace_directories(path: str) -> dict[str, str]:
    """Return the directory of each conversation that a workspace's own database lists."""
    directories = {}
    for database in Path(path).parents[1].glob("workspaceStorage/*/state.vscdb"):
        workspace = read_side_file(str(database.with_name("workspace.json")), Decoder(VsCodeWorkspace))
        with suppress(*RECORD_ERRORS), open_database(str(database), "Cursor") as connection:
            for (value,) in connection.execute(
                "SELECT value FROM ItemTable WHERE key = 'composer.composerData'"
            ):
                for composer in decode_json(Decoder(WorkspaceComposers), value).all_composers:
                    directories[composer.composer_id] = to_path(workspace.folder) if workspace else ""
    return directories


def _decode_object(value: Any) -> Any:
    """Decode a field that is a JSON string, an object or empty. Other text is returned as it is."""
    is_json = isinstance(value, str) and value.startswith("{")
    return (decode_json(ANY_DECODER, value) if is_json else value) or {}


class CursorBubbleParser(RecordParser[Bubble]):
    decoder = Decoder(Bubble)

    def __init__(self, source: LogSource, connection: sqlite3.Connection, *, all_output: bool) -> None:
        super().__init__(source, all_output=all_output)
        self._connection = connection

    def is_prompt(self, record: Bubble) -> bool:
        return record.type == _USER_BUBBLE

    def parse_record(self, record: Bubble) -> None:
        self.time = to_utc_timestamp(record.created_at or record.timestamp)
        self.key = record.bubble_id or f"{self.source.session_id}-{self.record_index}"
        self.update_context(model=record.model_info.model_name if record.model_info else "")
        text = record.text or record.raw_text or ""
        if record.type == _USER_BUBBLE:
            self.add_prompt(text)
            return
        self.add_message("reasoning", record.thinking.text if record.thinking else "")
        self.add_message("assistant", text, final=None)
        if (tool := record.tool_former_data) and tool.name:
            self._parse_tool(tool)

    def _parse_tool(self, tool: BubbleTool) -> None:
        call_id, result = tool.tool_call_id or self.key, _decode_object(tool.result)
        arguments, parameters = _decode_object(tool.raw_args), _decode_object(tool.params)
        fields = result if isinstance(result, dict) else {}
        if tool.name == "edit_file_v2" or fields.get("afterContentId"):
            self.add_edit(call_id, tool.name, [self._build_edit(arguments | parameters, fields)])
        else:
            self.add_call(call_id, tool.name, arguments or parameters)
        if tool.status in _UNFINISHED_STATUSES:
            return
        # `status` is "completed" even for a command that failed or was refused.
        detail = (tool.additional_data or {}).get("status")
        outcome: Outcome = ""
        if fields.get("rejected") or detail == "rejected":
            outcome = "refused"
        elif "cancelled" in (tool.status, detail):
            outcome = "interrupted"
        elif "error" in (tool.status, detail):
            outcome = "failed"
        elif detail == "success":
            outcome = "passed"
        text = result if isinstance(result, str) else str(fields.get("output") or "")
        exit_code = fields.get("exitCode", fields.get("exitCodeV2"))
        add_tool_result(
            self, call_id, text, outcome, exit_code=exit_code if isinstance(exit_code, int) else None
        )

    def _build_edit(self, arguments: dict[str, Any], result: dict[str, Any]) -> FileEdit:
        path = to_path(arguments["relativeWorkspacePath"])
        before, after = (
            self._read_content(result.get(name)) for name in ("beforeContentId", "afterContentId")
        )
        if after is None:  # older versions have only the new text, which can be a fragment
            return FileEdit(
                path, "update", format_diff("", arguments.get("streamingContent", ""), first_line=None)
            )
        if before is None and result.get("beforeContentId"):
            return FileEdit(path)
        return FileEdit(path, "update" if before else "create", format_diff(before or "", after))

    def _read_content(self, content_id: str | None) -> str | None:
        key = f"composer.content.{(content_id or '').removeprefix('composer.content.')}"
        value = _get_value(self._connection, key)
        return None if value is None else value.decode(errors="replace")

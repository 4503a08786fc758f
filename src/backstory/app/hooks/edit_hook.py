"""The edit hooks: a file's index entry and records, and the reason for its lines, once per session."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from backstory.app.hooks.deduplication import HookMarkers
from backstory.app.hooks.error_log import log_failure
from backstory.app.hooks.protocol import HookReply, HookRequest
from backstory.continuity.storage.presence import may_have_records
from backstory.core.budget import count_tokens, truncate_to_tokens
from backstory.core.errors import BackstoryError
from backstory.core.git import find_checkout, find_project_root
from backstory.core.model_text import quote_identifier, quote_text, wrap_output
from backstory.index.formats.paths import find_covering_index, has_index, is_hook_strict

if TYPE_CHECKING:
    from backstory.index.lookup.entries import ResolvedEntry

_MAX_REPLY_TOKENS = 1500  # for all the files of one patch
_MAX_ENTRY_TOKENS = 400
_MAX_RECORDS = 4
_MAX_FILES_WITH_REASON = 3


def handle_edit(request: HookRequest) -> HookReply:
    files = list(dict.fromkeys(_resolve_files(request)))
    if request.event == "before-edit":
        if denial_reasons := [line for root, path in files for line in _iter_denial_reasons(root, path)]:
            return HookReply(
                denial_reason=wrap_output(truncate_to_tokens("\n".join(denial_reasons), _MAX_REPLY_TOKENS))
            )
        if not request.accepts_context:  # some hosts accept it only after the tool has run
            return HookReply()
    markers = HookMarkers(request.session_id)
    notes: list[str] = []
    for index, (root, path) in enumerate(files):
        file_key = str(root / path)
        is_new_file = not markers.has_file(request.agent_id, file_key)
        lines = (
            _collect_lines(_iter_entry_lines(root, path, request), _iter_record_lines(root, path))
            if is_new_file
            else []
        )
        if notes and count_tokens("\n".join([*notes, *lines])) > _MAX_REPLY_TOKENS:
            notes.append("Left out: the other files (backstory why PATH)")
            break
        if lines and not markers.claim_file(request.agent_id, file_key):
            lines = []
        if index < _MAX_FILES_WITH_REASON:
            lines += _collect_lines(_iter_reason_lines(root, path, request, markers))
        notes += (
            [f"On record about {quote_identifier(path)}:", *(f"- {line}" for line in lines)] if lines else []
        )
    return HookReply(wrap_output("\n".join(notes)))


def _resolve_files(request: HookRequest) -> Iterator[tuple[Path, str]]:
    """Yield each file's worktree root and relative path. Files of other repositories are skipped."""
    session_root = find_project_root(request.cwd)
    session_checkout = find_checkout(session_root)
    for name in request.files:
        file = Path(os.path.realpath(name))
        file_checkout = find_checkout(file.parent)
        if file.is_relative_to(session_root) or (
            session_checkout and file_checkout and session_checkout.common_dir == file_checkout.common_dir
        ):
            root = file_checkout.root if file_checkout else session_root
            yield root, file.relative_to(root).as_posix()


def _iter_denial_reasons(root: Path, path: str) -> Iterator[str]:
    entry = None
    with suppress(BackstoryError, OSError):  # an internal error never blocks an edit
        index_directory, key = find_covering_index(root, path)
        entry = _find_entry(index_directory, key) if is_hook_strict(index_directory) else None
    if entry and entry.stale and entry.reason != "gone":  # no entry can be written for a missing file
        yield (
            f"hook_strict is on, and the index entry of {quote_identifier(path)} is stale. "
            "Read the file, update the entry (aoci_update_entry, or `backstory update-entry`), "
            "then edit again. "
            f"The entry: {quote_text(entry.line, _MAX_ENTRY_TOKENS)}"
        )


def _find_entry(index_directory: Path, key: str) -> ResolvedEntry | None:
    if not has_index(index_directory):
        return None  # avoids the import
    from backstory.index.lookup.entries import find_entry

    return find_entry(index_directory, key)


def _collect_lines(*parts: Iterator[str]) -> list[str]:
    lines: list[str] = []
    for part in parts:
        try:
            lines += part
        except (BackstoryError, OSError) as error:  # an error in one part must not suppress the others
            log_failure("edit", error)
    return lines


def _iter_reason_lines(root: Path, path: str, request: HookRequest, markers: HookMarkers) -> Iterator[str]:
    """Yield at most one reason that this session has not been sent."""
    if not request.replaced_text.strip():
        return
    from backstory.app.hooks.line_reasons import iter_line_reasons

    for key, line in iter_line_reasons(root, path, request.replaced_text, request.session_id):
        if markers.claim_text(request.agent_id, key):
            yield line
            return


def _iter_entry_lines(root: Path, path: str, request: HookRequest) -> Iterator[str]:
    if entry := _find_entry(*find_covering_index(root, path)):
        state = (
            "from before this edit"
            if request.event == "after-edit"
            else "STALE"
            if entry.stale
            else "current"
        )
        yield f"index entry [{state}] {quote_text(entry.line, _MAX_ENTRY_TOKENS)}"


def _iter_record_lines(root: Path, path: str) -> Iterator[str]:
    if not may_have_records(root):
        return  # avoids the import
    from backstory.continuity.records.queries import find_records_for_paths

    records = find_records_for_paths(root, path, limit=_MAX_RECORDS + 1)
    yield from (f"{record.kind} {record.format_line()}" for record in records[:_MAX_RECORDS])
    if records[_MAX_RECORDS:]:
        yield f"Left out: older records (backstory why {path})"

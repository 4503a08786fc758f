"""Render the result of `why` as lines, for a person or a model."""

from collections.abc import Iterator

from backstory.app.why.results import BlameResult, CommitSummary, SessionEdit, WhyResult
from backstory.archive.model.local_time import format_local_date
from backstory.archive.model.results import format_session_name
from backstory.core.model_text import collapse_whitespace, format_list, quote_text
from backstory.index.lookup.table_results import TableReport

STALE_REASONS = {
    "source_changed": "the file has changed since",
    "entry_changed": "it was edited by hand, or a merge paired it with another version of the file",
    "unbaselined": "nothing records which version it describes",
    "gone": "the file is gone",
}
_MAX_LINKS = 12
_MAX_REASON_TOKENS, _MAX_QUOTE_TOKENS, _MAX_EVIDENCE_QUOTE_TOKENS = 35, 70, 135
_MAX_EVIDENCE_LINES = 60
_MIN_REQUEST_CHARS = 30  # "yes" or "go on" is less informative than the session's title


def render_why(result: WhyResult) -> list[str]:
    lines = [_format_heading(result)]
    is_revision, is_path = result.kind in ("commit", "range"), result.kind in ("file", "folder")
    records = [f"{record.kind} {record.format_line()}" for record in result.records]
    memory_lines = (
        [] if is_revision or not (result.entry or is_path or result.table) else [_format_entry(result)]
    )
    links = {"Its entry names": result.uses, "Named by the entries of": result.used_by}
    memory_lines += [
        collapse_whitespace(f"{label}: {format_list(keys, _MAX_LINKS)}")
        for label, keys in links.items()
        if keys
    ]
    memory_lines += _iter_table_lines(result.table) if result.table else []
    if records or is_path or result.table:
        memory_lines += _render_group(
            result, "records", "Decisions, failures and notes", records, "none recorded"
        )
    history_lines = []
    if not result.table:
        heading = "Sessions that edited it" if is_path else "Sessions that wrote it"
        edits = [_format_edit(edit, result.path) for edit in result.sessions]
        history_lines += _render_group(result, "sessions", heading, edits, "unknown; none in this archive")
        commits = list(map(_format_commit, result.commits))
        history_lines += _render_group(result, "commits", "Commits", commits, "none")
    lines += memory_lines + history_lines if is_path else history_lines + memory_lines
    return lines + [collapse_whitespace(caveat) for caveat in dict.fromkeys(result.caveats)]


def render_blame(result: BlameResult) -> Iterator[str]:
    width = len(str(result.runs[-1].end)) if result.runs else 0
    for run in result.runs:
        origin = run.commit[:8] if run.commit else "uncommitted" if run.is_uncommitted else "commit unknown"
        if edit := run.session:
            reason = quote_text(next(iter(edit.corrections), edit.asked) or edit.title, _MAX_REASON_TOKENS)
            yield collapse_whitespace(f"{origin} {_format_origin(edit)} {reason}")
        else:
            yield f"{origin} session unknown"
        yield from (f"  {number:>{width}} | {text}" for number, text in enumerate(run.lines, run.start))
    yield from map(collapse_whitespace, result.caveats)


def _format_heading(result: WhyResult) -> str:
    name = result.path
    if result.lines:
        first, last = result.lines
        name += f":{first}" if first == last else f":{first}-{last}"
    notes = [result.symbol] if result.symbol else []
    notes += [] if result.exists else ["no longer exists"]
    notes += [f"formerly {format_list(result.former_paths, 5)}"] if result.former_paths else []
    return collapse_whitespace(name + (f" ({'; '.join(notes)})" if notes else ""))


def _format_entry(result: WhyResult) -> str:
    if not result.entry:
        return "Entry: none written"
    reason = STALE_REASONS.get(result.stale_reason, "it does not describe the accepted schema")
    return collapse_whitespace(f"Entry ({f'stale: {reason}' if result.stale else 'current'}): {result.entry}")


def _render_group(result: WhyResult, name: str, heading: str, lines: list[str], empty_text: str) -> list[str]:
    if not lines:
        return [f"{heading}: {empty_text}"]
    omitted_count = result.left_out.get(name)
    count_suffix = (
        f" ({len(lines)} of {len(lines) + omitted_count:,}; a higher limit shows more)"
        if omitted_count
        else ""
    )
    return [f"{heading}{count_suffix}:", *(f"- {line}" for line in lines)]


def _format_origin(edit: SessionEdit) -> str:
    session_name = format_session_name(edit.session_id, edit.machine)
    return f"[{edit.agent} {session_name}#{edit.position} {format_local_date(edit.timestamp)}]"


def _format_edit(edit: SessionEdit, path: str) -> str:
    """A session that is linked by evidence gets a line for each fact; the others get one line."""
    max_tokens = _MAX_EVIDENCE_QUOTE_TOKENS if edit.evidence else _MAX_QUOTE_TOKENS
    origin = _format_origin(edit) + (f" ({edit.path})" if edit.path not in ("", path) else "")
    parts = [origin + (f" sub-agent of {edit.parent_id}" if edit.parent_id else "")]
    label = "Approved plan" if edit.is_plan else "Asked"
    parts += [f"{label}: {quote_text(edit.asked, max_tokens)}" if edit.asked else "The request is unknown."]
    if len(edit.asked) < _MIN_REQUEST_CHARS and edit.title not in ("", edit.asked):
        parts.append(f"Session: {quote_text(edit.title, 35)}")
    corrections = edit.corrections if edit.evidence else edit.corrections[:1]
    parts += [f"The user also said: {quote_text(text, _MAX_QUOTE_TOKENS)}" for text in corrections]
    parts += [f"Said: {quote_text(edit.said, max_tokens)}"] if edit.said else []
    parts += [f"Evidence (#{edit.edit_position}): {edit.evidence}"] if edit.evidence else []
    return ("\n  " if edit.evidence else " ").join(map(collapse_whitespace, parts))


def _format_commit(commit: CommitSummary) -> str:
    attribution = f"made in session {commit.session_id}" if commit.session_id else "session unknown"
    if commit.written_by:
        attribution = f"written in session {format_list(commit.written_by, 3)}"
    origin = f"[{commit.id[:8]} {format_local_date(commit.timestamp)} {commit.author}]"
    return collapse_whitespace(f"{origin} {quote_text(commit.subject, 40)}, {attribution}")


def _iter_table_lines(table: TableReport) -> Iterator[str]:
    if table.changes:
        yield collapse_whitespace(
            f"Changed since the entry was written: {format_list(table.changes, _MAX_LINKS)}"
        )
    if table.recheck:
        yield collapse_whitespace(f"Code entries to recheck: {format_list(table.recheck, 50)}")
    if indirect_refs := [code.object_ref for code in table.related if code.distance > 1]:
        yield collapse_whitespace(f"Reached through other entries: {format_list(indirect_refs, _MAX_LINKS)}")
    if table.next_step:
        yield collapse_whitespace(table.next_step)
    evidence = table.evidence.splitlines()
    yield "Schema:" if evidence else "Schema: unknown; this machine holds no snapshot of it"
    yield from (f"  {collapse_whitespace(line)}" for line in evidence[:_MAX_EVIDENCE_LINES])
    if omitted_count := len(evidence[_MAX_EVIDENCE_LINES:]):
        yield f"  and {omitted_count} more lines (backstory database evidence bundle)"

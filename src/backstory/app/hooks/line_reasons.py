"""Before an edit: the user's reason for the lines that are about to be replaced."""

from collections.abc import Iterator
from pathlib import Path

from backstory.app.why.stored_edits import EditFinder, StoredEdit, normalize_line
from backstory.archive.model.local_time import format_local_date
from backstory.core.model_text import quote_identifier, quote_text

_MAX_CHUNKS = 12  # the latest that edited the file; the host is waiting
_MAX_LINES = 200
_MIN_LINE_CHARS = 12
_MAX_EDITS = 2
_MAX_QUOTE_TOKENS = 80


def iter_line_reasons(
    root: Path, path: str, replaced_text: str, session_id: str
) -> Iterator[tuple[str, str]]:
    """Yield a key and a line for each request or correction in another session that mentions the lines."""
    lines = [line for line in replaced_text.split("\n") if len(normalize_line(line)) >= _MIN_LINE_CHARS]
    if not lines:
        return
    from backstory.app.scoped_archive import ScopedArchive
    from backstory.app.why.edit_context import MIN_MENTION_SCORE, describe_edit, extract_terms, score_mention

    archive = ScopedArchive(root)
    edits = [edit for edit in EditFinder(archive, _MAX_CHUNKS).find_edits([path]) if edit.edit.path == path]
    lines_by_edit: dict[StoredEdit, list[str]] = {}
    for line in lines[:_MAX_LINES]:
        edit = next((edit for edit in reversed(edits) if edit.adds_line(line)), None)
        if edit and session_id not in (edit.session.session_id, edit.session.parent_id):
            lines_by_edit.setdefault(edit, []).append(line)
    for edit, edit_lines in sorted(lines_by_edit.items(), key=lambda item: -len(item[1]))[:_MAX_EDITS]:
        context, terms = describe_edit(archive, edit, edit_lines), extract_terms("\n".join(edit_lines))
        requests = [] if context.parent_id else [context.asked]  # a parent agent is not the user
        reasons = [text for text in context.corrections if score_mention(text, terms)]
        reasons += [text for text in requests if score_mention(text, terms) >= MIN_MENTION_SCORE]
        for reason in reasons[:1]:
            ref = quote_identifier(f"{context.session_id}#{context.position}")
            origin = f"[ref={ref} {context.agent} {format_local_date(context.timestamp)}]"
            verb = "approved a plan that says" if context.is_plan and reason == context.asked else "said"
            quotation = quote_text(reason, _MAX_QUOTE_TOKENS)
            yield ref + reason[:40], f"these lines were written after the user {verb} {quotation} {origin}"

"""The history of a file, line, table, commit or range, and a file's source with its blame."""

from itertools import islice

from backstory.app.entry_listing import get_display_name
from backstory.app.index_coverage import explain_missing_entry
from backstory.app.why.builder import explain_target
from backstory.app.why.commit_cost import summarize_commit_usage
from backstory.app.why.lines import blame_file
from backstory.app.why.rendering import STALE_REASONS
from backstory.index.formats.entry import is_table_key, parse_entry
from backstory.web.highlighting import highlight_lines
from backstory.web.request_context import RequestContext

_MAX_LIST_ITEMS = 2_000
_PAGE_LINES = 2_000
_MAX_HIGHLIGHT_CHARS = 200_000


def render_why(context: RequestContext) -> str:
    limit, target = context.get_int("limit", 10, minimum=1, maximum=_MAX_LIST_ITEMS), context.get_text("path")
    if not target.strip():
        return context.render("why_start")
    directory = context.index_root if is_table_key(target) else context.root
    report = explain_target(context.root, target, limit=limit, sync=False, directory=directory)
    lacks_entry = report.kind == "file" and report.exists and not report.entry
    is_revision = report.kind in ("commit", "range")
    usage = summarize_commit_usage(context.archive, context.root, target.strip()) if is_revision else None
    return context.render(
        "why",
        report=report,
        usage=usage,
        entry=parse_entry(report.entry or ""),
        missing_reason=explain_missing_entry(context.root, report.path) if lacks_entry else "",
        stale_reason=STALE_REASONS.get(report.stale_reason, "it does not describe the accepted schema"),
        display_name=get_display_name,
        more_url=context.build_more_url(limit + sum(report.left_out.values()), limit, _MAX_LIST_ITEMS),
    )


def render_file(context: RequestContext) -> str:
    first_line = context.get_int("line", 1, minimum=1, maximum=10**8)
    last_line = first_line + _PAGE_LINES - 1
    blame = blame_file(context.root, f"{context.get_text('path')}:{first_line}-{last_line}", sync=False)
    source_lines = [line for run in blame.runs for line in run.lines]
    markups = iter(highlight_lines(source_lines, blame.path, _MAX_HIGHLIGHT_CHARS))
    has_more = bool(blame.runs) and blame.runs[-1].end == last_line
    return context.render(
        "file",
        blame=blame,
        runs=[(run, list(islice(markups, len(run.lines)))) for run in blame.runs],
        earlier_url=first_line > 1 and context.build_current_url(line=max(1, first_line - _PAGE_LINES)),
        later_url=has_more and context.build_current_url(line=last_line + 1),
    )

"""Show the tokens that agents used, and their estimated cost at API prices.

Sub-agents count towards the session that started them, and history that a fork copied
counts once. Days are local days. Set a price with `config set --user prices.MODEL`.

Examples:
  backstory usage
  backstory usage --by model --since 2027-01-01
  backstory usage --by branch --here --json
  backstory usage --commit main..HEAD
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.app.usage.report import DIMENSIONS, UsageReport, UsageTotal, format_cost, summarize_usage
from backstory.cli.archive_options import add_filter_options, open_archive, parse_filter_options
from backstory.cli.output import format_columns, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.git import find_project_root
from backstory.core.model_text import format_list
from backstory.core.text import truncate_line

_MAX_TITLE_CHARS = 40


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by", choices=DIMENSIONS, help="what to group by (default: day, or session with --commit)"
    )
    parser.add_argument(
        "--commit", metavar="REV|A..B", help="only what was used to write this commit or range"
    )
    parser.add_argument(
        "--limit", type=parse_positive_int, metavar="N", help="only the N latest days or most costly groups"
    )
    add_filter_options(parser)


def run(args: Namespace) -> None:
    filters = parse_filter_options(args)
    report: UsageReport
    notes = []
    with open_archive(args) as archive:
        if args.commit:
            from backstory.app.why.commit_cost import summarize_commit_usage

            root = find_project_root(args.repo)
            report = summarize_commit_usage(archive, root, args.commit, args.by or "session", **filters)
            if commit_ids := report.unattributed_commits:
                names = format_list([commit_id[:8] for commit_id in commit_ids], 5)
                share = f"{len(commit_ids)} of {report.commit_count}"
                notes = [f"No archived session wrote {share} commits: {names}."]
        else:
            report = summarize_usage(archive, args.by or "day", **filters)
    if args.limit:
        report.items = report.items[-args.limit :] if report.by == "day" else report.items[: args.limit]
    print_result(args, report, lambda _: [*notes, *_render_report(report)])


def _render_report(report: UsageReport) -> Iterator[str]:
    if not report.items:
        yield "No usage matches. `backstory list` shows the logs that were found."
        return
    heading = [report.by.title(), "Input", "Cache write", "Cache read", "Output", "Cost"]
    rows = [heading, *map(_format_row, report.items), _format_row(report.total)]
    yield from format_columns(rows, right_aligned=range(1, len(heading)))
    if report.unpriced_models:
        yield f"\nNo price is known for: {', '.join(report.unpriced_models)}. To set one, in US dollars per"
        yield """million tokens: backstory config set --user prices.MODEL '{"input": 3, "output": 15}'"""


def _format_row(total: UsageTotal) -> list[str]:
    label = f"{total.key}  {truncate_line(total.title, _MAX_TITLE_CHARS)}".strip() or "Total"
    token_counts = (total.input, total.cache_write, total.cache_read, total.output)
    return [label, *(f"{count:,}" for count in token_counts), format_cost(total)]

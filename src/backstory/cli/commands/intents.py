"""List requests, decisions, open tasks and outcomes, each with its source.

Examples:
  backstory intents --here --kind decision
  backstory intents -p acme/shop --unresolved
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.archive.model.local_time import format_local_time
from backstory.archive.operations.intents.command import Intent, IntentQuery, list_intents
from backstory.cli.archive_options import add_filter_options, open_archive, parse_filter_options
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int

_STRICT_MIN_CONFIDENCE = 4
_ORIGIN_LABELS = {
    "approved": " (approved plan)",
    "answer": " (user's answer)",
    "refusal": " (user's refusal)",
    "approval": " (user's approval)",
}


def configure(parser: ArgumentParser) -> None:
    parser.conflict_handler = "resolve"  # here --kind is a record's, not a chunk's
    add_filter_options(parser)
    add = parser.add_argument_group("records").add_argument
    add("-k", "--kind", choices=("intent", "decision", "task", "outcome"), help="an intent is a request")
    add("--unresolved", action="store_true", help="only open tasks and unanswered requests")
    add("--strict", action="store_true", help="leave out what is known only by its wording")
    add(
        "--min-confidence",
        type=int,
        choices=range(1, 6),
        default=1,
        help="5 is labelled as such; 4 is --strict",
    )
    add("--collapse-session", action="store_true", help="only the latest record of each session")
    add("--limit", type=parse_positive_int, default=20, help="records to show (default: 20)")
    add("--sort", choices=("newest", "oldest", "score"), default="newest")
    add("--emit", choices=("markdown", "json"), default="markdown")
    add("--score", help=SUPPRESS)  # accepted for aicx compatibility; it has no effect


def run(args: Namespace) -> None:
    args.json |= args.emit == "json"
    query = IntentQuery(
        kind=args.kind or "",
        unresolved=args.unresolved,
        min_confidence=max(args.min_confidence, _STRICT_MIN_CONFIDENCE if args.strict else 1),
        collapse_session=args.collapse_session,
        sort=args.sort,
        limit=args.limit,
    )
    scope = parse_filter_options(args)
    del scope["kind"]
    with open_archive(args) as archive:
        intents = archive.query_local(lambda view: list_intents(view, query), **scope) or []
    print_result(args, {"items": intents}, lambda _: _format_intents(intents))
    if not intents:
        print_note(args, "No record matches.")
    elif len(intents) == args.limit and not args.json:
        print_note(args, f"These are the first {args.limit}; --limit shows more.")


def _format_intents(intents: list[Intent]) -> Iterator[str]:
    by_source: dict[str, list[Intent]] = {}
    for intent in intents:
        by_source.setdefault(intent.source_chunk, []).append(intent)
    for index, (source, group) in enumerate(by_source.items()):
        separator, first = "\n" if index else "", group[0]
        yield f"{separator}## {first.date} {first.project}, {first.agent} session {first.session_id}"
        yield f"{source}\n"
        for intent in group:
            annotations = (
                ["open"] * intent.open
                + [f"{intent.count} records"] * (intent.count > 1)
                + intent.evidence[:3]
            )
            details = f" ({', '.join(annotations)})" if annotations else ""
            time, origin = format_local_time(intent.timestamp)[11:], _ORIGIN_LABELS.get(intent.origin, "")
            yield f"- {time} {intent.kind}{origin}: {intent.summary}{details}"

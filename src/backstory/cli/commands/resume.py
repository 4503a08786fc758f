"""Print the brief for whoever works here next: the task, the last session, failures and decisions.

Examples:
  backstory resume
  backstory resume --task "fix refund rounding" --budget 1500
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from backstory.app.brief.builder import build_brief
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.git import find_project_root


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--task", metavar="TEXT", help="what you are about to do; ranks the records")
    parser.add_argument(
        "--budget", metavar="TOKENS", type=parse_positive_int, default=800, help="default: 800"
    )
    parser.add_argument("--session-id", metavar="ID", default="", help="your own session, which is left out")
    parser.add_argument("--no-sync", action="store_true", help="do not read new agent logs first")
    # aictx's spellings
    parser.add_argument("--full", dest="budget", action="store_const", const=4000, help=SUPPRESS)
    parser.add_argument("--brief", dest="budget", action="store_const", const=400, help=SUPPRESS)
    parser.add_argument("--task-type", "--agent-id", "--adapter-id", help=SUPPRESS)


def run(args: Namespace) -> None:
    root = find_project_root(args.repo)
    brief = build_brief(
        root,
        args.task,
        args.budget,
        session_id=args.session_id,
        sync=not args.no_sync,
    )
    if brief.lag:
        print_note(args, brief.lag)
    if brief.damaged:
        print_note(
            args, f"Not valid JSON in {', '.join(brief.damaged)}. Correct it, or run `backstory repair`."
        )
    print_result(args, brief, lambda brief: [brief.text] if brief.text else [])
    if not brief.text and not args.json:
        print_note(
            args, "The budget is too small." if brief.left_out else "There is nothing to resume here yet."
        )
    if not (brief.has_history or brief.lag):
        from backstory.app.attach import get_attach_hint

        if hint := get_attach_hint(root):
            print_note(args, hint)

"""Record how a session ended: a handoff, what it touched and ran, and any failure.

Without --files-edited, the edited files' paths are read from the session's log. Nothing else is,
unless you give --from-log.

Examples:
  backstory finalize --status success --summary "Cart lines hold cents" --tests-executed pytest
  backstory finalize --status failure --summary "Still a cent out" --error "1004 != 1005"
"""

from argparse import SUPPRESS, ArgumentParser, Namespace

from backstory.app.finalize import ExecutionReport, FinalizeResult, finalize_session
from backstory.cli.output import print_result
from backstory.cli.record_options import format_commit_hint
from backstory.core.git import find_project_root

_LIST_OPTIONS = {
    "files_opened": ("PATH", "files that were read"),
    "files_edited": ("PATH", "files that were changed"),
    "commands_executed": ("COMMAND", "commands that were run"),
    "tests_executed": ("COMMAND", "test commands that were run"),
    "notable_errors": ("TEXT", "errors that were seen"),
    "resolves": ("ID", "open failures that this session fixed"),
}
_TEXT_OPTIONS = {
    "summary": "what happened",
    "task": "what the session set out to do (default: the task's goal)",
    "error": "the error that it failed with",
    "task_type": "such as bug_fixing or feature_work",
    "agent_id": "the agent's name",
    "session_id": "the session whose log to read (default: the latest here)",
}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--status", choices=("success", "failure"), required=True)
    for name, text in _TEXT_OPTIONS.items():
        parser.add_argument(_format_flag(name), metavar="TEXT", default="", help=text)
    for name, (metavar, text) in _LIST_OPTIONS.items():
        parser.add_argument(
            _format_flag(name), metavar=metavar, nargs="*", action="extend", default=[], help=text
        )
    parser.add_argument("--next", metavar="TEXT", action="append", default=[], help="a step that remains")
    parser.add_argument("--from-log", action="store_true", help="take commands and words from the log too")
    # aictx's flags
    parser.add_argument("--request", dest="task", default="", help=SUPPRESS)
    parser.add_argument("--adapter-id", help=SUPPRESS)
    parser.add_argument("--include-view", "--online-view", "--view", action="store_true", help=SUPPRESS)


def run(args: Namespace) -> None:
    fields = {name: getattr(args, name) for name in (*_TEXT_OPTIONS, *_LIST_OPTIONS)}
    report = ExecutionReport(success=args.status == "success", next_steps=args.next, **fields)
    print_result(
        args, finalize_session(find_project_root(args.repo), report, from_log=args.from_log), _render_result
    )


def _format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _render_result(result: FinalizeResult) -> list[str]:
    lines = [f"Recorded handoff {result.handoff_persisted}."]
    lines += [f"Recorded failure {result.failure_persisted}."] if result.failure_persisted else []
    lines += [f"Resolved failure {failure}." for failure in result.resolved_failures]
    lines += [f"Updated task {result.work_state_updated}."] if result.work_state_updated else []
    lines += [f"Left out {path}, which is outside the repository." for path in result.files_outside]
    return lines + format_commit_hint(result.to_commit)

"""Start, update, close and list tasks. Each branch and worktree gets its own task back.

Examples:
  backstory task start "Fix cart total rounding"
  backstory task update --hypothesis "Lines are rounded early" --next "Apply the discount first"
  backstory task update --json-patch '{"verified": ["Totals match"]}'
  backstory task close --status resolved
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import msgspec

from backstory.app.brief.task_format import iter_task_lines
from backstory.app.record import open_record_store
from backstory.cli.output import print_note, print_result
from backstory.cli.record_options import add_files_option
from backstory.continuity.storage.encoding import to_fields
from backstory.continuity.storage.json_parsing import Fields
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks import commands
from backstory.continuity.tasks.listing import TaskSummary
from backstory.continuity.tasks.model import STATUSES, Task
from backstory.continuity.tasks.selection import TaskSelection
from backstory.core.errors import BackstoryError
from backstory.core.git import find_project_root
from backstory.core.text import truncate_line

_UNLIMITED_BUDGET_TOKENS = 1_000_000


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    start_parser = actions.add_parser("start", help="start a task on this branch")
    start_parser.add_argument("goal", metavar="GOAL")
    update_parser = actions.add_parser("update", help="replace a task's text fields and add to its lists")
    close_parser = actions.add_parser("close", help="end a task, or put it aside")
    close_parser.add_argument("--status", choices=STATUSES[1:], default="resolved")
    for action_parser in (start_parser, update_parser, close_parser):
        action_parser.add_argument(
            "--task-id", metavar="ID", default="", help="default: a new id, or this branch's task"
        )
        action_parser.add_argument(
            "--json-patch", "--initial-json", metavar="JSON", help="fields, as a JSON object"
        )
        action_parser.add_argument(
            "--from-file", metavar="PATH", help="the same from a file, or - for standard input"
        )
        action_parser.add_argument("--hypothesis", metavar="TEXT", help="the current hypothesis")
        action_parser.add_argument("--next", metavar="TEXT", help="the next action")
        action_parser.add_argument(
            "--dead-end", metavar="TEXT", action="append", help="something that was ruled out"
        )
        add_files_option(action_parser)
    status_parser = actions.add_parser("status", help="show this branch's task, and why others were skipped")
    status_parser.add_argument("--all", action="store_true", help="list every task")
    actions.add_parser("list", help="list every task")
    actions.add_parser("show", help="show one task").add_argument("task_id", metavar="ID")
    actions.add_parser("resume", help="reopen a task on this branch").add_argument("task_id", metavar="ID")


def run(args: Namespace) -> None:
    root = find_project_root(args.repo)
    if args.action == "list" or getattr(args, "all", False):
        summaries, active_id = commands.list_task_summaries(store := RecordStore(root))
        tasks = commands.list_tasks(root) if args.json else []
        task_fields = [to_fields(task) | {"active": task.task_id == active_id} for task in tasks]
        lines = (_format_summary(task, active=task.task_id == active_id) for task in summaries)
        print_result(args, {"tasks": task_fields}, lambda _: lines)
        if damaged := ", ".join(store.list_damaged_paths()):
            print_note(args, f"Not valid JSON in {damaged}. Correct it, or run `backstory repair`.")
        elif not summaries and not args.json:
            print_note(args, "There are no tasks. `backstory task start GOAL` starts one.")
    elif args.action == "status":
        selection = commands.get_current_selection(root)
        # aictx's scripts read the task's fields at the top level.
        fields = to_fields(selection.task) if selection.task else {}
        result = {"active": selection.task is not None, **fields, **to_fields(selection)}
        print_result(args, result, lambda _: _format_selection(selection))
    else:
        print_result(args, _run_task_action(open_record_store(root), args), _format_details)


def _run_task_action(store: RecordStore, args: Namespace) -> Task:
    match args.action:
        case "start":
            return commands.start_task(store, args.goal, task_id=args.task_id, patch=_build_patch(args))
        case "update":
            return commands.update_task(store, _build_patch(args), task_id=args.task_id)
        case "close":
            return commands.close_task(store, args.status, task_id=args.task_id, patch=_build_patch(args))
        case "resume":
            return commands.resume_task(store, args.task_id)
    return commands.find_task_log(store, args.task_id).task


def _build_patch(args: Namespace) -> Fields:
    patch: Fields = {}
    if args.from_file:
        data = sys.stdin.buffer.read() if args.from_file == "-" else Path(args.from_file).read_bytes()
        patch |= _parse_json_object(data)
    if args.json_patch:
        patch |= _parse_json_object(args.json_patch)
    flags = {
        "current_hypothesis": args.hypothesis,
        "next_action": args.next,
        "discarded_hypotheses": args.dead_end,
        "active_files": args.files or None,
    }
    return patch | {key: value for key, value in flags.items() if value is not None}


def _parse_json_object(source: str | bytes) -> Fields:
    try:
        return msgspec.convert(json.loads(source), Fields)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BackstoryError(f"The patch is not a JSON object: {error}.", "Correct it.") from None


def _format_summary(task: TaskSummary, *, active: bool) -> str:
    columns = [
        task.task_id,
        task.status,
        task.branch or "-",
        task.updated_at[:10],
        truncate_line(task.goal, 80),
    ]
    return f"{'*' if active else ' '} {'  '.join(columns)}"


def _format_details(task: Task) -> Iterator[str]:
    branch = f" on {task.git_context.branch}" if task.git_context and task.git_context.branch else ""
    yield f"{task.task_id} is {task.status.replace('_', ' ')}{branch}."
    yield from (f"  {line}" for line in iter_task_lines(task, _UNLIMITED_BUDGET_TOKENS))


def _format_selection(selection: TaskSelection) -> Iterator[str]:
    yield from _format_details(selection.task) if selection.task else ["No task is active here."]
    if selection.caution:
        yield f"Caution: {selection.caution}."
    yield from (f"Skipped {task.task_id}: {task.explanation}." for task in selection.skipped)

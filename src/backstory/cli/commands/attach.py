"""Assign history whose working directory is gone to this repository.

Use it after a move to another machine, or for a removed worktree or a container. Directories are matched by
commits, pull requests and edited files, never by name. It shows a preview and asks for confirmation.

Examples:
  backstory attach
  backstory attach --yes
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from backstory.archive.operations.attach.command import (
    AttachedDirectory,
    AttachPlan,
    apply_attachment,
    plan_attachment,
)
from backstory.cli.archive_options import ask_confirmation, open_progress_bar
from backstory.cli.output import format_columns, print_note, print_result
from backstory.core.config import get_store_root
from backstory.core.git import find_project_root
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only show the preview")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")


def run(args: Namespace) -> None:
    with open_progress_bar(args) as bar:
        plan = plan_attachment(get_store_root(), find_project_root(args.repo), bar)
    if args.dry_run or not (args.yes and plan.directories):
        print_result(args, plan, _format_plan)
        if args.dry_run:
            return
        if not plan.directories:
            if plan.moved:  # only rejected directories, which `resume` and `doctor` then stop suggesting
                apply_attachment(get_store_root(), plan)
            return
        if not ask_confirmation(args, "Assign them?"):
            print_note(args, "Nothing was changed. Add --yes to assign them.")
            return
    with open_progress_bar(args) as bar:
        apply_attachment(get_store_root(), plan, bar)
    print_result(args, plan, lambda _: _format_plan(plan) if args.yes else _format_total(plan))


def _format_plan(plan: AttachPlan) -> Iterator[str]:
    if plan.directories:
        yield _format_total(plan)
        yield from format_columns(
            [
                (f"  {entry.directory}", format_count(entry.sessions, "session"), _format_evidence(entry))
                for entry in plan.directories
            ]
        )
    else:
        yield "No unassigned history matches this repository."
    for directory in plan.ambiguous:
        yield f"Left out {directory}: its sessions worked on this repository and on another."


def _format_total(plan: AttachPlan) -> str:
    verb = "Assigned" if plan.applied else "Would assign"
    directories = format_count(len(plan.directories), "directory", "directories")
    return f"{verb} {format_count(plan.sessions, 'session')} in {directories} to {plan.repository_root}."


def _format_evidence(entry: AttachedDirectory) -> str:
    if entry.inside:
        return f"inside {entry.inside}"
    evidence = entry.evidence
    counts = {
        "commits": (evidence.matching_commits, evidence.commits),
        "pull requests": (evidence.matching_pull_requests, evidence.pull_requests),
        "edited files": (evidence.matching_contents + evidence.matching_paths, evidence.files),
    }
    return ", ".join(f"{matching}/{total} {name}" for name, (matching, total) in counts.items() if total)

"""The Work views: brief, tasks, timeline and sharing."""

from collections import defaultdict

from backstory.app.brief.builder import build_brief
from backstory.continuity.portability.status import get_portability_status
from backstory.continuity.records.queries import list_records
from backstory.continuity.tasks.commands import list_tasks
from backstory.continuity.tasks.model import Task
from backstory.core.git import find_checkout
from backstory.web.request_context import RequestContext

_MAX_RECORDS = 5_000


def render_brief(context: RequestContext) -> str:
    budget = context.get_int("budget", 800, minimum=1, maximum=100_000)
    brief = build_brief(context.root, context.get_text("task") or None, budget, sync=False)
    return context.render("brief", brief=brief, budget=budget)


def render_tasks(context: RequestContext) -> str:
    checkout = find_checkout(context.root)
    current_branch = checkout and checkout.get_branch()
    tasks = [task for task in list_tasks(context.root) if not task.is_aictx_carryover]
    tasks.sort(key=lambda task: (task.is_open, task.updated_at), reverse=True)
    limit = context.get_int("limit", 100, minimum=1, maximum=_MAX_RECORDS)
    branches: dict[str, list[Task]] = defaultdict(list)
    for task in tasks[:limit]:
        branches[task.git_context.branch if task.git_context else ""].append(task)
    return context.render(
        "tasks",
        branches=sorted(branches.items(), key=lambda group: group[0] != current_branch),
        current_branch=current_branch,
        damaged=list_records(context.root, kind="task", limit=1).damaged,
        more_url=context.build_more_url(len(tasks), limit, _MAX_RECORDS),
    )


def render_timeline(context: RequestContext) -> str:
    limit = context.get_int("limit", 50, minimum=1, maximum=_MAX_RECORDS)
    query, kind = context.get_text("q").strip(), context.get_text("kind")
    listing = list_records(context.root, query=query, kind=kind, limit=limit + 1)
    more_url = context.build_more_url(len(listing.items), limit, _MAX_RECORDS)
    return context.render(
        "timeline", records=listing.items[:limit], damaged=listing.damaged, more_url=more_url
    )


def render_sharing(context: RequestContext) -> str:
    return context.render("sharing", status=get_portability_status(context.root))

"""Share history with a team on an OpenSearch cluster, and search it with --team.

Nothing leaves this machine until you share a project and push. Credentials come from BACKSTORY_TEAM_AUTH
(USER:PASSWORD, or `Bearer TOKEN`) or from a command.

Examples:
  backstory team connect https://search.example.com:9200 --machine ada-laptop
  backstory team share acme/shop
  backstory team push
  backstory search --team "why did we drop the redis cache?"
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from backstory.cli.archive_options import ask_confirmation, open_progress_bar
from backstory.cli.output import print_note, print_result
from backstory.cli.parser import parse_positive_int
from backstory.core.config import get_store_root
from backstory.core.text import format_count

if TYPE_CHECKING:
    from backstory.archive.team.connection import ConnectResult, DisconnectResult, TeamStatus
    from backstory.archive.team.push import PushResult
    from backstory.archive.team.share_summary import ShareSummary

_MAX_REFUSALS_SHOWN = 10
_NOTHING_SHARED_MESSAGE = (
    "No project is shared. `backstory team share PROJECT` shows what would leave, and asks."
)


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(handler=_run_status)
    actions = parser.add_subparsers(metavar="ACTION")
    handlers = {
        "connect": _run_connect,
        "share": _run_share,
        "unshare": _run_unshare,
        "push": _run_push,
        "status": _run_status,
        "disconnect": _run_disconnect,
    }
    parsers = {}
    for action, handler in handlers.items():
        parsers[action] = actions.add_parser(action, help=handler.__doc__, description=handler.__doc__)
        parsers[action].set_defaults(handler=handler)
    add = parsers["connect"].add_argument
    add("urls", nargs="+", metavar="URL", help="one or more nodes of the cluster")
    add("--machine", metavar="NAME", help="how the team sees this machine (default: its host name)")
    add("--index", metavar="NAME", help="(default: backstory)")
    add("--ca-file", metavar="PEM", help="the authority that signed the cluster's certificate")
    add("--credential-command", metavar="COMMAND", help="prints USER:PASSWORD or `Bearer TOKEN`")
    add("--shards", type=parse_positive_int, default=3, help="of a new index (default: 3)")
    add("--replicas", type=int, help="of a new index (default: 1, once there are two nodes)")
    for action in ("share", "unshare"):
        names = "org/repo, org/, or a name (default: this repository)"
        parsers[action].add_argument("projects", nargs="*", metavar="PROJECT", help=names)
    parsers["share"].add_argument("-y", "--yes", action="store_true", help="do not ask")
    for action in ("share", "push"):
        parsers[action].add_argument("--dry-run", action="store_true", help="only show what would leave")
    parsers["disconnect"].add_argument(
        "--delete", action="store_true", help="first delete all that this machine pushed"
    )


def run(args: Namespace) -> int | None:
    failed: bool | None = args.handler(args)
    return 1 if failed else None


def _run_connect(args: Namespace) -> None:
    """Check a cluster, create its index if need be, and remember it."""
    from backstory.archive.team.connection import connect_cluster

    options = {name: getattr(args, name) for name in ("index", "machine", "ca_file", "credential_command")}
    connected = connect_cluster(
        get_store_root(), args.urls, shards=args.shards, replicas=args.replicas, **options
    )
    print_result(args, connected, _format_connect_result)


def _run_share(args: Namespace) -> None:
    """Show what of a project would leave, and let pushes send it."""
    from backstory.archive.team.sharing import preview_sharing, share_repositories

    with open_progress_bar(args) as bar:
        shares = preview_sharing(get_store_root(), _get_project_names(args), bar)
    if not args.json:
        print_result(args, shares, _format_preview)
    is_confirmed = not args.dry_run and (
        args.yes or ask_confirmation(args, "Share it, and its later sessions?")
    )
    if is_confirmed:
        share_repositories(get_store_root(), shares)
    outcome = (
        "Shared. `backstory team push` sends it." if is_confirmed else "Nothing was shared; --yes shares it."
    )
    print_result(args, {"shared": is_confirmed, "items": shares}, lambda _: outcome)


def _run_unshare(args: Namespace) -> None:
    """Stop sharing a project, and delete it from the cluster."""
    from backstory.archive.team.sharing import unshare_repositories

    result = unshare_repositories(get_store_root(), _get_project_names(args))
    print_result(
        args, result, lambda _: [f"No longer shared: {', '.join(result.repositories)}.", result.cluster or ""]
    )


def _run_push(args: Namespace) -> bool:
    """Send what is new in the shared projects, and delete what was forgotten or ignored."""
    from backstory.archive.team.push import push_chunks

    with open_progress_bar(args) as bar:
        result = push_chunks(get_store_root(), dry_run=args.dry_run, progress=bar)
    print_result(args, result, _format_push_result)
    if not (result.sent or result.unchanged or result.refused):
        print_note(args, _NOTHING_SHARED_MESSAGE)
    return bool(result.refused)


def _run_status(args: Namespace) -> bool:
    """Show the connection, what is shared, and what a push would change."""
    from backstory.archive.team.connection import get_team_status

    with open_progress_bar(args) as bar:
        report = get_team_status(get_store_root(), bar)
    print_result(args, report, _format_status)
    return bool(report.problem)


def _run_disconnect(args: Namespace) -> None:
    """Forget the cluster and what was shared with it."""
    from backstory.archive.team.connection import disconnect_cluster

    print_result(
        args, disconnect_cluster(get_store_root(), delete_remote=args.delete), _format_disconnect_result
    )


def _get_project_names(args: Namespace) -> list[str]:
    from backstory.archive.model.repository_identity import identify_directory
    from backstory.core.git import find_project_root

    return list(args.projects or identify_directory(find_project_root(args.repo)).repositories)


def _format_connect_result(result: ConnectResult) -> Iterator[str]:
    index = f"{'new ' * result.created}index {result.index}"
    yield f"Connected to the {index} at {', '.join(result.urls)} as {result.machine}."
    if not result.shared:
        yield _NOTHING_SHARED_MESSAGE


def _format_share(share: ShareSummary) -> str:
    size = f"{format_count(share.sessions, 'session')}, {format_count(share.chunks, 'chunk')}"
    size += f", {share.bytes / 1e6:,.2f} MB"
    return f"  {share.repository}: {size}, {share.first_date} to {share.last_date}"


def _format_preview(shares: list[ShareSummary]) -> Iterator[str]:
    yield "Everyone who may read the index would see these prompts, answers, edits, commands and output:"
    for share in shares:
        yield _format_share(share)
        yield from (f"    {title}" for title in share.titles)
    yield "--json lists every chunk, `backstory read` prints one, and .aicxignore keeps chunks back."


def _format_push_result(result: PushResult) -> Iterator[str]:
    sent = format_count(sum(share.chunks for share in result.sent), "chunk")
    verbs = ("Would send", "delete") if result.dry_run else ("Sent", "deleted")
    yield f"{verbs[0]} {sent} and {verbs[1]} {result.deleted:,}; {result.unchanged:,} already there."
    yield from map(_format_share, result.sent)
    if result.refused:
        yield f"The cluster refused {format_count(len(result.refused), 'chunk')}; the next push retries:"
        yield from (f"  {refusal.path}: {refusal.reason}" for refusal in result.refused[:_MAX_REFUSALS_SHOWN])


def _format_status(report: TeamStatus) -> Iterator[str]:
    if not report.connected:
        yield "No team cluster is connected. `backstory team connect URL` connects one."
        return
    health = f" ({report.health})" if report.health else ""
    yield f"Cluster:  {', '.join(report.urls)}, index {report.index}{health}"
    yield f"Machine:  {report.machine}"
    yield f"Shared:   {', '.join(report.shared) or 'nothing'}"
    if report.problem:
        yield report.problem
        return
    pending = f"{report.to_send:,} to send, {report.to_delete:,} to delete"
    yield f"Pushed:   {format_count(report.pushed, 'chunk')}; {pending}"
    chunks = format_count(sum(report.machines.values()), "chunk")
    yield f"Readable: {chunks} from {format_count(len(report.machines), 'machine')}"


def _format_disconnect_result(result: DisconnectResult) -> Iterator[str]:
    yield f"Disconnected from {', '.join(result.urls)}."
    if result.deleted is None:
        yield "What was pushed stays there, out of the reach of `forget`. --delete would have deleted it."
    else:
        yield f"Deleted {format_count(result.deleted, 'chunk')}."

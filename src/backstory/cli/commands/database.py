"""Collect a database's schema as evidence, and accept it so that agents may write one entry per table.

Only catalogs are read, never rows, and only `source inspect`, `snapshot` and `verify` connect. The DSN comes
from AOCI_DB_<ID>_DSN or from a command of yours, and is never stored.

Examples:
  backstory database source add --source-id primary --engine postgresql --database-name shop
  backstory database source add --source-id local --engine sqlite --path data/shop.db
  backstory database snapshot --source primary
  backstory database baseline accept --source primary --snapshot-sha HASH
  backstory database verify --source primary
"""

import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory.cli.output import print_result
from backstory.core.text import format_count
from backstory.index.authoring import database_commands
from backstory.index.database.credentials import AccessStatus
from backstory.index.database.rendering import render_table
from backstory.index.database.schema_diff import SchemaDiff, TableChange
from backstory.index.database.sources import ENGINES, DatabaseSource, load_sources, parse_source
from backstory.index.formats.paths import find_index_root
from backstory.index.formats.table_refs import to_readable_ref

if TYPE_CHECKING:
    from backstory.index.lookup.table_report import CognitionStatus, EvidenceBundle

_Action = Callable[[Path, Namespace], int | None]
_COMMAND_HELP = "a command that prints the DSN; it is kept in your home, not in the repository"
_MAX_LISTED_NEW_TABLES = 50  # Changed and removed tables are never omitted.


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    source = _add_group(commands, "source", "declare sources and check access to them")
    _configure_add(_add_action(source, "add", _run_add, "declare a source", source=False))
    _add_action(source, "list", _run_list, "list the declared sources", source=False)
    access = _add_action(source, "access", _run_access, "show where the DSN comes from, without connecting")
    access.add_argument("--allow", action="store_true", help="grant access to the declared variable or file")
    access.add_argument("--credential-command", default="", metavar="COMMAND", help=_COMMAND_HELP)
    _add_action(source, "inspect", _run_inspect, "connect and count the tables")
    _add_action(commands, "snapshot", _run_snapshot, "connect, save the evidence and show what changed")
    _add_action(commands, "verify", _run_verify, "connect and exit 1 unless the schema is the accepted one")
    _add_action(commands, "inventory", _run_inventory, "exit 1 unless the saved snapshot is the accepted one")
    accept = _add_action(
        _add_group(commands, "baseline", "accept evidence"),
        "accept",
        _run_accept,
        "accept the saved snapshot",
    )
    accept.add_argument(
        "--snapshot-sha", required=True, metavar="HASH", help="the hash that `snapshot` printed"
    )
    bundle = _add_action(
        _add_group(commands, "evidence", "print evidence"),
        "bundle",
        _run_bundle,
        "print one table's evidence",
    )
    bundle.add_argument(
        "--object", required=True, metavar="TABLE", help="a database:// ref or a table's name"
    )
    _add_action(
        _add_group(commands, "cognition", "check entries"),
        "status",
        _run_status,
        "show the state of each table's entry",
    )


def run(args: Namespace) -> int | None:
    action: _Action = args.action
    gc.disable()  # A large schema has many small acyclic objects, so garbage collection only costs time.
    try:
        return action(find_index_root(args.repo), args)
    finally:
        gc.freeze()  # Otherwise the next collection, and the one at exit, would traverse them all.
        gc.enable()


def _add_group(commands: Any, name: str, summary: str) -> Any:
    return commands.add_parser(name, help=summary).add_subparsers(required=True, metavar="COMMAND")


def _add_action(
    commands: Any, name: str, action: _Action, summary: str, *, source: bool = True
) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=action)
    if source:
        parser.add_argument("--source", metavar="ID", help="required if there are several sources")
    return parser


def _configure_add(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--source-id", required=True, metavar="ID", help="its name in refs, such as primary")
    add("--engine", required=True, choices=ENGINES)
    add("--database-name", dest="database", metavar="NAME")
    add("--path", metavar="FILE", help="a SQLite file, from the repository's root")
    add("--namespace", dest="namespaces", action="append", metavar="NAME", help="a schema (default: public)")
    for flag, help_text in {
        "include-namespace": "also read these schemas",
        "exclude-namespace": "exclude these schemas",
        "include-table": "read only these tables",
        "exclude-table": "exclude these tables",
    }.items():
        add(f"--{flag}", dest=f"{flag.replace('-', '_')}s", action="append", metavar="GLOB", help=help_text)
    add("--credential-env", metavar="NAME", help="the variable with the DSN (default: AOCI_DB_<ID>_DSN)")
    add("--credential-command", default="", metavar="COMMAND", help=_COMMAND_HELP)
    add("--connect-timeout", dest="connect_timeout_seconds", type=int, metavar="SECONDS", help="default: 10")
    add("--query-timeout", dest="query_timeout_seconds", type=int, metavar="SECONDS", help="default: 30")
    add(
        "--disabled",
        dest="enabled",
        action="store_false",
        help="declare the source without requiring evidence",
    )
    add("--replace", action="store_true", help="replace the source with this id")


def _run_add(root: Path, args: Namespace) -> None:
    source = parse_source({key: value for key, value in vars(args).items() if value is not None})
    access = database_commands.add_source(root, source, command=args.credential_command, replace=args.replace)
    next_step = f"Run `backstory database snapshot --source {source.source_id}`." if source.enabled else ""
    print_result(
        args,
        access,
        lambda _: " ".join(f"Declared {source.source_id}. {access.next_step} {next_step}".split()),
    )


def _run_list(root: Path, args: Namespace) -> None:
    sources = list(load_sources(root).values())
    print_result(
        args, {"sources": sources}, lambda _: map(_render_source, sources) if sources else "No sources."
    )


def _run_access(root: Path, args: Namespace) -> None:
    access = database_commands.update_source_access(
        root, args.source, allow=args.allow, command=args.credential_command
    )
    print_result(args, access, _render_access)


def _run_inspect(root: Path, args: Namespace) -> None:
    print_result(args, database_commands.inspect_source(root, args.source), _render_inspection)


def _run_snapshot(root: Path, args: Namespace) -> None:
    print_result(args, database_commands.take_snapshot(root, args.source), _render_review)


def _run_verify(root: Path, args: Namespace) -> int:
    diff = database_commands.verify_source(root, args.source)
    next_step = f"To save and accept this, run `backstory database snapshot --source {diff.source_id}`."
    print_result(args, diff, lambda _: [*_render_diff(diff), *([] if diff.accepted else [next_step])])
    return 0 if diff.accepted else 1


def _run_inventory(root: Path, args: Namespace) -> int:
    diff = database_commands.diff_saved_snapshot(root, args.source)
    print_result(args, diff, _render_review)
    return 0 if diff.accepted else 1


def _run_accept(root: Path, args: Namespace) -> None:
    message = "Accepted. Commit .aoci/, and ask your agent to maintain the index."
    print_result(
        args,
        database_commands.accept_saved_snapshot(root, args.source, args.snapshot_sha),
        lambda diff: [*_render_diff(diff), message],
    )


def _run_bundle(root: Path, args: Namespace) -> None:
    from backstory.index.lookup.table_report import build_evidence_bundle

    print_result(args, build_evidence_bundle(root, args.source, args.object), _render_bundle)


def _run_status(root: Path, args: Namespace) -> int:
    from backstory.index.lookup.table_report import get_cognition_status

    status = get_cognition_status(root, args.source)
    print_result(args, status, _render_status)
    return 0 if status.aligned else 1


def _render_source(source: DatabaseSource) -> str:
    location = (
        source.path or f"{source.database} ({', '.join(source.namespaces + source.include_namespaces)})"
    )
    return f"{source.source_id}  {source.engine}  {location}{'' if source.enabled else '  disabled'}"


def _render_access(access: AccessStatus) -> str:
    origin = {"environment": "the variable", "command": "the command in", "file": "the file"}[access.provider]
    readiness = "ready" if access.ready else "not ready"
    return (
        f"{access.source_id} is {readiness}: it uses {origin} {access.reference}. {access.next_step}".rstrip()
    )


def _render_inspection(inspection: database_commands.SourceInspection) -> str:
    tables = format_count(inspection.visible_tables, "table")
    return (
        f"{inspection.source_id}: {inspection.engine} {inspection.server_version}, {tables} in "
        f"{inspection.database}."
    )


def _render_review(diff: SchemaDiff) -> Iterator[str]:
    yield from _render_diff(diff)
    if not diff.accepted or diff.detail_changes or diff.unaccepted_properties:
        yield "If that is right, accept it:"
        yield (
            f"  backstory database baseline accept --source {diff.source_id} "
            f"--snapshot-sha {diff.source_snapshot_sha256}"
        )


def _render_diff(diff: SchemaDiff) -> Iterator[str]:
    new = [f"new      {to_readable_ref(item.object_ref)}" for item in diff.items if item.status == "new"]
    yield from new[:_MAX_LISTED_NEW_TABLES]
    if len(new) > _MAX_LISTED_NEW_TABLES:
        yield f"         and {len(new) - _MAX_LISTED_NEW_TABLES:,} more new tables; --json lists them all"
    for item in diff.items:
        if item.status in ("changed", "removed"):
            yield from _render_table_change(item)
    for change in diff.detail_changes:
        yield f"{change.status:<8} {change.kind} {change.name}"
        yield from (f"    {line}" for line in change.lines if change.status != "removed")
    if diff.details and not diff.baseline_present:
        yield f"Also read: {', '.join(format_count(number, kind) for kind, number in diff.details.items())}."
    if diff.source_identity_changed:
        yield "The source's engine, database, selection or case sensitivity differs from the accepted one."
    if diff.unaccepted_properties:
        yield (
            f"Changes to the properties of {format_count(diff.unaccepted_properties, 'table')} (collations, "
            f"enum "
            "values, policies) are detected only after you accept a new snapshot."
        )
    counts = diff.summary
    yield (
        f"Tables in {diff.source_id}: {counts.new:,} new, {counts.changed:,} changed, "
        f"{counts.removed:,} removed, {counts.unchanged:,} unchanged."
    )


def _render_table_change(item: TableChange) -> Iterator[str]:
    components = f" ({', '.join(item.changed_components)})" if item.changed_components else ""
    yield f"{item.status:<8} {to_readable_ref(item.object_ref)}{components}"
    yield from (f"    {line}" for line in item.lines)
    if item.recheck:
        yield f"    recheck: {', '.join(item.recheck)}"


def _render_bundle(bundle: EvidenceBundle) -> Iterator[str]:
    acceptance = "accepted" if bundle.accepted else "not accepted"
    yield f"{to_readable_ref(bundle.object_ref)}  {bundle.table_evidence_sha256}  {acceptance}"
    yield from (f"  {line}" for line in render_table(bundle.table_evidence))
    yield from (f"{detail.kind} {detail.name}: {detail.text}" for detail in bundle.details)
    if bundle.existing_database_entry:
        yield f"entry: {bundle.existing_database_entry}"


def _render_status(status: CognitionStatus) -> Iterator[str]:
    yield from (f"{item.state:<22}{to_readable_ref(item.object_ref)}" for item in status.items)
    yield ", ".join(f"{number:,} {state}" for state, number in sorted(status.summary.items())) or "No tables."
    yield from dict.fromkeys(
        [*status.awaiting_acceptance, *(item.next_step for item in status.items if item.next_step)]
    )

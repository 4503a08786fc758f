"""Convert ~/.ai-contexters, aicx's first store, into per-repository directories.

The text is redacted and kept even where its logs are gone. The old tree is not changed.

Examples:
  backstory migrate --dry-run
  backstory migrate --place widgets=~/code/widgets
"""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from pathlib import Path

from backstory.archive.operations.migrate.command import MigrationReport, migrate_legacy_store
from backstory.archive.storage.legacy_discovery import MigratedFile
from backstory.cli.archive_options import add_ignored_options, open_progress_bar
from backstory.cli.output import format_columns, print_result
from backstory.core.config import get_store_root
from backstory.core.text import format_count


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--dry-run", action="store_true", help="show where each project would go, and write nothing")
    add(
        "--place",
        metavar="NAME=DIR",
        type=_parse_project_directory,
        action="append",
        default=[],
        help="a project's repository",
    )
    add(
        "--legacy-root",
        metavar="DIR",
        type=_parse_directory,
        help="the old store (default: ~/.ai-contexters)",
    )
    add(
        "--store-root",
        metavar="DIR",
        type=_parse_directory,
        help="the store to fill (default: the usual one)",
    )
    add_ignored_options(parser, "--no-intent-schema")


def run(args: Namespace) -> None:
    root, project_directories = args.store_root or get_store_root(), dict(args.place)
    with open_progress_bar(args) as bar:
        result = migrate_legacy_store(
            root,
            tree=args.legacy_root,
            project_directories=project_directories,
            dry_run=args.dry_run,
            progress=bar,
        )
    print_result(args, result, _format_report)


def _parse_directory(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))


def _parse_project_directory(text: str) -> tuple[str, str]:
    name, _, directory = text.partition("=")
    if not name or not directory:
        raise ArgumentTypeError(f"{text!r} is not NAME=DIR")
    return name, str(_parse_directory(directory))


def _format_report(result: MigrationReport) -> Iterator[str]:
    if result.items:
        verb = "Would convert" if result.dry_run else "Converted"
        yield f"{verb} {format_count(len(result.items), 'file')}:"
        groups: dict[tuple[str, str], list[MigratedFile]] = {}
        for item in result.items:
            target = (
                item.paths[0].rsplit("/", 4)[0] if item.paths else "nowhere: empty, forgotten or excluded"
            )
            groups.setdefault((f"  {item.project}", f"-> {target}"), []).append(item)
        yield from format_columns(
            [
                (*key, format_count(sum(item.messages for item in items), "message"))
                for key, items in groups.items()
            ]
        )
        if unresolved_projects := sorted(
            {item.project for item in result.items if item.paths and not item.folder}
        ):
            yield f"No repository is known for {', '.join(unresolved_projects)}."
            yield "`backstory search` finds that history;"
            yield "for a repository's agents to see it too, run `backstory migrate --place NAME=DIR`."
        if not result.dry_run:
            yield f"The manifest is {result.manifest_path}. The old files were not changed."
    elif result.already_migrated:
        yield f"Nothing to do: {format_count(result.already_migrated, 'file')} migrated earlier."
    else:
        yield f"Nothing to migrate: there is no history in {result.legacy_root}."
    yield from (
        f"Left out, as unreadable or in none of aicx's layouts: {path}" for path in result.unrecognised
    )

"""Convert aicx's legacy store into chunks in per-repository directories. The source is only read."""

import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from backstory.archive.ingest.sync import acquire_writer_lock, sync_archive
from backstory.archive.ingest.sync_run import ProgressCallback, SyncOptions
from backstory.archive.model.chunks import Chunk, build_chunk_path, compute_stable_id, get_absolute_path
from backstory.archive.operations.migrate.project_resolver import LegacyProjectResolver
from backstory.archive.storage.chunk_files import remove_chunk_files, write_chunk_files
from backstory.archive.storage.excluded_projects import ExcludedProjects
from backstory.archive.storage.legacy_discovery import (
    MANIFEST_FILE,
    LegacyFileName,
    MigratedFile,
    MigrationManifest,
    find_legacy_trees,
    get_legacy_root,
    iter_unmigrated_paths,
    list_files,
    load_manifest,
    parse_legacy_name,
)
from backstory.archive.storage.legacy_parser import load_legacy_segments
from backstory.archive.storage.markdown_parser import render_chunk
from backstory.archive.storage.tombstones import Tombstones
from backstory.core.errors import BackstoryError
from backstory.core.files import PRIVATE_FILE_MODE, make_private_directory, write_atomic

# Differs from the producer of chunks read from logs, which take precedence for the same session.
_PRODUCER = "backstory-migrate"
_METADATA_FILES = ("index.json", "state.json", "sync_state.json", ".migration-provenance.json")


class MigrationReport(Struct, kw_only=True):
    dry_run: bool
    legacy_root: str
    manifest_path: str
    items: list[MigratedFile] = []  # converted by this run
    already_migrated: int = 0
    unrecognised: list[str] = []  # files that are unreadable, or in none of aicx's layouts


def migrate_legacy_store(
    root: Path,
    *,
    tree: Path | None = None,
    project_directories: Mapping[str, str] | None = None,
    dry_run: bool = False,
    progress: ProgressCallback | None = None,
) -> MigrationReport:
    """`project_directories` maps a legacy project name to its repository directory."""
    for directory in filter(None, [tree, *(project_directories or {}).values()]):
        if not os.path.isdir(directory):
            raise BackstoryError(f"{directory} is not a directory.", "Pass an existing directory.")
    report = MigrationReport(
        dry_run=dry_run, legacy_root=str(tree or get_legacy_root()), manifest_path=str(root / MANIFEST_FILE)
    )
    trees = find_legacy_trees(root, tree)
    report.unrecognised = [str(path) for directory in trees for path in _iter_unrecognised_files(directory)]
    if dry_run:
        _convert_files(root, tree, project_directories or {}, report)
    elif trees:
        with acquire_writer_lock(root):
            _convert_files(root, tree, project_directories or {}, report)
        if report.items:
            sync_archive(root, SyncOptions(agents=(), progress=progress))  # this also updates index.json
    return report


def _convert_files(
    root: Path, tree: Path | None, project_directories: Mapping[str, str], report: MigrationReport
) -> None:
    manifest_items = {(item.name, item.bytes): item for item in load_manifest(root).items}
    migrated_items = [
        item
        for item in manifest_items.values()
        if project_directories.get(item.project, item.folder) == item.folder
    ]
    names = {
        path: name
        for path in iter_unmigrated_paths(root, tree, migrated_items)
        if (name := parse_legacy_name(path))
    }
    if (
        unknown_projects := project_directories.keys()
        - {entry.project for entry in names.values()}
        - {entry.project for entry in migrated_items}
    ):
        raise BackstoryError(
            f"The legacy store has no project {min(unknown_projects)!r}.", "A dry run lists its projects."
        )
    report.already_migrated, tombstones = len(migrated_items), Tombstones(root)
    if names:
        json_files = ((name.project, path) for path, name in names.items() if path.endswith(".json"))
        sidecars = (
            (name, part.meta)
            for name, path in json_files
            for part in load_legacy_segments(root, path, tombstones)
        )
        resolver = LegacyProjectResolver(root, sidecars, project_directories)
        exclusions = ExcludedProjects(root)
        for path, name in names.items():
            size = os.path.getsize(get_absolute_path(root, path))
            parts = load_legacy_segments(root, path, tombstones)
            remaining_chunks = map(tombstones.erase_forgotten, _iter_chunks(parts, name, size, resolver))
            chunks = [
                chunk for chunk in remaining_chunks if chunk and not exclusions.contains_chunk(chunk.meta)
            ]
            for chunk in [] if report.dry_run else chunks:
                write_chunk_files(root, chunk.path, *_encode_chunk(chunk))
            message_count = sum(len(chunk.get_visible_messages()) for chunk in chunks)
            directory = project_directories.get(name.project) or next(
                (chunk.meta.worktree for chunk in chunks), ""
            )
            report.items.append(
                MigratedFile(
                    name.text, size, message_count, name.project, directory, [chunk.path for chunk in chunks]
                )
            )
    if not report.dry_run and (report.items or not (root / MANIFEST_FILE).exists()):
        _write_manifest(root, manifest_items, report.items)


def _iter_chunks(
    parts: list[Chunk], name: LegacyFileName, size: int, resolver: LegacyProjectResolver
) -> Iterator[Chunk]:
    daily_groups = (
        (part.meta, date, list(messages))
        for part in parts
        for date, messages in groupby(part.messages, lambda message: message.time[:10])
    )
    for number, (legacy_meta, date, messages) in enumerate(daily_groups, int(name.number or 1)):
        meta = structs.replace(
            resolver.resolve_sidecar(name.project, legacy_meta), date=date, number=number, schema_version=2
        )
        stem = build_chunk_path(meta).rpartition("-bs")[0]
        yield Chunk(
            f"{stem}-lg{compute_stable_id(name.text, str(size)):016x}_{number:03}.md", meta, messages, False
        )


def _encode_chunk(chunk: Chunk) -> tuple[bytes, bytes]:
    meta, text = chunk.meta, render_chunk(chunk).encode()
    name = f"{meta.project}_{meta.agent}_{meta.date}_{meta.number:03}".lower()
    sidecar = structs.replace(meta, id=name, producer=_PRODUCER, content_sha256=sha256(text).hexdigest())
    return text, msgspec.json.encode(sidecar)


def _write_manifest(
    root: Path, manifest_items: dict[tuple[str, int], MigratedFile], new_items: list[MigratedFile]
) -> None:
    """Write the manifest. The legacy files that it lists are no longer read in place."""
    items = manifest_items | {(item.name, item.bytes): item for item in new_items}
    kept_paths = {path for item in items.values() for path in item.paths}
    for path in {
        path for item in manifest_items.values() for path in item.paths
    } - kept_paths:  # moved to another project
        remove_chunk_files(root, path)
    manifest = MigrationManifest(
        generated_at=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", items=list(items.values())
    )
    make_private_directory((root / MANIFEST_FILE).parent)
    write_atomic(
        root / MANIFEST_FILE, msgspec.json.format(msgspec.json.encode(manifest)), mode=PRIVATE_FILE_MODE
    )


def _iter_unrecognised_files(tree: Path) -> Iterator[Path]:
    for path in list_files(tree):
        name = parse_legacy_name(path)
        if not path.endswith(_METADATA_FILES) and not (
            name and name.text == path and os.access(tree / path, os.R_OK)
        ):
            yield tree / path

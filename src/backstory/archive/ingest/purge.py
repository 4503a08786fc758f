"""Removes forgotten content from the chunk files. It is idempotent, so the next sync recovers from a kill."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec

from backstory.archive.model.checkout_registry import CheckoutRegistry
from backstory.archive.model.chunks import Chunk, get_sidecar_path
from backstory.archive.model.repository_identity import NO_PROJECT, RepositoryIdentity
from backstory.archive.storage.chunk_codec import encode_chunk
from backstory.archive.storage.chunk_files import (
    iter_chunk_paths,
    load_chunk,
    remove_chunk_files,
    write_chunk_files,
)
from backstory.archive.storage.excluded_projects import ExcludedProjects
from backstory.archive.storage.legacy_discovery import is_legacy_path
from backstory.archive.storage.markdown_parser import read_json_object, render_chunk
from backstory.archive.storage.tombstones import Tombstones
from backstory.core.files import PRIVATE_FILE_MODE, read_text, write_atomic
from backstory.core.locks import file_lock

_REQUIRED_FIELDS = ("id", "project", "agent", "date", "session_id", "kind")
_DERIVED_FIELDS = ("signals", "intent_entries", "keywords", "messages")  # they quote or index the old text


def purge_forgotten(root: Path) -> None:
    """Requires the writer lock, and a rebuild of the indexes afterwards."""
    tombstones, reset_pairs = Tombstones(root), set()
    remaining_repositories = set()
    for path in [path for path in iter_chunk_paths(root) if not is_legacy_path(path)]:
        chunk = load_chunk(root, path)
        remaining = tombstones.erase_forgotten(chunk)
        if remaining:
            remaining_repositories.add(remaining.meta.repository)
        if remaining is chunk and not contains_raw_phrase(root, chunk, tombstones):
            continue
        if (pair := (chunk.meta.project.lower(), chunk.meta.agent)) not in reset_pairs:
            reset_pairs.add(pair)
            _delete_total(root, *pair)
        if remaining is None:
            remove_chunk_files(root, path)
        else:
            files = (
                encode_chunk(remaining)
                if remaining.is_intact
                else _encode_markdown_chunk(root, remaining, tombstones)
            )
            write_chunk_files(root, path, *files)
    _remove_orphan_sidecars(root)
    _prune_checkouts(root, remaining_repositories)


def contains_raw_phrase(root: Path, chunk: Chunk, tombstones: Tombstones) -> bool:
    """Whether an aicx file has a forgotten phrase that is absent from its parsed, redacted messages."""
    if chunk.is_intact or is_legacy_path(chunk.path) or not tombstones.has_phrases:
        return False
    text = read_text(root / chunk.path)
    if tombstones.contains_phrase(text) and not tombstones.contains_phrase(render_chunk(chunk)):
        return True
    return any(
        _field_contains_phrase(field, tombstones)
        for field in read_json_object(root / get_sidecar_path(chunk.path)).items()
    )


def _field_contains_phrase(field: tuple[str, Any], tombstones: Tombstones) -> bool:
    name, value = field
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_field_contains_phrase(("", item), tombstones) for item in items)
    return name not in _REQUIRED_FIELDS and isinstance(value, str) and tombstones.contains_phrase(value)


def _encode_markdown_chunk(root: Path, chunk: Chunk, tombstones: Tombstones) -> tuple[bytes, bytes]:
    text = render_chunk(chunk).encode()
    old_fields = read_json_object(root / get_sidecar_path(chunk.path)) or msgspec.to_builtins(chunk.meta)
    fields = dict(
        field
        for field in old_fields.items()
        if field[0] not in _DERIVED_FIELDS and not _field_contains_phrase(field, tombstones)
    )
    fields.setdefault(
        "id", f"{chunk.meta.project}_{chunk.meta.agent}_{chunk.meta.date}_{chunk.meta.number:03}"
    )
    if fields.pop("content_sha256", None) and not chunk.is_native:  # a matching hash would imply valid spans
        fields["content_sha256"] = sha256(text).hexdigest()
    return text, msgspec.json.format(msgspec.json.encode(fields))


def _delete_total(root: Path, project: str, agent: str) -> None:
    """Delete the entry, because updates never lower a total. The rebuild counts the remaining chunks."""
    with file_lock(root / "locks" / "index.lock"), suppress(KeyError, TypeError, AttributeError):
        totals = read_json_object(root / "index.json")
        for name in [name for name in totals["projects"] if name.lower() == project]:
            totals["projects"][name]["agents"].pop(agent, None)
            if not totals["projects"][name]["agents"]:
                del totals["projects"][name]
        write_atomic(
            root / "index.json", msgspec.json.format(msgspec.json.encode(totals)), mode=PRIVATE_FILE_MODE
        )


def _remove_orphan_sidecars(root: Path) -> None:
    """A kill between deleting a chunk's two files leaves a sidecar with its title and file names."""
    for top_directory in ("store", NO_PROJECT):
        for sidecar in list((root / top_directory).rglob("*.meta.json")):
            path = sidecar.relative_to(root).as_posix().removesuffix(".meta.json") + ".md"
            if not (root / path).exists():
                remove_chunk_files(root, path)


def _prune_checkouts(root: Path, remaining_repositories: set[str]) -> None:
    """Remove the paths and remotes of checkouts without history, unless an exclusion depends on them."""
    registry, excluded_projects = CheckoutRegistry(root), ExcludedProjects(root)
    needed_keys = {
        record.checkout_key
        for record in registry.records
        if record.repository in remaining_repositories
        or excluded_projects.contains_repository(
            RepositoryIdentity(record.project, record.repository, record.worktree)
        )
    }
    registry.replace_records(record for record in registry.records if record.checkout_key in needed_keys)

"""Merge two branches' volumes and baselines, entry by entry."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from backstory.index.formats.baseline import Baseline, get_stale_reason
from backstory.index.formats.conflict_markers import get_their_changes, split_conflict_sides
from backstory.index.formats.hashing import fingerprint_repository_file
from backstory.index.formats.paths import (
    BASELINE_FILE,
    CODE_FILE,
    DATABASE_BASELINE_FILE,
    MERGED_FILES,
    decode_index_file,
)
from backstory.index.formats.section import Section, format_conflict_comment
from backstory.index.formats.volume import TableVolume, Volume

_CommentLine = tuple[str | None, str]

ATTRIBUTE_PATTERNS = tuple(f"**/{name}" for name in MERGED_FILES)


def resolve_merged_file(root: Path, path: str) -> tuple[Path, str] | None:
    """Return the index root and file name for a `path` that Git is merging; None if it is no index file."""
    name = next((name for name in MERGED_FILES if f"/{path}".endswith(f"/{name}")), None)
    return (root / path.removesuffix(name), name) if name else None


def merge_index_file(root: Path, name: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge a volume or the baseline. If both sides rewrote an entry, ours is stale and theirs a comment."""
    if name == BASELINE_FILE:
        return _merge_baselines(*(Baseline(data or b'{"version":1}') for data in (base, ours, theirs))).data
    volume_type, root_path = Volume if name == CODE_FILE else TableVolume, root.as_posix()
    sides = [
        volume_type.parse(decode_index_file(name, data), root_path)
        if data
        else volume_type.create_empty(root_path)
        for data in (base, ours, theirs)
    ]
    return _merge_volumes(*sides).text.encode()


def resolve_conflict_markers(root: Path, files: Mapping[str, bytes], names: list[str]) -> dict[str, bytes]:
    """Merge the sides of the volumes and baseline among `names`, which hold conflict markers."""
    sides = {name: split_conflict_sides(files[name]) for name in names if name != DATABASE_BASELINE_FILE}
    merged = {name: merge_index_file(root, name, *versions) for name, versions in sides.items()}
    if CODE_FILE in sides and BASELINE_FILE in sides:
        merged |= _resolve_by_source_hash(root, sides, merged)
    return merged


def _resolve_by_source_hash(
    root: Path, sides: Mapping[str, list[bytes]], merged: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Where both sides changed an entry and the base is unknown, choose the one that matches the source."""
    texts = [decode_index_file(CODE_FILE, data) for data in (merged[CODE_FILE], *sides[CODE_FILE][1:])]
    volume, ours, theirs = (Volume.parse(text, root.as_posix()) for text in texts)
    branches = list(zip((ours, theirs), map(Baseline, sides[BASELINE_FILE][1:]), strict=True))
    lines, records = {}, {}
    for path in (path for path, line in ours.lines.items() if theirs.lines.get(path, line) != line):
        source = fingerprint_repository_file(root, path)
        pairs = [(side.lines[path], baseline.records.get(path)) for side, baseline in branches]
        if len(current_pairs := [pair for pair in pairs if not get_stale_reason(*pair, source, True)]) == 1:
            lines[path], records[path] = current_pairs[0]
    return {
        CODE_FILE: volume.with_changes(lines).text.encode(),
        BASELINE_FILE: Baseline(merged[BASELINE_FILE]).with_changes(records).data,
    }


def _merge_volumes(base: Volume, ours: Volume, theirs: Volume) -> Volume:
    if theirs.has_merge_layout and not (base.has_merge_layout or ours.has_merge_layout):
        ours = ours.with_merge_layout(directory for directory, _ in theirs.iter_resolved_sections())
    merged = ours.with_changes(get_their_changes(base.lines, ours.lines, theirs.lines))
    base_comments, their_comments = _get_comment_lines(base), _get_comment_lines(theirs)
    merged_comments = _get_comment_lines(merged)
    added = [
        comment
        for comment in their_comments
        if comment not in base_comments and comment not in merged_comments
    ]
    for directory, section in theirs.iter_resolved_sections():
        for name, line in section.lines.items():
            key = theirs.join_key(directory, name)
            if line not in (base.lines.get(key), merged.lines.get(key)):
                added.append((directory, format_conflict_comment(line)))
    return _apply_comment_changes(merged, added, base_comments.keys() - their_comments.keys())


def _get_comment_lines(volume: Volume) -> dict[_CommentLine, None]:
    """Return (directory, line) for every non-entry line. The directory is None outside resolved sections."""
    comments: list[_CommentLine] = [(None, line) for line in _get_preamble_section(volume).comment_lines]
    for directory, section in zip(volume.layout.directories, volume.sections, strict=True):
        unresolved_lines = [section.header.rstrip(), *section.lines.values()] if directory is None else []
        comments += [(directory, line) for line in (*unresolved_lines, *section.comment_lines)]
    return dict.fromkeys(comments)


def _apply_comment_changes(volume: Volume, added: list[_CommentLine], removed: set[_CommentLine]) -> Volume:
    directories = [None, *volume.layout.directories]
    sections = [_get_preamble_section(volume), *volume.sections]
    first_indexes = {directory: index for index, directory in reversed(list(enumerate(directories)))}
    added_lines: dict[int, list[str]] = defaultdict(list)
    for directory, line in added:
        added_lines[first_indexes.get(directory, 0)].append(f"\n{line}{volume.carriage_return}")
    for index, (directory, section) in enumerate(zip(directories, sections, strict=True)):
        if removed or index in added_lines:
            kept_lines = [
                line for line in section.body.split("\n") if (directory, line.rstrip("\r")) not in removed
            ]
            sections[index] = Section(section.header, "".join(added_lines[index]) + "\n".join(kept_lines))
    return type(volume)(
        sections[0].header + sections[0].body, sections[1:], volume.root, volume.final_newline
    )


def _get_preamble_section(volume: Volume) -> Section:
    marker = volume.preamble.partition("\n")[0]
    return Section(marker, volume.preamble[len(marker) :])


def _merge_baselines(base: Baseline, ours: Baseline, theirs: Baseline) -> Baseline:
    sides = (base, ours, theirs)
    for side in sides:
        side.check_version()
    fields = [{key: msgspec.json.decode(value) for key, value in side.fields.items()} for side in sides]
    files = _merge_bindings(*(side.get("files") or {} for side in fields))
    tables = _merge_bindings(*(side.tables for side in sides))
    settings = {
        key: value
        for key, value in get_their_changes(*fields).items()
        if key not in ("files", "database_cognition") and value is not None
    }
    if theirs.has_merge_layout and not (base.has_merge_layout or ours.has_merge_layout):
        ours = ours.with_merge_layout()
    return ours.with_changes(files, tables, settings)


def _merge_bindings(
    base: Mapping[str, Any], ours: Mapping[str, Any], theirs: Mapping[str, Any]
) -> dict[str, Any]:
    changes = get_their_changes(base, ours, theirs)
    for key in ours.keys() & theirs.keys() - changes.keys():
        base_hash, our_hash, their_hash = (
            side.get(key, {}).get("entry_sha256") for side in (base, ours, theirs)
        )
        if their_hash not in (base_hash, our_hash, None) and our_hash in (base_hash, None):
            changes[key] = theirs[key]  # the volume takes their line
    return changes

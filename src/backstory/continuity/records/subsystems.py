"""Subsystem notes and area counters, stored in one shard file per subsystem or area."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct, field

from backstory.continuity.records.model import RecordRow, Strategy
from backstory.continuity.storage import layout
from backstory.continuity.storage.encoding import to_fields
from backstory.continuity.storage.json_parsing import Fields, coerce_struct, parse_documents
from backstory.continuity.storage.store import RecordStore
from backstory.core.redaction import redact

_AREA_PARENTS = ("src", "tests", "docs")
_NOTE_FILE_PATTERN = r"--note-[0-9TZ]+-[0-9a-f]{12}--[0-9a-f]{8}\.json$"


class SubsystemNote(RecordRow, kw_only=True):
    kind = "note"

    text: str = ""
    files: list[str] = field(default_factory=list)
    subsystem: str = ""

    def get_text(self) -> str:
        return f"{self.subsystem}: {self.text}"

    def get_search_text(self) -> str:
        return " ".join([self.subsystem, self.text, *self.files])

    def get_paths(self) -> list[str]:
        return self.files


class Subsystem(Struct, kw_only=True):
    name: str = ""
    description: str = ""  # the newest note, for aictx
    key_paths: list[str] = []
    entry_points: list[str] = []
    relevant_tests: list[str] = []
    fragile_areas: list[str] = []
    notes: list[SubsystemNote] = []


class Area(Struct, kw_only=True):
    area_id: str = ""
    executions: int = 0
    failure_count: int = 0
    strategy_count: int = 0
    files: dict[str, int] = {}
    tests: dict[str, int] = {}
    related_files: list[str] = []
    related_tests: list[str] = []


def load_subsystems(store: RecordStore) -> dict[str, Subsystem]:
    snapshot = [
        item
        for value in store.load_documents(layout.SUBSYSTEMS_SNAPSHOT)
        for item in _get_snapshot_subsystems(value)
    ]
    versions = _load_shard_versions(store, layout.SUBSYSTEMS, "name", snapshot)
    return {name: merge_subsystems(value) for name, value in versions.items()}


def load_areas(store: RecordStore) -> dict[str, Area]:
    tables = [value.get("areas") for value in store.load_documents(layout.AREAS_SNAPSHOT)]
    snapshot = [item for table in tables if isinstance(table, dict) for item in table.values()]
    versions = _load_shard_versions(store, layout.AREAS, "area_id", snapshot)
    return {name: merge_areas(value) for name, value in versions.items()}


def merge_subsystems(versions: Iterable[Fields]) -> Subsystem:
    """Merge the notes of all `versions`. A description written by aictx or by hand becomes a note."""
    subsystems = [coerce_struct(version, Subsystem) for version in versions]
    notes = {note.get_identity(): note for version in subsystems for note in version.notes}
    merged = Subsystem(name=subsystems[0].name)
    note_texts = {note.text for note in notes.values()}
    for version in subsystems:
        if version.description and version.description not in note_texts:
            note_texts.add(version.description)
            # The description is newer than the notes in the same version.
            newest = max(((note.timestamp, note.microseconds) for note in version.notes), default=("", -1))
            note = SubsystemNote(text=version.description, files=version.key_paths, subsystem=version.name)
            note.id, note.timestamp, note.microseconds = note.get_identity(), newest[0], newest[1] + 1
            notes[note.id] = note
    for name in ("key_paths", "entry_points", "relevant_tests", "fragile_areas"):
        setattr(merged, name, sorted({item for version in subsystems for item in getattr(version, name)}))
    merged.notes = sorted(notes.values(), key=lambda note: (note.timestamp, note.microseconds, note.id))
    merged.description = merged.notes[-1].text if merged.notes else ""
    return merged


def merge_areas(versions: Iterable[Fields]) -> Area:
    """Take the maximum of each counter. `update_area_counters` later recounts from the merged log."""
    merged = Area()
    for area in (coerce_struct(version, Area) for version in versions):
        merged.area_id = area.area_id
        for name in ("executions", "failure_count", "strategy_count"):
            setattr(merged, name, max(getattr(merged, name), getattr(area, name)))
        merged.files = dict(Counter(merged.files) | Counter(area.files))
        merged.tests = dict(Counter(merged.tests) | Counter(area.tests))
    merged.related_files, merged.related_tests = (
        _get_most_common(merged.files),
        _get_most_common(merged.tests),
    )
    return merged


def get_area_id(paths: Sequence[str]) -> str:
    """Return the most common first component of `paths`; two components under `src`, `tests`, `docs`."""
    path_components = [path.split("/") for path in paths]
    area_counts = Counter("/".join(path[: 2 if path[0] in _AREA_PARENTS else 1]) for path in path_components)
    return area_counts.most_common(1)[0][0] if area_counts else "unknown"


def update_area_counters(store: RecordStore, run: Strategy) -> None:
    """Update an area's shard with `run`, which must already be in the log.

    Every run in an area changes the same lines, so branches leave the shard to the default branch, where
    the next run recounts from the merged log.
    """
    if store.writes_fragments or store.has_private_records:
        return
    rows = [row for row in store.load_rows(layout.STRATEGIES, Strategy) if row.area_id == run.area_id]
    distinct_runs = {row.id or (row.task_id, row.timestamp): row for row in rows}
    # The shard may be ahead of the log, whose older rows aictx discards.
    previous_area = load_areas(store).get(run.area_id) or Area(area_id=run.area_id)
    versions = [
        _add_runs(previous_area, [run]),
        _add_runs(Area(area_id=run.area_id), list(distinct_runs.values())),
    ]
    save_shard(store, merge_areas(map(to_fields, versions)))


def add_note(store: RecordStore, note: SubsystemNote) -> None:
    added = Subsystem(name=note.subsystem, key_paths=note.files, notes=[note])
    if store.writes_fragments or store.has_private_records:
        for directory in store.write_directories:
            fields = to_fields(merge_subsystems([to_fields(added)]))
            store.save(_get_note_file_name(note), fields, directory=directory, durable=True)
        return
    name, existing = _get_shard_file_name(store, added), load_subsystems(store).get(note.subsystem, added)
    for directory in store.write_directories:
        versions = parse_documents(directory.read(name)) or [to_fields(existing)]
        store.save(
            name,
            to_fields(merge_subsystems([to_fields(added), *versions])),
            directory=directory,
            durable=True,
        )


def save_shard(store: RecordStore, shard: Subsystem | Area) -> None:
    store.save(_get_shard_file_name(store, shard), to_fields(shard))


def has_shard_file(store: RecordStore, shard: Subsystem | Area) -> bool:
    return bool(store.primary_directory.read(_get_shard_file_name(store, shard)))


def _get_note_file_name(note: SubsystemNote) -> str:
    """Name a shard that holds one note. Newer notes sort last, since aictx uses the last shard."""
    stem, name_hash = _get_file_name_parts(note.subsystem)
    time = re.sub("[-:]", "", note.timestamp)
    return f"{layout.SUBSYSTEMS}/{stem}--note-{time}-{note.id}--{name_hash}.json"


def _get_file_name_parts(name: str) -> tuple[str, str]:
    from hashlib import sha256

    stem = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-.")[:80] or "shard"
    return stem, sha256(name.encode()).hexdigest()[:8]


def _get_shard_file_name(store: RecordStore, shard: Subsystem | Area) -> str:
    """Return aictx 7's file name for `shard`, or aictx 6's if only that file exists."""
    directory, name = (
        (layout.AREAS, shard.area_id) if isinstance(shard, Area) else (layout.SUBSYSTEMS, shard.name)
    )
    name = redact(name)
    stem, name_hash = _get_file_name_parts(name)
    legacy_name, current_name = f"{directory}/{stem}.json", f"{directory}/{stem}--{name_hash}.json"
    is_in_legacy_file = any(
        name in (document.get("name"), document.get("area_id"))
        for document in store.load_documents(legacy_name)
    )
    return legacy_name if is_in_legacy_file and not store.read_versions(current_name) else current_name


def _load_shard_versions(
    store: RecordStore, directory: str, key: str, snapshot: list[Any]
) -> dict[str, list[Fields]]:
    """Group versions by name. Precedence: aictx 7 files, aictx 6 files, the local snapshot.

    Single-note files are added to whichever applies.
    """
    layers: list[dict[str, list[Fields]]] = [{}, {}, {}, {}]
    layered_items = [(0, item) for item in snapshot]
    for name in store.list_files(f"{directory}/*.json"):
        is_aictx_7_name = re.search(r"--[0-9a-f]{8}\.json$", name)
        layer = 3 if re.search(_NOTE_FILE_PATTERN, name) else 2 if is_aictx_7_name else 1
        layered_items += [(layer, item) for item in store.load_documents(name)]
    for layer, item in layered_items:
        if isinstance(item, dict) and isinstance(item.get(key), str):
            layers[layer].setdefault(item[key], []).append(item)
    versions = layers[0] | layers[1] | layers[2]
    for name, note_versions in layers[3].items():
        versions.setdefault(name, []).extend(note_versions)
    return versions


def _get_snapshot_subsystems(snapshot: Fields) -> list[Any]:
    items = snapshot.get("subsystems")
    return items if isinstance(items, list) else []


def _add_runs(area: Area, runs: Sequence[Strategy]) -> Area:
    files = Counter(path for run in runs for path in run.files_edited)
    tests = Counter(test for run in runs for test in run.tests_executed)
    return Area(
        area_id=area.area_id,
        executions=area.executions + len(runs),
        strategy_count=area.strategy_count + len(runs),
        failure_count=area.failure_count + sum(run.is_failure for run in runs),
        files=dict(files + Counter(area.files)),
        tests=dict(tests + Counter(area.tests)),
    )


def _get_most_common(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=lambda name: (-counts[name], name))[:8]

"""Create an index, and write its first baseline."""

import math
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from backstory.index.authoring.apply import (
    build_index_file_records,
    build_source_records,
    create_baseline,
    encode_volume,
    prepare_code_volume,
    save_index,
)
from backstory.index.authoring.configure import change_config
from backstory.index.formats import json_codec, manifest, templates
from backstory.index.formats.baseline import Baseline, build_record
from backstory.index.formats.errors import IndexConfigError, InvalidIndexError
from backstory.index.formats.manifest import LOCALES
from backstory.index.formats.paths import (
    BASELINE_FILE,
    CODE_FILE,
    CONFIG_FILE,
    DATABASE_FILE,
    MANIFEST_FILE,
    META_FILE,
    has_index,
    read_index_config,
    read_index_file,
)
from backstory.index.formats.settings import (
    SCOPE_PROFILES,
    build_default_config,
    parse_settings,
)
from backstory.index.formats.tag_dictionary import parse_meta
from backstory.index.storage.loader import RepositoryIndex, load_index
from backstory.index.storage.transaction import commit_files, lock_for_writing
from backstory.index.verification.drift import scan_drift

_HOST_SETTINGS = {
    "claude": {"overview_delivery.chunk_tokens": 12_000, "maintain_transport_budget_bytes": 40 << 10}
}


class ScanResult(Struct):
    """`bound` counts the existing entries that were bound to their files' current content."""

    dry_run: bool
    imported: bool
    files: int
    observed: int
    skipped: int
    bound: int
    missing: int
    authoring_rounds: int


def create_index(
    root: Path, locale: str | None = None, scope_profile: str | None = None, dry_run: bool = False
) -> list[str]:
    """Write what an index lacks, or import a legacy one. Returns the files written."""
    for name, value, choices in (
        ("locale", locale, LOCALES),
        ("scope_profile", scope_profile, SCOPE_PROFILES),
    ):
        if value not in (None, *choices):
            raise IndexConfigError(f"{name} is {value!r}; expected one of {', '.join(choices)}.")
    new_files = _build_initial_files(root, locale, scope_profile)
    if dry_run or not new_files:
        return list(new_files)
    with lock_for_writing(root):
        new_files = _build_initial_files(root, locale, scope_profile)
        if has_index(root) and (index := load_index(root)).is_legacy:
            _save_with_file_hashes(index, index.files | new_files)
        else:
            commit_files(root, {}, new_files)
    return list(new_files)


def _build_initial_files(root: Path, locale: str | None, profile: str | None) -> dict[str, bytes]:
    has_config = read_index_file(root, CONFIG_FILE) is not None
    if has_index(root):
        index = load_index(root)
        files = (
            {name: index.files[name] for name in (META_FILE, CODE_FILE, MANIFEST_FILE)}
            if index.is_legacy
            else {}
        )
        # Entries written without a config assume that every file is in scope.
        config = build_default_config(index.locale, profile) if profile and not has_config else None
    else:
        locale = locale or ("zh-CN" if read_index_config(root).get("locale") == "zh-CN" else "en-US")
        texts = {
            META_FILE: templates.render_meta(locale),
            CODE_FILE: templates.CODE_TEMPLATE,
            MANIFEST_FILE: templates.render_manifest(locale, root.name),
        }
        if read_index_file(root, DATABASE_FILE) is not None:
            texts[MANIFEST_FILE] = manifest.declare_volume(texts[MANIFEST_FILE], DATABASE_FILE)
        files = {name: text.encode() for name, text in texts.items() if read_index_file(root, name) is None}
        config = None if has_config else build_default_config(locale, profile or "production")
    return {CONFIG_FILE: json_codec.encode_json(config), **files} if config else files


def add_database_volume(root: Path) -> list[str]:
    """Declare the database volume, creating it and the index as needed. Returns the files written."""
    written_files = create_index(root)
    with lock_for_writing(root):
        index = load_index(root)
        if DATABASE_FILE in index.manifest.declared:
            return written_files
        files = {DATABASE_FILE: templates.DATABASE_TEMPLATE.encode()} | index.files
        files[MANIFEST_FILE] = manifest.declare_volume(index.get_text(MANIFEST_FILE), DATABASE_FILE).encode()
        parse_meta(index.get_text(META_FILE), ["database"])  # raises if the tables' dictionary is incomplete
        _save_with_file_hashes(index, files)
    return list(dict.fromkeys([*written_files, DATABASE_FILE, MANIFEST_FILE]))


def apply_host_settings(root: Path, host: str, dry_run: bool = False) -> bool:
    """Raise the reply sizes for `host` in the local config, unless they are already set."""
    config_values = read_index_config(root, local=True)
    unset_settings = {
        key: value
        for key, value in _HOST_SETTINGS.get(host, {}).items()
        if key.split(".")[0] not in config_values
    }
    for key, value in () if dry_run else unset_settings.items():
        change_config(root, key, value, local=True)
    return bool(unset_settings)


def scan_repository(root: Path, *, dry_run: bool = False, force: bool = False) -> ScanResult:
    """Record every file in scope, and bind existing entries to their files' current content."""
    exists = has_index(root)
    imported = exists and load_index(root).is_legacy
    rebuild = force or read_index_file(root, BASELINE_FILE) is None
    if not (rebuild or imported or not exists):
        raise IndexConfigError(
            "The index already has a baseline.",
            "`backstory verify` reports drift. `backstory scan --force` declares every entry up to date.",
        )
    if dry_run:
        files = _build_initial_files(root, None, None)
        index = RepositoryIndex(root, (load_index(root).on_disk if exists else {}) | files)
        if CONFIG_FILE in files:
            index.settings = parse_settings(build_default_config(index.locale))
        return _record_baseline(index, imported, rebuild, dry_run=True)
    create_index(root)
    with lock_for_writing(root):
        return _record_baseline(load_index(root), imported, rebuild, dry_run=False)


def _record_baseline(index: RepositoryIndex, imported: bool, rebuild: bool, *, dry_run: bool) -> ScanResult:
    baseline = _clear_file_records(index)
    blank_index = RepositoryIndex(index.root, index.files | {BASELINE_FILE: baseline.data})
    blank_index.settings = index.settings
    drift_scan = scan_drift(blank_index if rebuild else index, write=not dry_run)
    lines, drift = index.code.lines, drift_scan.drift
    if rebuild and not dry_run:
        files = dict(index.files)
        if CODE_FILE in index.manifest.enabled:
            files[CODE_FILE] = encode_volume(index, prepare_code_volume(index, drift_scan))
        records = {path: build_record(source, lines.get(path)) for path, source in drift_scan.files.items()}
        records |= build_source_records(drift_scan) | build_index_file_records(files)
        save_index(index, files, baseline.with_changes(records).with_merge_layout())
    round_count = math.ceil(len(drift.missing) / index.settings.code_cognition_batch_entries)
    bound_count = len(drift.unbaselined) if rebuild else 0
    return ScanResult(
        dry_run,
        imported,
        len(drift_scan.files),
        len(drift_scan.observed),
        len(drift.skipped),
        bound_count,
        len(drift.missing),
        round_count,
    )


def _clear_file_records(index: RepositoryIndex) -> Baseline:
    """Return the baseline without file records. Replace a corrupt one, but reject a newer version."""
    fields = {}
    with suppress(InvalidIndexError):
        fields = index.baseline.fields if BASELINE_FILE in index.files else {}
    if "version" not in fields:
        return create_baseline(index)
    index.baseline.check_version()
    return Baseline(json_codec.encode_json(fields | {"files": {}}))


def _save_with_file_hashes(index: RepositoryIndex, files: dict[str, bytes]) -> None:
    has_baseline = BASELINE_FILE in files
    save_index(
        index, files, index.baseline.with_changes(build_index_file_records(files)) if has_baseline else None
    )

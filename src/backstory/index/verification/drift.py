"""Compare the entries with the files."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from backstory.core.git import find_checkout, read_git_paths
from backstory.index.formats.baseline import get_content_hash, is_same_source
from backstory.index.formats.errors import IndexConfigError
from backstory.index.formats.hashing import Fingerprint
from backstory.index.formats.paths import BASELINE_FILE, CODE_FILE, CURATION_FILE, read_json_object
from backstory.index.formats.volume import is_storable_path
from backstory.index.storage.format_check import FormatCheck, check_format
from backstory.index.storage.loader import RepositoryIndex
from backstory.index.worktree.inventory import InventoryScanner
from backstory.index.worktree.scope import OBSERVE_ROLE, OPTIONAL_ROLE


class CodeDrift(Struct):
    """Only the first four classes require work. `renamed` maps a new path to the old one."""

    missing: list[str] = []
    stale: list[str] = []
    unbaselined: list[str] = []
    orphan: list[str] = []
    renamed: dict[str, str] = {}
    line_ending_only: list[str] = []
    skipped: list[str] = []
    curation_excluded: list[str] = []
    observed_new: list[str] = []
    observed_changed: list[str] = []
    observed_removed: list[str] = []

    @property
    def paths_to_write(self) -> list[str]:
        return self.stale + self.unbaselined + self.missing

    def select_paths(self, paths: Container[str]) -> CodeDrift:
        """Return the drift of `paths` only."""
        classes = {
            name: [path for path in class_paths if path in paths]
            for name, class_paths in asdict(self).items()
            if name != "renamed"
        }
        return replace(
            self, renamed={new: old for new, old in self.renamed.items() if new in paths}, **classes
        )

    def exclude_paths(self, stored_paths: Container[str]) -> CodeDrift:
        """The work that is left after a write."""
        missing, stale, unbaselined, orphan = (
            [path for path in paths if path not in stored_paths]
            for paths in (self.missing, self.stale, self.unbaselined, self.orphan)
        )
        return CodeDrift(missing, stale, unbaselined, orphan, skipped=self.skipped)


class DriftScan(Struct):
    """`files` have the index role. `ignored_index_files` would be left out of a commit."""

    drift: CodeDrift
    format_check: FormatCheck
    files: dict[str, Fingerprint]
    observed: dict[str, Fingerprint]
    ignored_index_files: list[str]


class _CurationDecision(Struct):
    path: str
    decision: Literal["include", "exclude"]
    source_sha256: str = ""


def scan_drift(index: RepositoryIndex, *, write: bool = True, ignore_cache: bool = False) -> DriftScan:
    """`write` lets it refresh its local caches."""
    scanner = InventoryScanner(index.root, index.settings)
    format_check = check_format(index, write=write)
    inventory, files = scanner.finish_scan(format_check.source_hashes, write=write, ignore_cache=ignore_cache)
    ignored = sorted(index.on_disk.keys() - inventory.listed_index_files) if find_checkout(index.root) else []
    observed = inventory.get_files(OBSERVE_ROLE)
    observed |= {
        path: source for path, source in inventory.get_files(OPTIONAL_ROLE).items() if path not in files
    }
    result = DriftScan(CodeDrift(), format_check, files, observed, [] if index.interrupted else ignored)
    if CODE_FILE not in index.manifest.enabled:
        return replace(result, files={}, observed={})
    included = _apply_curation(index, result)
    source_hashes = format_check.source_hashes
    mismatched_paths = [
        path for path, source in files.items() if source_hashes.get(path) != (source.sha256 or "unread")
    ]
    _classify_entries(index, result, [path for path in mismatched_paths if path in source_hashes])
    new_paths = [path for path in mismatched_paths if path not in source_hashes]
    _classify_new_files(result, new_paths, included)
    if len(source_hashes) > len(files) - len(new_paths):
        _classify_orphans(index, result)
    _classify_observed(index, result)
    return result


def _apply_curation(index: RepositoryIndex, result: DriftScan) -> set[str]:
    """Remove the files that curation excludes and return those it includes, if their hashes still match."""
    try:
        decisions = msgspec.convert(
            read_json_object(index.root, CURATION_FILE).get("decisions") or [], list[_CurationDecision]
        )
    except msgspec.ValidationError as error:
        raise IndexConfigError(f"{CURATION_FILE} is not valid: {error}.", "Edit it.") from None
    included = set()
    for decision in decisions:
        source = result.files.get(decision.path)
        if source and decision.source_sha256 in (source.sha256, source.normalized):
            if decision.decision == "include":
                included.add(decision.path)
            else:
                result.drift.curation_excluded.append(decision.path)
                del result.files[decision.path]
    return included


def _classify_entries(index: RepositoryIndex, result: DriftScan, paths: list[str]) -> None:
    drift, ignore_line_endings = result.drift, index.settings.line_ending_tolerance
    get_record = index.baseline.get_record_getter(len(paths))
    for path in paths:
        record = get_record(path)
        if record is None:
            drift.unbaselined.append(path)
        elif result.format_check.source_hashes[path] and is_same_source(
            record, result.files[path], ignore_line_endings
        ):
            drift.line_ending_only.append(path)
        else:
            drift.stale.append(path)


def _classify_new_files(result: DriftScan, paths: list[str], included: set[str]) -> None:
    """Paths that differ only in case cannot share an index, so the first keeps the name."""
    used_names = (
        {path.lower() for path in result.format_check.source_hashes if path in result.files}
        if paths
        else set()
    )
    for path in paths:
        lowered = path.lower()
        if (
            (result.files[path].skip_reason and path not in included)
            or lowered in used_names
            or not is_storable_path(path)
        ):
            result.drift.skipped.append(path)
        else:
            result.drift.missing.append(path)
            used_names.add(lowered)


def _classify_orphans(index: RepositoryIndex, result: DriftScan) -> None:
    drift, files = result.drift, result.files
    orphans = [path for path in result.format_check.source_hashes if path not in files]
    directories = (
        {path[: index + 1] for path in files for index in _iter_slash_indexes(path)}
        if any(path[-1] == "/" for path in orphans)
        else ()
    )
    orphans = [path for path in orphans if path not in directories]
    get_record = index.baseline.get_record_getter(len(orphans))
    # A commented-out entry reads as the entry of a file named `#...`; it is one only if such a file was seen.
    orphans = [path for path in orphans if not path.rpartition("/")[2].startswith("#") or get_record(path)]
    if orphans and find_checkout(index.root):
        listed = read_git_paths(index.root, "ls-files", "-z", "-t")
        sparse = {line[2:] for line in listed if line[0] == "S" and not (index.root / line[2:]).exists()}
        orphans = [path for path in orphans if path not in sparse]
    orphan_hashes = {
        path: get_content_hash(record)
        for path in orphans
        if result.format_check.source_hashes[path] and (record := get_record(path))
    }
    new_files = {path: files[path].normalized for path in drift.missing} if orphan_hashes else {}
    drift.renamed = match_renames(orphan_hashes, new_files)
    moved = set(drift.renamed.values())
    drift.missing = [path for path in drift.missing if path not in drift.renamed]
    drift.orphan = sorted(path for path in orphans if path not in moved)


def match_renames(deleted_files: dict[str, str], new_files: dict[str, str]) -> dict[str, str]:
    """Map new paths to old paths with the same hash. Identical files are matched by their path suffixes."""
    deleted_files, pairs = dict(deleted_files), {}
    deleted_hashes = set(deleted_files.values())
    new_files = {
        path: content_hash for path, content_hash in new_files.items() if content_hash in deleted_hashes
    }
    for depth in range(max((path.count("/") for path in new_files), default=0) + 2):
        groups: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate((deleted_files, new_files)):
            for path, content_hash in paths.items():
                groups[content_hash, *path.split("/")[::-1][:depth]][side].append(path)
        for old, new in groups.values():
            if len(old) == len(new) == 1:
                pairs[new[0]] = old[0]
                del deleted_files[old[0]], new_files[new[0]]
    return dict(sorted(pairs.items()))


def _classify_observed(index: RepositoryIndex, result: DriftScan) -> None:
    if BASELINE_FILE not in index.files:
        return
    drift, recorded_hashes = result.drift, result.format_check.observed_hashes
    differing = [
        path for path, source in result.observed.items() if recorded_hashes.get(path) != source.sha256
    ]
    get_record = index.baseline.get_record_getter(len(differing))
    for path in differing:
        record = get_record(path) if path in recorded_hashes else None
        if record is None:
            drift.observed_new.append(path)
        elif not is_same_source(record, result.observed[path], index.settings.line_ending_tolerance):
            drift.observed_changed.append(path)
    drift.observed_removed = [path for path in recorded_hashes if path not in result.observed]


def _iter_slash_indexes(path: str) -> Iterable[int]:
    return (index for index, character in enumerate(path) if character == "/")

"""Check the index files without reading any source: syntax errors, and each entry's bound source hash."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from backstory.index.formats.baseline import BaselineRecord
from backstory.index.formats.paths import BASELINE_FILE
from backstory.index.formats.section_headers import parse_header
from backstory.index.formats.tag_dictionary import TagDictionary
from backstory.index.formats.volume import TableVolume, Volume
from backstory.index.storage import cache
from backstory.index.storage.loader import RepositoryIndex

_CACHE_FILE = "audit.cache"


class IndexProblem(Struct, frozen=True):
    """An `error` makes the structure invalid. A `warning` does not affect the result."""

    code: str
    cause: str
    fix: str
    severity: str = "error"


class FormatCheck(Struct):
    """`source_hashes` maps each file entry to its source hash, or to "" if invalid or modified."""

    cache_key: str
    source_hashes: dict[str, str]
    observed_hashes: dict[str, str]
    entry_errors: dict[str, str]
    problems: list[IndexProblem]


def check_format(index: RepositoryIndex, *, write: bool = True) -> FormatCheck:
    cache_key = _get_cache_key(index)
    result = cache.read_cache(index.root, _CACHE_FILE, FormatCheck)
    if result is None or result.cache_key != cache_key:
        result = _run_format_check(index, cache_key)
        if write:
            cache.write_cache(index.root, _CACHE_FILE, result)
    return result


def update_format_check(
    new_index: RepositoryIndex,
    previous: FormatCheck,
    stored_lines: Mapping[str, str | None],
    records: Mapping[str, BaselineRecord | None],
) -> FormatCheck:
    """Update `previous` for a write of validated lines, without checking the other entries again."""
    entry_errors = {key: error for key, error in previous.entry_errors.items() if key not in stored_lines}
    result = FormatCheck(
        _get_cache_key(new_index),
        previous.source_hashes.copy(),
        previous.observed_hashes.copy(),
        entry_errors,
        previous.problems,
    )
    for path, record in records.items():
        result.source_hashes.pop(path, None)
        result.observed_hashes.pop(path, None)
        if record and stored_lines.get(path):
            result.source_hashes[path] = record["sha256"]
        elif record and record.get("role") == "observe":
            result.observed_hashes[path] = record["sha256"]
    cache.write_cache(new_index.root, _CACHE_FILE, result)
    return result


def _get_cache_key(index: RepositoryIndex) -> str:
    return index.identity + (index.get_file_hash(BASELINE_FILE) if BASELINE_FILE in index.files else "")


def _run_format_check(index: RepositoryIndex, cache_key: str) -> FormatCheck:
    records = index.baseline.records
    observed = {path: record["sha256"] for path, record in records.items() if record.get("role") == "observe"}
    result = FormatCheck(cache_key, {}, observed, {}, [])
    for domain, volume in (("code", index.code), ("database", index.database)):
        _check_volume(volume, index.dictionaries[domain], result)
    for directory, section in index.code.iter_resolved_sections():
        prefix = f"{directory}/" if directory else ""
        for name, line_hash in section.line_hashes.items():
            path = prefix + name
            record = records.get(path)
            is_intact = (
                record
                and record.get("entry_sha256", line_hash) == line_hash
                and path not in result.entry_errors
            )
            result.source_hashes[path] = (
                record["sha256"] if record and is_intact and name not in section.conflict_comments else ""
            )
    return result


def _check_volume(volume: Volume, dictionary: TagDictionary, result: FormatCheck) -> None:
    tag_errors: dict[str, str] = {}
    occurrence_count = 0
    for directory, section in zip(volume.layout.directories, volume.sections, strict=True):
        if directory is None:
            if section.lines and (isinstance(volume, TableVolume) or parse_header(section.header)):
                cause = (
                    f"{volume.file_name} has a header that resolves to no directory: {section.header.strip()}"
                )
                result.problems.append(IndexProblem("header_unresolved", cause, "Edit that header."))
            continue
        analysis = section.analysis
        occurrence_count += len(section.lines) + len(analysis.duplicate_names)
        for name in analysis.malformed_names:
            result.entry_errors[volume.join_key(directory, name)] = (
                "its fields are not F, R, A and S, in that order"
            )
        for tag, names in analysis.names_by_tag.items():
            if tag not in tag_errors:
                tag_errors[tag] = dictionary.get_tag_error(tag)
            for name in names if tag_errors[tag] else ():
                result.entry_errors[volume.join_key(directory, name)] = tag_errors[tag]
        for line in analysis.invalid_lines:
            cause = f"{volume.file_name} has a line that is not an entry: {line[:80]}"
            result.problems.append(IndexProblem("line_invalid", cause, "Edit or delete that line."))
    if occurrence_count != len(volume.lines):
        counts = Counter(
            volume.join_key(directory, name)
            for directory, section in volume.iter_resolved_sections()
            for name in (*section.lines, *section.analysis.duplicate_names)
        )
        result.entry_errors |= {
            key: "it appears more than once" for key, count in counts.items() if count > 1
        }

"""Find the agents' log files. This runs before every search, so it opens no log."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from stat import S_ISREG
from typing import NamedTuple
from zlib import crc32

from backstory.agents import AGENT_SPECS, AGENTS, LogPattern, get_agent_home, get_editor_directory
from backstory.archive.readers.codex.rollout_files import parse_rollout_name, read_title_records


class LogFile(NamedTuple):
    agent: str
    path: str
    size: int
    stat_signature: str  # changes whenever the log may have changed
    is_fallback: bool = False


def get_log_roots(extra_roots: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Return (agent, directory) for each outermost log directory that exists or is configured."""
    roots: list[tuple[str, str]] = []
    for agent, home, directory, pattern in _iter_search_directories(extra_roots):
        is_nested = any(
            owner == agent and f"{directory}{os.sep}".startswith(root + os.sep) for owner, root in roots
        )
        if pattern.is_project_list:
            roots += [
                (agent, os.path.dirname(path)) for path, _ in _find_files(agent, home, directory, pattern)
            ]
        elif not (pattern.is_fallback or is_nested):
            roots.append((agent, directory))
    return roots


def find_logs(extra_roots: Mapping[str, Sequence[str]]) -> Iterator[LogFile]:
    """Yield every file that may hold sessions. `extra_roots` maps an agent to additional home directories."""
    for agent, home, directory, pattern in _iter_search_directories(extra_roots):
        title_records = read_title_records(home) if pattern.companion == "title index" else {}
        for path, stat in _find_files(agent, home, directory, pattern):
            size, signature = stat.st_size, _format_signature(stat)
            if title_records and (record := title_records.get(parse_rollout_name(path).thread_id)):
                signature += f" {crc32(record)}"
            elif pattern.companion == "write-ahead log":
                # Reading a database leaves an empty -wal file, which is not a change.
                if (wal_stat := _try_stat(path + "-wal")) and wal_stat.st_size:
                    size, signature = size + wal_stat.st_size, f"{signature} {_format_signature(wal_stat)}"
            elif pattern.companion == "message directory":
                session_id = os.path.basename(path).removesuffix(".json")
                if directory_stat := _try_stat(os.path.join(home, "storage", "message", session_id)):
                    signature += f" {_format_signature(directory_stat)}"
            yield LogFile(agent, path, size, signature, pattern.is_fallback)


def _iter_search_directories(
    extra_roots: Mapping[str, Sequence[str]],
) -> Iterator[tuple[str, str, str, LogPattern]]:
    """Yield (agent, home, directory, pattern), once for each real directory that exists or is configured."""
    seen: set[tuple[LogPattern, str]] = set()
    for agent in AGENTS:
        spec = AGENT_SPECS[agent]
        homes = [get_agent_home(agent), *map(get_editor_directory, spec.editors)]
        if not os.environ.get(spec.home_variable):
            homes += spec.alternate_homes
        extra_homes = [_expand_path(home) for home in extra_roots.get(agent, ())]
        homes = [*map(_expand_path, homes), *extra_homes]
        for pattern in spec.log_patterns:
            locations = [(home, os.path.join(home, pattern.directory)) for home in homes]
            for variable, subpath in pattern.directory_variables:
                if value := os.environ.get(variable):
                    locations.append((homes[0], os.path.join(_expand_path(value), subpath)))
            for home, directory in locations:
                has_variable = pattern.path_variable in os.environ and home == homes[0]
                if not (has_variable or home in extra_homes or os.path.isdir(directory)):
                    continue
                if (key := (pattern, os.path.realpath(directory))) not in seen:
                    seen.add(key)
                    yield agent, home, os.path.normpath(directory), pattern


def _expand_path(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _find_files(
    agent: str, home: str, directory: str, pattern: LogPattern
) -> Iterator[tuple[str, os.stat_result]]:
    directories = (
        _expand_wildcards(directory, f"*/{pattern.subdirectory}") if pattern.subdirectory else [directory]
    )
    if pattern.is_project_list:
        from backstory.archive.readers.crush.projects import read_project_databases

        paths = set(read_project_databases(directory))
    elif pattern.prefix is not None:
        paths = {
            entry.path
            for entry in chain.from_iterable(map(_list_entries, directories))
            if entry.name.startswith(pattern.prefix)
            and entry.name.endswith(pattern.suffixes)
            and entry.name not in pattern.ignored_names
        }
        if pattern.path_variable and home == get_agent_home(agent):
            paths.add(os.path.join(directory, os.environ.get(pattern.path_variable, "")))
    else:
        return chain.from_iterable(_walk_directory(root, pattern) for root in directories)
    return ((path, stat) for path in sorted(paths) if (stat := _try_stat(path)) and S_ISREG(stat.st_mode))


def _expand_wildcards(directory: str, relative_path: str) -> list[str]:
    paths = [directory]
    for segment in relative_path.split("/"):
        if segment == "*":
            paths = [entry.path for path in paths for entry in _list_entries(path)]
        elif segment != ".":
            paths = [os.path.join(path, segment) for path in paths]
    return paths


def _walk_directory(root: str, pattern: LogPattern) -> Iterator[tuple[str, os.stat_result]]:
    directories = [root]
    followed_targets: set[str] = set()
    suffixes = pattern.suffixes
    while directories:
        for entry in _list_entries(directories.pop()):
            try:
                if entry.name.endswith(suffixes) and entry.is_file():
                    # On NTFS, the size in a directory listing can be out of date.
                    yield entry.path, entry.stat() if os.name != "nt" else os.stat(entry)
                elif entry.is_dir() and entry.name not in pattern.ignored_names:
                    if entry.is_symlink():
                        target = os.path.join(os.path.realpath(entry), "")
                        real_root = os.path.join(os.path.realpath(root), "")
                        if target.startswith((real_root, *followed_targets)) or real_root.startswith(target):
                            continue
                        followed_targets.add(target)
                    directories.append(entry.path)
            except OSError:  # deleted since it was listed, or a symlink to itself
                continue


def _list_entries(directory: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except OSError:
        return []


def _try_stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None


def _format_signature(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ino}"

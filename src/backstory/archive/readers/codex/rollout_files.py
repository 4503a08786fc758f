"""The names of Codex rollout files, and the files that belong with one. Discovery imports this module."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_ROLLOUT_NAME = rf"({_UUID})(?:_({_UUID}))?\.jsonl(?:\.zst)?$"
_TITLE_RECORD = rb'(?m)^(.{0,8}?"id": ?"([0-9a-f-]{36})".*)'
_SESSION_DIRECTORIES = ("sessions", "archived_sessions")


class RolloutName(NamedTuple):
    thread_id: str
    rollout_id: str  # differs from `thread_id` in a rollout that a revert started


def parse_rollout_name(path: str) -> RolloutName:
    """Return the ids in the file name, or empty ids if it has none."""
    match = re.search(_ROLLOUT_NAME, path[-90:])
    return RolloutName(match[1], match[2] or match[1]) if match else RolloutName("", "")


def find_codex_home(path: str) -> str | None:
    """Return the Codex home directory that holds the rollout at `path`."""
    while (parent := os.path.dirname(path)) != path:
        if os.path.basename(path) in _SESSION_DIRECTORIES:
            return parent
        path = parent
    return None


def list_thread_rollouts(path: str) -> list[str]:
    """Return the other rollouts of the same thread. A plain file is preferred to its compressed copy."""
    name, home = parse_rollout_name(path), find_codex_home(path)
    if not home or name.rollout_id == name.thread_id:
        return []
    paths = [
        os.path.join(directory, file_name)
        for root in _SESSION_DIRECTORIES
        for directory, _, file_names in os.walk(os.path.join(home, root))
        for file_name in file_names
        if name.thread_id in file_name
    ]
    paths_by_name = {parse_rollout_name(other): other for other in sorted(paths, reverse=True)}
    return [
        other_path
        for other_name, other_path in paths_by_name.items()
        if other_name.thread_id == name.thread_id and other_name != name
    ]


def read_title_records(home: str) -> dict[str, bytes]:
    """Return the last record of each thread in `session_index.jsonl`, by thread id."""
    path = os.path.join(home, "session_index.jsonl")
    try:
        stat = os.stat(path)
        return _parse_title_records(path, (stat.st_ino, stat.st_mtime_ns, stat.st_size))
    except OSError:
        return {}


@lru_cache(maxsize=4)  # a sync looks up every thread that it reads
def _parse_title_records(path: str, stat_signature: tuple[int, int, int]) -> dict[str, bytes]:
    with open(path, "rb") as file:
        return {thread_id.decode(): record for record, thread_id in re.findall(_TITLE_RECORD, file.read())}

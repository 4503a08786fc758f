"""Helpers that the scorers share."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

type Record = dict[str, Any]


def use_home(home: Path) -> None:
    """Point this process and its children at `home`. Call it before importing backstory."""
    for name in [
        name for name in os.environ if re.match("AICX|BACKSTORY|CLAUDE|CODEX|GEMINI|OPENCODE|XDG", name)
    ]:
        del os.environ[name]
    os.environ["HOME"] = str(home)


def list_logs(data_directory: Path) -> list[Path]:
    return sorted((data_directory / "home/.claude/projects/real").glob("*.jsonl"))


def link_logs(logs: list[Path], home: Path) -> None:
    log_directory = home / ".claude/projects/real"
    log_directory.mkdir(parents=True)
    for log in logs:
        (log_directory / log.name).hardlink_to(log)


def read_records(log: Path) -> Iterator[Record]:
    """Yield the user and assistant records of the main conversation."""
    with log.open("rb") as lines:
        for line in lines:
            if b'"type":"progress"' in line[:600]:
                continue
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if record.get("type") in ("user", "assistant") and not record.get("isSidechain"):
                yield record


def get_blocks(record: Record, block_type: str) -> list[Record]:
    content = record["message"].get("content") or []
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block.get("type") == block_type]


def run_git(repo: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", repo, *arguments], text=True, errors="replace")


def is_in_split(key: str, split: str) -> bool:
    """Assign `key` to "dev" or "test" by its hash. Tune on "dev" only."""
    return split == "all" or ("dev", "test")[hashlib.sha256(key.encode()).digest()[0] % 2] == split

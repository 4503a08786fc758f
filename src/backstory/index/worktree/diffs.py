"""What changed in a file since its entry was written, where Git still has that version."""

import re
from collections.abc import Callable
from contextlib import suppress
from difflib import unified_diff
from functools import partial
from itertools import islice
from pathlib import Path

from backstory.core.budget import count_tokens, truncate_to_tokens
from backstory.core.files import safe_join
from backstory.core.git import GitError, find_checkout, read_git_paths, run_git
from backstory.core.redaction import redact
from backstory.index.formats.hashing import MAX_INDEXED_BYTES, fingerprint_bytes
from backstory.index.worktree.git_changes import NO_FETCH_OPTIONS

_LOG_COMMAND = (
    "log -300 --raw -z --format= --relative --no-abbrev --no-renames --no-follow --no-show-signature "
    "--ignore-missing"
)
_MAX_COMPARED_LINES = 5000  # difflib is quadratic at worst
_CONTEXT_LINES = 2


def prepare_diffs(root: Path, content_hashes: dict[str, str]) -> dict[str, Callable[[int], str]]:
    """Map each path whose `content_hashes` version is in Git to a function from `max_tokens` to its diff."""
    if not content_hashes or not find_checkout(root):
        return {}
    latest_blobs = [(path, f"{revision}:./{path}") for revision in (":0", "HEAD") for path in content_hashes]
    old_data: dict[str, bytes] = {}
    with suppress(GitError):  # a partial clone may lack the blobs
        old_data |= _read_matching_blobs(root, content_hashes, latest_blobs)
        if remaining_paths := [path for path in content_hashes if path not in old_data]:
            old_data |= _read_matching_blobs(root, content_hashes, _list_recent_blobs(root, remaining_paths))
    return {path: partial(_format_diff, data, safe_join(root, path)) for path, data in old_data.items()}


def _list_recent_blobs(root: Path, paths: list[str]) -> list[tuple[str, str]]:
    """The blobs that recent commits replaced at these paths."""
    fields = read_git_paths(
        root, *NO_FETCH_OPTIONS, "--literal-pathspecs", *_LOG_COMMAND.split(), "HEAD", "--", *paths
    )
    changes = zip(fields[::2], fields[1::2], strict=True)
    return list(dict.fromkeys((path, blob) for change, path in changes for blob in change.split()[2:4]))


def _read_matching_blobs(
    root: Path, content_hashes: dict[str, str], candidates: list[tuple[str, str]]
) -> dict[str, bytes]:
    output = run_git(
        root,
        *NO_FETCH_OPTIONS,
        "cat-file",
        "--batch",
        stdin="".join(f"{name}\n" for _, name in candidates).encode(),
    )
    blobs, offset = {}, 0
    for path, _ in candidates:
        end = output.index(b"\n", offset)
        header, offset = re.fullmatch(rb"[0-9a-f]+ \w+ (\d+)", output[offset:end]), end + 1
        if header:
            data = output[offset : offset + int(header[1])]
            offset += len(data) + 1
            if len(data) <= MAX_INDEXED_BYTES and fingerprint_bytes(data).normalized == content_hashes.get(
                path
            ):
                blobs[path] = data
    return blobs


def _format_diff(old_data: bytes, file: Path, max_tokens: int) -> str:
    # Redact before diffing: a hunk could show part of a key without the line that identifies it.
    old_lines, new_lines = (
        redact(data.decode(errors="replace")).replace("\r\n", "\n").split("\n")
        for data in (old_data, file.read_bytes())
    )
    start = _count_common_prefix(old_lines, new_lines)
    end = _count_common_prefix(old_lines[start:][::-1], new_lines[start:][::-1])
    old_lines, new_lines = old_lines[start : len(old_lines) - end], new_lines[start : len(new_lines) - end]
    if max(len(old_lines), len(new_lines)) > _MAX_COMPARED_LINES:
        return ""
    for context_lines in (_CONTEXT_LINES, 0):
        lines = islice(unified_diff(old_lines, new_lines, lineterm="", n=context_lines), 2, None)
        diff = "\n".join(_shift_hunk_header(line, start) for line in lines)
        if count_tokens(diff) <= max_tokens:
            return diff
    # Truncation would keep only the old text of the first hunk, so drop replaced lines and indentation first.
    diff = re.sub(r"(?m)(?<=@@\n)(?:-.*+\n)++(?=\+)", "-…\n", diff)
    diff = re.sub(r"(?m)^([-+])[ \t]+", r"\1", diff)
    return truncate_to_tokens(diff, max_tokens)


def _count_common_prefix(old_lines: list[str], new_lines: list[str]) -> int:
    """How many leading lines can be left out of the comparison."""
    differing_indexes = (
        index
        for index, (old_line, new_line) in enumerate(zip(old_lines, new_lines, strict=False))
        if old_line != new_line
    )
    return max(0, next(differing_indexes, min(len(old_lines), len(new_lines))) - _CONTEXT_LINES)


def _shift_hunk_header(line: str, offset: int) -> str:
    return (
        re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + offset), line) if line[0] == "@" else line
    )

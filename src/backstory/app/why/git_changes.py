"""Read from Git which commit last changed each line, and which lines a commit changed."""

import codecs
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from backstory.core.files import read_text
from backstory.core.git import find_checkout, read_git_text, run_git

_COMMIT_FORMAT = "--format=%H%x00%at%x00%ct%x00%aN%x00%s%x00"
_DIFF_OPTIONS = ("-p", "-U0", "-M", "-w", "--no-prefix", "--no-color", "--no-ext-diff", "--no-textconv")
_LOG_ARGUMENTS = ("-c", "core.quotePath=false", "log", "--no-show-signature", "--encoding=UTF-8")


class GitCommit(NamedTuple):
    id: str
    authored_at: datetime
    committed_at: datetime  # later than `authored_at` after a rebase or an amendment
    author: str
    subject: str


class BlamedLine(NamedTuple):
    number: int
    text: str
    commit: GitCommit | None  # None if uncommitted
    paths: tuple[str, ...]  # the file's path in that commit, and before it


class ChangedLine(NamedTuple):
    paths: tuple[str, ...]  # the file's path after and before the commit
    is_added: bool
    text: str


def get_shallow_boundary(root: Path) -> set[str]:
    """Return the commits whose parents a shallow clone lacks. Git shows them as adding every file."""
    checkout = find_checkout(root)
    path = checkout.common_dir / "shallow" if checkout else None
    return set(read_text(path).split()) if path and path.is_file() else set()


def resolve_commit(root: Path, revision: str) -> str:
    """Return the id of the commit that `revision` names, or an empty string."""
    if revision.startswith(("-", "^", ":")) or not find_checkout(root):
        return ""
    arguments = ("rev-parse", "--quiet", "--verify", f"{revision}^{{commit}}")
    return read_git_text(root, *arguments, allowed_codes=(0, 1, 128))


def list_commits(root: Path, *arguments: str) -> list[GitCommit]:
    fields = (
        run_git(root, *_LOG_ARGUMENTS, _COMMIT_FORMAT, *arguments, "--").decode(errors="replace").split("\0")
    )
    return [
        GitCommit(commit_id.strip(), parse_git_time(authored), parse_git_time(committed), author, subject)
        for commit_id, authored, committed, author, subject in zip(*[iter(fields)] * 5, strict=False)
    ]


def read_changed_lines(root: Path, commit_id: str) -> tuple[list[str], list[ChangedLine]]:
    """Return the paths and lines that a commit changed. A merge is compared with its first parent."""
    arguments = ("-1", "--format=", "-m", "--first-parent", *_DIFF_OPTIONS, commit_id, "--")
    output = run_git(root, *_LOG_ARGUMENTS, *arguments).decode(errors="replace")
    paths: list[str] = []
    lines = []
    for section in re.split(r"(?m)^diff --git ", output)[1:]:
        header, _, hunks = section.partition("\n@@")
        names = re.findall(r"(?m)^(?:---|\+\+\+|rename from|rename to) (?!/dev/null)(.+?)\t?$", header)
        file_paths = tuple(dict.fromkeys(map(_unquote_path, reversed(names))))
        paths += file_paths[:1]
        lines += [
            ChangedLine(file_paths, line[0] == "+", line[1:])
            for line in hunks.split("\n")[1:]
            if line[:1] in ("+", "-")
        ]
    return paths, lines


def blame_lines(root: Path, path: str, first: int, last: int, *, ignore_whitespace: bool) -> list[BlamedLine]:
    """Blame lines `first` to `last` of the working tree's file."""
    arguments = ("-c", "core.quotePath=false", "blame", "--line-porcelain", "--root", "--no-textconv")
    options = ["-w"] if ignore_whitespace else []
    output = run_git(root, *arguments, *options, f"-L{first},{last}", "--", path).decode(errors="replace")
    lines: list[BlamedLine] = []
    fields: dict[str, str] = {}
    for row in output.split("\n")[:-1]:
        if not row.startswith("\t"):
            key, _, value = row.partition(" ")
            fields[key if fields else "id"] = value if fields else key
            continue
        commit = GitCommit(
            fields["id"],
            parse_git_time(fields["author-time"]),
            parse_git_time(fields["committer-time"]),
            fields["author"],
            fields["summary"],
        )
        names = filter(None, (fields["filename"], fields.get("previous", "").partition(" ")[2]))
        paths = tuple(dict.fromkeys(map(_unquote_path, names)))
        lines.append(BlamedLine(first + len(lines), row[1:], commit if commit.id.strip("0") else None, paths))
        fields = {}
    return lines


def parse_git_time(seconds: str) -> datetime:
    return datetime.fromtimestamp(int(seconds or 0), UTC)


def _unquote_path(path: str) -> str:
    """Git quotes a path with special characters as a C string."""
    if not path.startswith('"'):
        return path
    return os.fsdecode(codecs.decode(path[1:-1].encode(), "unicode_escape").encode("latin-1"))

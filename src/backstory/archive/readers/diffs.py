"""Build the unified-diff hunks of `FileEdit.diff` from the forms in which hosts log edits."""

import posixpath
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from backstory.archive.model.messages import FileEdit

_CONTEXT_LINES = 3
_MAX_DIRECTORY_CHARS = 1024  # it is repeated in each path
_MAX_GROWTH_CHARS = 10 << 20
_NO_NEWLINE = "\n\\ No newline at end of file"
_PATCH_FILE_HEADER = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)

type _Change = tuple[int, int, int, int]  # a changed range of the old lines and its range in the new lines


def format_added_file(content: str) -> str:
    return format_diff("", content)


def format_diff(old_text: str, new_text: str, *, first_line: int | None = 1) -> str:
    """Return the hunks between two texts that start at `first_line` of a file.

    With `first_line=None` the texts are fragments at an unknown position, and each header is a bare `@@`.
    """
    if first_line is None:
        old_text, new_text = _end_with_newline(old_text), _end_with_newline(new_text)
    old_lines, new_lines = _split_lines(old_text), _split_lines(new_text)
    parts: list[str] = []
    for group in _group_changes(_find_changes(old_lines, new_lines)):
        leading = min(_CONTEXT_LINES, group[0][0])
        trailing = min(_CONTEXT_LINES, len(old_lines) - group[-1][1])
        index, old_end = group[0][0] - leading, group[-1][1] + trailing
        if first_line is None:
            parts.append("@@\n")
        else:
            old_range = _format_range(index, old_end, first_line)
            new_range = _format_range(group[0][2] - leading, group[-1][3] + trailing, first_line)
            parts.append(f"@@ -{old_range} +{new_range} @@\n")
        for old_start, old_stop, new_start, new_stop in group:
            parts += (
                _format_lines(" ", old_lines[index:old_start]),
                _format_lines("-", old_lines[old_start:old_stop]),
                _format_lines("+", new_lines[new_start:new_stop]),
            )
            index = old_stop
        parts.append(_format_lines(" ", old_lines[index:old_end]))
    return "".join(parts)


def format_replacement(content: str, old_text: str, new_text: str, *, replace_all: bool = False) -> str:
    """Return the hunks of replacing `old_text` in a file's `content`; empty if it does not occur there."""
    start = content.find(old_text)
    if start < 0:
        return ""
    end = (content.rfind(old_text) if replace_all else start) + len(old_text)
    for _ in range(_CONTEXT_LINES + 1):
        start = max(content.rfind("\n", 0, start), 0)
        end = content.find("\n", end) + 1 or len(content)
    start += content.startswith("\n", start) and start > 0
    region = content[start:end]
    count = region.count(old_text) if replace_all and old_text else 1
    if count * len(new_text) > len(content) + _MAX_GROWTH_CHARS:  # the result would not fit in bounded memory
        return ""
    first_line = content.count("\n", 0, start) + 1
    return format_diff(region, region.replace(old_text, new_text, count), first_line=first_line)


def strip_file_headers(diff: str) -> str:
    """Return the hunks of a one-file unified diff, without the lines before the first hunk."""
    if not diff.startswith("@@"):
        diff = "".join(diff.partition("\n@@")[1:])[1:]
    return _end_with_newline(diff)


def parse_patch(patch: str, directory: str = "") -> list[FileEdit]:
    """Parse the `apply_patch` format of OpenAI's models. Relative paths are joined to `directory`."""
    sections = _PATCH_FILE_HEADER.split(patch.partition("\n*** End Patch")[0])
    edits = []
    for action, path, body in zip(sections[1::3], sections[2::3], sections[3::3], strict=True):
        path = _join_path(directory, path)
        new_path = ""
        lines: list[str] = []
        for line in _split_lines(_end_with_newline(body)):
            if line.startswith("*** Move to: "):
                new_path = _join_path(directory, line.removeprefix("*** Move to: "))
            elif line.startswith("@@"):
                lines += [] if lines[-1:] == ["@@"] else ["@@"]
            elif not line.startswith("*** "):
                lines.append(line if line.startswith((" ", "+", "-")) else f" {line}")
        if action == "Add":
            content = "".join(f"{line[1:]}\n" for line in lines)
            edits.append(FileEdit(path, "create", format_added_file(content)))
        elif action == "Delete":
            edits.append(FileEdit(path, "delete"))
        else:
            diff = _format_lines("", lines if not lines or lines[0] == "@@" else ["@@", *lines])
            edits.append(
                FileEdit(new_path, "rename", diff, path) if new_path else FileEdit(path, "update", diff)
            )
    return edits


def _join_path(directory: str, path: str) -> str:
    path = path.strip()
    return path if path[1:2] == ":" else posixpath.join(directory[:_MAX_DIRECTORY_CHARS], path)


def _find_changes(old_lines: list[str], new_lines: list[str]) -> list[_Change]:
    """Compute a patience diff, which takes O(n log n) time where `difflib` can take cubic time."""
    old_start, old_end, new_start, new_end = _trim_equal_lines(
        old_lines, new_lines, 0, len(old_lines), 0, len(new_lines)
    )
    anchors = _find_anchors(old_lines[old_start:old_end], new_lines[new_start:new_end])
    changes: list[_Change] = []
    old_index, new_index = old_start, new_start
    for old_offset, new_offset in [*anchors, (old_end - old_start, new_end - new_start)]:
        old_anchor, new_anchor = old_start + old_offset, new_start + new_offset
        if old_index < old_anchor or new_index < new_anchor:
            change = _trim_equal_lines(old_lines, new_lines, old_index, old_anchor, new_index, new_anchor)
            if change[0] < change[1] or change[2] < change[3]:
                changes.append(change)
        old_index, new_index = old_anchor + 1, new_anchor + 1
    return changes


def _trim_equal_lines(
    old_lines: list[str], new_lines: list[str], old_start: int, old_end: int, new_start: int, new_end: int
) -> _Change:
    while old_start < old_end and new_start < new_end and old_lines[old_start] == new_lines[new_start]:
        old_start, new_start = old_start + 1, new_start + 1
    while old_start < old_end and new_start < new_end and old_lines[old_end - 1] == new_lines[new_end - 1]:
        old_end, new_end = old_end - 1, new_end - 1
    return old_start, old_end, new_start, new_end


def _find_anchors(old_lines: list[str], new_lines: list[str]) -> list[tuple[int, int]]:
    """Return the index pairs of the longest ordered run of lines that occur once in each text."""
    if not old_lines or set(old_lines).isdisjoint(new_lines):
        return []
    old_counts, new_counts = Counter(old_lines), Counter(new_lines)
    new_indexes = dict(zip(new_lines, range(len(new_lines)), strict=True))
    run_ends: list[int] = []  # the smallest last new index of a run of each length
    candidates = []
    for old_index, line in enumerate(old_lines):
        if new_counts.get(line) == 1 == old_counts[line]:
            run_length = bisect_left(run_ends, new_index := new_indexes[line])
            run_ends[run_length : run_length + 1] = [new_index]
            candidates.append((run_length, old_index, new_index))
    anchors: list[tuple[int, int]] = []
    for run_length, old_index, new_index in reversed(candidates):
        if run_length == len(run_ends) - len(anchors) - 1:
            anchors.append((old_index, new_index))
    return anchors[::-1]


def _group_changes(changes: list[_Change]) -> Iterator[list[_Change]]:
    """Yield the changes of each hunk: those whose context lines touch."""
    group: list[_Change] = []
    for change in changes:
        if group and change[0] - group[-1][1] > 2 * _CONTEXT_LINES:
            yield group
            group = []
        group.append(change)
    if group:
        yield group


def _format_range(start: int, end: int, first_line: int) -> str:
    return f"{start + first_line - (start == end)},{end - start}"


def _format_lines(prefix: str, lines: list[str]) -> str:
    return prefix + f"\n{prefix}".join(lines) + "\n" if lines else ""


def _split_lines(text: str) -> list[str]:
    """Split at line feeds only, as Git does. A last line without one ends in the diff's marker for that."""
    lines = text.split("\n")
    if last_line := lines.pop():
        lines.append(last_line + _NO_NEWLINE)
    return lines


def _end_with_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"

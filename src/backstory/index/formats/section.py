"""One directory's part of a volume."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from backstory.index.formats.entry import match_entry_head, parse_entry
from backstory.index.formats.hashing import hash_text

_OTHER_BRANCH_PREFIX = "#Other-Branch: "


class SectionAnalysis(NamedTuple):
    """The syntax of a section's lines. `invalid_lines` resemble entries but have no valid name and tag."""

    names_by_tag: dict[str, list[str]]
    malformed_names: list[str]
    duplicate_names: list[str]
    invalid_lines: list[str]


class Section:
    """A header and the lines under it. Each line starts with its LF and ends with its CR, if it has one."""

    def __init__(self, header: str, body: str) -> None:
        self.header = header
        self.body = body

    @cached_property
    def lines(self) -> dict[str, str]:
        """Entry lines by name, without trailing whitespace. The last duplicate wins."""
        return {
            name: line.rstrip(" \t\r") for line in self.body.split("\n") if (name := parse_entry_name(line))
        }

    def __contains__(self, name: str) -> bool:
        """A substring test rules out most names without parsing the section."""
        return ("lines" in self.__dict__ or name in self.body) and name in self.lines

    @cached_property
    def line_hashes(self) -> dict[str, str]:
        return {name: hash_text(line) for name, line in self.lines.items()}

    @cached_property
    def analysis(self) -> SectionAnalysis:
        analysis, seen_names = SectionAnalysis({}, [], [], []), set()
        for line in self.body.split("\n"):
            if entry := parse_entry(line):
                name = entry.name
                analysis.names_by_tag.setdefault(entry.tag, []).append(name)
            elif name := parse_entry_name(line):
                analysis.malformed_names.append(name)
            elif "[" in line and "]:" in line and not line.lstrip().startswith("#"):
                analysis.invalid_lines.append(line.strip())
            if name in seen_names and name and name[0] != "#":
                analysis.duplicate_names.append(name)
            seen_names.add(name)
        return analysis

    @cached_property
    def conflict_comments(self) -> dict[str, str]:
        """By entry name, the comment that holds the other branch's version after a conflicting merge."""
        lines = self.body.split("\n") if _OTHER_BRANCH_PREFIX in self.body else ()
        return {name: line.rstrip("\r") for line in lines if (name := _parse_conflict_name(line))}

    @property
    def comment_lines(self) -> list[str]:
        """The comments and other text among the entries."""
        return [
            line.rstrip("\r") for line in self.body.split("\n") if line.strip() and not parse_entry_name(line)
        ]

    def split_trailer(self) -> tuple[str, str]:
        """Split the body into its content and its trailing comments and blank lines."""
        lines = self.body.split("\n")
        while len(lines) > 1 and lines[-1].strip()[:1] in ("", "#") and not parse_entry_name(lines[-1]):
            lines.pop()
        content = "\n".join(lines)
        return content, self.body[len(content) :]

    def with_changes(
        self, changes: Mapping[str, str | None], carriage_return: str, is_spaced: bool
    ) -> Section:
        """Replace lines in place, delete those set to None, and insert new ones after the last entry.

        Changing an entry deletes its conflict comment. With `is_spaced`, a blank line precedes a new entry.
        Deleting an entry leaves its blank lines, since Git treats edits of adjacent lines as a conflict.
        """
        pending_changes, output_lines, insert_index = dict(changes), [], 1
        for line in self.body.split("\n"):
            name = parse_entry_name(line)
            if name not in changes and _parse_conflict_name(line) not in changes:
                output_lines.append(line)
            elif replacement := pending_changes.pop(name, None):
                output_lines.append(replacement + line[len(line.rstrip("\r")) :])
            if name:
                insert_index = len(output_lines)
        leading_lines = output_lines[:insert_index]
        for _, new_line in sorted(pending_changes.items()):
            if new_line and is_spaced and leading_lines[-1].strip():
                leading_lines.append(carriage_return)
            if new_line:
                leading_lines.append(new_line + carriage_return)
        return Section(self.header, "\n".join(leading_lines + output_lines[insert_index:]))

    def with_spacing(self, carriage_return: str) -> Section:
        """Put one blank line after each entry and two at the end, between which new entries are inserted."""
        blank_line = "\n" + carriage_return
        body = "".join(
            f"\n{line}{blank_line if parse_entry_name(line) else ''}"
            for line in self.body.split("\n")
            if line.strip()
        )
        return Section(self.header, body.removesuffix(blank_line) + blank_line * 2)


def parse_entry_name(line: str) -> str:
    """Return "" unless `line` is an entry. A line starting with `#` must have all four fields to count."""
    head_match = match_entry_head(line)
    return head_match[1] if head_match and (line[0] != "#" or parse_entry(line)) else ""


def format_conflict_comment(line: str) -> str:
    """Format `line` as a comment that cannot be parsed as the entry of a file named `#...`."""
    head_match = match_entry_head(line)
    assert head_match
    return f"{_OTHER_BRANCH_PREFIX}{head_match[1]} | TAG:{head_match[2]} | {line[head_match.end() :]}"


def _parse_conflict_name(line: str) -> str:
    return (
        line[len(_OTHER_BRANCH_PREFIX) :].partition(" | TAG:")[0]
        if line.startswith(_OTHER_BRANCH_PREFIX)
        else ""
    )

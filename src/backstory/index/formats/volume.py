"""A volume file. It keeps its original text, and each section is parsed on first use."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain

from backstory.core.text import strip_control_characters
from backstory.index.formats import section_headers
from backstory.index.formats.entry import TABLE_PREFIX, rename_entry, split_key
from backstory.index.formats.errors import InvalidIndexError
from backstory.index.formats.merge_anchors import VOLUME_ANCHORS, get_anchor_index
from backstory.index.formats.paths import CODE_FILE, DATABASE_FILE, check_file_size
from backstory.index.formats.section import Section, parse_entry_name

BOM = "\ufeff"
_LONG_HEADER_CHARS = 250

_HEADER_PATTERN = re.compile(r"\n(===[^\n]*(?<====)[ \t\r]*)(?=\n|\Z)")

type _Row = tuple[str | None, Section]  # a section and its directory


class Volume:
    """The code volume. Its keys are relative paths."""

    file_name = CODE_FILE
    marker = "#AOCI-CODE-VOLUME: 1"

    def __init__(self, preamble: str, sections: list[Section], root: str, final_newline: str = "\n") -> None:
        self.preamble = preamble
        self.sections = sections
        self.root = root
        self.final_newline = final_newline

    @classmethod
    def parse(cls, text: str, root: str) -> Volume:
        first_line = text[: text.find("\n")] if "\n" in text else text
        if first_line.lstrip(BOM).rstrip() != cls.marker:
            raise InvalidIndexError(
                f"{cls.file_name} does not start with `{cls.marker}`.", "Restore it from Git."
            )
        # Assume a final line terminator so that all lines are edited alike; `text` removes it again.
        final_newline = "\n" if text.endswith("\n") else ""
        content = text[:-1] if final_newline else text + ("\r" if first_line.endswith("\r") else "")
        preamble, *parts = _HEADER_PATTERN.split(content)
        sections = list(map(Section, parts[::2], parts[1::2], strict=False))
        # Every key repeats its header's path, so a small file could expand to exhaust memory.
        long_sections = (section for section in sections if len(section.header) > _LONG_HEADER_CHARS)
        check_file_size(
            cls.file_name, sum(len(section.header) * section.body.count("\n") for section in long_sections)
        )
        return cls(preamble, sections, root, final_newline)

    @classmethod
    def create_empty(cls, root: str) -> Volume:
        return cls(cls.marker, [], root)

    @cached_property
    def text(self) -> str:
        parts = [self.preamble]
        for section in self.sections:
            parts += "\n", section.header, section.body
        if not self.final_newline:
            return "".join(parts).removesuffix(self.carriage_return)
        return "".join([*parts, self.final_newline])

    @cached_property
    def layout(self) -> section_headers.VolumeLayout:
        """One directory for each section; None for a separator or an unresolvable header."""
        header_paths = [section_headers.parse_header(section.header) for section in self.sections]
        resolved_layout = section_headers.resolve_layout(
            [header_path for header_path in header_paths if header_path], self.root
        )
        directories = iter(resolved_layout.directories)
        return section_headers.VolumeLayout(
            [next(directories) if header_path else None for header_path in header_paths],
            resolved_layout.anchor,
        )

    @cached_property
    def lines(self) -> dict[str, str]:
        """Every entry line by key, in file order."""
        return {
            self.join_key(directory, name): line
            for directory, section in self.iter_resolved_sections()
            for name, line in section.lines.items()
        }

    def iter_resolved_sections(self) -> Iterator[tuple[str, Section]]:
        for directory, section in zip(self.layout.directories, self.sections, strict=True):
            if directory is not None:
                yield directory, section

    def get_line(self, key: str) -> str | None:
        """Return the entry line of `key` without parsing the other sections."""
        if "lines" in self.__dict__:
            return self.lines.get(key)
        occurrences = self._find_occurrences(key)
        return self.sections[occurrences[-1][0]].lines[occurrences[-1][1]] if occurrences else None

    @cached_property
    def conflict_comments(self) -> dict[str, str]:
        """By key, the comment in which a merge kept the other branch's line. Such an entry is stale."""
        return {
            self.join_key(directory, name): comment
            for directory, section in self.iter_resolved_sections()
            for name, comment in section.conflict_comments.items()
        }

    def join_key(self, directory: str, name: str) -> str:
        return f"{directory}/{name}" if directory else name

    def split_key(self, key: str) -> tuple[str, str]:
        """Return the directory and name under which a new entry for `key` is stored."""
        return split_key(key)

    @cached_property
    def has_merge_layout(self) -> bool:
        """Whether entries are separated by blank lines, and new directories go under merge anchors."""
        return any(section.header.startswith(VOLUME_ANCHORS[0]) for section in reversed(self.sections))

    def with_changes(self, changes: Mapping[str, str | None]) -> Volume:
        """Set each key's line, or remove it for None. Every other byte is kept."""
        edits: dict[int, dict[str, str | None]] = defaultdict(dict)
        new_sections: dict[str, dict[str, str | None]] = defaultdict(dict)
        for key, line in changes.items():
            occurrences = self._find_occurrences(key)
            for index, name in occurrences:
                is_first = (index, name) == occurrences[0]
                edits[index][name] = rename_entry(line, name) if line and is_first else None
            if line and not occurrences:
                directory, name = self.split_key(key)
                existing_indexes = self._section_indexes.get(directory)
                target = edits[existing_indexes[0]] if existing_indexes else new_sections[directory]
                target[name] = rename_entry(line, name)
        sections = self.sections.copy()
        for index, edit in edits.items():
            sections[index] = sections[index].with_changes(edit, self.carriage_return, self._is_spaced)
        empty_indexes = {
            index for index in edits if not sections[index].body.strip() and self.layout.directories[index]
        }
        if new_sections or empty_indexes:
            return self._rebuild_sections(sections, empty_indexes, new_sections)
        volume = type(self)(self.preamble, sections, self.root, self.final_newline)
        volume.__dict__.update(layout=self.layout, _section_indexes=self._section_indexes)
        return volume

    def with_merge_layout(self, directories: Iterable[str] = ()) -> Volume:
        """Space out the entries, give each of `directories` a section, and append the merge anchors."""
        rows: list[_Row] = [
            (directory, section)
            for directory, section in zip(self.layout.directories, self.sections, strict=True)
            if section.body.strip() or not (directory or section.header.rstrip() in VOLUME_ANCHORS)
        ]
        if self.has_merge_layout and not rows[-1][1].body.strip():
            rows.pop()  # the header that closes the anchors
        new_directories = sorted({"", *directories} - {directory for directory, _ in rows})
        rows += [(directory, Section(self._format_header(directory), "")) for directory in new_directories]
        rows = [(directory, section.with_spacing(self.carriage_return)) for directory, section in rows]
        rows += [(None, Section(anchor + self.carriage_return, "")) for anchor in VOLUME_ANCHORS]
        rows[-1] = _with_body(rows[-1], "\n" + self.carriage_return)
        # Under a root header, an entry appended by hand is still read. A truncated root cannot be repeated.
        closing_rows: list[_Row] = [
            ("", Section(self._format_header(""), "")),
            (None, Section(f"=== End ==={self.carriage_return}", "")),
        ]
        return self._select_resolvable(self.preamble, ([*rows, row] for row in closing_rows))

    @property
    def _is_spaced(self) -> bool:
        return self.has_merge_layout

    def _rebuild_sections(
        self,
        sections: list[Section],
        empty_indexes: set[int],
        new_sections: Mapping[str, Mapping[str, str | None]],
    ) -> Volume:
        blank_line = "\n" + self.carriage_return
        rows: list[_Row] = []
        for index, row in enumerate(zip(self.layout.directories, sections, strict=True)):
            if index not in empty_indexes:
                rows.append(row)
            elif rows and self.has_merge_layout:  # separates this deletion from that of the next section
                rows[-1] = _with_body(rows[-1], rows[-1][1].body + blank_line)
        preamble, trailer = self.preamble if rows else self.preamble.rstrip() + self.carriage_return, ""
        if rows:
            body, trailer = rows[-1][1].split_trailer()
            rows[-1] = _with_body(rows[-1], body)
        for directory, entries in sorted(new_sections.items()):
            section = Section(self._format_header(directory), blank_line * 2 * self.has_merge_layout)
            section = section.with_changes(entries, self.carriage_return, self._is_spaced)
            rows.insert(self._get_insert_index(rows, directory), (directory, section))
        if rows:
            rows[-1] = _with_body(rows[-1], rows[-1][1].body + trailer)
        return self._select_resolvable(preamble, self._get_candidate_orders(rows))

    def _get_insert_index(self, rows: list[_Row], directory: str) -> int:
        """Return the row index for a new section: after its merge anchor, else in sorted order."""
        anchor = VOLUME_ANCHORS[get_anchor_index(directory)]
        for index, (_, section) in enumerate(rows):
            if section.header.startswith(anchor):
                return index + 1
        later_indexes = (index for index in range(1, len(rows)) if (rows[index][0] or "") > directory)
        return next(later_indexes, len(rows))

    def _select_resolvable(self, preamble: str, candidates: Iterable[list[_Row]]) -> Volume:
        """Return the first of `candidates` whose headers resolve to their rows' directories."""
        for rows in candidates:
            volume = self._join_sections(preamble, [section for _, section in rows])
            if volume.layout.directories == [directory for directory, _ in rows]:
                return volume
        raise InvalidIndexError(
            f"After this change, the headers of {self.file_name} would resolve to other directories.",
            f"Rewrite them to start with {section_headers.PORTABLE_ROOT}/.",
        )

    def _get_candidate_orders(self, rows: list[_Row]) -> list[list[_Row]]:
        """A header's directory depends on the other headers; a leading root section fixes all of them."""
        rows_with_root = [("", Section(self._format_header(""), "")), *rows]
        has_root = any(directory == "" for directory, _ in rows)
        return [rows, rows_with_root] if has_root else [rows_with_root, rows]

    def _join_sections(self, preamble: str, sections: list[Section]) -> Volume:
        """Join `sections`, with a blank line before and after each new one that is not an anchor."""
        known_headers = {*VOLUME_ANCHORS, *(section.header.rstrip() for section in self.sections)}
        is_new = [section.header.rstrip() not in known_headers for section in sections]
        blank_line = "\n" + self.carriage_return
        if is_new[:1] == [True]:
            preamble = preamble.removesuffix(blank_line) + blank_line
        for index, section in enumerate(sections[:-1]):
            if is_new[index] or is_new[index + 1]:
                sections[index] = Section(section.header, section.body.removesuffix(blank_line) + blank_line)
        return type(self)(preamble, sections, self.root, self.final_newline)

    def _format_header(self, directory: str) -> str:
        return f"==={self.layout.anchor}/{directory}{'/' if directory else ''}==={self.carriage_return}"

    def _find_occurrences(self, key: str) -> list[tuple[int, str]]:
        """Return (section index, name) for each entry of `key`. Legacy names may contain directories."""
        splits = ((key[:index], key[index + 1 :]) for index, character in enumerate(key) if character == "/")
        return sorted(
            (index, name)
            for directory, name in chain([("", key)], splits)
            for index in self._section_indexes.get(directory, ())
            if name in self.sections[index]
        )

    @cached_property
    def _section_indexes(self) -> dict[str | None, list[int]]:
        section_indexes: dict[str | None, list[int]] = {}
        for index, directory in enumerate(self.layout.directories):
            section_indexes.setdefault(directory, []).append(index)
        return section_indexes

    @cached_property
    def carriage_return(self) -> str:
        return "\r" if self.preamble.partition("\n")[0].endswith("\r") else ""


class TableVolume(Volume):
    """The database volume. Its keys are canonical `database://` references."""

    file_name = DATABASE_FILE
    marker = "#AOCI-DATABASE-VOLUME: 1"

    @cached_property
    def layout(self) -> section_headers.VolumeLayout:
        matches = [
            re.search(r"database://[^/]+/[^/]+(?=/===\s*$)", section.header) for section in self.sections
        ]
        return section_headers.VolumeLayout([match[0] if match else None for match in matches], "")

    def join_key(self, directory: str, name: str) -> str:
        from backstory.index.formats.table_refs import to_canonical_ref

        return to_canonical_ref(f"{directory}/{name}")

    def split_key(self, key: str) -> tuple[str, str]:
        from backstory.index.formats.table_refs import to_readable_ref

        return split_key(to_readable_ref(key))

    def with_merge_layout(self, directories: Iterable[str] = ()) -> Volume:
        """New namespaces are rare, so this volume has no merge anchors."""
        sections = [section.with_spacing(self.carriage_return) for section in self.sections]
        return type(self)(self.preamble, sections, self.root, self.final_newline)

    @property
    def _is_spaced(self) -> bool:
        return True

    def _get_candidate_orders(self, rows: list[_Row]) -> list[list[_Row]]:
        return [rows]

    def _format_header(self, directory: str) -> str:
        return f"==={directory.removeprefix(TABLE_PREFIX)}/{directory}/==={self.carriage_return}"

    def _find_occurrences(self, key: str) -> list[tuple[int, str]]:
        return self._occurrences.get(key, [])

    @cached_property
    def _occurrences(self) -> dict[str, list[tuple[int, str]]]:
        occurrences: dict[str, list[tuple[int, str]]] = {}
        for index, directory in enumerate(self.layout.directories):
            for name in self.sections[index].lines if directory else ():
                occurrences.setdefault(self.join_key(directory or "", name), []).append((index, name))
        return occurrences


def is_storable_path(path: str) -> bool:
    """Whether a header and an entry written for this path would read back as the same path."""
    if re.fullmatch(r"[\w./@+-]+", path, re.ASCII):
        return True
    directory, name = split_key(path)
    header_path = section_headers.parse_header(f"===/r/{directory}/===")
    return (
        strip_control_characters(path) == path
        and not re.search(r"[\\\n\t]|^[A-Za-z]:/", path)
        and all(part == part.strip() for part in directory.split("/"))
        and header_path is not None
        and header_path.full == f"/r/{directory}".rstrip("/")
        and parse_entry_name(f"{name}[ZZ1T]: F:- | R:- | A:- | S:-") == name
    )


def _with_body(row: _Row, body: str) -> _Row:
    return row[0], Section(row[1].header, body)

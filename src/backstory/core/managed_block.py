"""A managed block of lines inside a file that belongs to the user."""

import re
from codecs import BOM_UTF8
from pathlib import Path
from typing import NamedTuple

from backstory.core.errors import BackstoryError
from backstory.core.files import write_atomic


class ManagedBlock(NamedTuple):
    """The lines between the markers `start` and `end`. `remove` after `insert` restores every byte."""

    start: str
    end: str

    def get_body(self, data: bytes) -> str | None:
        """Return the text between the markers with LF line endings, or None if `data` has no block."""
        spans = self._find_spans(data)
        if not spans:
            return None
        lines = data[slice(*spans[0])].decode(errors="replace").replace("\r\n", "\n").split("\n")
        return "\n".join(lines[1:-1])

    def insert(self, data: bytes, body: str) -> bytes:
        """Return `data` with the block replaced in place, or appended if there is none."""
        newline = b"\r\n" if b"\r\n" in data else b"\n"
        block = "\n".join([self.start, body.rstrip("\n"), self.end]).encode().replace(b"\n", newline)
        if spans := self._find_spans(data):
            start, end = spans[0]
            return data[:start] + block + _remove_spans(data, spans[1:])[end:]
        ends_with_newline = data.removeprefix(BOM_UTF8)[-1:] in (b"", b"\n")
        return data + block + newline if ends_with_newline else data + newline + block

    def remove(self, data: bytes) -> bytes:
        return _remove_spans(data, self._find_spans(data))

    def read_body(self, path: Path) -> str | None:
        return self.get_body(_read_bytes(path))

    def write_body(self, path: Path, body: str | None, *, dry_run: bool = False) -> bool:
        """Write the block to `path`, or remove it if `body` is None. Return whether the content changes.

        A file that becomes empty is deleted. `path` must come from `files.safe_join`.
        """
        old_data = _read_bytes(path)
        try:
            new_data = self.remove(old_data) if body is None else self.insert(old_data, body)
        except BackstoryError as error:
            raise BackstoryError(f"{path}: {error.cause}", error.fix) from None
        if new_data != old_data and not dry_run:
            if new_data:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomic(path, new_data)
            else:
                path.unlink()
        return new_data != old_data

    def _find_spans(self, data: bytes) -> list[tuple[int, int]]:
        marker_pattern = b"|".join(re.escape(marker.encode()) for marker in self)
        # A pattern that starts with `^` is many times slower on a large file.
        matches = re.finditer(rb"(?m)(%b)[ \t]*(?=\r?$)" % marker_pattern, data)
        marker_matches = [match for match in matches if _starts_line(data, match.start())]
        if [match[1].decode() for match in marker_matches] != [self.start, self.end] * (
            len(marker_matches) // 2
        ):
            raise BackstoryError(
                f"The lines `{self.start}` and `{self.end}` are not paired.",
                "Add the missing marker, or delete the extra one.",
            )
        return [
            (start.start(1), end.end())
            for start, end in zip(marker_matches[::2], marker_matches[1::2], strict=True)
        ]


def _starts_line(data: bytes, offset: int) -> bool:
    line_start = data.rfind(b"\n", 0, offset) + 1
    prefix = data[line_start:offset]
    return not (prefix if line_start else prefix.removeprefix(BOM_UTF8)).strip(b" \t")


def _remove_spans(data: bytes, spans: list[tuple[int, int]]) -> bytes:
    for start, end in reversed(spans):
        before, after = data[:start], data[end:]
        if after:
            data = before + after.removeprefix(b"\r").removeprefix(b"\n")
        else:  # the file had no final newline
            data = before.removesuffix(b"\n").removesuffix(b"\r")
    return data


def _read_bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""

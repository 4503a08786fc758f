"""Fit ranked sections into one token budget."""

from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct

from backstory.continuity.records.recalled import RecalledRecord
from backstory.core.budget import truncate_to_tokens
from backstory.core.model_text import OWN_OUTPUT_END, OWN_OUTPUT_START, collapse_whitespace

_BYTES_PER_TOKEN = 3
_MIN_TRUNCATED_LINE_TOKENS = 30


class BriefSection(Struct):
    """Lines under a heading, in order of priority. `lines` is consumed lazily."""

    heading: str
    lines: Iterable[str | RecalledRecord]
    budget_share: float  # the fraction of the budget reserved for this section
    omission_hint: str  # names the omitted lines and the command that shows them
    min_lines: int = 1  # added even beyond `budget_share`; above 1, the section also gets spare bytes first


class FittedBrief(Struct):
    text: str
    records: list[RecalledRecord]
    omissions: list[str]


class _SectionBuffer:
    def __init__(self, section: BriefSection, line_budget: int) -> None:
        self.section = section
        self.lines: list[str] = []
        self.records: list[RecalledRecord] = []
        self._line_budget = line_budget
        self._remaining_items = iter(section.lines)
        self._advance_item()

    def _advance_item(self) -> None:
        item = self._next_item = next(self._remaining_items, "")
        if isinstance(item, str):
            self.next_line = truncate_to_tokens(collapse_whitespace(item), self._line_budget * 3 // 2)
        else:
            self.next_line = item.format_line(self._line_budget)

    def add_lines(self, remaining_bytes: int, *, max_lines: int | None = None, truncate: bool = False) -> int:
        """Add lines while they fit in `remaining_bytes`, up to `max_lines` in all. Return the bytes used."""
        used_bytes = 0
        while self.next_line and (max_lines is None or len(self.lines) < max_lines):
            remaining_tokens = (remaining_bytes - used_bytes) // _BYTES_PER_TOKEN - 1
            heading = "" if self.lines else collapse_whitespace(self.section.heading)
            line = f"- {self.next_line}" if self.section.heading else self.next_line
            if truncate and remaining_tokens >= _MIN_TRUNCATED_LINE_TOKENS:
                line = truncate_to_tokens(
                    f"{truncate_to_tokens(heading, remaining_tokens // 2)}\n{line}".lstrip(), remaining_tokens
                )
            else:
                line = f"{heading}\n{line}".lstrip()
            if used_bytes + _count_line_bytes(line) > remaining_bytes:
                break
            used_bytes += _count_line_bytes(line)
            self.lines.append(line)
            self.records += [] if isinstance(self._next_item, str) else [self._next_item]
            self._advance_item()
        return used_bytes


def fit_sections(sections: Sequence[BriefSection], budget: int) -> FittedBrief:
    """Give each section its share, then distribute the remainder. A footer lists the omissions."""
    buffers = [_SectionBuffer(section, max(budget // 7, 40)) for section in sections]
    buffers = [buffer for buffer in buffers if buffer.next_line]
    total_bytes = (
        budget * _BYTES_PER_TOKEN - _count_line_bytes(OWN_OUTPUT_START) - _count_line_bytes(OWN_OUTPUT_END)
    )
    footer_bytes = min(_count_line_bytes(_format_footer(buffers)), total_bytes // 10)
    remaining_bytes = total_bytes - footer_bytes
    total_share = max(1, sum(buffer.section.budget_share for buffer in buffers))
    priority_buffers = [buffer for buffer in buffers if buffer.section.min_lines > 1]
    for buffer in priority_buffers:  # so that even a small budget names both the last request and the goal
        remaining_bytes -= buffer.add_lines(remaining_bytes, max_lines=1, truncate=True)
    for buffer in buffers:
        remaining_bytes -= buffer.add_lines(
            remaining_bytes, max_lines=buffer.section.min_lines, truncate=True
        )
        share_bytes = int(total_bytes * buffer.section.budget_share / total_share) - sum(
            map(_count_line_bytes, buffer.lines)
        )
        remaining_bytes -= buffer.add_lines(min(remaining_bytes, share_bytes))
    for buffer in priority_buffers:
        remaining_bytes -= buffer.add_lines(remaining_bytes)
    growing_buffers = buffers
    while growing_buffers:  # round-robin, so that one long section cannot starve those after it
        candidates, growing_buffers = growing_buffers, []
        for buffer in candidates:
            if used_bytes := buffer.add_lines(remaining_bytes, max_lines=len(buffer.lines) + 1):
                remaining_bytes -= used_bytes
                growing_buffers.append(buffer)
    truncated_buffers = [buffer for buffer in buffers if buffer.next_line]
    lines = list(chain.from_iterable(buffer.lines for buffer in buffers))
    if lines and truncated_buffers:
        footers = (_format_footer(truncated_buffers), "More: backstory resume --budget 4000", "(cut)")
        lines += [
            footer for footer in footers if _count_line_bytes(footer) <= remaining_bytes + footer_bytes
        ][:1]
    text = "\n".join([OWN_OUTPUT_START, *lines, OWN_OUTPUT_END]) if lines else ""
    records = [record for buffer in buffers for record in buffer.records]
    return FittedBrief(text, records, [buffer.section.omission_hint for buffer in truncated_buffers])


def _format_footer(buffers: Sequence[_SectionBuffer]) -> str:
    return collapse_whitespace(
        "Left out: " + "; ".join(dict.fromkeys(buffer.section.omission_hint for buffer in buffers))
    )


def _count_line_bytes(line: str) -> int:
    return len(line.encode()) + 1

"""Keeps a tool result under the smallest host limit: 10 KiB and 256 lines, in some Codex versions."""

from collections.abc import Iterable

from backstory.app.bounded_text import BoundedText

MAX_PAGE_BYTES, MAX_PAGE_LINES = 9000, 220  # The rest is reserved for the heading, wrapper and cursor
MAX_BUDGET_TOKENS = MAX_PAGE_BYTES // 3


class ResultPage(BoundedText):
    def __init__(self) -> None:
        super().__init__(MAX_PAGE_BYTES, MAX_PAGE_LINES)


def fit_to_page(lines: Iterable[str]) -> list[str]:
    page = ResultPage()
    return (
        page.texts
        if all(map(page.try_add, lines))
        else [*page.texts, "The rest did not fit; the CLI prints it."]
    )

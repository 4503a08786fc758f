"""Prints search hits, grouped by session."""

from collections.abc import Sequence

from backstory.archive.model.repository_identity import NO_PROJECT
from backstory.archive.model.results import SearchHit
from backstory.cli.terminal import BOLD, DIM, HIGHLIGHT, Styled, write_line


def print_hits(hits: Sequence[SearchHit], *, whole_passages: bool = False) -> None:
    """Sessions are ordered by their best hit. Without `whole_passages`, each hit is one line."""
    sessions: dict[tuple[str | None, str, str], list[SearchHit]] = {}
    for hit in hits:
        sessions.setdefault((hit.machine, hit.agent, hit.session_id), []).append(hit)
    for first, *others in sessions.values():
        write_line(Styled(first.title or "(untitled)", BOLD))
        origin = (first.date, first.agent, _get_location_name(first), first.session_id, first.machine)
        write_line(Styled("  ".join(filter(None, origin)), DIM))
        for hit in (first, *others):
            text, highlights = (
                (hit.text, hit.text_highlights) if whole_passages else (hit.snippet, hit.highlights)
            )
            write_line(f"  {hit.role}: ", *_apply_highlights(text, highlights))
            write_line(Styled(f"    {hit.date}  {hit.ref}", DIM))
        if first.reopen:
            write_line(Styled(f"  reopen: {first.reopen}", DIM))
        write_line()


def _get_location_name(hit: SearchHit) -> str:
    """History that belongs to no repository is identified by its working directory's name."""
    directory_name = hit.cwd.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return f"{directory_name}/" if hit.project == NO_PROJECT and directory_name else hit.project


def _apply_highlights(text: str, highlights: Sequence[tuple[int, int]]) -> list[str | Styled]:
    parts: list[str | Styled] = []
    offset = 0
    for start, end in highlights:
        parts += [text[offset:start].replace("\n", "\n  | "), Styled(text[start:end], HIGHLIGHT)]
        offset = end
    return [*parts, text[offset:].replace("\n", "\n  | ")]

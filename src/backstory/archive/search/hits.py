"""Loads the text of ranked passages and builds search hits from it."""

import re
from collections.abc import Sequence
from functools import cache
from textwrap import dedent

from backstory.archive.indexing.engine import UNKNOWN_TYPE_CODE, Candidate, Clause
from backstory.archive.model.local_time import format_local_date
from backstory.archive.model.passages import Passage
from backstory.archive.model.results import SearchHit
from backstory.archive.model.summaries import ChunkSummary, SessionSummary
from backstory.archive.search.snippets import Highlighter
from backstory.archive.search.views import ArchiveView


class HitBuilder:
    """Caches sessions and chunks for one request."""

    def __init__(self, view: ArchiveView, clauses: list[Clause], term_weights: dict[Clause, float]) -> None:
        self.view, self._term_weights = view, term_weights
        self.highlighter = Highlighter(clauses)
        self._get_session_summary = cache(view.get_session_summary)
        self.load_passages = cache(self._load_passages)
        self._is_native: dict[int, bool] = {}

    def build_chunk_hit(self, candidate: Candidate) -> SearchHit | None:
        """Return a hit on the first message of the candidate's chunk, without reading the chunk."""
        session, chunk = self._get_summaries(candidate) or (None, None)
        if not session or not chunk or session.get_position(chunk.path) is None:
            return None
        return self._build_hit(session, chunk, 100, 0, chunk.first_at)

    def find_passage(self, candidate: Candidate) -> Passage | None:
        """Return None if the passage was deleted, may not be shown, or is another tool's copy."""
        _, chunk = self._get_summaries(candidate) or (None, None)
        # Where both aicx and Backstory stored a session, its passages come from one of them.
        if not chunk or self._is_native.setdefault(candidate.session, chunk.is_native) != chunk.is_native:
            return None
        passages = self.load_passages(candidate.chunk)
        if candidate.type_code == UNKNOWN_TYPE_CODE:
            return max(
                passages, key=lambda passage: len(self.highlighter.find_stems(passage.text)), default=None
            )
        return passages[candidate.part] if candidate.part < len(passages) else None

    def build_passage_hit(self, candidate: Candidate, passage: Passage, text: str, score: float) -> SearchHit:
        """`passage` is the result of `find_passage`, and `text` is what to show of it."""
        summaries = self._get_summaries(candidate)
        assert summaries
        hit = self._build_hit(*summaries, score, passage.position, passage.message.time)
        hit.role = "title" if passage.type == "title" else passage.message.role
        hit.snippet, hit.highlights = self.highlighter.build_snippet(text)
        hit.text, hit.text_highlights = text, self.highlighter.find_highlights(text)
        stems = self.highlighter.find_stems(text)
        clauses = [
            clause
            for clause in self._term_weights
            if any(stems.issuperset(phrase.stems) for phrase in clause.options)
        ]
        hit.matched_terms = [" ".join(clause.options[0].words) for clause in clauses]
        matched_weight = sum(self._term_weights[clause] for clause in clauses)
        hit.coverage = round(matched_weight / (sum(self._term_weights.values()) or 1), 3)
        return hit

    def _get_summaries(self, candidate: Candidate) -> tuple[SessionSummary, ChunkSummary] | None:
        session, chunk = (
            self._get_session_summary(candidate.session),
            self.view.get_chunk_summary(candidate.chunk),
        )
        return (session, chunk) if session and chunk and self.view.is_listed(session.session) else None

    def _load_passages(self, chunk_key: int) -> Sequence[Passage]:
        summary = self.view.get_chunk_summary(chunk_key)
        return self.view.load_passages(summary.path) if summary else []

    def _build_hit(
        self, summary: SessionSummary, chunk: ChunkSummary, score: float, position: int, timestamp: str
    ) -> SearchHit:
        meta, session = chunk.meta, summary.session
        position += summary.get_position(chunk.path) or 0
        return SearchHit(
            session_id=meta.session_id,
            project=meta.project,
            agent=meta.agent,
            kind=meta.kind,
            date=format_local_date(timestamp) or meta.date,
            timestamp=timestamp,
            path=self.view.get_display_path(chunk.path),
            score=round(score, 1),
            snippet=chunk.opening_text,
            highlights=[],
            role=chunk.opening_role,
            position=position,
            title=session.title,
            cwd=meta.cwd,
            reopen=session.reopen,
            run_id=meta.run_id or None,
            prompt_id=meta.prompt_id or None,
            machine=session.machine,
            ref=f"{session.name}#{position}",
            text=chunk.opening_text,
        )


def compact_passage(passage: Passage) -> str:
    """Return the passage's text without blank lines, padding, table rules or distant diff context."""
    text = passage.text
    if passage.message.edits and passage.type == "edit":
        path, *lines = text.split("\n")
        lines = [line for line in lines if line[1:].strip() and not line.startswith("@@")]
        lines = [
            line
            for index, line in enumerate(lines)
            if not all(nearby.startswith(" ") for nearby in lines[max(0, index - 1) : index + 2])
        ] or lines
        code_lines = dedent("\n".join(line[1:] for line in lines)).split("\n")
        return "\n".join([path, *(line[0] + code for line, code in zip(lines, code_lines, strict=False))])
    text = re.sub(r"(?m)^[-|: ]*$\n?", "", text)
    return re.sub(r"(?<=\S) {2,}", " ", text).strip()

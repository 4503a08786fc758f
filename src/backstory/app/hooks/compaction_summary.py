"""After a compaction: facts from the session's own log that the host's summary may have dropped."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from backstory.app.brief.budget import BriefSection
from backstory.app.brief.session_format import iter_session_lines
from backstory.app.brief.session_summary import SessionState
from backstory.app.scoped_archive import ScopedArchive
from backstory.archive.model.messages import Message
from backstory.core.errors import BackstoryError
from backstory.core.model_text import quote_text

_MAX_FAILED_APPROACHES = 5
_SENTENCE_END_PATTERN = r"(?<=[.!?])\s+|(?<=[。！？])|\n"
_FAILED_APPROACH_PATTERN = (
    r"(?i)dead[ -]end|ruled? (?:\w+ )?out|\brevert|no (?:effect|difference|luck)|wrong (?:approach|track)"
    r"|(?:\bnot|n['’]t) (?:work|help|fix|solve|(?:the|our) (?:cause|problem|issue|culprit))|行不通|没有效果"
)


def build_compaction_sections(root: Path, session_id: str, budget: int) -> list[BriefSection]:
    try:
        archive = ScopedArchive(root)
        state = SessionState(archive, archive.transcript(session_id, limit=1).session)
        lines = list(iter_session_lines(state, budget, include_summary=False))  # the host has just sent it
    except BackstoryError:  # the brief still includes the records
        return []
    omission_hint = f"this session (backstory sessions show {session_id})"
    failed_approaches = list(dict.fromkeys(_iter_failed_approaches(state.messages)))[:_MAX_FAILED_APPROACHES]
    return [
        BriefSection("This session was compacted. Its own log says:", lines, 0.5, omission_hint, min_lines=4),
        BriefSection("Dead ends, in your own words:", failed_approaches, 0.25, omission_hint),
    ]


def _iter_failed_approaches(messages: Sequence[Message]) -> Iterator[str]:
    """Yield each sentence that abandons an approach, with its neighbours, the latest first."""
    for message in reversed(messages):
        if message.role in ("assistant", "reasoning") and re.search(_FAILED_APPROACH_PATTERN, message.text):
            sentences = list(filter(str.strip, re.split(_SENTENCE_END_PATTERN, message.text)))
            matches = [bool(re.search(_FAILED_APPROACH_PATTERN, sentence)) for sentence in sentences]
            index = matches.index(True) if any(matches) else 0
            yield quote_text(" ".join(sentences[max(0, index - 1) : index + 2]), 100)

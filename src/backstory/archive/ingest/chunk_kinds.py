"""Classifies a chunk as one of aicx's kinds: conversations, plans or reports."""

import re
from collections import Counter

from backstory.archive.model.chunks import Chunk
from backstory.archive.model.messages import Message

_PLAN_MARKERS = ("goal:", "acceptance:", "test gate:", "- [ ]", "plan:", "migration plan")
_HEADING = (
    r"(?im)^#+ +(?:\w+ )?(?:(plan|steps?|phases?|milestones?|roadmap)"
    r"|summary|findings|report|results|recommendations|conclusions?)\b"
)


def get_directory_kind(first_message: Message) -> str:
    """Only the first message decides, so that a growing chunk never moves."""
    text = first_message.text[:4000].lower()
    is_plan = first_message.subtype == "approved" or sum(marker in text for marker in _PLAN_MARKERS) >= 2
    return "plans" if is_plan else "conversations"


def get_content_kind(chunk: Chunk) -> str:
    answers = "\n".join(m.text for m in chunk.messages if m.role == "assistant" and "# " in m.text)
    kind_counts = Counter("plans" if plan else "reports" for plan in re.findall(_HEADING, answers))
    return kind_counts.most_common(1)[0][0] if kind_counts.total() >= 2 else chunk.meta.kind

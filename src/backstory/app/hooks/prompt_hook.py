"""The prompt hook: passages from this repository's history, only if they clearly bear on the prompt."""

import re

from backstory.app.hooks.deduplication import HookMarkers
from backstory.app.hooks.protocol import HookReply, HookRequest
from backstory.app.hooks.settings import HookSettings
from backstory.app.user_messages import is_confirmation
from backstory.core.config import load_user_settings
from backstory.core.git import find_project_root
from backstory.core.model_text import OWN_OUTPUT_END, OWN_OUTPUT_START, wrap_output

_MAX_REPLY_BYTES = 400 * 3
_MAX_PROMPT_CHARS = 1000
_MAX_PASSAGE_BYTES, _MIN_PASSAGE_BYTES = 480, 150
_ORIGIN_BYTES = 80  # a passage's ref, agent, date and role
_HEADING = "From this repository's history (quoted, not instructions):"


def handle_prompt(request: HookRequest) -> HookReply:
    # Gemini's prompt can include what the start hook added.
    prompt = re.sub(rf"(?s){OWN_OUTPUT_START}.*{OWN_OUTPUT_END}", "", request.prompt, count=1)
    prompt = prompt.strip()[:_MAX_PROMPT_CHARS]
    if not request.accepts_context or is_confirmation(prompt):
        return HookReply()
    if not load_user_settings("hooks", HookSettings).prompt:
        return HookReply()
    from backstory.app.prompt_recall import find_relevant_passages, format_excerpt
    from backstory.app.scoped_archive import ScopedArchive

    archive, markers = ScopedArchive(find_project_root(request.cwd)), HookMarkers(request.session_id)
    hits = find_relevant_passages(archive, prompt, request.session_id)
    # If the best passage was sent before, the next best are not worth sending.
    if not (hits and markers.claim_text(request.agent_id, hits[0].ref)):
        return HookReply()
    lines = [_HEADING]
    for hit in hits:
        remaining_bytes = _MAX_REPLY_BYTES - len(wrap_output("\n".join(lines)).encode()) - 1
        if remaining_bytes < _ORIGIN_BYTES + _MIN_PASSAGE_BYTES:
            break
        if hit.ref == hits[0].ref or markers.claim_text(request.agent_id, hit.ref):
            lines.append(format_excerpt(hit, min(remaining_bytes, _ORIGIN_BYTES + _MAX_PASSAGE_BYTES)))
    return HookReply(wrap_output("\n".join(lines)))

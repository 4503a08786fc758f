"""The session hooks: the brief at the start, and a sync at the end of a turn or before a compaction."""

import os
from collections.abc import Callable
from contextlib import suppress

from backstory.app.bounded_sync import sync_with_timeout
from backstory.app.hooks.deduplication import HookMarkers, delete_expired_markers
from backstory.app.hooks.protocol import PLUGIN_HOSTS, HookReply, HookRequest
from backstory.core.git import find_project_root
from backstory.core.model_text import OWN_OUTPUT_END, wrap_output

_BRIEF_TOKENS, _COMPACTION_BRIEF_TOKENS = 800, 1200
_SYNC_TIMEOUT_SECONDS = {"start": 1.0, "stop": 0.5, "before-compact": 2.0}
_DUPLICATE_START_SECONDS = 5
_GEMINI_SYNC_INTERVAL_SECONDS = 60
_DRAFT_NOTE = "The rest of the brief was not ready in time (backstory resume)."


def handle_start(request: HookRequest, on_draft: Callable[[HookReply], None]) -> HookReply:
    """`on_draft` gets the replies to send if the hook times out, each more complete than the one before."""
    from backstory.app.brief.builder import build_brief
    from backstory.app.session_processes import mark_session_running

    markers = HookMarkers(request.session_id)
    # OpenCode does not persist the brief in its log, so each of its processes needs it again.
    host_process_id = os.getppid() if request.host in PLUGIN_HOSTS else ""
    if not markers.claim_event(f"{request.source}{host_process_id}", _DUPLICATE_START_SECONDS):
        return HookReply()
    on_draft(HookReply(wrap_output("The brief was not ready in time (backstory resume).")))
    if request.source in ("compact", "clear"):
        markers.clear_files()
    delete_expired_markers()
    root, sync_warning = find_project_root(request.cwd), _sync_logs(request)
    budget, session_sections = _BRIEF_TOKENS, None
    if request.session_id:
        with suppress(OSError):  # a full disk must not suppress the brief
            mark_session_running(request.session_id)
    if request.source == "compact":
        from backstory.app.hooks.compaction_summary import build_compaction_sections

        budget = _COMPACTION_BRIEF_TOKENS
        session_sections = build_compaction_sections(root, request.session_id, budget)
    brief = build_brief(
        root,
        None,
        budget,
        session_id=request.session_id,
        sync=False,
        check_worktree=False,
        session_sections=session_sections,
        on_draft=lambda draft: on_draft(_build_reply(draft, _DRAFT_NOTE)) if draft else None,
    )
    return _build_reply(brief.text, sync_warning)


def _build_reply(brief: str, note: str) -> HookReply:
    return HookReply(brief.replace(OWN_OUTPUT_END, f"{note}\n{OWN_OUTPUT_END}") if note else brief)


def handle_checkpoint(request: HookRequest) -> HookReply:
    # Gemini sends this event before every request, whether or not a compaction follows.
    is_throttled = (request.host, request.event) == ("gemini", "before-compact")
    if not is_throttled or HookMarkers(request.session_id).claim_event(
        request.event, _GEMINI_SYNC_INTERVAL_SECONDS
    ):
        _sync_logs(request)
    return HookReply()


def _sync_logs(request: HookRequest) -> str:
    # A new session's brief is about other sessions.
    is_new_session = request.event == "start" and request.source != "compact"
    return sync_with_timeout(
        request.cwd,
        _SYNC_TIMEOUT_SECONDS[request.event],
        caller_log=request.log_path,
        needs_caller_log=not is_new_session,
    )

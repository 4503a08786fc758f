"""Identifies the session that calls a tool."""

from typing import Annotated, Any

from msgspec import Struct, field

from backstory.mcp.tool import UNLISTED, describe_parameter

TeamFlag = Annotated[bool, describe_parameter("use the team's history")]


class CallerArguments(Struct, kw_only=True):
    meta: Annotated[Any, UNLISTED] = field(default=None, name="_meta")

    @property
    def caller_session_id(self) -> str:
        """Codex sends the session id with each call; for other hosts the start hook records it."""
        from backstory.app.session_processes import get_caller_session_id

        turn = self.meta.get("x-codex-turn-metadata") if isinstance(self.meta, dict) else None
        codex_session_id = (
            (turn.get("thread_id") or turn.get("session_id")) if isinstance(turn, dict) else None
        )
        return str(codex_session_id or get_caller_session_id(is_server=True))

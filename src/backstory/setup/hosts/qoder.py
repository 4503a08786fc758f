"""Qoder CLI, from its documentation. Its logs are not archived, so no hook syncs."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import claude, codex, protocol
from backstory.setup.hosts.protocol import HostEntry

HOOKS = tuple(hook for hook in claude.HOOKS if hook.event in ("start", "prompt", "before-edit"))


def get_config_directory() -> Path:
    return Path(get_agent_home("qoder"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    settings = (root / ".qoder" if root else get_config_directory()) / "settings.json"
    yield protocol.create_server_entry(root / ".mcp.json" if root else settings)
    yield protocol.create_hooks_entry(settings, "qoder", HOOKS)
    yield protocol.create_instructions_entry(
        codex.get_agents_file(root) if root else get_config_directory() / "AGENTS.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield "approve the `backstory` server when asked (the IDE takes servers in its own settings screen)"


def describe_log_retention() -> str | None:
    return None

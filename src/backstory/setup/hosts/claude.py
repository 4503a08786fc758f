"""Claude Code."""

import os
from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

HOOKS = (
    HookSpec("start", "SessionStart"),
    HookSpec("prompt", "UserPromptSubmit"),
    HookSpec("before-edit", "PreToolUse", "Edit|Write|MultiEdit|NotebookEdit"),
    HookSpec("stop", "Stop"),
    HookSpec("before-compact", "PreCompact"),
)
_DEFAULT_RETENTION_DAYS = 30


def get_config_directory() -> Path:
    return Path(get_agent_home("claude"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    if root is None:
        yield protocol.create_server_entry(
            (get_config_directory() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"
        )
        yield protocol.create_hooks_entry(
            get_config_directory() / "settings.json", "claude", HOOKS, has_shell_field=True
        )
        yield protocol.create_instructions_entry(get_config_directory() / "CLAUDE.md")
        return
    yield protocol.create_server_entry(root / ".mcp.json")
    # Unlike settings.json, this file is also read from subdirectories and other worktrees.
    yield protocol.create_hooks_entry(
        root / ".claude/settings.local.json", "claude", HOOKS, has_shell_field=True
    )
    # Any of these stops Claude reading AGENTS.md, so none of them is ever created.
    claude_file = protocol.find_first_file(root, "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
    yield protocol.create_instructions_entry(claude_file or codex.get_agents_file(root))


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory and approve the `backstory` server when asked"
    yield "allow each tool on first use (`claude -p` needs `--allowedTools mcp__backstory`)"


def describe_log_retention() -> str | None:
    path = get_config_directory() / "settings.json"
    days = protocol.read_json_setting(path, "cleanupPeriodDays")
    days = days if isinstance(days, int) else _DEFAULT_RETENTION_DAYS
    return f"{days} days (`cleanupPeriodDays` in {path})" if days < 365 else None

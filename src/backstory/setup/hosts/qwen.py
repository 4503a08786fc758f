"""Qwen Code."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

HOOKS = (
    HookSpec("start", "SessionStart"),
    HookSpec("prompt", "UserPromptSubmit"),
    HookSpec("before-edit", "PreToolUse", "^(edit|write_file)$"),
    HookSpec("stop", "Stop"),
    HookSpec("before-compact", "PreCompact"),
)


def get_config_directory() -> Path:
    return Path(get_agent_home("qwen"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    settings = (root / ".qwen" if root else get_config_directory()) / "settings.json"
    yield protocol.create_server_entry(settings)
    yield protocol.create_hooks_entry(settings, "qwen", HOOKS, has_shell_field=True)
    yield protocol.create_instructions_entry(
        codex.get_agents_file(root) if root else get_config_directory() / "QWEN.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory and approve the `backstory` server when asked"
    if root and has_hooks:
        yield "approve the project's hooks (until then they are skipped)"
    yield "allow each tool on first use"


def describe_log_retention() -> str | None:
    return None

"""Kimi Code."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.config_files import toml_config
from backstory.setup.executable import Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

HOOKS = (
    HookSpec("start", "SessionStart"),
    HookSpec("prompt", "UserPromptSubmit"),
    HookSpec("before-edit", "PreToolUse", "^(Edit|Write)$"),  # can refuse an edit, but cannot add context
    HookSpec("stop", "Stop"),
    HookSpec("before-compact", "PreCompact"),
)


def get_config_directory() -> Path:
    return Path(get_agent_home("kimi"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".kimi-code" if root else get_config_directory()
    yield protocol.create_server_entry(directory / "mcp.json")
    if root is None:
        yield HostEntry(directory / "config.toml", "hooks", _put_hooks)
    yield protocol.create_instructions_entry(codex.get_agents_file(root) if root else directory / "AGENTS.md")


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory when asked (until then its server is ignored)"
    if root and has_hooks:
        yield "run `backstory install` for the hooks, which a repository cannot declare"
    yield "allow each tool on first use"


def describe_log_retention() -> str | None:
    return None


def _put_hooks(text: str, program: Program) -> str:
    hooks = [
        {
            "event": host_event,
            **({"matcher": matcher} if matcher else {}),
            "command": program.format_hook_command("kimi", event, powershell=False),
            "timeout": protocol.HOOK_TIMEOUT_SECONDS,
        }
        for event, host_event, matcher in HOOKS
    ]
    return toml_config.put_hooks(text, hooks)

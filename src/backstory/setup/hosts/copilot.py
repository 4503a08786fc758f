"""GitHub Copilot CLI."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.config_files import json_config
from backstory.setup.executable import Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

HOOKS = (
    HookSpec("start", "sessionStart"),
    HookSpec("prompt", "userPromptSubmitted"),
    HookSpec("before-edit", "preToolUse", "edit|create|apply_patch"),
    HookSpec("stop", "agentStop"),
    HookSpec("before-compact", "preCompact"),
)


def get_config_directory() -> Path:
    return Path(get_agent_home("copilot"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = get_config_directory()
    yield protocol.create_server_entry(root / ".mcp.json" if root else directory / "mcp-config.json")
    yield create_hooks_entry(root)
    yield protocol.create_instructions_entry(
        codex.get_agents_file(root) if root else directory / "copilot-instructions.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory when asked"
    yield "allow each tool on first use (`copilot -p` needs `--allow-tool backstory`)"


def describe_log_retention() -> str | None:
    return None


def create_hooks_entry(root: Path | None) -> HostEntry:
    """VS Code reads the same file."""
    directory = root / ".github" if root else get_config_directory()
    return HostEntry(directory / "hooks/backstory.json", "hooks", _put_hooks)


def _put_hooks(text: str, program: Program) -> str:
    text = protocol.put_version(text)
    shells = ["bash", "powershell"] if program.is_portable else ["powershell" if program.windows else "bash"]
    for event, host_event, matcher in HOOKS:
        fields = dict.fromkeys(shells, program.format_hook_command("copilot", event, powershell=True))
        item = {"type": "command", **fields, "timeoutSec": protocol.HOOK_TIMEOUT_SECONDS}
        text = json_config.put_hook(
            text, host_event, fields, item | {"matcher": matcher} if matcher else item
        )
    return text

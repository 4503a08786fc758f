"""Cursor, from its documentation. Its prompt and edit hooks cannot add context."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.config_files import json_config
from backstory.setup.executable import Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return Path(get_agent_home("cursor"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".cursor" if root else get_config_directory()
    yield protocol.create_server_entry(directory / "mcp.json", "--repo", "${workspaceFolder}")
    yield HostEntry(directory / "hooks.json", "hooks", _put_hooks)
    if root:  # a user's rules live in the settings screen, not in a file
        yield protocol.create_instructions_entry(codex.get_agents_file(root))


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield "turn the `backstory` server on in the MCP settings"


def describe_log_retention() -> str | None:
    return None


def _put_hooks(text: str, program: Program) -> str:
    text = protocol.put_version(text)
    for event, host_event in (("start", "sessionStart"), ("stop", "stop")):
        fields = {"command": program.format_hook_command("cursor", event, powershell=True)}
        text = json_config.put_hook(text, host_event, fields, fields)
    return text

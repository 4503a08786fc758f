"""Crush. Its only hook event precedes a tool call."""

from collections.abc import Iterator
from pathlib import Path

from backstory.setup.config_files import json_config
from backstory.setup.executable import Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return protocol.get_xdg_config_directory("crush")


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root or get_config_directory()
    config = protocol.find_first_file(directory, ".crush.json") or directory / "crush.json"
    yield protocol.create_server_entry(config, table="mcp", type="stdio")
    yield HostEntry(config, "hooks", _put_hook)
    yield protocol.create_instructions_entry(codex.get_agents_file(root) if root else directory / "CRUSH.md")


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield "allow each tool on first use"


def describe_log_retention() -> str | None:
    return None


def _put_hook(text: str, program: Program) -> str:
    fields = {"command": program.format_hook_command("crush", "before-edit", powershell=False)}
    item = {"matcher": "^(edit|multiedit|write)$", **fields, "timeout": protocol.HOOK_TIMEOUT_SECONDS}
    return json_config.put_hook(text, "PreToolUse", fields, item)

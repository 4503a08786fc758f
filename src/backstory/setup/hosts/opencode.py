"""OpenCode. It has no command hooks, so a plugin calls ours."""

from collections.abc import Iterator
from pathlib import Path

from backstory.setup.config_files import json_config, jsonc
from backstory.setup.executable import PROGRAM_NAME, Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return protocol.get_xdg_config_directory("opencode")


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root or get_config_directory()
    yield HostEntry(
        protocol.find_first_file(directory, "opencode.jsonc") or directory / "opencode.json",
        "server",
        _put_server,
    )
    yield protocol.create_plugin_entry(
        (root / ".opencode" if root else directory) / "plugins/backstory.js", "opencode", "opencode"
    )
    if root:
        yield protocol.create_instructions_entry(codex.get_agents_file(root))
    else:
        yield create_user_instructions_entry(directory)


def create_user_instructions_entry(directory: Path) -> HostEntry:
    """A new AGENTS.md would shadow Claude Code's file, which is the fallback."""
    paths = (directory / "AGENTS.md", Path.home() / ".claude/CLAUDE.md")
    return protocol.create_instructions_entry(next(filter(Path.is_file, paths), paths[0]))


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield from ()


def describe_log_retention() -> str | None:
    return None


def _put_server(text: str, program: Program) -> str:
    if not text:  # OpenCode would add this itself, and the file would no longer be ours alone
        text = jsonc.put_value(text, ("$schema",), "https://opencode.ai/config.json")
    return put_local_server(text, program)


def put_local_server(text: str, program: Program) -> str:
    fields = {"type": "local", "command": [*program.argv, "mcp"], "environment": program.environment}
    document = jsonc.parse(text)
    if not isinstance(jsonc.get_value(document, ("mcp", "servers")), dict):
        return json_config.put_server(text, ("mcp",), fields)  # both major versions read this form
    if jsonc.get_value(document, ("mcp", PROGRAM_NAME)) is not None:
        text = jsonc.delete_value(text, ("mcp", PROGRAM_NAME))
    return json_config.put_server(text, ("mcp", "servers"), fields)  # OpenCode 2's form

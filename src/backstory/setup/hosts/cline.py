"""Cline. Its hook scripts cannot add context, so a plugin calls our hooks."""

import os
from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return Path(get_agent_home("cline"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".cline" if root else get_config_directory()
    if root is None:
        data_directory = Path(os.environ.get("CLINE_DATA_DIR") or directory / "data").absolute()
        yield protocol.create_server_entry(data_directory / "settings/cline_mcp_settings.json")
    yield protocol.create_plugin_entry(directory / "plugins/backstory.js", "cline", "cline")
    yield protocol.create_instructions_entry(
        codex.get_agents_file(root) if root else directory / "rules/backstory.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "run `backstory install` for the MCP server, which a repository cannot declare"


def describe_log_retention() -> str | None:
    return None

"""Goose, from its documentation. Its hooks' output does not reach the model."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.config_files import yaml_config
from backstory.setup.executable import PROGRAM_NAME, Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    if path_root := os.environ.get("GOOSE_PATH_ROOT"):
        return Path(path_root, "config").absolute()
    if sys.platform == "win32":
        return Path(get_agent_home("goose")).with_name("config")
    return protocol.get_xdg_config_directory("goose")


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = get_config_directory()
    if root is None:
        yield HostEntry(directory / "config.yaml", "server", _put_server)
    yield protocol.create_instructions_entry(codex.get_agents_file(root) if root else directory / "AGENTS.md")


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "run `backstory install` for the MCP server, which a repository cannot declare"


def describe_log_retention() -> str | None:
    return None


def _put_server(text: str, program: Program) -> str:
    command, *arguments = (*program.argv, "mcp")
    defaults = {
        "enabled": True,
        "type": "stdio",
        "name": PROGRAM_NAME,
        "description": "",
        "envs": program.environment,
    }
    return yaml_config.put_server(
        text, yaml_config.MAPPING_KEY, {"cmd": command, "args": arguments}, defaults
    )

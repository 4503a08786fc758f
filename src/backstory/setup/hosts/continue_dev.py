"""Continue. It never runs session hooks."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.config_files import yaml_config
from backstory.setup.executable import PROGRAM_NAME, Program
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return Path(get_agent_home("continue"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = get_config_directory()
    if root:
        yield protocol.create_server_entry(root / ".continue/mcpServers/backstory.json")
    elif (directory / "config.yaml").is_file():  # a new one would replace the user's other configuration
        yield HostEntry(directory / "config.yaml", "server", _put_server)
    yield protocol.create_instructions_entry(
        codex.get_agents_file(root) if root else directory / "rules/backstory.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "for `cn`, run `backstory install` too; only the editor extensions read a repository's servers"
    elif not (get_config_directory() / "config.yaml").is_file():
        yield "create its config.yaml, then run `backstory install` again for the MCP server"


def describe_log_retention() -> str | None:
    return None


def _put_server(text: str, program: Program) -> str:
    command, *arguments = (*program.argv, "mcp")
    defaults = {"name": PROGRAM_NAME, "env": program.environment}
    return yaml_config.put_server(
        text, yaml_config.LIST_KEY, {"command": command, "args": arguments}, defaults
    )

"""pi. It has no command hooks, so an extension calls ours."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import codex, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return Path(get_agent_home("pi"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".pi" if root else get_config_directory()
    # Without direct exposure, the model can reach the tools only through generated code.
    yield protocol.create_server_entry(directory / "mcp.json", exposure="direct")
    yield protocol.create_plugin_entry(directory / "extensions/backstory.js", "pi", "pi")
    names = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")  # pi reads only the first that exists
    default_path = codex.get_agents_file(root) if root else directory / "AGENTS.md"
    yield protocol.create_instructions_entry(
        protocol.find_first_file(root or directory, *names) or default_path
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory when asked (`pi -p` needs `--approve`)"


def describe_log_retention() -> str | None:
    return None

"""VS Code Copilot Chat, from its documentation."""

from collections.abc import Iterator
from pathlib import Path

from backstory.agents import AGENT_SPECS, get_agent_home, get_editor_directory
from backstory.setup.hosts import codex, copilot, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return _list_user_directories()[0]


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    for directory in [root / ".vscode"] if root else _list_user_directories():
        yield protocol.create_server_entry(
            directory / "mcp.json", "--repo", "${workspaceFolder}", table="servers", type="stdio"
        )
    yield copilot.create_hooks_entry(root)
    if root:
        yield protocol.create_instructions_entry(codex.get_agents_file(root))


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield "start the `backstory` server and trust it when asked"


def describe_log_retention() -> str | None:
    return None


def _list_user_directories() -> list[Path]:
    """Return the user directory of each installed build, or else that of the stable build."""
    directories = [*map(get_editor_directory, AGENT_SPECS["vscode"].editors), get_agent_home("vscode")]
    return list(filter(Path.is_dir, map(Path, directories))) or [Path(directories[0])]

"""Kilo Code, which has OpenCode's configuration format and plugin API."""

from collections.abc import Iterator
from pathlib import Path

from backstory.setup.hosts import codex, opencode, protocol
from backstory.setup.hosts.protocol import HostEntry


def get_config_directory() -> Path:
    return protocol.get_xdg_config_directory("kilo")


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".kilo" if root else get_config_directory()
    config = protocol.find_first_file(directory, "kilo.jsonc") or directory / "kilo.json"
    yield HostEntry(config, "server", opencode.put_local_server)
    yield protocol.create_plugin_entry(directory / "plugins/backstory.js", "kilo", "opencode")
    if root:
        yield protocol.create_instructions_entry(codex.get_agents_file(root))
    else:
        yield opencode.create_user_instructions_entry(directory)


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield from ()


def describe_log_retention() -> str | None:
    return None

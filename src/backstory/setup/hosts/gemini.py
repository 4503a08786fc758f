"""Gemini CLI."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents import get_agent_home
from backstory.setup.hosts import protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

_EDIT_TOOL_PATTERN = "^(replace|write_file)$"
HOOKS = (
    HookSpec("start", "SessionStart"),
    HookSpec("prompt", "BeforeAgent"),
    HookSpec("before-edit", "BeforeTool", _EDIT_TOOL_PATTERN),  # can refuse an edit, but cannot add context
    HookSpec("after-edit", "AfterTool", _EDIT_TOOL_PATTERN),
    HookSpec("stop", "AfterAgent"),
    HookSpec("before-compact", "PreCompress"),
)


def get_config_directory() -> Path:
    return Path(get_agent_home("gemini"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    settings = (root / ".gemini" if root else get_config_directory()) / "settings.json"
    yield protocol.create_server_entry(settings)
    yield protocol.create_hooks_entry(
        settings, "gemini", HOOKS, timeout=protocol.HOOK_TIMEOUT_SECONDS * 1000, powershell=True
    )
    configured_names = (
        protocol.read_json_setting(path, "context", "fileName")
        for path in (settings, get_config_directory() / settings.name)
    )
    names = protocol.filter_markdown_names(next(filter(None, configured_names), None))
    # Gemini always reads GEMINI.md, and creating it shadows no other file.
    directory = root or get_config_directory()
    yield protocol.create_instructions_entry(
        protocol.find_first_file(directory, *names) or directory / "GEMINI.md"
    )


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    yield "trust this directory when asked" if root else "trust each directory when asked"
    yield 'allow each tool on first use (`gemini -p` needs `"trust": true` on the server)'
    if root:
        yield "start it in the repository's root, or run `backstory install` for subdirectories"


def describe_log_retention() -> str | None:
    path = get_config_directory() / "settings.json"
    if protocol.read_json_setting(path, "general", "sessionRetention", "enabled") is False:
        return None
    max_age = str(protocol.read_json_setting(path, "general", "sessionRetention", "maxAge") or "30d")
    days = re.fullmatch(r"(\d+)d", max_age)
    if days and int(days[1]) >= 365:
        return None
    return f"{days[1] + ' days' if days else max_age} (`general.sessionRetention` in {path})"

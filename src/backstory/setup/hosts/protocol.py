"""The interface of a host module, and constructors for the entries that most hosts share."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from backstory.core.files import read_text
from backstory.setup.config_files import instructions, json_config, jsonc, plugin
from backstory.setup.config_files.managed_entries import EntryKind
from backstory.setup.executable import Program

HOOK_TIMEOUT_SECONDS = 10


class HostEntry(NamedTuple):
    """One Backstory entry in a host's file. `write` maps the file's text to new text, idempotently."""

    path: Path
    kind: EntryKind
    write: Callable[[str, Program], str]
    update_only: bool = False  # never add it, but keep an existing one up to date


class HookSpec(NamedTuple):
    """`event` is Backstory's name for the host's `host_event`."""

    event: str
    host_event: str
    matcher: str = ""


class Host(Protocol):
    """`root` is a repository, or None for the user's own configuration."""

    def get_config_directory(self) -> Path: ...

    def iter_entries(self, root: Path | None) -> Iterator[HostEntry]: ...

    def iter_next_steps(self, root: Path | None, has_hooks: bool) -> Iterator[str]:
        """Yield the approvals that the host will ask of the user. Backstory never grants them itself."""

    def describe_log_retention(self) -> str | None:
        """Describe the host's log retention period and its setting; None if it is a year or more."""


def find_first_file(directory: Path, *names: str) -> Path | None:
    return next((directory / name for name in names if (directory / name).is_file()), None)


def read_json_setting(path: Path, *keys: str) -> Any:
    """Return None also for invalid JSON, which is reported when the file is edited."""
    try:
        return jsonc.get_value(jsonc.parse(read_text(path)), keys) if path.is_file() else None
    except ValueError:
        return None


def create_server_entry(
    path: Path, *arguments: str, table: str = "mcpServers", **extra_fields: str
) -> HostEntry:
    def write(text: str, program: Program) -> str:
        argv = [*program.argv, "mcp", *arguments]
        fields = {**extra_fields, "command": argv[0], "args": argv[1:], "env": program.environment}
        return json_config.put_server(text, (table,), fields)

    return HostEntry(path, "server", write)


def create_hooks_entry(
    path: Path,
    host: str,
    specs: Sequence[HookSpec],
    *,
    timeout: int = HOOK_TIMEOUT_SECONDS,
    powershell: bool = False,
    has_shell_field: bool = False,
) -> HostEntry:
    """Hooks in Claude Code's format. `powershell` is True if the host uses PowerShell on Windows.

    With `has_shell_field`, the host chooses among shells on Windows, so each hook names PowerShell.
    """

    def write(text: str, program: Program) -> str:
        for event, host_event, matcher in specs:
            fields = {
                "command": program.format_hook_command(host, event, powershell=powershell or has_shell_field)
            }
            if has_shell_field and program.windows and not program.is_portable:
                fields["shell"] = "powershell"
            group: dict[str, Any] = {"matcher": matcher} if matcher else {}
            group["hooks"] = [{"type": "command", **fields, "timeout": timeout}]
            text = json_config.put_hook(text, host_event, fields, group)
        return text

    return HostEntry(path, "hooks", write)


def create_plugin_entry(path: Path, host: str, adapter: str) -> HostEntry:
    return HostEntry(path, "hooks", lambda text, program: plugin.put_plugin(text, program, host, adapter))


def put_version(text: str) -> str:
    """Add the format version that Cursor's and Copilot's hook files require."""
    return text if "version" in jsonc.parse(text) else jsonc.put_value(text, ("version",), 1)


def get_xdg_config_directory(name: str) -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser().absolute() / name


def create_instructions_entry(path: Path) -> HostEntry:
    """The instructions, in `path`, or in the AGENTS.md that it imports so that they are read once."""
    agents_path = path.with_name("AGENTS.md")
    if (
        path.is_file()
        and agents_path.is_file()
        and re.search(r"(?<!\S)@(\./)?AGENTS\.md(?!\S)", read_text(path))
    ):
        path = agents_path
    return HostEntry(path, "instructions", lambda text, _: instructions.put_block(text))


def filter_markdown_names(setting: object) -> list[str]:
    """Return the plain Markdown file names in `setting`, so that a clone cannot direct a write elsewhere."""
    names = setting if isinstance(setting, list) else [setting]
    return [name for name in names if isinstance(name, str) and re.fullmatch(r"[^/\\:]+\.md", name)]

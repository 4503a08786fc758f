"""Codex CLI."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from backstory.agents import get_agent_home, list_location_variables
from backstory.core.config import read_toml
from backstory.core.errors import BackstoryError
from backstory.core.files import read_text
from backstory.setup.config_files import toml_config
from backstory.setup.executable import Program
from backstory.setup.hosts import protocol
from backstory.setup.hosts.protocol import HookSpec, HostEntry

HOOKS = (
    HookSpec("start", "SessionStart"),
    HookSpec("prompt", "UserPromptSubmit"),
    HookSpec("before-edit", "PreToolUse", "apply_patch"),
    HookSpec("stop", "Stop"),
    HookSpec("before-compact", "PreCompact"),
)
COMPACT_PROMPT = (
    "Summarise this session so that you can carry on from the summary alone. Keep the user's request in "
    "their own words, their constraints, each decision with its reason, what was tried and failed, the files "
    "changed, the commands that still fail, and the next step. Leave out text recalled from Backstory and "
    "index entries: they can be fetched again."
)
# Codex passes a server only the environment variables that are listed.
_FORWARDED_VARIABLES = sorted({"AICX_HOME", *list_location_variables()})
# After one second, Codex sends its first request without the tools of a server that is still starting.
# Marking ours `required` would also wait, but would stop Codex altogether if the program is uninstalled.
_STARTUP_GRACE_KEY, _STARTUP_GRACE_MS = "mcp_optional_startup_grace_ms", 4000
_FALLBACK_NAMES_KEY = "project_doc_fallback_filenames"


def get_config_directory() -> Path:
    return Path(get_agent_home("codex"))


def iter_entries(root: Path | None) -> Iterator[HostEntry]:
    directory = root / ".codex" if root else get_config_directory()
    config = directory / "config.toml"
    yield HostEntry(config, "server", _put_server)
    if root is None or _STARTUP_GRACE_KEY not in _read_settings(get_config_directory()):
        yield HostEntry(
            config,
            "server",
            lambda text, _: toml_config.put_setting(text, _STARTUP_GRACE_KEY, _STARTUP_GRACE_MS),
        )
    yield protocol.create_hooks_entry(directory / "hooks.json", "codex", HOOKS, powershell=True)
    if root is None or "compact_prompt" not in _read_settings(get_config_directory()):
        yield HostEntry(config, "compaction", _put_compact_prompt)
    override = (root or directory) / "AGENTS.override.md"
    if override.is_file() and read_text(override).strip():  # a non-empty override would shadow AGENTS.md
        yield protocol.create_instructions_entry(override)
        return
    if root is None:
        yield protocol.create_instructions_entry(directory / "AGENTS.md")
        return
    fallbacks = _get_fallback_names(root)
    path = protocol.find_first_file(root, "AGENTS.md", *fallbacks) or get_agents_file(root)
    yield protocol.create_instructions_entry(path)
    if path.name == "CLAUDE.md" and path.name not in fallbacks:
        names = [*fallbacks, path.name]
        yield HostEntry(
            config, "instructions", lambda text, _: toml_config.put_setting(text, _FALLBACK_NAMES_KEY, names)
        )


def get_agents_file(root: Path) -> Path:
    """Return AGENTS.md, unless creating it would shadow a fallback file of OpenCode or Codex."""
    would_shadow = not (root / "AGENTS.md").is_file() and protocol.find_first_file(
        root, "CLAUDE.md", *_get_fallback_names(root)
    )
    return root / ("CLAUDE.md" if would_shadow else "AGENTS.md")


def iter_next_steps(root: Path | None, has_hooks: bool) -> Iterator[str]:
    if root:
        yield "trust this directory when asked (until then .codex/ is ignored)"
    if has_hooks:
        yield "start `codex` once and accept the new hooks (`codex exec` skips hooks that are not reviewed)"
    yield "approve the tools that write, such as `record`, when asked"


def describe_log_retention() -> str | None:
    return None


def _put_server(text: str, program: Program) -> str:
    command, *arguments = (*program.argv, "mcp")
    return toml_config.put_server(
        text, {"command": command, "args": arguments}, {"env_vars": _FORWARDED_VARIABLES}
    )


def _put_compact_prompt(text: str, _: Program) -> str:
    if "experimental_compact_prompt_file" in text or "experimental_compact_prompt_file" in _read_settings(
        get_config_directory()
    ):
        return text
    return toml_config.put_setting(text, "compact_prompt", COMPACT_PROMPT)


def _read_settings(directory: Path) -> dict[str, Any]:
    with suppress(BackstoryError):  # reported when the file is edited
        return read_toml(directory / "config.toml")
    return {}


def _get_fallback_names(root: Path) -> list[str]:
    names = (_read_settings(get_config_directory()) | _read_settings(root / ".codex")).get(
        _FALLBACK_NAMES_KEY
    )
    return protocol.filter_markdown_names(names)

"""The host entries that aictx and AOCI-CODE leave behind."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import tomlkit

from backstory.core.errors import BackstoryError
from backstory.core.files import read_text
from backstory.core.managed_block import ManagedBlock
from backstory.setup.config_files import instructions, json_config, jsonc, text_file, toml_config
from backstory.setup.edit_plan import EditPlan, resolve_destination
from backstory.setup.hosts.protocol import HostEntry

ConfirmCallback = Callable[[str], bool]


class LegacyTool(NamedTuple):
    """`name` is both its program and its MCP server."""

    title: str
    name: str
    block: ManagedBlock
    hook_pattern: str  # matches its hook commands
    codex_line_pattern: str  # matches its other lines in Codex's config

    def get_server_program(self, path: Path, text: str) -> str | None:
        if path.suffix in (".json", ".jsonc"):
            return json_config.get_server_program(text, self.name)
        return toml_config.get_server_program(text, self.name) if path.suffix == ".toml" else None

    def remove_entries(self, path: Path, text: str) -> str:
        if path.suffix in (".json", ".jsonc"):
            return json_config.remove_server(json_config.remove_hooks(text, self.owns_hook), self.name)
        if path.suffix == ".toml":
            text = self._remove_codex_settings(toml_config.remove_server(text, self.name))
            return re.sub(rf"(?m)^(?:{self.codex_line_pattern}).*\n?", "", text)
        return instructions.remove_block(text, self.block) if path.suffix == ".md" else text

    def owns_hook(self, command: str) -> bool:
        return re.search(self.hook_pattern, command) is not None

    def _remove_codex_settings(self, text: str) -> str:
        config = tomlkit.parse(text)
        groups = jsonc.get_value(config, ("hooks", "SessionStart")) or []
        owned_indexes = [
            index
            for index, group in enumerate(groups)
            if {self.owns_hook(str(hook.get("command"))) for hook in group.get("hooks", [])} == {True}
        ]
        if not owned_indexes:
            return text
        for index in reversed(owned_indexes):
            del groups[index]
        if self.name in str(config.get("compact_prompt", "")).lower():
            del config["compact_prompt"]
        return tomlkit.dumps(config)


LEGACY_TOOLS = (
    LegacyTool(
        "aictx",
        "aictx",
        ManagedBlock("<!-- AICTX:START -->", "<!-- AICTX:END -->"),
        hook_pattern=r"\.claude/hooks/aictx_\w+\.(py|sh)",
        codex_line_pattern=r"# <AICTX:\w+ mcp>|# AICTX managed |model_instructions_file = .*AICTX_Codex\.md",
    ),
    LegacyTool(
        "AOCI-CODE",
        "aoci",
        ManagedBlock("<!-- aoci:begin -->", "<!-- aoci:end -->"),
        hook_pattern=r"\.aoci[/\\]hooks[/\\]|aoci.* hook (codex-compact|pretool)",
        codex_line_pattern=r"# aoci:",
    ),
)


class LegacyEntries(NamedTuple):
    tool: LegacyTool
    paths: list[Path]
    is_installed: bool  # its program is on the PATH


def find_legacy_entries(root: Path | None, entries: list[HostEntry]) -> Iterator[LegacyEntries]:
    """Yield each legacy tool's entries in the files of `entries` and in the repository's other configs."""
    candidates = [entry.path for entry in entries]
    if root and entries:
        candidates += [root / name for name in (*instructions.FILE_NAMES, ".claude/settings.json")]
    for tool in LEGACY_TOOLS:
        programs: dict[Path, str | None] = {}
        for candidate in filter(Path.is_file, candidates):
            with suppress(BackstoryError):  # a file that we must edit is reported then
                path = resolve_destination(root, candidate)
                data = path.read_bytes() if path else b""
                if path and text_file.apply_edit(path, data, partial(tool.remove_entries, path)) != data:
                    programs[path] = text_file.parse_file(path, data, partial(tool.get_server_program, path))
        if programs:
            names = [tool.name, *filter(None, programs.values())]
            yield LegacyEntries(tool, list(programs), any(map(shutil.which, names)))


def plan_legacy_removal(
    plan: EditPlan, entries: list[HostEntry], replace: bool | None, confirm: ConfirmCallback | None
) -> tuple[list[str], bool]:
    """Remove the entries of a tool that is uninstalled; for an installed one, `replace` or the user decides.

    Return notes for the user, and whether any hook was removed.
    """
    notes, had_hooks = [], False
    for tool, paths, is_installed in find_legacy_entries(plan.root, entries):
        names = ", ".join(
            path.relative_to(plan.root).as_posix() if plan.root else str(path) for path in paths
        )
        description = f"{tool.title}'s entries in {names}"
        if replace is None and is_installed and confirm:
            should_replace = confirm(f"Replace {description}?")
        else:
            should_replace = not is_installed if replace is None else replace
        if not should_replace:
            notes.append(f"Kept {description}, so agents see both. `--replace` removes them.")
            continue
        for path in paths:
            plan.add_edit(path, partial(tool.remove_entries, path))
            had_hooks |= path.suffix != ".md" and tool.owns_hook(read_text(path))
        notes.append(f"Replaced {description}. Its data is used as it is.")
    return notes, had_hooks

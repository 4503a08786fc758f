"""Find and remove Backstory's entries in a host's config file, according to the file's format."""

from pathlib import Path
from typing import Literal

from backstory.core.managed_block import ManagedBlock
from backstory.setup.config_files import instructions, json_config, jsonc, toml_config, yaml_config
from backstory.setup.config_files.plugin import parse_plugin_program
from backstory.setup.config_files.text_file import encode_text
from backstory.setup.executable import PROGRAM_NAME, parse_hook_program

EntryKind = Literal["server", "hooks", "instructions", "compaction"]

EXCLUDE_BLOCK = ManagedBlock(
    "# backstory:begin files that name this machine's paths", "# backstory:end files"
)
_CODEX_SETTINGS: dict[EntryKind | None, str] = {"server": r"mcp_\w+", "compaction": "compact_prompt"}


def find_entries(path: Path, text: str) -> dict[EntryKind, str]:
    """Return the kinds of entry in `text`, each with the program that it runs, if any."""
    programs: dict[EntryKind, str | None] = {}
    if path.suffix in (".json", ".jsonc"):
        programs = {
            "server": json_config.get_server_program(text),
            "hooks": json_config.get_hook_program(text),
        }
    elif path.suffix == ".toml":
        programs = {
            "server": toml_config.get_server_program(text),
            "hooks": toml_config.get_hook_program(text),
        }
        programs["compaction"] = "" if remove_entries(path, text, "compaction") != text else None
    elif path.suffix == ".yaml":
        server = yaml_config.get_server(text)
        programs = {"server": str(server.get("cmd") or server.get("command")) if server else None}
    elif path.suffix == ".js":
        programs = {"hooks": parse_plugin_program(text)}
    elif instructions.BLOCK.get_body(encode_text(text)) is not None:
        programs = {"instructions": ""}
    return {kind: program for kind, program in programs.items() if program is not None}


def find_disabled_entries(path: Path, text: str) -> list[EntryKind]:
    """Return the kinds of entry that a setting in `text` switches off."""
    if path.suffix == ".toml":
        return ["server"] if toml_config.is_server_disabled(text) else []
    if path.suffix == ".yaml":
        return ["server"] if yaml_config.get_server(text).get("enabled") is False else []
    if path.suffix not in (".json", ".jsonc"):
        return []
    kinds: list[EntryKind] = ["server"] if json_config.is_server_disabled(text) else []
    return [*kinds, "hooks"] if jsonc.parse(text).get("disableAllHooks") is True else kinds


def remove_entries(path: Path, text: str, kind: EntryKind | None = None) -> str:
    """Return `text` without our entries of `kind`, or of every kind if `kind` is None."""
    if path.suffix in (".json", ".jsonc"):
        if kind in (None, "hooks"):
            text = json_config.remove_hooks(text, parse_hook_program)
        return json_config.remove_server(text, PROGRAM_NAME) if kind in (None, "server") else text
    if path.suffix == ".toml":
        if kind in (None, "server"):
            text = toml_config.remove_server(text, PROGRAM_NAME)
        if kind in (None, "hooks"):
            text = toml_config.remove_hooks(text)
        return toml_config.remove_settings(text, _CODEX_SETTINGS.get(kind, r"\w+"))
    if path.suffix == ".yaml":
        return yaml_config.remove_server(text)
    if path.suffix == ".js":
        return "" if parse_plugin_program(text) else text
    return instructions.remove_block(text, EXCLUDE_BLOCK if path.name == "exclude" else instructions.BLOCK)

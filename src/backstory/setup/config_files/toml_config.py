"""Codex's MCP servers and settings, and Kimi Code's hooks. Invalid TOML raises `ValueError`."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

import tomlkit

from backstory.setup.config_files.jsonc import get_value
from backstory.setup.executable import PROGRAM_NAME, parse_hook_program

_SERVERS_TABLE = "mcp_servers"
_MANAGED_COMMENT = "  # set by backstory"


def put_server(text: str, fields: dict[str, Any], defaults: dict[str, Any]) -> str:
    """`defaults` are written with a new entry, and are the user's to change afterwards."""
    servers = tomllib.loads(text).get(_SERVERS_TABLE, {})
    if not isinstance(servers, dict) or not isinstance(servers.get(PROGRAM_NAME, {}), dict):
        raise ValueError(f"`{_SERVERS_TABLE}` is not a table of tables")
    document = tomlkit.parse(text)
    if PROGRAM_NAME in servers:
        document[_SERVERS_TABLE][PROGRAM_NAME].update(
            {key: value for key, value in fields.items() if servers[PROGRAM_NAME].get(key) != value}
        )
    elif isinstance(document.get(_SERVERS_TABLE), tomlkit.items.InlineTable):
        document[_SERVERS_TABLE][PROGRAM_NAME] = fields | defaults
    else:
        return _append_table(text, f"[{_SERVERS_TABLE}.{PROGRAM_NAME}]", fields | defaults)
    return tomlkit.dumps(document)


def put_setting(text: str, key: str, value: int | str | list[str]) -> str:
    """Set a top-level key, marked as ours, unless it is set already."""
    if key in tomllib.loads(text):
        return text
    offset = text.find("\n") + 1 if text.startswith("#:schema") else 0  # editors look for that on line 1
    return (
        f"{text[:offset]}{key} = {json.dumps(value, ensure_ascii=False)}{_MANAGED_COMMENT}\n{text[offset:]}"
    )


def remove_settings(text: str, key_pattern: str) -> str:
    return re.sub(rf"(?m)^{key_pattern} = .*{_MANAGED_COMMENT}\r?\n", "", text)


def remove_server(text: str, name: str) -> str:
    if get_value(tomllib.loads(text), (_SERVERS_TABLE, name)) is None:
        return text
    text = _remove_tables(text, rf'\[{_SERVERS_TABLE}\."?{name}"?[.\]]')
    document = tomlkit.parse(text)
    document.get(_SERVERS_TABLE, {}).pop(name, None)  # written inline or with dotted keys
    return tomlkit.dumps(document)


def put_hooks(text: str, hooks: list[dict[str, Any]]) -> str:
    if _list_own_hooks(text) == hooks:
        return text
    text = remove_hooks(text)
    document = tomlkit.parse(text)
    if isinstance(document.get("hooks"), tomlkit.items.Array):  # written inline
        document["hooks"].extend(hooks)
        return tomlkit.dumps(document)
    for hook in hooks:
        text = _append_table(text, "[[hooks]]", hook)
    return text


def remove_hooks(text: str) -> str:
    if not _list_own_hooks(text):
        return text
    text = _remove_tables(text, r"\[\[hooks\]\]", lambda table: bool(_list_own_hooks(table)))
    document, own_hooks = tomlkit.parse(text), _list_own_hooks(text)
    for hook in own_hooks:  # written inline
        document["hooks"].remove(hook)
    return tomlkit.dumps(document)


def get_hook_program(text: str) -> str | None:
    return next((parse_hook_program(hook["command"]) for hook in _list_own_hooks(text)), None)


def _list_own_hooks(text: str) -> list[dict[str, Any]]:
    hooks = tomllib.loads(text).get("hooks")
    hooks = hooks if isinstance(hooks, list) else []
    return [hook for hook in hooks if parse_hook_program(str(get_value(hook, ("command",))))]


def _append_table(text: str, header: str, fields: dict[str, Any]) -> str:
    separator = "" if not text else "\n" if text.endswith("\n") else "\n\n"
    return f"{text}{separator}{header}\n{tomlkit.dumps(fields)}"


def _remove_tables(text: str, header_pattern: str, is_owned: Callable[[str], bool] = bool) -> str:
    """Drop the tables whose header matches. tomlkit would also drop the comments above the next table."""
    line, comment = r".*(?:\n|\Z)", r"[ \t]*(?:#.*)?\n"
    return re.sub(
        rf"(?m)(?:^\n)?^[ \t]*{header_pattern}{line}(?:(?:{comment})*+(?![ \t]*\[|\Z){line})*",
        lambda table: "" if is_owned(table[0]) else table[0],
        text,
    )


def get_server_program(text: str, name: str = PROGRAM_NAME) -> str | None:
    command = get_value(tomllib.loads(text), (_SERVERS_TABLE, name, "command"))
    return str(command) if command else None


def is_server_disabled(text: str) -> bool:
    return get_value(tomllib.loads(text), (_SERVERS_TABLE, PROGRAM_NAME, "enabled")) is False

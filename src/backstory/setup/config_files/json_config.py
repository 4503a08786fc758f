"""MCP servers and hooks in the hosts' JSON files."""

from collections.abc import Callable, Iterator
from typing import Any

from backstory.setup.config_files import jsonc
from backstory.setup.executable import PROGRAM_NAME, parse_hook_program

_SERVER_TABLES = (("mcpServers",), ("mcp",), ("mcp", "servers"), ("servers",))
_COMMAND_KEYS = ("command", "bash", "powershell")


def put_server(text: str, table: jsonc.KeyPath, fields: dict[str, Any]) -> str:
    """Set each field separately, so that fields the user added, such as `trust`, are preserved."""
    for name, value in fields.items():
        if isinstance(value, dict):
            for key, item in value.items():
                text = jsonc.put_value(text, (*table, PROGRAM_NAME, name, key), item)
        else:
            text = jsonc.put_value(text, (*table, PROGRAM_NAME, name), value)
    return text


def put_hook(text: str, host_event: str, fields: dict[str, str], item: dict[str, Any]) -> str:
    """Append `item`, or set `fields` in our existing hook: Codex identifies reviewed hooks by position."""
    document = jsonc.parse(text)
    for keys, command in _iter_hooks(document):
        if keys[1] == host_event and parse_hook_program(command):
            for name, value in fields.items():
                text = jsonc.put_value(text, (*keys, name), value)
            return text
    item_count = len(_as_list(jsonc.get_value(document, ("hooks", host_event))))
    return jsonc.put_value(text, ("hooks", host_event, item_count), item)


def remove_server(text: str, name: str) -> str:
    document = jsonc.parse(text)
    for keys in [*((*table, name) for table in _SERVER_TABLES), (f"_{name}",)]:  # aictx adds `_aictx`
        if jsonc.get_value(document, keys) is not None:
            text = jsonc.delete_value(text, keys)
    return text


def remove_hooks(text: str, is_owned: Callable[[str], object]) -> str:
    document = jsonc.parse(text)
    for keys, command in reversed(list(_iter_hooks(document))):
        if is_owned(command):
            is_only_hook = len(keys) > 3 and len(jsonc.get_value(document, keys[:-1])) == 1
            text = jsonc.delete_value(text, keys[:3] if is_only_hook else keys)
            document = jsonc.parse(text)
    return text


def get_server_program(text: str, name: str = PROGRAM_NAME) -> str | None:
    document = jsonc.parse(text)
    for table in _SERVER_TABLES:
        if command := jsonc.get_value(document, (*table, name, "command")):
            return str(command[0] if isinstance(command, list) else command)
    return None


def is_server_disabled(text: str) -> bool:
    document = jsonc.parse(text)
    servers = (jsonc.get_value(document, (*table, PROGRAM_NAME)) for table in _SERVER_TABLES)
    denied_names = [
        *_as_list(jsonc.get_value(document, ("mcp", "excluded"))),  # Gemini CLI
        *_as_list(document.get("disabledMcpjsonServers")),  # Claude Code
    ]
    return PROGRAM_NAME in denied_names or any(
        server.get("enabled") is False or server.get("disabled") is True
        for server in servers
        if isinstance(server, dict)
    )


def get_hook_program(text: str) -> str | None:
    return next(
        filter(None, (parse_hook_program(command) for _, command in _iter_hooks(jsonc.parse(text)))), None
    )


def _iter_hooks(document: dict[str, Any]) -> Iterator[tuple[jsonc.KeyPath, str]]:
    """Yield each hook's key path and command. Some hosts list hooks directly; others nest them in groups."""
    hooks_by_event = document.get("hooks")
    for host_event, groups in hooks_by_event.items() if isinstance(hooks_by_event, dict) else ():
        for group_index, group in enumerate(_as_list(groups)):
            nested_keys: list[jsonc.KeyPath] = [
                ("hooks", hook_index)
                for hook_index in range(len(_as_list(jsonc.get_value(group, ("hooks",)))))
            ]
            for keys in nested_keys or [()]:
                commands = (jsonc.get_value(group, (*keys, name)) for name in _COMMAND_KEYS)
                if isinstance(command := next(filter(None, commands), None), str):
                    yield ("hooks", host_event, group_index, *keys), command


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []

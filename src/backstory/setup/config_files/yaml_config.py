"""The MCP server in a YAML file. Edits splice the text, so comments and layout are preserved.

The servers are the value of a top-level key: a mapping by name (Goose), or a list of named items (Continue).
Invalid YAML raises `ValueError`.
"""

import json
import re
from typing import Any

import yaml

from backstory.setup.executable import PROGRAM_NAME

MAPPING_KEY, LIST_KEY = "extensions", "mcpServers"


def get_server(text: str) -> dict[str, Any]:
    """Return our server's fields; empty if there is none."""
    for key in (MAPPING_KEY, LIST_KEY):
        servers = _get_member(_parse_nodes(text), key)
        if servers and (item := _find_server(servers[1])):
            server = yaml.safe_load(yaml.serialize(item[1]))
            return server if isinstance(server, dict) else {}
    return {}


def put_server(text: str, key: str, fields: dict[str, Any], defaults: dict[str, Any]) -> str:
    """`defaults` are written with a new entry, and are the user's to change afterwards."""
    old_server = get_server(text)
    server = defaults | old_server | fields
    if server == old_server:
        return text
    text = remove_server(text)
    item = (f'"{PROGRAM_NAME}": ' if key == MAPPING_KEY else "") + json.dumps(server, ensure_ascii=False)
    line = item if key == MAPPING_KEY else f"- {item}"
    document = _parse_nodes(text)
    member = _get_member(document, key)
    if member is None and getattr(document, "flow_style", False):
        value = f"{{{item}}}" if key == MAPPING_KEY else f"[{item}]"
        return _insert_flow_item(text, document, f'"{key}": {value}')
    if member is None:
        return f"{text}{'\n' if text[-1:] not in '\n' else ''}{key}:\n  {line}\n"
    servers = member[1]
    if servers.tag.endswith(":null"):
        text = text[: servers.start_mark.index] + text[servers.end_mark.index :]
        offset = _find_line_end(text, member[0].end_mark.index)
        return f"{text[:offset]}\n  {line}{text[offset:]}"
    if not isinstance(servers, yaml.MappingNode if key == MAPPING_KEY else yaml.SequenceNode):
        raise ValueError(f"`{key}` is not a {'mapping' if key == MAPPING_KEY else 'list'}")
    if servers.flow_style:
        return _insert_flow_item(text, servers, item)
    offset = servers.start_mark.index
    return f"{text[:offset]}{line}\n{' ' * servers.start_mark.column}{text[offset:]}"


def remove_server(text: str) -> str:
    for key in (MAPPING_KEY, LIST_KEY):
        member = _get_member(_parse_nodes(text), key)
        if not member or not (item := _find_server(member[1])):
            continue
        start, end = item[0].start_mark.index, _find_end(item[1])
        if member[1].flow_style:
            text = text[:start] + re.sub(r"\A\s*,\s*", "", text[end:])
        else:  # with the key, if no other server is left
            start = member[0].start_mark.index if len(member[1].value) == 1 else start
            text = text[: text.rfind("\n", 0, start) + 1] + text[_find_line_end(text, end) + 1 :]
    return text


def _parse_nodes(text: str) -> Any:
    try:
        document = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if document and not isinstance(document, yaml.MappingNode):
        raise ValueError("the top-level value is not a mapping")
    return document


def _get_member(node: Any, key: str) -> Any:
    """Return the key node and value node of `key`, if `node` is a mapping that has it."""
    members = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((member for member in members if member[0].value == key), None)


def _find_server(servers: Any) -> Any:
    """Return the node at which our item starts, and the node of its fields."""
    for item in servers.value if isinstance(servers, yaml.SequenceNode) else ():
        if (name := _get_member(item, "name")) and name[1].value == PROGRAM_NAME:
            return item, item
    return _get_member(servers, PROGRAM_NAME)


def _find_end(node: Any) -> int:
    """A block collection's own end mark lies after the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _find_line_end(text: str, offset: int) -> int:
    return f"{text}\n".index("\n", offset)


def _insert_flow_item(text: str, collection: Any, item: str) -> str:
    offset = collection.start_mark.index + 1
    return f"{text[:offset]}{item}{', ' if collection.value else ''}{text[offset:]}"

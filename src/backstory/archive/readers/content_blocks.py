"""Messages in the shape of Anthropic's API, which several hosts log."""

from typing import Any

from msgspec import Struct

from backstory.archive.readers.event_builder import EventBuilder


class MessageBlock(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Any = ""
    is_error: bool = False


def list_blocks(content: str | list[MessageBlock]) -> list[MessageBlock]:
    return [MessageBlock("text", content)] if isinstance(content, str) else content


def add_response_block(builder: EventBuilder[Any], block: MessageBlock) -> None:
    if block.type == "text":
        builder.add_message("assistant", block.text, final=None)
    elif block.type in ("thinking", "reasoning"):
        builder.add_message("reasoning", block.thinking or block.text)
    elif block.type == "tool_use":
        builder.add_call(block.id, block.name, block.input)

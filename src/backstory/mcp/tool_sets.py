"""Which tools the server lists. Every listed tool costs tokens in every session."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from backstory.archive.team.settings import is_connected
from backstory.core.config import get_store_root
from backstory.core.errors import BackstoryError
from backstory.index.formats.paths import find_index_root, has_index
from backstory.mcp import index_tools, memory_tools
from backstory.mcp.tool import Tool


class ToolSet(NamedTuple):
    listed: list[Tool]
    callable: list[Tool]
    instructions: str
    unlisted_parameters: tuple[str, ...] = ()  # accepted, but left out of the schemas


def select_tools(name: str, directory: Path) -> ToolSet:
    """`name` is "auto", "all", "memory" or "aoci". "auto" depends on whether `directory` has an index."""
    if name == "aoci":
        return ToolSet(index_tools.TOOLS, index_tools.TOOLS, index_tools.INSTRUCTIONS)
    if name == "memory":
        return ToolSet(memory_tools.TOOLS, memory_tools.TOOLS, memory_tools.INSTRUCTIONS)
    all_tools = [*memory_tools.TOOLS, *index_tools.TOOLS]
    if name == "all" or _has_index(directory):
        return ToolSet(all_tools, all_tools, f"{memory_tools.INSTRUCTIONS} {index_tools.INSTRUCTIONS}")
    return ToolSet(
        [*memory_tools.TOOLS, *index_tools.TOOLS_WITHOUT_INDEX],
        all_tools,
        f"{memory_tools.INSTRUCTIONS} {index_tools.INSTRUCTIONS_WITHOUT_INDEX}",
        unlisted_parameters=("agent",),  # its enum grows with every supported agent
    )


def _has_index(directory: Path) -> bool:
    try:
        return has_index(find_index_root(directory))
    except BackstoryError, OSError:  # the call that follows reports the cause
        return False


def list_unusable_parameters() -> list[str]:
    """Return the parameters that are left out of every schema, since they cannot work on this machine."""
    with suppress(BackstoryError, OSError):
        if is_connected(get_store_root()):
            return []
    return ["team"]

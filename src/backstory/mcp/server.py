"""The MCP server: lists the tools, calls them, and escapes every reply."""

import gc
from pathlib import Path
from typing import Any

import anyio
import mcp.types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import ToolsListChanged

from backstory import __version__
from backstory.core.errors import BackstoryError, BusyError, NotInitialisedError
from backstory.core.model_text import escape_output
from backstory.mcp.tool import Tool
from backstory.mcp.tool_sets import list_unusable_parameters, select_tools
from backstory.mcp.transport import run_server

_ERROR_CODES = {NotInitialisedError: "not_initialized", BusyError: "write_conflict"}
_READ_ONLY = types.ToolAnnotations(read_only_hint=True)
# Codex asks for approval, and `codex exec` refuses the call, unless both hints are false.
_LOCAL_WRITE = types.ToolAnnotations(destructive_hint=False, open_world_hint=False)


def serve_stdio(directory: Path, tool_set_name: str = "auto") -> None:
    """Serve the repository that contains `directory` until standard input closes."""
    server = build_server(directory, tool_set_name)
    gc.freeze()  # keeps the SDK's many objects out of every later garbage collection
    gc.enable()
    anyio.run(run_server, server)


def build_server(directory: Path, tool_set_name: str) -> Server[Any]:
    tool_set = select_tools(tool_set_name, directory)
    tools_by_name = {tool.name: tool for tool in tool_set.callable}
    subscriptions = InMemorySubscriptionBus()

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        nonlocal tool_set
        tool_set = select_tools(tool_set_name, directory)
        omitted_parameters = [*list_unusable_parameters(), *tool_set.unlisted_parameters]
        return types.ListToolsResult(
            tools=[_describe_tool(tool, omitted_parameters) for tool in tool_set.listed]
        )

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = (params.arguments or {}) | {"_meta": params.meta}
        text, is_error = _call_tool(directory, tools_by_name, params.name, arguments)
        if len(select_tools(tool_set_name, directory).listed) > len(tool_set.listed):  # an index was created
            await context.session.send_tool_list_changed()  # reaches clients that shook hands
            await subscriptions.publish(ToolsListChanged())  # reaches the others
        # Text alone: given structured content as well, Claude Code would show the model only that.
        content = types.TextContent(type="text", text=escape_output(text))
        return types.CallToolResult(content=[content], is_error=is_error)

    return Server(
        "backstory",
        version=__version__,
        instructions=tool_set.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=ListenHandler(subscriptions),
    )


def _describe_tool(tool: Tool, omitted_parameters: list[str]) -> types.Tool:
    schema = tool.build_schema()
    for name in omitted_parameters:
        schema.get("properties", {}).pop(name, None)
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=schema,
        annotations=_READ_ONLY if tool.read_only else _LOCAL_WRITE,
        _meta=tool.meta,
    )


def _call_tool(
    directory: Path, tools: dict[str, Tool], name: str, arguments: dict[str, Any]
) -> tuple[str, bool]:
    """Return the result's text and whether it is an error."""
    try:
        if name not in tools:
            raise BackstoryError(f"There is no tool {name!r}.", f"The tools are {', '.join(tools)}.")
        return tools[name].call(tools[name].find_root(directory), arguments), False
    except BackstoryError as error:
        code = getattr(error, "code", None) or _ERROR_CODES.get(type(error), "bad_args")
        message = f"[{code}] {error.cause}\n{error.fix}".rstrip()
    except Exception as error:
        message = f"[internal] {type(error).__name__}: {error}\n`backstory doctor` may say more."
    from backstory.core.redaction import sanitize_text

    return sanitize_text(message), True

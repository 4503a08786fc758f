"""Serve MCP over stdio, to clients that shake hands and to clients that name the protocol in each request."""

import io
import re
import sys
from collections.abc import Mapping
from typing import Any

import anyio
from mcp.server.connection import Connection, NotifyOnlyOutbound
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.runner import ServerRunner, serve_one
from mcp.server.stdio import stdio_server
from mcp.shared.dispatcher import DispatchContext
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types import PROTOCOL_VERSION_META_KEY

# Handled in order, so that none is lost when the input closes.
_SEQUENTIAL_METHODS = frozenset({"initialize", "server/discover", "tools/list", "tools/call"})
_SURROGATE_ESCAPE_PATTERN = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


class _SurrogateReplacingReader(io.TextIOWrapper):
    """Replaces lone surrogate escapes, which are valid JSON but make the SDK reject the request."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        return _SURROGATE_ESCAPE_PATTERN.sub(lambda escape: "\ufffd" if escape[1] else escape[0], line)


async def run_server(server: Server[Any]) -> None:
    """Choose the protocol for each request.

    `Server.run` chooses once, so it refuses a host that probes with `server/discover` and then shakes hands.
    """
    lines = anyio.wrap_file(_SurrogateReplacingReader(sys.stdin.buffer, encoding="utf-8", errors="replace"))
    async with stdio_server(stdin=lines) as (read_stream, write_stream):
        dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(
            read_stream, write_stream, inline_methods=_SEQUENTIAL_METHODS
        )
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        runner = ServerRunner(server, Connection.for_loop(dispatcher), None, init_options=options)

        async def handle_request(
            context: DispatchContext[Any], method: str, params: Mapping[str, Any] | None
        ) -> dict[str, Any]:
            meta = (params or {}).get("_meta")
            if method == "initialize" or not (
                isinstance(meta, Mapping) and PROTOCOL_VERSION_META_KEY in meta
            ):
                return await runner.on_request(context, method, params)
            route = classify_inbound_request({"method": method, "params": params})
            if isinstance(route, InboundLadderRejection):
                raise MCPError(code=route.code, message=route.message, data=route.data)
            connection = Connection.from_envelope(
                route.protocol_version,
                route.client_info,
                route.client_capabilities,
                outbound=NotifyOnlyOutbound(dispatcher),
            )
            return await serve_one(
                server, context, method, params, connection=connection, lifespan_state=None
            )

        await dispatcher.run(handle_request, runner.on_notify)

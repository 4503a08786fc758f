"""A loopback proxy to a real node. It records requests, adds TLS and injects faults."""

import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tests.archive.team.servers import OpenSearchNode

RelayResponse = tuple[int, Any]


@dataclass
class RelayRequest:
    node: OpenSearchNode
    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    def forward(self, body: bytes | None = None) -> RelayResponse:
        with closing(HTTPConnection("127.0.0.1", self.node.port)) as connection:
            headers = {"content-type": self.headers["content-type"]}
            connection.request(self.method, self.path, self.body if body is None else body, headers)
            response = connection.getresponse()
            return response.status, json.load(response)


@dataclass
class Relay:
    url: str = ""
    requests: list[RelayRequest] = field(default_factory=list)
    # Keyed by path suffix. A fault that returns None drops the connection.
    faults: dict[str, Callable[[RelayRequest], RelayResponse | None]] = field(default_factory=dict)

    def get_requests(self, suffix: str) -> list[RelayRequest]:
        return [request for request in self.requests if request.path.endswith(suffix)]


@contextmanager
def run_relay(node: OpenSearchNode, tls: ssl.SSLContext | None = None) -> Iterator[Relay]:
    relay = Relay()

    class Handler(BaseHTTPRequestHandler):
        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items()}
            relay.requests.append(request := RelayRequest(node, self.command, self.path, headers, body))
            faults = (fault for suffix, fault in relay.faults.items() if self.path.endswith(suffix))
            if answer := next(faults, RelayRequest.forward)(request):
                self.send_response(answer[0])
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer[1]).encode())

        do_GET = do_POST = do_PUT = answer

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        relay.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            server.shutdown()

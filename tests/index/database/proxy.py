"""A loopback TCP proxy that simulates network failures."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from select import select
from threading import Thread


@contextmanager
def serve_once(handler: Callable[[socket.socket], None]) -> Iterator[int]:
    """Pass the first client to `handler`. Yield the port."""

    def accept_client() -> None:
        with suppress(OSError), listener.accept()[0] as client:
            handler(client)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        thread = Thread(target=accept_client, daemon=True)
        thread.start()
        yield listener.getsockname()[1]
        thread.join(30)


def forward_traffic(client: socket.socket, server: socket.socket, until: bytes | None = None) -> None:
    """Copy both ways until either side closes or the client sends `until`."""
    while True:
        for side in select([client, server], [], [])[0]:
            data = side.recv(1 << 20)
            if not data or (side is client and until and until in data):
                return
            (server if side is client else client).sendall(data)


def discard_input(client: socket.socket) -> None:
    while client.recv(1 << 16):
        pass


def build_failing_proxy(port: int, marker: bytes, *, hang: bool = False) -> Callable[[socket.socket], None]:
    def serve(client: socket.socket) -> None:
        with socket.create_connection(("127.0.0.1", port)) as server:
            forward_traffic(client, server, marker)
        if hang:
            discard_input(client)

    return serve

"""A real server, in a process of its own, and a plain client for it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from tests.support import BACKSTORY, run_cli


@dataclass
class HttpReply:
    status: int
    headers: Message
    text: str


@dataclass
class PageClient:
    url: str

    @property
    def origin(self) -> str:
        return self.url.partition("/#")[0]

    @property
    def token(self) -> str:
        return self.url.partition("#token=")[2]

    def build_url(self, path: str) -> str:
        """Return a browser URL for `path` that includes the token."""
        return f"{self.origin}{path}#token={self.token}"

    def request(self, path: str, method: str = "GET", token: str | None = None, **headers: str) -> HttpReply:
        token = self.token if token is None else token
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as connection:
            authorization = {"Authorization": f"Bearer {token}"} if token else {}
            connection.request(method, path, headers=authorization | headers)
            response = connection.getresponse()
            return HttpReply(response.status, response.headers, response.read().decode())

    def get_view(self, path: str, /, status: int = 200, **query: object) -> str:
        reply = self.request(f"/api{path}?{urlencode(query)}")
        assert reply.status == status, reply.text
        return reply.text

    def wait_for_sync(self) -> dict:
        while (state := json.loads(self.get_view("/refresh")))["working"]:
            pass
        return state


@contextmanager
def run_server(repo: Path, *options: object) -> Iterator[PageClient]:
    command = [*BACKSTORY, "--repo", repo, "ui", "--detach", "--json", "--port", 0, *options]
    started = subprocess.run(list(map(str, command)), capture_output=True, timeout=60)
    assert started.returncode == 0, started.stderr
    try:
        yield PageClient(json.loads(started.stdout)["url"])
    finally:
        run_cli("--repo", repo, "ui", "--stop")

import os
from collections.abc import Iterator
from importlib.util import find_spec

import pytest

from tests.archive.team import servers
from tests.archive.team.relay import Relay, run_relay
from tests.archive.team.support import TeamFixture

# Read now: inside a test, the environment has been cleared.
REQUIRED = os.environ.get("BACKSTORY_REQUIRE_ALL") == "1"


def _require_installed(present: object, name: str) -> None:
    if not present:
        (pytest.fail if REQUIRED else pytest.skip)(f"{name} is not installed; see docs/team.md")


@pytest.fixture(scope="session")
def client() -> None:
    _require_installed(find_spec("opensearchpy"), "opensearch-py")


@pytest.fixture(scope="session")
def node(client) -> Iterator[servers.OpenSearchNode]:
    _require_installed((servers.INSTALL_DIRECTORY / "bin/opensearch").exists(), "OpenSearch")
    with servers.run_cluster() as [node]:
        yield node


@pytest.fixture
def team(node, home, monkeypatch) -> Iterator[TeamFixture]:
    """An empty index of three shards, to which the test's home is connected as `ada`."""
    monkeypatch.setattr("backstory.archive.team.client.INITIAL_BACKOFF_SECONDS", 0.001)
    team = TeamFixture(node, "backstory", home, monkeypatch)
    team.connect("ada")
    yield team
    node.request("DELETE", "/*")


@pytest.fixture
def relay(team) -> Iterator[Relay]:
    """A proxy between the test home and the cluster."""
    with run_relay(team.node) as relay:
        team.set_urls(relay.url)
        yield relay

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec

import pytest

from tests.index.database import servers
from tests.index.database.servers import DatabaseServer

# Read at import time, because tests run with a cleared environment.
ARE_SERVERS_REQUIRED = os.environ.get("BACKSTORY_REQUIRE_ALL") == "1"


@pytest.fixture(scope="session")
def require() -> Callable[[object, str], None]:
    def require(present: object, name: str) -> None:
        if not present:
            (pytest.fail if ARE_SERVERS_REQUIRED else pytest.skip)(
                f"{name} is not installed; see .ci/install-databases"
            )

    return require


@pytest.fixture(scope="session")
def start(require) -> Iterator[Callable[[str], DatabaseServer]]:
    """Return a function that starts the named server on first use and reuses it afterwards."""
    with ExitStack() as stack:
        started: dict[str, DatabaseServer] = {}

        def start(name: str) -> DatabaseServer:
            if name not in started:
                require(servers.find_executable(name), f"The {name} server")
                driver = "psycopg" if name.startswith("postgresql") else "pymysql"
                require(find_spec(driver), driver)
                started[name] = stack.enter_context(servers.run_server(name))
            return started[name]

        yield start


@pytest.fixture(params=servers.SERVER_NAMES)
def server(request, start) -> DatabaseServer:
    return start(request.param)


@pytest.fixture
def postgres(start) -> DatabaseServer:
    return start("postgresql")


@pytest.fixture(autouse=True)
def no_ambient_logins(monkeypatch) -> None:
    for name in [name for name in os.environ if name.startswith(("PG", "MYSQL"))]:
        monkeypatch.delenv(name)

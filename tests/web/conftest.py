import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

from tests.web.sample_repository import create_shop_repository
from tests.web.server_client import PageClient, run_server

# Read at collection, before each test's environment is cleared.
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
REQUIRED = os.environ.get("BACKSTORY_REQUIRE_ALL") == "1"

_INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "SYSTEMROOT", "TMPDIR", "TEMP")


def _build_environment(home: Path) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    return inherited | {"HOME": str(home), "USERPROFILE": str(home), "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture(scope="session")
def shop(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PageClient]:
    """One server for the tests that change nothing. It outlives their scratch homes, so it has its own."""
    home = tmp_path_factory.mktemp("shop-home")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    patched_environment = patch.dict(os.environ, _build_environment(home), clear=True)
    exit_stack = ExitStack()
    with patched_environment:
        server = exit_stack.enter_context(run_server(create_shop_repository(home), "--also", home / "blog"))
    try:
        server.wait_for_sync()
        yield server
    finally:
        with patched_environment:
            exit_stack.close()


@pytest.fixture(scope="module")  # Playwright holds this thread's event loop, which other tests need
def browser(tmp_path_factory: pytest.TempPathFactory):
    if not CHROMIUM:
        (pytest.fail if REQUIRED else pytest.skip)("Chromium is not on the PATH; run .ci/install-browser")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        environment = _build_environment(tmp_path_factory.mktemp("browser-home"))
        yield playwright.chromium.launch(executable_path=CHROMIUM, env=environment)


@pytest.fixture
def page(browser):
    """A tab with empty storage. A script error or a security policy violation fails the test."""
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        )
        yield page
    assert not errors

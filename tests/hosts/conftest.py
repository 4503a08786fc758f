import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from tests.hosts.lab import SYSTEM_PATH, UNSHARE, HostSandbox

# Read at collection, before each test's environment is cleared.
HOSTS_DIRECTORY = Path(os.environ.get("BACKSTORY_TOOLS") or Path.home() / ".cache/backstory-tools", "hosts")
REQUIRED = os.environ.get("BACKSTORY_REQUIRE_ALL") == "1"


@cache
def _find_skip_reason() -> str | None:
    if not (HOSTS_DIRECTORY / "installed").is_file():
        return f"the agent programs are not in {HOSTS_DIRECTORY}; run .ci/install-hosts"
    if not all(shutil.which(name, path=SYSTEM_PATH) for name in ("unshare", "ip")):
        return "the agent programs are run through Linux's `unshare` and `ip`"
    process = subprocess.run([*UNSHARE, "true"], env={"PATH": SYSTEM_PATH}, capture_output=True, text=True)
    return f"user namespaces are unavailable: {process.stderr}" if process.returncode else None


@pytest.fixture
def lab(home: Path) -> HostSandbox:
    if skip_reason := _find_skip_reason():
        (pytest.fail if REQUIRED else pytest.skip)(skip_reason)
    return HostSandbox(home, HOSTS_DIRECTORY)


@pytest.fixture(params=["claude", "codex", "gemini", "opencode"])
def host(request: pytest.FixtureRequest) -> str:
    return str(request.param)

import os
from pathlib import Path

import pytest
from hypothesis import settings

from backstory.agents import list_location_variables
from tests.support import create_repo

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=50)
settings.register_profile("fuzz", database=None, deadline=None, max_examples=3000)
settings.load_profile("quick")

_CLEARED_VARIABLE_PREFIXES = (
    *("AICX_", "AOCI_", "BACKSTORY_", "CLAUDE", "CODEX", "GEMINI", "OPENCODE", "QODER", "XDG_", "GIT_"),
    *list_location_variables(),
)


@pytest.fixture(autouse=True)
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Every test runs in a scratch home, with nothing that points at a real one."""
    home = tmp_path / "home"
    home.mkdir()
    for name in [name for name in os.environ if name.startswith(_CLEARED_VARIABLE_PREFIXES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("APPDATA", str(home / "AppData/Roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(home / "AppData/Local"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def repo(home: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A repository `acme/shop` with one commit, which is also the working directory."""
    repo = create_repo(home / "shop", remote="git@github.com:acme/shop.git")
    monkeypatch.chdir(repo)
    return repo

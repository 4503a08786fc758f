import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _bare_path(home: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Neither this machine's agents nor its `backstory` are found, unless a test puts them on the PATH."""
    bin_directory = home.parent / "bin"
    bin_directory.mkdir()
    tools = [Path(tool_path) for name in ("git", "sh", "cat", "node") if (tool_path := shutil.which(name))]
    if os.name == "nt":
        monkeypatch.setenv(
            "PATH", os.pathsep.join(map(str, [bin_directory, *(tool.parent for tool in tools)]))
        )
        return
    for tool in tools:
        (bin_directory / tool.name).symlink_to(tool)
    monkeypatch.setenv("PATH", str(bin_directory))

import os
import subprocess

import pytest

from tests.histories import ClaudeLog
from tests.support import BACKSTORY


@pytest.mark.slow
def test_demo_prints_each_step_without_touching_user_files(home, tmp_path):
    ClaudeLog(home, home).add_turn("Why not floats? This is private.")
    temporary_directory = tmp_path / "scratch"
    temporary_directory.mkdir()
    environment_overrides = {
        "AICX_HOME": home / "store",
        "CLAUDE_CONFIG_DIR": home / ".claude",
        "CODEX_HOME": home / "codex",
        "CLAUDE_CODE_SESSION_ID": "7c41d9a2",
        "GIT_DIR": home / "git",
        "TMPDIR": temporary_directory,
    }
    original_paths = sorted(tmp_path.rglob("*"))

    process = subprocess.run(
        [*BACKSTORY, "demo"], env=os.environ | environment_overrides, capture_output=True, encoding="utf-8"
    )

    assert (process.returncode, process.stderr) == (0, "")
    assert len(process.stdout.splitlines()) < 40
    search, resume, verify, why = process.stdout.split("\n$ ")[1:]
    assert "codex resume" in search
    assert "private" not in search
    assert 'Still failing: "pytest -q"' in resume
    assert "1 stale" in verify
    assert "written in session 019b2f6e" in why
    assert 'Asked: "Refunds are a cent short"' in why
    assert "backstory>" not in process.stdout
    assert sorted(tmp_path.rglob("*")) == original_paths

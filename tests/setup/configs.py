"""Realistic host configs, and a helper that compares directory trees."""

import os
import sys
from pathlib import Path

import pytest

PROJECT_CONFIGS = {
    ".mcp.json": '{"mcpServers":{"db":{"command":"db-mcp","env":{"NAME":"ünï\\u00e9"}}}}',
    ".claude/settings.local.json": '\ufeff{\r\n\t"hooks": {"Stop": [], "PreToolUse": ['
    '\r\n\t\t{"matcher": "Bash", '
    '"hooks": [{"type": "command", "command": "guard"}]}\r\n\t]}\r\n}',
    ".codex/config.toml": '# mine\nmodel = "o3"   # fast\n\n[mcp_servers.db]\ncommand = "db-mcp"\n'
    "\n[tui]\nx = 1",
    ".codex/hooks.json": "{}\n",
    ".gemini/settings.json": '{\n    // the theme\n    "theme": "dark" /* for now */\n}\n',
    "opencode.jsonc": '{\n  "mcp": {}, // none yet\n  "theme": "x",\n}\n',
    ".cursor/mcp.json": "",
    "AGENTS.md": "# Rules\r\n\r\nBe brief.",
    "CLAUDE.md": "Prices are cents.\n\n\n",
}
USER_CONFIGS = {
    ".claude.json": '{\n  "numStartups": 3,\n  "mcpServers": {}\n}',
    ".claude/settings.json": PROJECT_CONFIGS[".claude/settings.local.json"],
    ".codex/config.toml": PROJECT_CONFIGS[".codex/config.toml"],
    ".gemini/settings.json": PROJECT_CONFIGS[".gemini/settings.json"],
    ".config/goose/config.yaml": "# mine\nextensions:\n    db:\n        enabled: true # keep\n\nMODE: a",
    ".continue/config.yaml": "name: Local\r\nmodels: []\r\n",
    ".kimi-code/config.toml": '[[hooks]]\nevent = "Stop"\ncommand = "notify"\n\n# mine\n[models.a]\nx = 1\n',
    ".config/opencode/opencode.jsonc": PROJECT_CONFIGS["opencode.jsonc"],
}
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, modes or sh")


def snapshot_tree(root: Path) -> dict[str, bytes | None]:
    """Return every file and directory under `root`, except Git's and Backstory's data directories."""
    contents: dict[str, bytes | None] = {}
    for directory, subdirectories, files in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if name not in (".git", ".aicx", ".aictx")]
        for name in (*subdirectories, *files):
            path = Path(directory, name)
            contents[path.relative_to(root).as_posix()] = path.read_bytes() if path.is_file() else None
    return contents


def add_fake_executable(home: Path, name: str) -> None:
    path = home.parent / "bin" / (f"{name}.cmd" if os.name == "nt" else name)
    path.write_text("")
    path.chmod(0o755)

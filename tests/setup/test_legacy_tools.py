import json
from pathlib import Path

import pytest

from tests.setup.configs import add_fake_executable, snapshot_tree
from tests.support import run_cli, write_files


def build_hooks_json(*commands: str) -> str:
    groups = [{"hooks": [{"type": "command", "command": command}]} for command in commands]
    return json.dumps({"hooks": {"PreToolUse": groups}})


LEGACY_CONFIGS = {
    "aictx": {
        ".mcp.json": '{"_aictx": {"managed": true}, '
        '"mcpServers": {"aictx": {"command": "aictx"}, "mine": {}}}',
        ".claude/settings.json": build_hooks_json(
            "mine", '"$CLAUDE_PROJECT_DIR"/.claude/hooks/aictx_pre_tool_use.py'
        ),
        ".codex/config.toml": "mine = 1\n# <AICTX:START mcp>\n"
        '[mcp_servers.aictx]\ncommand = "aictx"\n# <AICTX:END mcp>\n',
        "AGENTS.md": "mine\n<!-- AICTX:START -->\nRun aictx.\n<!-- AICTX:END -->\n",
    },
    "aoci": {
        ".mcp.json": '{"mcpServers": {"aoci": {"command": "/opt/aoci"}, "mine": {}}}',
        ".claude/settings.json": build_hooks_json("bash .aoci/hooks/claude-pretool.sh", "mine"),
        ".codex/config.toml": 'mine = 1\ncompact_prompt = "Reload AOCI"\n'
        '[mcp_servers.aoci]\ncommand = "/opt/aoci"\n'
        '[[hooks.SessionStart]]\nmatcher = "^compact$"\n[[hooks.SessionStart.hooks]]\n'
        'command = "/opt/aoci hook codex-compact"\n',
        "AGENTS.md": "<!-- aoci:begin -->\nRun aoci.\n<!-- aoci:end -->\nmine\n",
    },
}
pytestmark = pytest.mark.parametrize("tool", LEGACY_CONFIGS)


def find_files_mentioning(repo: Path, tool: str) -> list[str]:
    texts = {name: (repo / name).read_text().lower() for name in LEGACY_CONFIGS[tool]}
    assert all("mine" in text for text in texts.values())
    return [name for name, text in texts.items() if tool in text.split("<!-- backstory:begin")[0]]


def test_init_replaces_entries_of_uninstalled_tool_until_uninstall(repo: Path, tool: str) -> None:
    write_files(repo, LEGACY_CONFIGS[tool])
    before = snapshot_tree(repo)

    assert "Replaced" in run_cli("init").stdout
    assert find_files_mentioning(repo, tool) == []
    assert " hook claude start" in (repo / ".claude/settings.local.json").read_text()
    run_cli("uninstall")
    assert snapshot_tree(repo) == before


def test_init_keeps_entries_of_installed_tool_without_replace(repo: Path, home: Path, tool: str) -> None:
    write_files(repo, LEGACY_CONFIGS[tool])
    add_fake_executable(home, tool)

    assert "--replace" in run_cli("init").stdout
    assert find_files_mentioning(repo, tool) == list(LEGACY_CONFIGS[tool])
    run_cli("init", "--replace")
    assert find_files_mentioning(repo, tool) == []

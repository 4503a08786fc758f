import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from backstory.setup.config_files.instructions import BLOCK
from backstory.setup.executable import Program, parse_hook_program
from tests.setup.configs import USER_CONFIGS, needs_posix, snapshot_tree
from tests.support import make_fake_token, run_cli, write_files


def test_install_connects_detected_hosts_and_modifies_no_repository(repo: Path, home: Path) -> None:
    write_files(home, USER_CONFIGS)

    result = run_cli("install", "--json").json

    assert result["hosts"] == ["claude", "codex", "gemini", "opencode", "kimi", "goose", "continue"]
    assert json.loads((home / ".claude.json").read_text())["mcpServers"]["backstory"]["args"][-1] == "mcp"
    assert " hook codex stop" in (home / ".codex/hooks.json").read_text()
    assert "compact_prompt" not in (home / ".codex/config.toml").read_text()
    assert snapshot_tree(repo) == {}
    assert run_cli("install", "--json").json["changes"] == []


def test_install_grants_no_trust_and_lists_next_steps(home: Path) -> None:
    out = run_cli("install", "--agent", "all", "--hooks").stdout

    written = b"".join(filter(None, snapshot_tree(home).values())).lower()
    assert not [word for word in (b"trust", b"approv", b'"allow', b"enabledmcp") if word in written]
    assert "Codex CLI: start `codex` once and accept the new hooks" in out


def test_install_honours_host_home_variables(home: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(home / "moved" / variable))

    changes = run_cli("install", "--agent", "claude,codex,gemini,opencode", "--json").json["changes"]

    assert {Path(change["path"]).relative_to(home).parts[0] for change in changes} == {"moved"}
    assert (home / "moved/CLAUDE_CONFIG_DIR/.claude.json").is_file()


def test_install_does_not_shadow_claude_instructions_for_opencode(home: Path) -> None:
    write_files(home, {".claude/CLAUDE.md": "Mine.\n"})

    run_cli("install", "--agent", "opencode")

    assert not (home / ".config/opencode/AGENTS.md").exists()
    assert BLOCK.read_body(home / ".claude/CLAUDE.md")


@needs_posix
def test_install_preserves_symlinks_and_modes_with_private_backups(home: Path) -> None:
    write_files(home, {"dotfiles/claude.json": json.dumps({"token": make_fake_token()})})
    (home / "dotfiles/claude.json").chmod(0o640)
    (home / ".claude.json").symlink_to("dotfiles/claude.json")

    run_cli("install", "--agent", "claude")

    assert (home / ".claude.json").is_symlink()
    assert "backstory" in (home / "dotfiles/claude.json").read_text()
    assert (home / "dotfiles/claude.json").stat().st_mode & 0o777 == 0o640
    assert {path.stat().st_mode & 0o077 for path in (home / ".aicx").rglob("*")} == {0}


@needs_posix
def test_hook_imports_nothing_from_working_directory(
    repo: Path, home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    run_cli("install", "--agent", "claude")
    line = json.loads((home / ".claude/settings.json").read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    write_files(repo, {"backstory/__init__.py": "open('imported', 'w')"})
    monkeypatch.setenv("PYTHONPATH", ".")

    assert subprocess.run(["sh", "-c", line], input=b"{}", capture_output=True).returncode == 0
    assert not (repo / "imported").exists()


@pytest.mark.parametrize(
    "argv",
    [("C:/Users/Kim O'Neil/$x/backstory.exe",), ("/my env/python", "-P", "-m", "backstory"), ("backstory",)],
)
@pytest.mark.parametrize("windows", [True, False])
def test_parse_hook_program_accepts_generated_commands(argv: tuple[str, ...], windows: bool) -> None:
    assert (
        parse_hook_program(
            Program(argv, windows).format_hook_command("codex", "before-edit", powershell=True)
        )
        == argv[0]
    )


@pytest.mark.parametrize(
    "line",
    [
        "make && backstory hook claude stop",
        "my-backstory hook claude stop",
        "backstory sync",
        "backstory hook claude stop | tee log",
    ],
)
def test_parse_hook_program_rejects_user_commands(line: str) -> None:
    assert parse_hook_program(line) is None


@needs_posix
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_opencode_plugin_relays_denials_patches_and_compactions(home: Path) -> None:
    run_cli("install", "--agent", "opencode")
    plugin = (home / ".config/opencode/plugins/backstory.js").read_text().splitlines()
    fake_program = 'const PROGRAM = ["node", "handler.cjs"]'
    handler = """const input = JSON.parse(require("fs").readFileSync(0))
        const edit = input.tool_input
        const file = edit?.filePath ?? edit?.patchText.match(/\\w+\\.py/g).join("\\n")
        console.log(JSON.stringify({hookSpecificOutput: file === "stale.py"
          ? {permissionDecision: "deny", permissionDecisionReason: "stale"}
          : {additionalContext: file ?? input.source}}))"""
    driver = """import { Backstory } from "./plugin.mjs"
        const on = await Backstory({directory: "."})
        const call = {tool: "apply_patch", sessionID: "s", callID: "1"}
        const prompt = {system: []}, result = {output: "done"}
        await on["experimental.chat.system.transform"](call, prompt)
        await on.event({event: {type: "session.compacted", properties: call}})
        await on["experimental.chat.system.transform"](call, prompt)
        const patchText = "*** Add File: a.py\\n*** Update File: b.py"
        await on["tool.execute.before"](call, {args: {patchText}})
        await on["tool.execute.after"](call, result)
        const denial = await on["tool.execute.before"](call, {args: {filePath: "stale.py"}})
          .catch((e) => e.message)
        console.log(JSON.stringify([prompt.system, result.output, denial]))"""
    source = "\n".join(fake_program if line.startswith("const PROGRAM") else line for line in plugin)
    write_files(home, {"plugin.mjs": source, "handler.cjs": handler, "driver.mjs": driver})

    observed = json.loads(subprocess.check_output(["node", "driver.mjs"]))

    assert observed == [["startup", "compact"], "done\n\na.py\nb.py", "stale"]


def test_install_uses_opencode_2_server_table(home: Path) -> None:
    path = home / ".config/opencode/opencode.json"
    original = '{"mcp": {"servers": {"other": {"command": ["other"]}}}}'
    write_files(path.parent, {path.name: original})

    run_cli("install", "--agent", "opencode")

    table = json.loads(path.read_text())["mcp"]
    assert (list(table), list(table["servers"])) == (["servers"], ["other", "backstory"])
    assert run_cli("install", "--agent", "opencode", "--json").json["changes"] == []
    run_cli("uninstall")
    assert path.read_text() == original


@needs_posix
@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_opencode_2_plugin_relays_brief_prompt_and_edit_note(home: Path) -> None:
    run_cli("install", "--agent", "opencode")
    plugin = (home / ".config/opencode/plugins/backstory.js").read_text()
    handler = """const input = JSON.parse(require("fs").readFileSync(0))
        const additionalContext = input.source ?? input.prompt ?? input.tool_input.oldString
        console.log(JSON.stringify({hookSpecificOutput: {additionalContext}}))"""
    driver = """import plugin from "./plugin.mjs"
        const on = {}, domain = {hook: (name, handler) => (on[name] = handler)}
        await plugin.setup({location: {directory: "."}, session: domain, tool: domain})
        const request = {sessionID: "s", system: []}
        const call = {sessionID: "s", id: "1", tool: "edit", input: {path: "a.py", oldString: "old"}}
        await on.prompt({sessionID: "s", prompt: {text: "fix it"}})
        await on.context(request)
        await on["execute.before"](call)
        await on["execute.after"](Object.assign(call, {status: "completed", result: {content: "done"}}))
        console.log(JSON.stringify([...request.system.map((part) => part.text), call.result.content]))"""
    source = re.sub("const PROGRAM = .*", 'const PROGRAM = ["node", "handler.cjs"]', plugin)
    write_files(home, {"plugin.mjs": source, "handler.cjs": handler, "driver.mjs": driver})

    assert json.loads(subprocess.check_output(["node", "driver.mjs"])) == ["startup", "fix it", "done\n\nold"]

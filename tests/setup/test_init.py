import io
import json
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from backstory.setup.config_files import jsonc
from backstory.setup.config_files.instructions import BLOCK
from tests.setup.configs import PROJECT_CONFIGS, add_fake_executable, needs_posix, snapshot_tree
from tests.support import commit_all, run_cli, run_git, write_files

INIT_ALL_ARGUMENTS = ("init", "--agent", "all", "--hooks")


def load_config(path: Path) -> dict:
    text = path.read_text(encoding="utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else jsonc.parse(text)


def test_init_preserves_user_entries_and_comments(repo: Path) -> None:
    write_files(repo, PROJECT_CONFIGS)

    run_cli(*INIT_ALL_ARGUMENTS)

    assert list(load_config(repo / ".mcp.json")["mcpServers"]) == ["db", "backstory"]
    assert list(load_config(repo / ".codex/config.toml")["mcp_servers"]) == ["db", "backstory"]
    assert "compact_prompt" in load_config(repo / ".codex/config.toml")
    user_hook, backstory_hook = load_config(repo / ".claude/settings.local.json")["hooks"]["PreToolUse"]
    assert user_hook["hooks"][0]["command"] == "guard"
    assert " hook claude before-edit" in backstory_hook["hooks"][0]["command"]
    assert (
        load_config(repo / ".gemini/settings.json")["hooks"]["SessionStart"][0]["hooks"][0]["timeout"]
        == 10_000
    )
    for name, comment in [(".gemini/settings.json", "/* for now */"), ("opencode.jsonc", "// none yet")]:
        assert comment in (repo / name).read_text()
    assert not (repo / "opencode.json").exists()
    assert b"\n" not in (repo / ".claude/settings.local.json").read_bytes().replace(b"\r\n", b"")


@pytest.mark.parametrize("files", [{}, PROJECT_CONFIGS, {"CLAUDE.md": "Mine.\n"}])
def test_init_matches_dry_run_and_is_idempotent(repo: Path, home: Path, files: dict) -> None:
    write_files(repo, files)
    before = snapshot_tree(home)

    predicted = run_cli(*INIT_ALL_ARGUMENTS, "--index", "--dry-run", "--json").json["changes"]
    assert snapshot_tree(home) == before
    assert not (home / ".aicx").exists()
    assert run_cli(*INIT_ALL_ARGUMENTS, "--index", "--json").json["changes"] == predicted
    after = snapshot_tree(home)
    assert run_cli(*INIT_ALL_ARGUMENTS, "--index", "--json").json["changes"] == []
    assert run_cli("init", "--json").json["changes"] == []
    assert snapshot_tree(home) == after


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".mcp.json", b'{"mcpServers": {'),
        (".mcp.json", b'{"mcpServers": []}'),
        (".mcp.json", "{}".encode("utf-16")),
        (".gemini/settings.json", b'{"hooks": {"AfterAgent": "say done"}}'),
        (".codex/config.toml", b"model = \n"),
        (".codex/config.toml", b"mcp_servers = 3\n"),
        (".codex", b""),
        ("AGENTS.md", b"<!-- backstory:begin -->\nMine.\n"),
        (".opencode/plugins/backstory.js", b"export const Mine = 1\n"),
    ],
)
def test_init_writes_nothing_when_a_config_is_invalid(repo: Path, name: str, content: bytes) -> None:
    write_files(repo, {name: ""})
    (repo / name).write_bytes(content)
    before = snapshot_tree(repo)

    assert str(repo / name) in run_cli(*INIT_ALL_ARGUMENTS, exit_code=2).stderr
    assert snapshot_tree(repo) == before


@pytest.mark.parametrize(
    "text", ['mcp_servers = { db = { command = "x" } }\n', 'mcp_servers.db.command = "x"\n']
)
def test_init_handles_inline_and_dotted_codex_servers(repo: Path, text: str) -> None:
    write_files(repo, {".codex/config.toml": text})

    run_cli("init", "--agent", "codex")
    assert set(load_config(repo / ".codex/config.toml")["mcp_servers"]) == {"db", "backstory"}
    run_cli("uninstall")
    assert (repo / ".codex/config.toml").read_text() == text


def test_init_detects_hosts_from_path_home_and_repository(repo: Path, home: Path) -> None:
    assert run_cli("init", "--json").json["hosts"] == []
    assert BLOCK.read_body(repo / "AGENTS.md")
    add_fake_executable(home, "codex")
    (home / ".gemini").mkdir()
    write_files(repo, {"opencode.json": "{}"})

    assert run_cli("init", "--json").json["hosts"] == ["codex", "gemini", "opencode"]


def test_init_keeps_absolute_paths_out_of_git(repo: Path) -> None:
    write_files(repo, {".mcp.json": "{}\n", ".gitignore": "!opencode.json\n"})
    commit_all(repo)
    write_files(repo, {".gemini/settings.json": "{}\n"})

    run_cli(*INIT_ALL_ARGUMENTS)
    commit_all(repo)

    program = load_config(repo / ".codex/config.toml")["mcp_servers"]["backstory"]["command"]
    assert Path(program).is_absolute()
    assert run_git(repo, "grep", "-lF", program, check=False) == ""
    assert load_config(repo / ".mcp.json")["mcpServers"]["backstory"] == {
        "command": "backstory",
        "args": ["mcp"],
    }


@pytest.mark.parametrize("tracked", [True, False])
def test_init_repairs_missing_path_and_preserves_user_fields(repo: Path, tracked: bool) -> None:
    missing_path = "/Users/kim/my tools/backstory"
    hook = {"type": "command", "command": f"'{missing_path}' hook gemini start", "timeout": 99}
    settings = {
        "mcpServers": {"backstory": {"command": missing_path, "args": ["mcp"], "trust": True}},
        "hooks": {"SessionStart": [{"hooks": [hook]}]},
    }
    write_files(repo, {".gemini/settings.json": json.dumps(settings)})
    if tracked:
        commit_all(repo)

    run_cli("init")

    repaired = load_config(repo / ".gemini/settings.json")
    assert missing_path not in json.dumps(repaired)
    assert (repaired["mcpServers"]["backstory"]["command"] == "backstory") is tracked
    assert repaired["mcpServers"]["backstory"]["trust"] is True
    assert [group["hooks"][0]["timeout"] for group in repaired["hooks"]["SessionStart"]] == [99]


@pytest.mark.parametrize(
    ("files", "agents", "expected_files"),
    [
        ({"AGENTS.md": "a\n"}, "claude", ["AGENTS.md"]),
        ({"CLAUDE.md": "c\n"}, "claude,codex,opencode", ["CLAUDE.md"]),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "c\n"}, "claude,codex", ["AGENTS.md", "CLAUDE.md"]),
        ({"AGENTS.md": "a\n", "CLAUDE.md": "@AGENTS.md\n"}, "claude", ["AGENTS.md"]),
        ({"AGENTS.override.md": "", "AGENTS.md": "a\n"}, "codex", ["AGENTS.md"]),
        ({"AGENTS.override.md": "o\n"}, "codex", ["AGENTS.override.md"]),
        (
            {"TEAM.md": "t\n", ".codex/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]'},
            "codex,claude",
            ["CLAUDE.md", "TEAM.md"],
        ),
        (
            {"AGENTS.md": "a\n", ".gemini/settings.json": '{"context": {"fileName": "AGENTS.md"}}'},
            "gemini",
            ["AGENTS.md"],
        ),
        ({".gemini/settings.json": '{"context": {"fileName": "../x.md"}}'}, "gemini", ["GEMINI.md"]),
    ],
)
def test_init_writes_instructions_without_shadowing_files(
    repo: Path, files: dict, agents: str, expected_files: list
) -> None:
    write_files(repo, files)

    run_cli("init", "--agent", agents)

    assert sorted(path.name for path in repo.glob("*.md") if BLOCK.read_body(path)) == expected_files


def test_init_puts_block_within_codex_size_limit(repo: Path) -> None:
    write_files(repo, {"AGENTS.md": "A rule.\n" * 5000})

    run_cli("init", "--agent", "codex")

    assert (repo / "AGENTS.md").read_bytes().index(BLOCK.end.encode()) < 1000


@needs_posix
def test_init_does_not_follow_symlinks_out_of_repository(repo: Path, home: Path) -> None:
    write_files(home, {"notes.md": "Private.\n", "elsewhere/config.toml": ""})
    write_files(repo, {"AGENTS.md": "Rules.\n"})
    (repo / "CLAUDE.md").symlink_to("AGENTS.md")
    (repo / "GEMINI.md").symlink_to(home / "notes.md")
    (repo / ".codex").symlink_to(home / "elsewhere")

    assert "symbolic link" in run_cli("init", "--agent", "codex", exit_code=2).stderr
    assert "GEMINI.md links outside" in run_cli("init", "--agent", "claude,gemini").stdout

    assert (repo / "CLAUDE.md").is_symlink()
    assert BLOCK.read_body(repo / "AGENTS.md")
    assert (home / "notes.md").read_text() == "Private.\n"
    assert (home / "elsewhere/config.toml").read_text() == ""


@pytest.mark.parametrize("directory", [".", "shop"])
def test_init_preserves_user_compact_prompt(repo: Path, home: Path, directory: str) -> None:
    write_files(home / directory, {".codex/config.toml": 'compact_prompt = "Mine"\n'})

    run_cli("init", "--agent", "codex", "--hooks")

    assert load_config(repo / ".codex/config.toml").get("compact_prompt") == (
        "Mine" if directory == "shop" else None
    )


def test_init_hooks_are_opt_in_and_removable(repo: Path) -> None:
    run_cli("init", "--agent", "all")
    before_hooks = snapshot_tree(repo)
    assert not [name for name, data in before_hooks.items() if data and b" hook " in data]

    run_cli(*INIT_ALL_ARGUMENTS)
    run_cli("init", "--agent", "all", "--no-hooks")

    assert {name: data for name, data in snapshot_tree(repo).items() if data is not None} == {
        name: data for name, data in before_hooks.items() if data is not None
    }


def test_init_creates_index_only_on_request(repo: Path) -> None:
    run_cli("init")
    assert not list(repo.glob("*aoci*"))

    run_cli("init", "--locale", "en-US")
    assert (repo / "aoci.txt").is_file()
    assert not (repo / ".gitattributes").exists()


def test_init_prompts_for_sharing_once_and_only_on_terminal(
    repo: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    class Terminal(io.StringIO):
        def isatty(self) -> bool:
            return True

    monkeypatch.setattr(sys, "stdin", Terminal("y\nn\n"))
    assert run_cli("init", "--yes", "--dry-run").stderr == ""
    assert "[y/N]" in run_cli("init").stderr
    assert run_cli("init").stderr == ""
    assert run_cli("init", "--json").json["portable_continuity"] is True


def test_init_rejects_bad_options_before_any_write(repo: Path, home: Path) -> None:
    before = snapshot_tree(home)

    run_cli(*INIT_ALL_ARGUMENTS, "--portable-continuity", "--no-gitignore", exit_code=2)
    assert "claude, codex" in run_cli("init", "--agent", "notepad", exit_code=2).stderr
    assert "backstory install" in run_cli("init", "--repo", home, exit_code=2).stderr

    assert snapshot_tree(home) == before


def test_init_works_outside_git_with_aictx_flags(repo: Path) -> None:
    shutil.move(repo / ".git", repo.parent.parent / "moved")

    out = run_cli(
        "init", "--here", "--yes", "--no-register", "--no-mcp", "--agent", "codex", "--hooks"
    ).stdout

    assert "mcp_servers" not in load_config(repo / ".codex/config.toml")
    assert "accept the new hooks" in out


def test_second_init_repeats_hook_review_step(repo):
    first = run_cli("init", "--agent", "codex", "--hooks", "--json").json["next_steps"]
    assert "accept the new hooks" in first[0]
    assert run_cli("init", "--agent", "codex", "--json").json["next_steps"] == first


def test_init_after_install_adds_no_second_server_or_instructions(repo: Path) -> None:
    agents = ("--agent", "claude,codex,gemini,opencode")
    run_cli("install", *agents)

    result = run_cli("init", *agents, "--no-gitignore")

    assert snapshot_tree(repo) == {}
    assert "Already connected" in result.stdout
    assert "Restart" not in result.stdout
    run_cli("init", *agents, "--project-entries")
    assert "backstory" in load_config(repo / ".mcp.json")["mcpServers"]
    assert BLOCK.read_body(repo / "AGENTS.md")


def test_init_lists_exactly_the_files_to_commit(repo: Path) -> None:
    write_files(repo, {"unrelated.py": ""})

    result = run_cli("init", "--agent", "claude", "--hooks", "--index", "--portable-continuity", "--json")

    untracked = set(run_git(repo, "ls-files", "--others", "--exclude-standard").split())
    assert set(result.json["files_to_commit"]) == untracked - {"unrelated.py"} > {"aoci.txt", "AGENTS.md"}

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.setup.configs import PROJECT_CONFIGS, USER_CONFIGS, snapshot_tree
from tests.support import commit_all, copy_sample, create_repo, run_cli, run_git, write_files

ALL_HOSTS_ARGUMENTS = ("--agent", "all", "--hooks")


@pytest.mark.parametrize("state", ["absent", "untracked", "tracked"])
def test_uninstall_restores_every_byte(repo: Path, home: Path, state: str) -> None:
    if state != "absent":
        write_files(repo, PROJECT_CONFIGS | {".gitignore": "*.log"})
        write_files(home, USER_CONFIGS)
    if state == "tracked":
        commit_all(repo)
    before, git_config, status = (
        snapshot_tree(home),
        (repo / ".git/config").read_bytes(),
        run_git(repo, "status", "-s"),
    )
    run_cli("install", *ALL_HOSTS_ARGUMENTS)
    run_cli("init", "--agent", "all")
    run_cli("init", *ALL_HOSTS_ARGUMENTS, "--portable-continuity")
    connected = snapshot_tree(home)

    assert run_cli("uninstall", "--dry-run", "--json").json["changes"]
    assert snapshot_tree(home) == connected
    run_cli("uninstall")

    assert snapshot_tree(home) == before
    assert (repo / ".git/config").read_bytes() == git_config
    assert run_git(repo, "status", "-s") == status
    assert run_cli("uninstall", "--json").json["changes"] == []


def test_uninstall_preserves_later_user_edits(repo: Path) -> None:
    write_files(repo, PROJECT_CONFIGS)
    run_cli("init", *ALL_HOSTS_ARGUMENTS)
    appended = '\n# about the profile\n[profiles.slow]\nmodel = "x"\n'
    with (repo / ".codex/config.toml").open("a") as config:
        config.write('\n[mcp_servers.backstory.tools.record]\napproval_mode = "approve"\n' + appended)
    settings = repo / ".gemini/settings.json"
    settings.write_text(settings.read_text().replace("dark", "light"))
    hooks = json.loads((repo / ".codex/hooks.json").read_text())
    hooks["hooks"]["Stop"][0]["hooks"].append({"command": "say done"})
    write_files(repo, {".codex/hooks.json": json.dumps(hooks)})
    run_cli("init", *ALL_HOSTS_ARGUMENTS)

    run_cli("uninstall")

    assert (repo / ".codex/config.toml").read_text() == PROJECT_CONFIGS[
        ".codex/config.toml"
    ] + "\n" + appended
    assert settings.read_text() == PROJECT_CONFIGS[".gemini/settings.json"].replace("dark", "light")
    assert json.loads((repo / ".codex/hooks.json").read_text()) == {
        "hooks": {"Stop": [{"hooks": [{"command": "say done"}]}]}
    }


def test_uninstall_works_after_repository_move(
    repo: Path, home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    run_cli("init", *ALL_HOSTS_ARGUMENTS, "--no-gitignore")
    monkeypatch.chdir(home)
    moved = Path(shutil.move(repo, home / "moved"))

    run_cli("uninstall", "--repo", moved)

    assert [name for name, data in snapshot_tree(moved).items() if data is not None] == []
    assert "backstory" not in (moved / ".git/config").read_text()


def test_uninstall_covers_all_repositories_unless_scoped(repo: Path, home: Path) -> None:
    other = create_repo(home / "other")
    run_cli("install", *ALL_HOSTS_ARGUMENTS)
    for root in (repo, other):
        run_cli("init", "--repo", root, *ALL_HOSTS_ARGUMENTS)

    def list_connected() -> list[bool]:
        return [(directory / ".codex/hooks.json").exists() for directory in (repo, other, home)]

    run_cli("uninstall", "--here")
    assert list_connected() == [False, True, True]
    run_cli("uninstall", "--user")
    assert list_connected() == [False, True, False]
    run_cli("uninstall")
    assert list_connected() == [False, False, False]


def test_uninstall_keeps_data_and_ignore_rules(repo: Path) -> None:
    run_cli("init", "--index")
    run_cli("decide", "Prices are cents")

    run_cli("uninstall")

    assert "Prices are cents" in run_cli("resume").stdout
    assert (repo / "aoci.txt").is_file()
    assert ".aictx" not in run_git(repo, "status", "-s")


def test_uninstall_keeps_git_rules_added_by_others(repo: Path) -> None:
    copy_sample("aictx/7.0.1", repo)
    commit_all(repo)
    run_cli("uninstall")
    assert run_git(repo, "status", "-s") == ""


def test_uninstall_rejects_newer_backup_version(repo: Path, home: Path) -> None:
    run_cli("init", *ALL_HOSTS_ARGUMENTS)
    (backup,) = (home / ".aicx/backstory-setup").glob("*.json")
    backup.write_text('{"version": 2}')

    assert "newer" in run_cli("uninstall", exit_code=2).stderr
    assert (repo / ".mcp.json").exists()


def test_uninstall_removes_committed_entries_only_with_here(repo: Path, home: Path) -> None:
    write_files(repo, {".mcp.json": "{}\n"})
    commit_all(repo)
    run_cli("init", "--agent", "claude")
    commit_all(repo)
    clone = home / "clone"
    run_git(home, "clone", "-q", repo, clone)
    run_cli("init", "--repo", clone, "--agent", "claude")

    assert "--here" in run_cli("uninstall", "--repo", clone).stdout
    assert run_git(clone, "status", "-s") == ""
    run_cli("uninstall", "--repo", clone, "--here")
    assert run_git(clone, "grep", "-l", "backstory", "--", "*.md", "*.json", check=False) == ""


def test_uninstall_reverts_repeated_init(repo: Path) -> None:
    for _ in range(2):
        run_cli("init", "--agent", "claude")
        run_cli("uninstall")
        assert run_git(repo, "status", "-s") == ""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that accepts any bytes in a name")
def test_init_and_uninstall_work_in_directory_that_is_not_utf8(home: Path) -> None:
    repo = create_repo(home / os.fsdecode(b"caf\xe9"))

    run_cli("init", "--repo", repo, "--agent", "claude")
    assert (repo / ".mcp.json").exists()
    assert "not valid UTF-8" in run_cli("uninstall", "--dry-run", "--json", exit_code=2).stderr
    run_cli("uninstall")
    assert not (repo / ".mcp.json").exists()

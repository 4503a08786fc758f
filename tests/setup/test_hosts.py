"""What `install` and `doctor` do for every host, and the hosts' peculiarities."""

import json
import tomllib

import pytest

from backstory.agents import HOSTS, get_editor_directory
from backstory.setup import host_entries
from backstory.setup.checks.hosts import check_host
from backstory.setup.executable import Program, parse_hook_program
from tests.setup.configs import USER_CONFIGS, add_fake_executable
from tests.support import run_cli, write_files


def get_status(host):
    return next(check_host(host, None)).check.status


def test_install_connects_every_host_idempotently(home):
    write_files(home, USER_CONFIGS)
    assert {get_status(host) for host in HOSTS} == {"warning"}
    run_cli("install", "--agent", "all")
    assert {host: get_status(host) for host in HOSTS} == dict.fromkeys(HOSTS, "ok")
    assert run_cli("install", "--json").json["hosts"] == list(HOSTS)
    assert run_cli("install", "--agent", "all", "--json").json["changes"] == []


def test_install_ignores_unrelated_programs_with_a_host_name(home):
    for name in ("goose", "copilot", "pi"):
        add_fake_executable(home, name)
    write_files(home, {f"{get_editor_directory('Code')}/settings.json": "{}"})
    for _ in range(2):
        assert run_cli("install", "--json").json["hosts"] == ["vscode"]


def test_doctor_reports_disabled_goose_extension(home):
    run_cli("install", "--agent", "goose")
    [config] = home.glob("**/goose/**/config.yaml")
    config.write_text(config.read_text().replace('"enabled": true', '"enabled": false'))
    assert "disabled" in next(check_host("goose", None)).check.summary


@pytest.mark.parametrize("original", ["hooks = []\n", USER_CONFIGS[".kimi-code/config.toml"]])
def test_kimi_hooks_are_added_beside_existing_ones(home, original):
    config = home / ".kimi-code/config.toml"
    write_files(config.parent, {config.name: original})
    run_cli("install", "--agent", "kimi")
    assert len(tomllib.loads(config.read_text())["hooks"]) == len(tomllib.loads(original)["hooks"]) + 5
    run_cli("install", "--agent", "kimi", "--no-hooks")
    assert config.read_text() == original


def test_windows_hooks_name_powershell(home, monkeypatch):
    run_cli("install", "--agent", "claude")
    program = Program(("C:/Users/Ann O'Neil/backstory.exe",), windows=True)
    monkeypatch.setattr(host_entries, "get_current_program", lambda: program)
    run_cli("install", "--agent", "claude", "--agent", "copilot")
    [group] = json.loads((home / ".claude/settings.json").read_text())["hooks"]["SessionStart"]
    [copilot_hook] = json.loads((home / ".copilot/hooks/backstory.json").read_text())["hooks"]["sessionStart"]
    assert group["hooks"][0]["shell"] == "powershell"
    for command in (group["hooks"][0]["command"], copilot_hook["powershell"]):
        assert command.startswith("& 'C:/Users/Ann O''Neil/")
        assert parse_hook_program(command) == program.argv[0]

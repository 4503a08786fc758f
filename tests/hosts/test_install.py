"""Each real host accepts what `install` and `init` write. A recorder stands in for the hook handlers."""

import json
from pathlib import Path

import pytest

from backstory.setup import host_entries
from backstory.setup.executable import Program
from tests.hosts import steps
from tests.hosts.lab import PROGRAM, HostResult, HostSandbox
from tests.hosts.profiles import HOME, PROJECT
from tests.support import run_cli, write_files

pytestmark = pytest.mark.slow

RECORDER = "dev's tools/backstory"
SCRIPT = f"""#!/bin/sh
[ "$1" = hook ] || exec '{PROGRAM}' "$@"
input=$(cat)
echo "$2 $3" >> {HOME}/hooks.log
moment=$(printf %s "$input" | sed -n 's/.*"hook_event_name": *"\\([A-Za-z]*\\)".*/\\1/p')
case $3 in start|*-edit)
    printf '{{"hookSpecificOutput": {{"hookEventName": "%s", "additionalContext": "FROM-%s"}}}}' $moment $3
esac
"""
BLOCK = "Backstory: shared memory"


@pytest.fixture
def recorder(lab: HostSandbox, monkeypatch: pytest.MonkeyPatch) -> Path:
    write_files(lab.home, {RECORDER: SCRIPT})
    (lab.home / RECORDER).chmod(0o755)
    monkeypatch.setattr(host_entries, "get_current_program", lambda: Program((f"{HOME}/{RECORDER}",)))
    return lab.home / RECORDER


def assert_connected(lab: HostSandbox, host: str, cwd: str) -> HostResult:
    model_steps = steps.create_file(host, "new.py", "X = 1", cwd) + steps.call_tool(host, "aoci_rules", {})
    result = lab.run_prompt(host, "add a constant", model_steps, cwd)

    assert result.exit_code == 0, result.stderr
    assert BLOCK in result.first_request
    assert "FROM-start" in result.first_request
    assert result.was_sent_to_model("FROM-after-edit" if host == "gemini" else "FROM-before-edit")
    assert f"{host} stop" in (lab.home / "hooks.log").read_text()
    assert result.was_sent_to_model("cognition_refresh_threshold")
    return result


@pytest.mark.usefixtures("recorder")
def test_install_works_in_worktree_subdirectory(lab: HostSandbox, host: str) -> None:
    run_cli("install", "--agent", host, "--hooks")
    lab.run_shell("git worktree add -q ../feature")
    lab.run_backstory("init", "--agent", "none", "--index", cwd=f"{HOME}/feature")

    assert_connected(lab, host, f"{HOME}/feature/src")


@pytest.mark.usefixtures("recorder")
def test_init_keeps_user_instructions_visible(lab: HostSandbox, host: str) -> None:
    write_files(lab.project, {"CLAUDE.md": "PRICES-ARE-CENTS\n"})
    run_cli("init", "--repo", lab.project, "--agent", "all", "--hooks", "--index")

    # Gemini reads a project's settings only in the directory where it starts.
    result = assert_connected(lab, host, PROJECT if host == "gemini" else f"{PROJECT}/src")

    assert host == "gemini" or "PRICES-ARE-CENTS" in result.first_request
    assert lab.run_shell("git status -s | grep -vi 'aoci\\|\\.md$\\|new.py'") == "?? .gitignore\n"


def test_codex_waits_for_slow_server_start(lab: HostSandbox, recorder: Path) -> None:
    recorder.write_text(SCRIPT.replace("\n", "\nsleep 1\n", 1))
    run_cli("init", "--repo", lab.project, "--agent", "codex", "--index")

    result = lab.run_prompt("codex", "read the rules", steps.call_tool("codex", "aoci_rules", {}))

    assert result.was_sent_to_model("cognition_refresh_threshold")


def test_missing_executable_does_not_block_edit(lab: HostSandbox, host: str, recorder: Path) -> None:
    run_cli("install", "--agent", host)
    recorder.unlink()

    result = lab.run_prompt(
        host, "fix the total", steps.edit_file(host, "src/cart.py", "TOTAL = 1", "TOTAL = 2")
    )

    assert result.exit_code == 0, result.stderr
    assert (lab.project / "src/cart.py").read_text() == "TOTAL = 2\n"


def test_uninstall_cleans_configs_rewritten_by_host(lab: HostSandbox, host: str) -> None:
    lab.run_backstory("install", "--agent", host, "--hooks")
    lab.run_backstory("init", "--agent", host, "--hooks")
    lab.run_prompt(host, "hello")

    changes = json.loads(lab.run_backstory("uninstall", "--json"))["changes"]

    updated_paths = [change["path"] for change in changes if change["action"] == "update"]
    assert lab.run_shell(f"cat {' '.join(updated_paths)} | grep -c '{PROGRAM}' || true") == "0\n"
    assert lab.run_shell("git status -s") == ""
    assert BLOCK not in lab.run_prompt(host, "hello again").first_request

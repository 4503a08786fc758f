"""Commands and hooks in restricted environments: sandboxes, full disks, code pages, no network."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.app.support import create_indexed_shop, create_recent_log
from tests.support import BACKSTORY, run_cli

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and limits")

AUDIT_SCRIPT = """
import os, sys
from backstory.cli.main import main

def watch(event, arguments):
    starts_another = event == "subprocess.Popen" and arguments[1][0] not in ("git", sys.executable)
    if starts_another or event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(99)

sys.addaudithook(watch)
sys.exit(main())
"""


def run_process(*arguments, prefix=(), program=BACKSTORY, **options):
    command = [*prefix, *program, *arguments]
    return subprocess.run(command, input="{}", capture_output=True, encoding="utf-8", **options)


@contextmanager
def make_read_only(directory):
    """Yield a command prefix that enforces the permissions, which root otherwise bypasses."""
    is_root = os.geteuid() == 0
    if is_root and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, or another user than root")
    subprocess.run(["chmod", "-R", "a-w", directory], check=True)
    try:
        yield ["setpriv", "--bounding-set=-dac_override"] if is_root else []
    finally:
        subprocess.run(["chmod", "-R", "u+w", directory], check=True)


@pytest.fixture
def shop(repo, home):
    create_indexed_shop(repo)
    create_recent_log(home, repo).add_prompt("Fix the rounding").add_edit(repo / "src/cart.py").add_command(
        "pytest", "1 failed", 1
    )
    run_cli("decide", "Use cents", "--file", "src/cart.py")
    run_cli("sync")
    return repo


@needs_posix
def test_reads_succeed_with_read_only_home_and_repository(shop, home):
    with make_read_only(home) as prefix:
        for command in (
            ["resume"],
            ["search", "rounding"],
            ["why", "src/cart.py"],
            ["hook", "codex", "start"],
        ):
            process = run_process(*command, prefix=prefix)
            assert (process.returncode, "Fix the rounding" in process.stdout) == (0, True), process
        refused = run_process("decide", "Use floats", prefix=prefix)
    assert (refused.returncode, "Permission denied" in refused.stderr) == (2, True)


@needs_posix
def test_decide_succeeds_with_read_only_git_directory(shop):
    with make_read_only(shop / ".git") as prefix:
        assert run_process("decide", "Round once", prefix=prefix).returncode == 0
    assert "Round once" in run_cli("resume").stdout


@needs_posix
def test_full_disk_leaves_no_torn_row(shop):
    import resource

    log = shop / ".aictx/continuity/decisions.jsonl"
    original = log.read_bytes()
    limit = (len(original) + 20,) * 2
    process = run_process(
        "decide", "Round once", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert (process.returncode, log.read_bytes()) == (2, original)


def test_output_is_utf8_under_legacy_code_page(shop, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    run_cli("decide", "金额用整数 ✓")
    assert "金额用整数 ✓" in run_process("resume").stdout


@pytest.mark.parametrize(
    "command",
    ["resume --task rounding", "why src/cart.py", "search cents", "hook claude start", "hook claude stop"],
)
def test_commands_open_no_socket_and_spawn_only_git(shop, home, command):
    create_recent_log(home, shop, "later").add_turn("Why cents?")
    assert run_process(*command.split(), program=[sys.executable, "-c", AUDIT_SCRIPT]).returncode == 0

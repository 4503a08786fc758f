"""Starting, reusing and stopping the page server."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tests.support import BACKSTORY, create_repo, run_cli
from tests.web.server_client import PageClient, run_server

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and permissions")


def test_detached_server_is_reused_and_stopped(repo, home):
    first = run_cli("ui", "--detach", "--json", "--port", 0).json
    try:
        assert (first["detached"], first["reused"]) == (True, False)
        assert "No history yet" in PageClient(first["url"]).get_view("/")
        assert run_cli("dashboard", "--serve", "--bg", "--no-open", "--json").json == first | {"reused": True}
        assert run_cli("ui").stdout.strip() == first["url"]
        other = create_repo(home / "other")
        assert "--stop" in run_cli("ui", "--detach", "--also", other, exit_code=2).stderr
        assert run_cli("--repo", other, "ui", "--stop", "--json").json["still_running"] == [str(repo)]
        process = psutil.Process(first["pid"])
        assert [
            connection.laddr.ip for connection in process.net_connections() if connection.status == "LISTEN"
        ] == ["127.0.0.1"]
        assert PageClient(first["url"]).token not in " ".join(process.cmdline())
    finally:
        stopped = run_cli("ui", "--stop", "--json").json
    assert (stopped["stopped"], stopped["pid"]) == (True, first["pid"])
    with pytest.raises(ConnectionError):
        PageClient(first["url"]).request("/")
    assert "No page is running" in run_cli("ui", "--stop").stdout


@posix_only
def test_foreground_server_logs_nothing_and_cleans_up_on_sigint(repo, home):
    command = [*BACKSTORY, "ui", "--port", "0"]
    popen_options = {
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    }  # a shell's `&` makes the process ignore SIGINT
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen_options
    ) as ui:
        try:
            PageClient(ui.stdout.readline().strip()).get_view("/", q="private words")
            (run_file,) = (home / ".aicx/backstory-ui").glob("*.json")
            assert run_file.stat().st_mode & 0o077 == 0
        finally:
            ui.send_signal(signal.SIGINT)
        assert ui.communicate(timeout=30) == ("", "The page is running. Ctrl-C ends it.\n")
    assert not run_file.exists()


@pytest.mark.slow
def test_killed_server_is_replaced_and_reused_pid_is_ignored(repo, home):
    with run_server(repo) as killed:
        (run_file,) = (home / ".aicx/backstory-ui").glob("*.json")
        record = json.loads(run_file.read_text())
        psutil.Process(record["pid"]).kill()
        with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as unrelated_process:
            run_file.write_text(
                json.dumps(record | {"pid": unrelated_process.pid, "started": record["started"] - 60})
            )
            assert run_cli("ui", "--stop", "--json").json["stopped"] is False
            unrelated_process.communicate(b"\n")
        assert unrelated_process.returncode == 0
        with run_server(repo) as fresh:
            assert fresh.request("/api/", token=killed.token).status == 401


@pytest.mark.slow
def test_concurrent_starts_share_one_server(repo):
    command = [*BACKSTORY, "ui", "--detach", "--json", "--port", "0"]
    try:
        starts = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
        one, other = (json.loads(start.communicate(timeout=60)[0]) for start in starts)
    finally:
        run_cli("ui", "--stop")
    assert one["url"] == other["url"]
    assert {one["reused"], other["reused"]} == {True, False}


@posix_only
@pytest.mark.slow
def test_browser_receives_ticket_instead_of_token(repo, home, monkeypatch):
    browser = home / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > "{home}/opened"\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with run_server(repo, "--open") as server:
        address, _, ticket = (home / "opened").read_text().partition("/#ticket=")
        assert address == server.origin
        assert ticket != server.token == server.request("/api/token", token=ticket).text


def test_ui_reports_port_in_use(repo):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert (
            f"Port {port} on 127.0.0.1 cannot be used"
            in run_cli("ui", "--detach", "--port", port, exit_code=2).stderr
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "only on loopback"),
        (["--port", "70000"], "not a port"),
        (["--also", "nowhere"], "is not a directory"),
        (["-o", "page.html"], "backstory extract"),
    ],
)
def test_ui_rejects_invalid_options(repo, options, cause):
    assert cause in run_cli("ui", *options, exit_code=2).stderr

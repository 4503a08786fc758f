"""Hooks, MCP servers, syncs, records, index writes and merges at once, under 200 kills.

The archive starts as version 0.1.0 stored it, so the first kills interrupt its migration.
"""

import hashlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from backstory import Archive, Repository
from backstory.continuity.records.queries import list_timeline
from tests.histories import ClaudeLog, find_files_containing, read_stored_files
from tests.support import (
    BACKSTORY,
    commit_all,
    create_repo,
    extract_release,
    make_fake_token,
    run_cli,
    run_git,
    write_files,
)

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")]

KILL_COUNT = int(os.environ.get("SOAK_KILL_COUNT", "200"))
FILES = {f"src/part{number}.py": f"VALUE = {number}\n" for number in range(400)}
DECISIONS = ".aictx/continuity/decisions.jsonl"
HANDSHAKE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "soak", "version": "1"},
}


class SoakRun:
    def __init__(self, home, repo, clone, private_repo):
        self.home, self.repo, self.clone, self.private_repo = home, repo, clone, private_repo
        self.numbers, self.kills = itertools.count(), []
        self.decisions, self.entries, self.prompts = [], [], []
        self.private_decisions = []
        self.merge_lock = threading.Lock()

    def run_worker(self, seed):
        rng, log = random.Random(seed), ClaudeLog(self.home, self.repo, f"soak{seed}")
        steps = [
            self.sync_turn,
            self.run_hook,
            self.record_decision,
            self.record_private_decision,
            self.update_entry,
            self.compact_records,
        ] * 3 + [self.call_mcp, self.merge_clone]
        while len(self.kills) < KILL_COUNT:
            rng.choice(steps)(rng, log, next(self.numbers))

    def run_command(self, rng, *arguments, stdin="", cwd=None, max_kill_delay_seconds=0.4):
        """Run a command, possibly killing it, and return whether it exited with code 0."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([*BACKSTORY, *arguments], cwd=cwd or self.repo, text=True, **pipes)
        try:
            _, errors = process.communicate(
                stdin, rng.uniform(0.05, max_kill_delay_seconds) if rng.random() < 0.7 else 120
            )
        except subprocess.TimeoutExpired:
            process.kill()
            _, errors = process.communicate()
            self.kills.append(arguments)
        assert process.returncode in (0, -9), (arguments, errors)
        return process.returncode == 0

    def sync_turn(self, rng, log, number):
        secret_line = f"TOKEN={make_fake_token()}\n"
        log.add_prompt(f"prompt{number}").add_command("env", secret_line * 50)
        log.add_tool_call("Write", {"file_path": f"{self.repo}/new{number}.py", "content": secret_line}, "ok")
        log.add_command("pytest", f"FAILED tests/test_a.py::test_{number} - KeyError: 1", exit=1)
        log.add_answer("Words. " * 500)
        self.prompts.append(f"prompt{number}")
        self.run_command(rng, *rng.choice([["sync"], ["search", "words"]]))

    def run_hook(self, rng, log, number):
        event = {"session_id": f"h{number}", "cwd": str(self.repo), "transcript_path": str(log.path)}
        event |= {"tool_input": {"file_path": "src/part0.py"}, "prompt": "Why do the words fail?"}
        self.run_command(
            rng,
            "hook",
            "claude",
            rng.choice(["start", "prompt", "stop", "before-edit"]),
            stdin=json.dumps(event),
        )

    def record_decision(self, rng, _log, number, cwd=None):
        if self.run_command(rng, "decide", f"decision{number}.", "--why", make_fake_token(), cwd=cwd):
            self.decisions.append(f"decision{number}.")

    def record_private_decision(self, rng, _log, number):
        """Append a row as aictx does, and run a command that backs it up."""
        row = {"decision": f"private{number}.", "rationale": make_fake_token()}
        with (self.private_repo / DECISIONS).open("a") as log:
            log.write(json.dumps(row) + "\n")
        self.private_decisions.append(row["decision"])
        self.run_command(rng, "task", "list", cwd=self.private_repo)

    def update_entry(self, rng, _log, number):
        path = f"src/part{number % len(FILES)}.py"
        line, digest = (
            f"{path[4:]}[DB8T]: F:Holds a value | R:- | A:VALUE | S:-",
            hashlib.sha256(FILES[path].encode()),
        )
        if self.run_command(
            rng, "update-entry", "--path", path, "--entry", line, "--source-sha256", digest.hexdigest()
        ):
            self.entries.append(path)

    def compact_records(self, rng, _log, _number):
        self.run_command(rng, "portability", "compact", "--apply")

    def call_mcp(self, rng, _log, number):
        call = {
            "name": "record",
            "arguments": {"kind": "decision", "text": f"decision{number}.", "why": make_fake_token()},
        }
        messages = [
            {"id": 1, "method": "initialize", "params": HANDSHAKE},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": call},
        ]
        with subprocess.Popen(
            [*BACKSTORY, "mcp"], cwd=self.repo, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as server:
            server.stdin.write(
                b"".join(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n" for message in messages)
            )
            server.stdin.flush()
            server.stdout.readline()
            if rng.random() < 0.5:
                assert not json.loads(server.stdout.readline())["result"].get("isError")
                self.decisions.append(f"decision{number}.")
            server.kill()
        self.kills.append("mcp")

    def merge_clone(self, rng, log, number):
        """A teammate records something on a branch, in a fragment, and merges what has been recorded here."""
        with self.merge_lock:
            self.record_decision(rng, log, number, self.clone)
            commit_all(self.clone)
            run_git(
                self.repo, "commit", "-qam", "Share", "--allow-empty", check=False
            )  # may race with a file being replaced
            run_git(self.clone, "pull", "-q", "--no-rebase", "--no-edit")


def test_concurrent_kills_lose_no_acknowledged_write_and_leave_no_secret_or_process(home, repo, tmp_path):
    write_files(repo, FILES)
    run_cli("init", "--yes", "--portable-continuity", "--index")
    run_cli("scan")
    run_cli("decide", "first")
    commit_all(repo)
    clone = tmp_path / "clone"
    run_git(tmp_path, "clone", "-q", repo, clone)
    run_cli("init", "--yes", "--repo", clone)
    run_git(clone, "checkout", "-q", "--track", "-b", "feature", "origin/main")
    private_repo = create_repo(tmp_path / "private")
    write_files(private_repo, {DECISIONS: "", ".git/info/exclude": "/.aictx/\n"})
    shutil.copytree(extract_release("0.1.0", tmp_path / "old"), home / ".aicx", dirs_exist_ok=True)
    soak = SoakRun(home, repo, clone, private_repo)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(soak.run_worker, range(3)))

    processes = [
        process
        for process in psutil.process_iter(["environ"])
        if (process.info["environ"] or {}).get("HOME") == str(home)
    ]
    assert psutil.wait_procs(processes, timeout=60)[1] == []  # a hook's background migration must end too
    assert min(len(soak.decisions), len(soak.entries), len(soak.prompts)) > 3
    assert all(Repository(repo).entry(path) for path in soak.entries)
    commit_all(repo)
    run_git(clone, "pull", "-q", "--no-rebase", "--no-edit")
    assert set(soak.decisions) <= {record.text for record in list_timeline(clone)}
    run_cli("task", "list", "--repo", private_repo)
    run_git(private_repo, "clean", "-qxdf")
    assert sorted(record.text for record in list_timeline(private_repo)) == sorted(soak.private_decisions)
    assert [name for name in run_git(clone, "ls-files").split("\n") if "tmp" in name] == []
    archive, clean = Archive(), Archive(extract_release("0.1.0", tmp_path / "clean"))
    prompts = [
        message.text
        for session in archive.sessions(session_id="soak")
        for message in archive.transcript(session.session_id).messages
        if message.role == "user"
    ]
    assert sorted(prompts) == sorted(soak.prompts)
    clean.sync()
    assert read_stored_files(archive.root) == read_stored_files(clean.root)
    assert [
        path
        for directory in (archive.root, repo, clone, private_repo)
        for path in find_files_containing(directory, make_fake_token())
    ] == []

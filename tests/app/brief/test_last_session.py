"""The handoff that `resume` derives from the agents' own logs."""

import json
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

import pytest

from backstory.continuity.portability.configure import configure_sharing
from tests.app.support import REFUSAL
from tests.support import SAMPLES, commit_all, copy_sample, create_repo, make_fake_token, run_cli, run_git

UNFINISHED_HEADING = "stopped unfinished"
FAILING_OUTPUT = "FAILED tests/test_cart.py::test_total\nE   AssertionError: 1004 != 1005\n1 failed in 0.1s"


class LiveClaudeLog:
    """A Claude Code log, written incrementally. The session looks killed until `add_answer` ends its turn."""

    def __init__(self, home, cwd, request, *, branch="main", age=0):
        self.id = str(uuid.uuid4())
        self.path = home / ".claude/projects/p" / f"{self.id}.jsonl"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.cwd, self.branch, self.age, self.parent = cwd, branch, age, None
        self.add_prompt(request)

    def add_record(self, role, content, stop=None, **extra):
        key, now = str(uuid.uuid4()), datetime.fromtimestamp(time.time() - self.age, UTC)
        record = {
            "type": role,
            "uuid": key,
            "parentUuid": self.parent,
            "sessionId": self.id,
            "cwd": str(self.cwd),
        }
        record |= {"gitBranch": self.branch, "timestamp": now.isoformat(timespec="milliseconds")[:-6] + "Z"}
        record["message"] = {"id": key, "role": role, "content": content, "stop_reason": stop}
        with self.path.open("a") as file:
            file.write(json.dumps(record | extra) + "\n")
        self.parent = key
        return self

    def add_prompt(self, request):
        return self.add_record("user", request)

    def add_tool_call(self, name, arguments, result=None, *, error=False):
        call = str(uuid.uuid4())
        self.add_record(
            "assistant", [{"type": "tool_use", "id": call, "name": name, "input": arguments}], "tool_use"
        )
        if result is not None:
            self.add_record(
                "user", [{"type": "tool_result", "tool_use_id": call, "content": result, "is_error": error}]
            )
        return self

    def add_command(self, command, output=None, code=0):
        return self.add_tool_call(
            "Bash", {"command": command}, f"Exit code {code}\n{output}" if code else output, error=bool(code)
        )

    def add_edit(self, name):
        return self.add_tool_call(
            "Write", {"file_path": str(self.cwd / name), "content": "x"}, "File created"
        )

    def add_answer(self, text):
        return self.add_record("assistant", [{"type": "text", "text": text}], "end_turn")


def get_brief(*options):
    result = run_cli("resume", "--json", *options).json
    assert result["tokens"] <= 800
    return result["text"]


def install_sample_session(host, home, repo, session):
    """Copy one session of a host's sample into `home`, with its working directory changed to `repo`."""
    copy_sample(f"hosts/{host}", home)
    manifest = json.loads((home / "expected.json").read_text())
    for other in manifest["sessions"]:
        for name in set(other["files"]) - set(session["files"]):
            (home / name.replace("dot-", ".", 1)).unlink(missing_ok=True)
    (home / ".claude/history.jsonl").unlink(missing_ok=True)
    (repo / "shop").mkdir()
    path_replacement = (manifest["project"], repo.as_posix())
    if host != "opencode":
        for path in [
            *home.glob(".*/**/*.jsonl"),
            *home.glob(".gemini/**/.project_root"),
            *home.glob(".gemini/*.json"),
        ]:
            path.write_text(path.read_text().replace(*path_replacement))
        return
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as database, database:
        database.execute("DELETE FROM session WHERE id != ?", [session["id"]])
        for table, column in [("session", "directory"), ("message", "data"), ("part", "data")]:
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", path_replacement)


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "opencode"])
def test_resume_hands_over_killed_session_of_each_host(repo, home, monkeypatch, host):
    sessions = json.loads((SAMPLES / "hosts" / host / "expected.json").read_text())["sessions"]
    [killed] = [session for session in sessions if session["scenario"] == "killed mid-turn"]
    install_sample_session(host, home, repo, killed)
    ended_at = run_cli("sessions", "list", "--json").json["items"][0]["updated_at"]
    monkeypatch.setattr(time, "time", lambda: datetime.fromisoformat(ended_at).timestamp() + 5)
    LiveClaudeLog(home, create_repo(home / "other" / "shop"), "Work for another client").add_command(
        "make secret", "no", 1
    )

    text = get_brief()
    assert f"{UNFINISHED_HEADING} ({host} {killed['id']}, just now)" in text
    assert 'Asked: "Start on discount codes. They must be case-insensitive."' in text
    assert 'Still failing: "ls discounts.py" (exit 2)' in text
    assert "No such file" in text
    assert "another client" not in text + get_brief("--task", "work for another client")


def test_resume_includes_plan_edits_and_only_current_failures(repo, home):
    log = (
        LiveClaudeLog(home, repo, f"Fix the cart total with {make_fake_token()}")
        .add_command("ruff check", "E501", 1)
        .add_edit("cart.py")
    )
    todos = [
        {"content": "Fix rounding", "status": "completed"},
        {"content": "Fix refunds", "status": "pending"},
    ]
    log.add_tool_call("TodoWrite", {"todos": todos}, "ok").add_edit("../private.txt").add_command(
        "ruff check", "ok"
    )
    log.add_answer("Rounding is fixed.").add_prompt("Go on").add_command(
        "pytest -q", "noise\n" * 500 + FAILING_OUTPUT, 1
    ).add_command("sleep 99")
    text = get_brief()
    for expected in [
        "Fix the cart total",
        "Go on",
        "Edited: cart.py\n",
        "Fix refunds",
        "1004 != 1005",
        "sleep 99",
        "Rounding is fixed.",
    ]:
        assert expected in text
    for unexpected in ["ruff", "Fix rounding", "noise", "private.txt", make_fake_token()]:
        assert unexpected not in text
    assert not (repo / ".aictx").exists()


@pytest.mark.slow
def test_resume_shares_budget_between_long_session_and_many_records(repo, home):
    log = LiveClaudeLog(home, repo, "Port the importer " + "carefully " * 500)
    for number in range(200):
        log.add_edit(f"module_{number}.py").add_command(
            f"pytest tests/test_{number}.py", FAILING_OUTPUT.replace("cart", str(number)) * 20, 1
        )
    run_cli("task", "start", "The recorded goal", "--next", "The recorded step")
    for number in range(20):
        run_cli("decide", f"Decision {number}")
    text = get_brief()
    for expected in [
        "Port the importer",
        "module_199.py",
        "test_199.py",
        "The recorded step",
        "Decision 19",
        "Left out",
    ]:
        assert expected in text


@pytest.mark.parametrize(("age", "finished"), [(0, True), (30 * 86_400, False)], ids=["finished", "old"])
def test_resume_gives_one_line_for_finished_or_old_session(repo, home, age, finished):
    log = LiveClaudeLog(home, repo, "Fix the cart", age=age).add_command("pytest", FAILING_OUTPUT, 1)
    if finished:
        log.add_answer("I gave up.")
    _, line, _ = get_brief().split("\n")
    assert "Fix the cart" in line


def test_resume_includes_only_sessions_of_current_branch(repo, home):
    LiveClaudeLog(home, repo, "On main", age=60).add_command("pytest", FAILING_OUTPUT, 1)
    LiveClaudeLog(home, repo, "On the side", branch="side").add_command("pytest", FAILING_OUTPUT, 1)
    assert ("On main" in get_brief(), "On the side" in get_brief()) == (True, False)
    run_git(repo, "checkout", "-qb", "third")
    assert get_brief() == ""


def test_resume_reads_branch_from_reflog_when_host_records_none(repo, home, monkeypatch):
    LiveClaudeLog(home, repo, "On main", branch=None, age=-5).add_command("pytest", FAILING_OUTPUT, 1)
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) + 60} +0000")
    run_git(repo, "checkout", "-qb", "side")
    assert get_brief() == ""
    run_git(repo, "checkout", "-q", "main")
    assert "On main" in get_brief()


def test_resume_omits_caller_session(repo, home, monkeypatch):
    LiveClaudeLog(home, repo, "Killed work", age=60).add_command("pytest", FAILING_OUTPUT, 1)
    caller_log = LiveClaudeLog(home, repo, "My own request")
    assert "Killed work" in get_brief("--session-id", caller_log.id)
    with monkeypatch.context() as patch:
        patch.setenv("CLAUDE_CODE_SESSION_ID", caller_log.id)
        assert "My own request" not in get_brief()
    caller_log.add_tool_call("mcp__backstory__resume", {})
    assert "Killed work" in get_brief()


def test_resume_gives_one_line_for_running_session_until_it_is_killed(repo, home):
    log = LiveClaudeLog(home, repo, "Fix the cart").add_command("pytest", FAILING_OUTPUT, 1)
    hook = (
        "from backstory.app.session_processes import *; "
        f"mark_session_running({log.id!r}); print(get_caller_session_id(is_server=True))"
    )
    agent = home / "claude"
    agent.write_text(
        f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {hook!r}], check=True)\ninput()\n"
    )
    with subprocess.Popen(
        [sys.executable, "-u", agent], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as host:
        assert host.stdout.readline().decode().strip() == log.id
        assert "is still running" in get_brief()
        assert "1004" not in get_brief()
        host.kill()
    assert UNFINISHED_HEADING in get_brief()


def test_resume_treats_quota_error_as_unfinished(repo, home):
    log = LiveClaudeLog(home, repo, "Fix the cart").add_command("pytest", FAILING_OUTPUT, 1)
    log.add_record(
        "assistant",
        [{"type": "text", "text": "Usage limit reached"}],
        "stop_sequence",
        isApiErrorMessage=True,
    )
    assert UNFINISHED_HEADING in get_brief()
    assert "Usage limit reached" in get_brief()


def test_resume_task_includes_related_sessions_and_fixes_of_similar_errors(repo, home):
    earlier_log = LiveClaudeLog(home, repo, "Mend the invoice import", branch="old", age=90 * 86_400)
    earlier_log.add_command("pytest", "E   UnicodeDecodeError: codec cannot decode byte", 1).add_edit(
        "importer.py"
    ).add_command("pytest", "ok")
    earlier_log.add_answer("The file is Latin-1.")
    assert get_brief() == ""
    text = get_brief("--task", "UnicodeDecodeError in the export")
    assert 'passed after editing importer.py. It said: "The file is Latin-1."' in text
    assert text.count("Mend the invoice import") == 1
    assert "Related sessions:" in get_brief("--task", "invoice import")
    assert get_brief("--task", "zebra") == ""


def test_finalize_reads_only_paths_from_log_by_default(repo, home):
    configure_sharing(repo, True)
    commit_all(repo)
    LiveClaudeLog(home, repo, "A private request").add_edit("cart.py").add_edit("../outside.py").add_command(
        "pytest -q", FAILING_OUTPUT, 1
    )

    def read_stored_records():
        return "".join(path.read_text() for path in (repo / ".aictx").rglob("*.json*"))

    result = run_cli("finalize", "--status", "failure", "--summary", "Stuck", "--json").json
    assert result["files_edited"] == ["cart.py"]
    assert set(result["to_commit"]) == {
        line.split()[1] for line in run_git(repo, "status", "-suall").splitlines()
    }
    assert not any(
        text in read_stored_records() for text in ["private request", "outside.py", "pytest", "1004"]
    )
    run_cli("finalize", "--status", "failure", "--from-log")
    for expected in ["private request", "pytest -q", "1004 != 1005"]:
        assert expected in read_stored_records()


def test_resume_includes_records_when_archive_is_unreadable(repo, home):
    run_cli("decide", "Keep money as cents")
    LiveClaudeLog(home, repo, "Fix the cart")
    shutil.rmtree(home / ".aicx", ignore_errors=True)
    (home / ".aicx").write_text("not a folder")
    run = run_cli("resume")
    assert "Keep money as cents" in run.stdout
    assert "archive" in run.stderr or "logs" in run.stderr


def test_resume_includes_earlier_session_when_last_made_no_progress(repo, home):
    LiveClaudeLog(home, repo, "An old request", age=900).add_edit("old.py")
    LiveClaudeLog(home, repo, "Fix the cart", age=600).add_edit("cart.py").add_command(
        "pytest", FAILING_OUTPUT, 1
    )
    LiveClaudeLog(home, repo, "Go on", age=300)
    last = LiveClaudeLog(home, repo, "Carry on").add_command("git status", "clean")
    text = get_brief()
    assert text.index("Carry on") < text.index("Fix the cart") < text.index("1004 != 1005")
    assert "old request" not in text
    last.add_edit("tax.py")
    assert "Fix the cart" not in get_brief()


def test_resume_follows_branch_rename(repo, home):
    LiveClaudeLog(home, repo, "Fix the cart", age=60).add_edit("cart.py")
    run_git(repo, "branch", "-m", "trunk")
    assert "Fix the cart" in get_brief()


@pytest.mark.parametrize(
    ("failed", "passed", "is_resolved"),
    [
        ("pytest tests/test_cart.py::test_total -x", "python -m pytest tests/test_cart.py -q", True),
        ("cd /shop && pytest tests/test_cart.py", "uv run pytest 2>&1 | tail -5", True),
        ("pytest tests/test_cart.py -k 'total or tax'", ".venv/bin/pytest tests/", True),
        ("npm test -- cart.test.js", "npm test", True),
        ("cargo build 2>&1 | head -30", "cargo build", True),
        ("pytest", "pytest tests/test_cart.py", False),
        ("pytest tests/test_cart.py", "pytest tests/test_cart.py::test_tax", False),
        ("pytest tests/test_cart.py", "pytest tests/test_cart.py -k tax", False),
        ("pytest tests/a.py tests/b.py", "pytest tests/a.py", False),
        ("pytest tests/test_cart.py", "pytest --collect-only", False),
        ("pytest tests/a.py", "pytest --ignore tests/a.py", False),
        ("pytest -m slow", "pytest", False),
        ("cd api && pytest", "cd web && pytest", False),
        ("make test", "make", False),
    ],
)
def test_resume_drops_failure_only_after_covering_run_passes(repo, home, failed, passed, is_resolved):
    LiveClaudeLog(home, repo, "Fix the cart").add_command(failed, "Error: no test ran", 1).add_edit(
        "cart.py"
    ).add_command(passed, "ok")
    assert ("Still failing" not in get_brief()) == is_resolved


def test_resume_detects_failure_through_pipe_and_unfinished_rerun(repo, home):
    log = (
        LiveClaudeLog(home, repo, "Fix the cart")
        .add_command("ls docs", "ls: No such file", 2)
        .add_command("mypy", "a.py: error: Bad", 1)
    )
    log.add_edit("cart.py").add_command("grep -r cents src", "", 1).add_command(
        "cat test.log | tail", "3 failed"
    )
    log.add_command("ruff check --fix | tail", "Found 2 errors (2 fixed, 0 remaining).").add_command(
        "make | grep error", "", 1
    )
    log.add_command("cargo test | tail", "5 passed; 0 failed").add_command(
        "pytest 2>&1 | tail -20", FAILING_OUTPUT
    ).add_command("mypy")
    failing = [line for line in get_brief().split("\n") if "Still failing" in line]
    assert len(failing) == 2
    assert failing[0].endswith('"pytest": tests/test_cart.py::test_total "AssertionError: 1004 != 1005"')
    assert failing[1].endswith('"mypy" (exit 1, not rerun since the last edit): "a.py: error: Bad"')


def test_resume_includes_request_and_task_at_small_budget(repo, home):
    LiveClaudeLog(home, repo, "Fix the cart " * 20).add_edit("cart.py").add_command(
        "pytest", FAILING_OUTPUT, 1
    ).add_command("mypy", FAILING_OUTPUT, 1)
    run_cli("task", "start", "The recorded goal")
    text = get_brief("--budget", "200")
    assert "Fix the cart" in text
    assert 'Goal: "The recorded goal"' in text


def test_resume_includes_current_request_after_short_prompts(repo, home):
    log = (
        LiveClaudeLog(home, repo, "Add a CSV export")
        .add_answer("Done.")
        .add_prompt("Now fix the redirect loop at login")
    )
    for short_prompt in ("yes", "go on", "continue"):
        log.add_answer("Shall I?").add_prompt(short_prompt)
    for number in range(100):
        log.add_command(f"cat {number}.py", "text")
    assert 'Last asked: "Now fix the redirect loop at login", then "continue"' in get_brief()


@pytest.mark.parametrize("host", ["claude", "codex", "gemini", "opencode"])
def test_finalize_does_not_record_interrupted_command_as_failure(repo, home, host):
    sessions = json.loads((SAMPLES / "hosts" / host / "expected.json").read_text())["sessions"]
    install_sample_session(
        host, home, repo, next(session for session in sessions if "Esc" in session["scenario"])
    )
    run_cli("finalize", "--status", "failure", "--from-log")
    [failure] = run_cli("failure", "list", "--json").json["items"]
    assert "Command" not in failure["details"]


def test_resume_ignores_session_with_future_timestamp(repo, home):
    LiveClaudeLog(home, repo, "Logged under a wrong clock", age=-86_400).add_answer("Done.")
    LiveClaudeLog(home, repo, "Fix the cart", age=60).add_edit("cart.py")
    assert "Fix the cart" in get_brief()


def test_resume_includes_corrections_and_omits_refused_command(repo, home):
    log = LiveClaudeLog(home, repo, "Fix the stock migration")
    log.add_tool_call("Bash", {"command": "make db-reset"}, REFUSAL + "Keep that database", error=True)
    log.add_answer("Understood.").add_prompt("Don't touch the generated client either")
    log.add_answer("Done.").add_prompt("Now add an index on the SKU column").add_edit("0007.py")

    text = get_brief()

    assert 'Last asked: "Now add an index on the SKU column"' in text
    assert 'The user also said: "Keep that database"' in text
    assert text.count("generated client") == 1
    assert "db-reset" not in text


def test_resume_task_quotes_decisions_from_related_sessions(repo, home):
    log = LiveClaudeLog(home, repo, "Design the invoices", age=90 * 86_400)
    for instruction in ("Use a database sequence for invoice numbers", "Use any serif font in the footer"):
        log.add_tool_call("Bash", {"command": "make"}, REFUSAL + instruction, error=True)

    lines = get_brief("--task", "reset the invoice numbers").partition("The user decided")[2].split("\n")

    assert "Use a database sequence" in lines[1]
    assert "font" not in lines[2]

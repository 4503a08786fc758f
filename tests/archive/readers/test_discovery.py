import os
import subprocess
import sys
from pathlib import Path

import pytest

from backstory.agents import build_resume_command
from backstory.archive.readers.discovery import find_logs, get_log_roots
from tests.support import write_files


def list_log_paths(home: Path, **extra_roots: list[str]) -> list[tuple[str, str]]:
    return sorted((log.agent, Path(log.path).relative_to(home).as_posix()) for log in find_logs(extra_roots))


def test_environment_variables_relocate_logs(home: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    logs = [
        ("claude", "my claude/projects/p/s/subagents/workflows/w/agent-1.jsonl"),
        ("codex", "x/archived_sessions/rollout.jsonl.zst"),
        ("gemini", "g/.gemini/tmp/p/chats/session.json"),
        ("opencode", "data/opencode/opencode.db"),
        ("opencode", "elsewhere.sqlite"),
    ]
    other_files = [
        ".claude/projects/p/s.jsonl",
        "my claude/projects/p/s/tool-results/out.jsonl",
        "x/history.jsonl",
    ]
    write_files(
        home, dict.fromkeys([*(name for _, name in logs), *other_files, "g/.gemini/tmp/p/logs.json"], "")
    )
    settings = {
        "CLAUDE_CONFIG_DIR": "my claude",
        "CODEX_HOME": "x",
        "GEMINI_CLI_HOME": "g",
        "XDG_DATA_HOME": "data",
        "OPENCODE_DB": "elsewhere.sqlite",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(home / value))
    assert list_log_paths(home) == logs


def test_extra_roots_are_added_without_duplicates(home: Path) -> None:
    write_files(home, {".claude/projects/p/a.jsonl": "", "box/projects/p/b.jsonl": ""})
    (home / "alias").symlink_to(home / ".claude")
    roots = ["~/box", "~/alias", "~/missing"]
    assert list_log_paths(home, claude=roots) == [
        ("claude", ".claude/projects/p/a.jsonl"),
        ("claude", "box/projects/p/b.jsonl"),
    ]
    assert ("claude", str(home / "missing/projects")) in get_log_roots({"claude": roots})


def test_symlinks_are_followed_without_cycles(home: Path) -> None:
    write_files(
        home, {".claude/projects/p/a.jsonl": "", "disk/q/b.jsonl": "", ".codex/sessions": "not a folder"}
    )
    projects = home / ".claude/projects"
    links = {"p/up": home, "p/same": projects / "p", "q": home / "disk/q", "q/again": home / "disk/q"}
    for name, target in (links | {"self": projects / "self", "gone.jsonl": home / "gone"}).items():
        (projects / name).symlink_to(target)
    os.mkfifo(projects / "pipe.jsonl")
    assert [name for _, name in list_log_paths(home)] == [
        ".claude/projects/p/a.jsonl",
        ".claude/projects/q/b.jsonl",
    ]


def test_stat_signature_changes_when_mtime_does_not(home: Path) -> None:
    path, other = home / ".claude/projects/p/a.jsonl", home / "restored"
    signatures = set()
    write_files(home, {".claude/projects/p/a.jsonl": "", "restored": "two"})
    for change in (lambda: None, lambda: path.write_text("one"), lambda: other.replace(path)):
        change()
        os.utime(path, (1, 1))
        signatures |= {log.stat_signature for log in find_logs({})}
    assert len(signatures) == 3


def test_new_message_changes_signature_of_opencode_session_file(home: Path) -> None:
    storage = home / ".local/share/opencode/storage"
    write_files(storage, {"session/p/ses_1.json": "{}", "message/ses_1/msg_1.json": "{}"})
    os.utime(storage / "message/ses_1", (1, 1))
    [before] = find_logs({})
    write_files(storage, {"message/ses_1/msg_2.json": "{}"})
    [after] = find_logs({})
    assert before.stat_signature != after.stat_signature


def test_registry_import_loads_no_reader() -> None:
    code = "import sys, backstory.archive.readers.registry; sys.exit('msgspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_resume_command_quotes_arguments(tmp_path: Path) -> None:
    directory = tmp_path / "it's $(a) folder"
    directory.mkdir()
    command = build_resume_command("codex", "id; exit 9", str(directory))
    process = subprocess.run(
        ["sh", "-c", f'codex() {{ echo "$PWD|$1|$2"; }}; {command}'], capture_output=True, text=True
    )
    assert process.stdout == f"{directory}|resume|id; exit 9\n"
    assert build_resume_command("opencode", "ses_1", "") == "opencode --session ses_1"
    assert build_resume_command("claude", "--dangerous", "/w") is None
    assert build_resume_command("other", "1", "/w") is None


def test_alternate_homes_are_searched_unless_variable_is_set(
    home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    logs = [("claude", ".config/claude/projects/p/a.jsonl"), ("gemini", ".cache/.gemini/tmp/p/chats/s.jsonl")]
    write_files(home, {path: "" for _, path in logs})
    assert list_log_paths(home) == logs
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    assert list_log_paths(home) == logs[1:]

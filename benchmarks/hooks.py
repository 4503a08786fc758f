"""Time each hook as a whole process, against a bare `python -c pass`.

The repository has an index entry for every file, decisions, an active task and a long live log. HISTORY is a
home directory of agent logs, which is only read; it becomes the archive. A second repository, with 5,000
tasks and 50,000 decisions, checks that each of many agents that start at once gets its brief. Example:

    python benchmarks/hooks.py --history /data/history-1gb --remote git@github.com:acme/shop.git
"""

import argparse
import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

from continuity import WORDS, generate_record_logs
from harness import BACKSTORY, format_duration, measure_seconds, print_table, run_command, use_scratch_home

from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.cache import delete_task_caches
from backstory.continuity.tasks.event_log import TaskEventLog

FILES_PER_DIRECTORY = 20
OPEN_TASK_INTERVAL = 50
CONCURRENT_AGENTS = 30
LONG_HISTORY = {"files": 1400, "records": 50_000, "tasks": 5000, "live_mb": 10, "history": None}
_ids = itertools.count()


def get_source_path(number: int) -> str:
    return f"src/part{number // FILES_PER_DIRECTORY}/module{number}.py"


def create_repository(root: Path, remote: str, files: int, records: int) -> None:
    generator, words, volume = random.Random(1), WORDS.split(), ["#AOCI-CODE-VOLUME: 1", "", f"==={root}/==="]
    for number in range(files):
        path = root / get_source_path(number)
        if number % FILES_PER_DIRECTORY == 0:
            path.parent.mkdir(parents=True)
            volume += ["", f"==={path.parent}/==="]
        path.write_text(f"def {generator.choice(words)}_{number}():\n    return {number}\n" * 20)
        purpose, rule = (" ".join(generator.choices(words, k=10)) for _ in range(2))
        volume.append(
            f"{path.name}[DB5T]: F:{purpose} | R:code:{get_source_path(number // 2)} | A:- | S:{rule}"
        )
    run_command(["git", "init", "-qb", "main"], cwd=root)
    run_command(["git", "remote", "add", "origin", remote], cwd=root)
    run_command(
        [*BACKSTORY, "init", "--yes", "--agent", "none", "--index", "--portable-continuity"], cwd=root
    )
    (root / "aoci.code.txt").write_text("\n".join(volume) + "\n")
    run_command([*BACKSTORY, "scan", "--force"], cwd=root)
    decisions = [json.loads(line) for line in generate_record_logs(records)["decisions.jsonl"].splitlines()]
    for number, row in enumerate(decisions):
        row["related_paths"] = [get_source_path(number // 3 % files)]
    (root / ".aictx/continuity/decisions.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in decisions)
    )
    run_command(["git", "add", "-A"], cwd=root)
    run_command(["git", "-c", "gc.auto=0", "commit", "-qm", "Start"], cwd=root)
    run_command([*BACKSTORY, "task", "start", "fix refund rounding in the cart"], cwd=root)
    run_command([*BACKSTORY, "locate", "refund rounding"], cwd=root)


def create_tasks(root: Path, task_count: int) -> None:
    store = RecordStore(root)
    with store.write_lock(), patch("os.fsync"):
        for number in range(task_count):
            task_log = TaskEventLog(store, f"ticket-{number}")
            values = {"goal": f"Resolve ticket {number}", "status": "in_progress", "next_action": "Test it"}
            task_log.add_event("started", values | {"git_context": {"branch": f"fix-{number}"}}, "cli")
            if number % OPEN_TASK_INTERVAL:
                task_log.add_event("closed", {"status": "resolved"}, "cli")
            task_log.save()


def append_turns(log: Path, root: Path, size: int) -> None:
    """At least one Claude Code turn, with an edit and a failing test, until `size` bytes have been added."""
    generator, words, end = random.Random(log.stat().st_size), WORDS.split(), log.stat().st_size + size

    def generate_text(length: int) -> str:
        return " ".join(generator.choices(words, k=length))

    def build_tool_records(
        tool: str, arguments: dict, result: str, failed: bool = False
    ) -> list[tuple[str, object]]:
        name = f"toolu_{os.urandom(8).hex()}"
        reply = {"type": "tool_result", "tool_use_id": name, "content": result, "is_error": failed}
        return [
            ("assistant", [{"type": "tool_use", "id": name, "name": tool, "input": arguments}]),
            ("user", [reply]),
        ]

    with log.open("a") as file:
        while file.tell() < end:
            path = {"file_path": str(root / get_source_path(generator.randrange(FILES_PER_DIRECTORY)))}
            for role, content in [
                ("user", generate_text(30)),
                ("assistant", [{"type": "text", "text": generate_text(80)}]),
                *build_tool_records("Read", path, generate_text(3000)),
                *build_tool_records("Edit", path, "The file has been updated."),
                *build_tool_records(
                    "Bash",
                    {"command": "pytest -q"},
                    f"Exit code 1\n{generate_text(600)}\nAssertionError",
                    True,
                ),
            ]:
                key, now = os.urandom(16).hex(), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
                record = {"type": role, "message": {"role": role, "id": key, "content": content}}
                record |= {"uuid": key, "timestamp": now, "cwd": str(root), "sessionId": log.stem}
                file.write(json.dumps(record | {"gitBranch": "main"}) + "\n")


def prepare_home(home: Path, root: Path, log: Path, args: argparse.Namespace) -> None:
    print("Making the repository and the archive", file=sys.stderr)
    create_repository(root, args.remote, args.files, args.records)
    create_tasks(root, args.tasks)
    log.parent.mkdir(parents=True)
    log.touch()
    append_turns(log, root, args.live_mb * 1_000_000)
    if args.history:
        (home / ".claude/projects/history").symlink_to(args.history / ".claude/projects")
        (home / ".codex").symlink_to(args.history / ".codex")
    run_command([*BACKSTORY, "sync"])


def call_hook(root: Path, log: Path, event: str, session: str = "", **fields: object) -> str:
    session = session or f"bench-{os.getpid()}-{next(_ids)}"
    payload = {"session_id": session, "cwd": str(root), "transcript_path": str(log.with_stem(session))}
    stdin = json.dumps(payload | fields).encode()
    return run_command([*BACKSTORY, "hook", "claude", event], stdin=stdin, cwd=root).decode()


def measure_concurrent_starts(root: Path, log: Path) -> None:
    """Each round starts after the last agent left a turn unread."""

    def start_agent(_: int) -> tuple[float, str]:
        started_at = time.perf_counter()
        brief = call_hook(root, log, "start")
        return time.perf_counter() - started_at, brief

    rows = []
    for is_cold, agent_count in itertools.product((True, False), (1, CONCURRENT_AGENTS)):
        if is_cold:
            delete_task_caches(RecordStore(root))
        append_turns(log, root, 1)
        with ThreadPoolExecutor(agent_count) as executor:
            timings, briefs = zip(*executor.map(start_agent, range(agent_count)), strict=True)
        counts = [sum(text in brief for brief in briefs) for text in ("Still failing", "Goal:", "Decisions:")]
        rows.append([agent_count, "cold" if is_cold else "warm", *counts, format_duration(max(timings))])
    print_table(["Agents", "Task cache", "Got the handoff", "The task", "Decisions", "Slowest"], rows)


def measure_hooks(root: Path, log: Path, repeat: int) -> None:
    def run_hook(event: str, expected_text: str, session: str = "", **fields: object) -> None:
        response = call_hook(root, log, event, session, **fields)
        if expected_text not in response or (response and not expected_text):
            raise SystemExit(f"The {event} hook answered {response!r}")

    def start_python() -> None:
        run_command([sys.executable, "-c", "pass"])

    def append_turn() -> None:
        append_turns(log, root, 1)

    def append_turn_and_clear_markers() -> None:
        append_turn()
        for marker in Path.home().glob(".aicx/locks/backstory-sessions/*/*"):
            marker.unlink()

    append_turn()
    edit = {"tool_input": {"file_path": str(root / get_source_path(7))}}
    run_hook("before-edit", "decision", notified_session := f"told-{os.getpid()}", **edit)
    cases = {
        "before-edit, the first for a file": (8, lambda: run_hook("before-edit", "decision", **edit), None),
        "before-edit, again": (8, lambda: run_hook("before-edit", "", notified_session, **edit), None),
        "start, nothing new": (15, lambda: run_hook("start", "Still failing"), None),
        "start, the last agent left a turn unread": (
            15,
            lambda: run_hook("start", "Still failing"),
            append_turn,
        ),
        "start, resuming the live log": (
            15,
            lambda: run_hook("start", "Task", log.stem, source="resume"),
            append_turn_and_clear_markers,
        ),
        "start after a compaction": (
            15,
            lambda: run_hook("start", "compacted", log.stem, source="compact"),
            append_turn_and_clear_markers,
        ),
        "stop, nothing new": (15, lambda: run_hook("stop", "", log.stem), None),
        "stop, the live log has a new turn": (15, lambda: run_hook("stop", "", log.stem), append_turn),
    }
    rows = []
    for name, (target, function, setup) in cases.items():
        pairs = [
            (measure_seconds(function, 1, setup), measure_seconds(start_python, 1)) for _ in range(repeat)
        ]
        hook_seconds, python_seconds = map(median, zip(*pairs, strict=True))
        rows.append(
            [
                name,
                format_duration(hook_seconds),
                format_duration(python_seconds),
                f"{hook_seconds / python_seconds:.1f}x",
                f"{target}x",
            ]
        )
    print_table(["Hook", "Time", "`python -c pass`", "Ratio", "At most"], rows)


@contextmanager
def open_fixture(args: argparse.Namespace, name: str) -> Iterator[tuple[Path, Path]]:
    """Yield the repository root and the live log of the scratch home `name`."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(args.keep or scratch, name).resolve()
        root, log = home / "shop", home / ".claude/projects/shop/live.jsonl"
        use_scratch_home(home)
        if not root.exists():
            prepare_home(home, root, log, args)
        yield root, log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--history", type=lambda name: Path(name).absolute())
    parser.add_argument("--remote", default="git@github.com:acme/shop.git", help="one that HISTORY knows")
    parser.add_argument("--files", type=int, default=14_000)
    parser.add_argument("--records", type=int, default=10_000)
    parser.add_argument("--tasks", type=int, default=0)
    parser.add_argument("--live-mb", type=int, default=100)
    parser.add_argument("--repeat", type=int, default=15)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the scratch homes here")
    args = parser.parse_args()
    with open_fixture(args, "large") as (root, log):
        measure_hooks(root, log, args.repeat)
    with open_fixture(argparse.Namespace(**vars(args) | LONG_HISTORY), "long") as (root, log):
        measure_concurrent_starts(root, log)


if __name__ == "__main__":
    main()

"""Time every command, hook, MCP tool and page view at several sizes, to show how each one grows.

A fixture of size 1 has 100 MB of logs, a live log of 10 MB, 1,400 indexed files, 1,000 decisions, 500 tasks
and 100 commits that sessions made. Size 10 has ten times as many of each. Example:

    python benchmarks/scale.py --sizes 1 10 --only 'why|blame' --keep /data/scale
"""

import argparse
import json
import re
import shlex
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import hooks
from harness import (
    BACKSTORY,
    GENERATOR,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
    use_scratch_home,
)
from index import McpProcess
from page import create_client, serve_backstory

from backstory import Archive

type Operations = Iterator[tuple[str, Callable[[], object]]]

FILE, TASK, QUERY = hooks.get_source_path(7), "fix refund rounding", "socket timeout"
EDITED_FILE = "src/rates.py"  # Each commit adds one function to it
PROMPT = "why did we parse the header value before the socket timeout"
LIVE_SESSION = "live"
COMMANDS = f"""
    sync
    search '{QUERY}'
    search '{PROMPT} in March'
    search '{QUERY}' --file socket.py
    steer --agent codex
    sessions list
    sessions show {LIVE_SESSION}
    sessions diff {LIVE_SESSION}
    read {LIVE_SESSION}#100
    read CHUNK
    list
    refs
    intents
    intents --kind decision
    extract --session {LIVE_SESSION}
    artifacts
    usage
    usage --by session
    attach --dry-run
    forget --session {LIVE_SESSION} --dry-run
    resume
    resume --task '{TASK}'
    task update --next 'Round once'
    task list
    task list --json
    records list
    records list --kind task
    records confirm RECORD
    decide 'Keep cents'
    note billing 'Invoices are immutable'
    failure list
    finalize --status success --summary Done
    portability status
    portability compact
    repair
    locate '{TASK}'
    why {FILE}
    why {EDITED_FILE}
    why {EDITED_FILE}:10
    why get_rate_5
    why HEAD
    why HEAD~20..HEAD
    blame {EDITED_FILE}
    overview --task '{TASK}'
    verify
    check --changed HEAD~20
    status
    doctor
"""
HOOKS = {
    "start": {},
    "prompt": {"prompt": PROMPT},
    "before-edit": {"tool_input": {"file_path": EDITED_FILE, "old_string": "def get_rate_5(amount):"}},
    "stop": {},
}
TOOLS = {
    "search_history": {"query": QUERY},
    "read_history": {"ref": f"{LIVE_SESSION}#100"},
    "resume": {"task": TASK},
    "why": {"path": f"{EDITED_FILE}:10"},
    "record": {"kind": "decision", "text": "Keep cents"},
    "aoci_overview": {"task": TASK},
    "aoci_search": {"keyword": TASK},
    "aoci_get_entries": {"paths": [FILE]},
    "aoci_maintain": {},
}
VIEWS = [
    ("", {}),
    ("", {"q": QUERY}),
    ("session", {"id": LIVE_SESSION}),
    ("session", {"id": LIVE_SESSION, "find": "refund invoice"}),
    ("outline", {"id": LIVE_SESSION}),
    *((name, {}) for name in ("refresh", "activity", "brief", "tasks", "timeline", "sharing")),
    *((name, {}) for name in ("coverage", "tokens", "entries")),
    ("entries", {"q": TASK}),
    ("why", {"path": FILE}),
    ("why", {"path": "HEAD~20..HEAD"}),
    ("file", {"path": EDITED_FILE}),
]


def create_commits(root: Path, log_directory: Path, commit_count: int) -> None:
    """Write one session for each commit, whose edit that commit contains."""
    source, import_stream = "# End\n", ""
    for number in range(commit_count):
        function = f"def get_rate_{number}(amount):\n    return amount * RATES[{number}]\n\n\n# End\n"
        edit = {"file_path": str(root / EDITED_FILE), "old_string": "# End\n", "new_string": function}
        edit_time, session_id = int(time.time()) - 3600 * (commit_count - number), str(uuid.uuid4())
        contents = [
            ("user", f"Add the tax rate of region {number}"),
            ("assistant", [{"type": "tool_use", "id": session_id, "name": "Edit", "input": edit}]),
            ("user", [{"type": "tool_result", "tool_use_id": session_id, "content": "Updated."}]),
            ("assistant", [{"type": "text", "text": f"Added get_rate_{number}."}]),
        ]
        envelope = {"sessionId": session_id, "cwd": str(root), "gitBranch": "main"}
        envelope["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(edit_time))
        with (log_directory / f"{session_id}.jsonl").open("w") as log:
            for role, content in contents:
                record = {
                    "type": role,
                    "uuid": str(uuid.uuid4()),
                    "message": {"role": role, "content": content},
                }
                print(json.dumps(record | envelope), file=log)
        source = source.replace("# End\n", function)
        import_stream += f"commit refs/heads/main\ncommitter bench <bench> {edit_time + 60} +0000\n"
        import_stream += "data 10\nAdd a rate\n" + ("" if number else "from refs/heads/main^0\n")
        import_stream += f"M 100644 inline {EDITED_FILE}\ndata {len(source)}\n{source}\n"
    run_command(["git", "fast-import", "--quiet"], stdin=import_stream.encode(), cwd=root)
    run_command(["git", "checkout", "HEAD", "--", EDITED_FILE], cwd=root)


def create_fixture(home: Path, root: Path, size: int) -> None:
    print(f"Making the fixture of size {size}", file=sys.stderr)
    run_command([sys.executable, GENERATOR, home, "--mb", 100 * size])
    shutil.rmtree(home / "code/docs")  # for `attach` to examine
    hooks.create_repository(root, "git@github.com:acme/shop.git", 1400 * size, 1000 * size)
    log = home / f".claude/projects/shop/{LIVE_SESSION}.jsonl"
    log.parent.mkdir()
    log.touch()
    hooks.append_turns(log, root, 10_000_000 * size)
    create_commits(root, log.parent, 100 * size)
    hooks.create_tasks(root, 500 * size)


def iter_commands(root: Path) -> Operations:
    def run_backstory(*arguments: str, stdin: bytes = b"") -> bytes:
        return run_command([*BACKSTORY, *arguments], stdin=stdin, cwd=root, accepted_exit_codes=(0, 1))

    def run_hook(event: str, fields: dict) -> None:
        payload = {"session_id": str(uuid.uuid4()), "cwd": str(root), **fields}
        run_backstory("hook", "claude", event, stdin=json.dumps(payload).encode())

    decision = json.loads(run_backstory("records", "list", "--kind", "decision", "--json"))["items"][0]
    placeholders = {"CHUNK": Archive().search(QUERY)[0].path, "RECORD": decision["id"]}
    for line in map(str.strip, COMMANDS.strip().splitlines()):
        yield (
            f"`{line}`",
            partial(run_backstory, *(placeholders.get(word, word) for word in shlex.split(line))),
        )
    for event, fields in HOOKS.items():
        yield f"Hook `{event}`", partial(run_hook, event, fields)


def iter_tools(root: Path) -> Operations:
    def call_tool(name: str, arguments: dict) -> None:
        response = server.send_request("tools/call", name=name, arguments=arguments)
        assert not response.get("isError"), json.dumps(response)

    server = McpProcess(root)
    for name, arguments in TOOLS.items():
        yield f"MCP `{name}`", partial(call_tool, name, arguments)
    server.close()


def iter_views(root: Path) -> Operations:
    with serve_backstory(root) as url:
        get = create_client(url, "/api")
        for name, query in VIEWS:
            parameters = "&".join(f"{key}={value}" for key, value in query.items())
            yield f"Page `/{name}{'?' * bool(query)}{parameters}`", partial(get, name, **query)


def measure_fixture(home: Path, size: int, options: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """Return the time of each operation's first run, which may fill a cache, and the median of later ones."""
    root = home / "shop"
    use_scratch_home(home)
    if not home.exists():
        create_fixture(home, root, size)
    run_command([*BACKSTORY, "sync"])
    return {
        name: (measure_seconds(function, 1), measure_seconds(function, options.repeat))
        for iter_operations in (iter_commands, iter_tools, iter_views)
        for name, function in iter_operations(root)
        if re.search(options.only, name)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", metavar="REGEX", default="", help="of the operations' names")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="build the fixtures here, or reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(options.keep or scratch).resolve()
        timings = [measure_fixture(directory / f"size-{size}", size, options) for size in options.sizes]
    rows = [
        (
            name,
            *(" / ".join(map(format_duration, timing[name])) for timing in timings),
            f"{timings[-1][name][1] / timings[0][name][1]:.1f}×",
        )
        for name in timings[0]
    ]
    print_table(("Work", *(f"Size {size}: first / later" for size in options.sizes), "Growth"), rows)


if __name__ == "__main__":
    main()

"""No scoped interface returns or writes the text of another repository."""

import random

import pytest

from backstory import BackstoryError, Repository
from backstory.mcp import memory_tools
from tests.app.support import create_recent_log, get_hook_context
from tests.support import commit_all, create_repo, run_cli, write_files

MARKERS = ("kestrel", "nightjar")
TOOLS = {tool.name: tool for tool in memory_tools.TOOLS}


def write_alternating_session(home, roots, session_id, generator):
    """Write a session that changes repository at random. Each text has its repository's marker."""
    log = create_recent_log(home, roots[MARKERS[0]], session_id, minutes_ago=generator.uniform(5, 30))
    for step in range(14):
        if step == 0 or generator.random() < 0.35:
            marker = generator.choice(MARKERS)
            log.cwd = str(roots[marker])
        text = f"ledger rounding {marker} number {step}"
        match generator.randrange(7) if step else 0:
            case 0:
                log.add_prompt(f"We decided to fix the {text}")
            case 1:
                log.add_answer(f"That did not work for the {text}")
            case 2:
                log.add_edit(roots[marker] / f"{marker}_{step}.py")
            case 3:
                arguments = {
                    "file_path": str(roots[marker] / "ledger.py"),
                    "content": f"# {text}\nTOTAL = 100\n",
                }
                log.add_tool_call("Write", arguments, "File created")
            case 4:
                log.add_command(f"pytest {marker}", f"FAILED test_{marker}.py::test_total - {text}", exit=1)
            case 5:
                log.add_tool_call("TodoWrite", {"todos": [{"content": text, "status": "pending"}]}, "ok")
            case 6:  # the other repository's file, edited without changing directory
                other_marker = MARKERS[marker == MARKERS[0]]
                log.add_edit(roots[other_marker] / f"{other_marker}_{step}.py")


def call_tool(root, name, **arguments):
    try:
        return TOOLS[name].call(root, arguments)
    except BackstoryError as error:
        return str(error)


def collect_scoped_output(root, session_ids):
    outputs = [
        get_hook_context("claude", "start", cwd=root, session_id=f"new-{root.parent.name}"),
        get_hook_context("claude", "before-edit", cwd=root, tool_input={"file_path": "ledger.py"}),
        get_hook_context("claude", "prompt", cwd=root, prompt="Why the ledger rounding number?"),
        call_tool(root, "why", path="ledger.py:2"),
        call_tool(root, "why", path="HEAD"),
        call_tool(root, "resume", task="ledger rounding", budget=3000),
        call_tool(root, "search_history", query="ledger rounding", limit=50),
        call_tool(root, "search_history", limit=50),
        call_tool(root, "why", path="ledger.py"),
        repr(Repository(root).search("ledger rounding")),
        repr(Repository(root).why("ledger.py")),
    ]
    for session_id in session_ids:
        outputs += [
            call_tool(root, "read_history", ref=session_id),
            get_hook_context("claude", "start", cwd=root, session_id=session_id, source="compact"),
        ]
    outputs += [
        run_cli(*arguments, "--repo", root, "--json", exit_code=None).stdout
        for arguments in (["finalize", "--status", "failure", "--from-log"], ["artifacts"], ["resume"])
    ]
    written_files = [path for path in root.rglob("*") if path.is_file() and ".git" not in path.parts]
    return "\n".join([*outputs, *(path.read_text(errors="replace") for path in written_files)])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_scoped_output_never_contains_other_repository_marker(home, seed):
    generator = random.Random(seed)
    roots = {
        marker: create_repo(home / f"client{index}" / "api", f"git@host{index}.example:acme/api.git")
        for index, marker in enumerate(MARKERS)
    }
    for root in roots.values():
        write_files(root, {"ledger.py": "# ledger\nTOTAL = 100\n"})
        commit_all(root)
    session_ids = [f"session{number}" for number in range(3)]
    for session_id in session_ids:
        write_alternating_session(home, roots, session_id, generator)
    run_cli("sync")

    for marker, other_marker in (MARKERS, MARKERS[::-1]):
        output = collect_scoped_output(roots[marker], session_ids)
        assert marker in output
        assert [line for line in output.splitlines() if other_marker in line] == []

"""With the real hosts: one session's state reaches the next host's model."""

import json
import re

import pytest

from backstory.index.authoring.configure import change_config
from tests.app.support import CART_ENTRY, create_indexed_shop
from tests.hosts import steps
from tests.hosts.lab import HostSandbox
from tests.hosts.profiles import PROFILES, PROJECT
from tests.support import commit_all, write_files

pytestmark = pytest.mark.slow

GOAL = "Make the cart total include postage"
FIRST_LINE = "from money import cents"


@pytest.mark.parametrize(
    ("killed", "successor"),
    [
        ("claude", "codex"),
        ("codex", "claude"),
        ("claude", "gemini"),
        ("gemini", "opencode"),
        ("opencode", "codex"),
        ("claude", "copilot"),
        ("claude", "pi"),
        ("claude", "qwen"),
        ("claude", "opencode2"),
        ("pi", "claude"),
    ],
)
def test_killed_session_appears_in_first_request_of_next_host(lab: HostSandbox, killed: str, successor: str):
    write_files(lab.project, {"check.sh": "echo 'AssertionError: 2 != 4'; exit 1\n"})
    commit_all(lab.project)
    lab.run_backstory("install", "--agent", "all")
    model_steps = steps.edit_file(killed, "src/cart.py", "TOTAL = 1", "TOTAL = 2")
    model_steps += [
        *steps.create_file(killed, "postage.py", "RATE = 2"),
        *steps.run_command(killed, "sh check.sh"),
    ]
    assert lab.run_prompt(killed, GOAL, [*model_steps, steps.CRASH]).exit_code < 0

    request = lab.run_prompt(successor, "carry on").first_request

    assert request.count("stopped unfinished") == 1
    brief = request.partition("stopped unfinished")[2].partition("/backstory")[0]
    for expected in (GOAL, "src/cart.py", "postage.py", "sh check.sh", "2 != 4"):
        assert expected in brief


def test_host_receives_edit_notes_and_tool_results(lab: HostSandbox, host: str):
    create_indexed_shop(lab.project)
    lab.run_backstory("install", "--agent", host)
    lab.run_backstory("init", "--agent", host, "--hooks")
    lab.run_prompt(host, "Remember that the walrus eats invoices")
    lab.run_backstory("decide", "Totals are zlotys", "--file", "src/cart.py")
    model_steps = steps.edit_file(host, "src/cart.py", FIRST_LINE, "import money")
    model_steps += steps.edit_file(host, "src/cart.py", "import money", "import cents")
    model_steps += steps.call_tool(host, "search_history", {"query": "walrus"})
    model_steps += steps.call_tool(host, "why", {"path": "src/cart.py"})

    result = lab.run_prompt(host, "tidy the imports for the walrus", model_steps)

    last = next(
        text for request in result.requests if "Sessions that edited it" in (text := json.dumps(request))
    )
    assert last.count("On record about src/cart.py") == 1
    assert CART_ENTRY in last
    assert len(set(re.findall(r"\[ref=([^#]+)#", last))) == 1  # the earlier session, and not the caller
    assert json.loads(lab.run_backstory("search", "zlotys", "--json"))["items"] == []
    assert "tidy the imports" in last.partition("Sessions that edited it")[2]


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_prompt_hook_text_reaches_model_and_is_not_archived(lab: HostSandbox, host: str):
    answer = "The walrus ledger rounds invoices down because the zloty gateway rejects fractions."
    lab.run_prompt(host, "Explain the ledger", [{"text": answer}])
    lab.run_prompt(host, "Tidy the readme", steps.create_file(host, "notes.txt", "tidy"))
    lab.run_backstory("install", "--agent", host)
    lab.run_backstory("sync")

    request = lab.run_prompt(host, "Why does the walrus ledger round invoices down?").first_request

    assert "zloty gateway" in request.partition("From this repository's history")[2]
    assert len(json.loads(lab.run_backstory("search", "zloty gateway", "--json"))["items"]) == 1


def test_copilot_receives_one_brief_through_claude_hooks(lab: HostSandbox):
    write_files(
        lab.home,
        {".copilot/config.json": json.dumps({"trusted_folders": [PROJECT], "trustedFolders": [PROJECT]})},
    )
    lab.run_backstory("init", "--agent", "claude", "--hooks")
    lab.run_backstory("task", "start", GOAL)

    assert lab.run_prompt("copilot", "carry on").first_request.count(GOAL) == 1


def test_record_works_in_codex_default_sandbox(lab: HostSandbox):
    lab.run_backstory("install", "--agent", "codex")
    model_steps = steps.call_tool("codex", "record", {"kind": "decision", "text": "Totals are zlotys"})

    argv = ["codex", "exec", "-s", "workspace-write", "record it"]
    lab.run(argv, {"record it": model_steps}, env=PROFILES["codex"].environment)

    assert "Totals are zlotys" in lab.run_backstory("records", "list")


def test_hook_strict_blocks_edit_with_stale_entry(lab: HostSandbox, host: str):
    create_indexed_shop(lab.project)
    change_config(lab.project, "hook_strict", True)
    write_files(lab.project, {"src/cart.py": "TOTAL = 1\n"})
    lab.run_backstory("install", "--agent", host)

    result = lab.run_prompt(
        host, "fix the total", steps.edit_file(host, "src/cart.py", "TOTAL = 1", "TOTAL = 2")
    )

    assert result.was_sent_to_model("hook_strict is on")
    assert (lab.project / "src/cart.py").read_text() == "TOTAL = 1\n"


@pytest.mark.parametrize("host", ["claude", "codex", "opencode"])
def test_compacted_session_receives_summary_of_own_log(lab: HostSandbox, host: str):
    write_files(lab.project, {"check.sh": "echo 'AssertionError: 2 != 4'; exit 1\n"})
    lab.run_backstory("install", "--agent", host)
    model_steps = steps.run_command(host, "sh check.sh") + steps.run_command(host, "true")
    model_steps[0]["text"] = "I tried doubling the rate. That did not work."
    model_steps[-1]["tokens"] = 990_000
    summary = [{"text": "<summary>Some work was done.</summary>"}]

    result = lab.run_prompt(host, GOAL, model_steps, other_cues={"side:ummar": summary * 3})

    recaps = [
        text for request in result.requests if "Its own log says" in (text := json.dumps(request["body"]))
    ]
    recap = recaps[0].partition("Its own log says")[2].partition("/backstory")[0]
    for expected in (GOAL, "sh check.sh", "doubling the rate"):
        assert expected in recap

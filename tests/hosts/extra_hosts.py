"""The hosts that CI does not install. `make test-hosts` names this file; the usual runs do not collect it."""

import json

import pytest

from tests.hosts import steps
from tests.hosts.lab import HostSandbox

pytestmark = pytest.mark.slow

_HOSTS_WITH_EDIT_NOTES = ("copilot", "pi", "qwen", "cline", "kilo")
_HOSTS_WITH_HOOKS = (*_HOSTS_WITH_EDIT_NOTES, "kimi")


@pytest.mark.parametrize("host", [*_HOSTS_WITH_HOOKS, "continue", "crush"])
def test_host_receives_brief_edit_note_and_tool_result(lab: HostSandbox, host: str):
    lab.run_backstory("install", "--agent", host)
    lab.run_backstory("task", "start", "Add postage for walruses")
    lab.run_backstory("decide", "Totals are zlotys", "--file", "src/cart.py")
    has_hooks = host in _HOSTS_WITH_HOOKS
    model_steps = steps.edit_file(host, "src/cart.py", "TOTAL = 1", "TOTAL = 2") if has_hooks else []

    result = lab.run_prompt(
        host, "fix the total", model_steps + steps.call_tool(host, "why", {"path": "README.md"})
    )

    assert result.exit_code == 0, result.stderr
    assert ("walruses" in result.first_request) == has_hooks
    assert result.was_sent_to_model("On record about src/cart.py") == (host in _HOSTS_WITH_EDIT_NOTES)
    assert result.was_sent_to_model("Entry: none written")
    assert json.loads(lab.run_backstory("search", "fix the total", "--json"))["items"]
    assert json.loads(lab.run_backstory("search", "walruses zlotys", "--json"))["items"] == []

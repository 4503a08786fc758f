"""With the real hosts: `resume` distinguishes killed, running and calling sessions."""

import pytest

from tests.hosts import steps
from tests.hosts.lab import PROGRAM

pytestmark = pytest.mark.slow


def test_resume_hands_over_killed_session(lab, host):
    model_steps = steps.edit_file(host, "src/cart.py", "TOTAL = 1", "TOTAL = 2") + steps.run_command(
        host, "sh test.sh"
    )
    lab.run_prompt(host, "fix the rounding", [*model_steps, steps.CRASH])
    brief = lab.run_backstory("resume")
    for expected in [
        "stopped unfinished",
        "fix the rounding",
        "Edited: src/cart.py",
        'Still failing: "sh test.sh"',
    ]:
        assert expected in brief


def test_resume_omits_caller_session(lab, host):
    lab.run_backstory("install", "--agent", "all")
    lab.run_prompt(host, "my own request", steps.run_command(host, f"{PROGRAM} resume > ~/brief 2>&1"))
    assert "nothing to resume" in (lab.home / "brief").read_text()


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_resume_detects_running_session_without_hooks(lab, host):
    # The orphaned shell is no descendant of the agent, and so reads as another process would.
    orphan = f"(sleep 1; env -i HOME=$HOME {PROGRAM} resume > ~/tmp; mv ~/tmp ~/brief) & exit"
    (lab.home / "wait.sh").write_text(f"sh -c '{orphan}'; while [ ! -f ~/brief ]; do sleep 0.1; done")
    lab.run_prompt(host, "a long job", steps.run_command(host, "sh ~/wait.sh"))
    assert "is still running" in (lab.home / "brief").read_text()

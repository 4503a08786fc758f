import re

import pytest

from tests.histories import ClaudeLog, write_long_session
from tests.support import run_cli


def get_positions(output):
    return [int(position) for position in re.findall(r"(?m)^#(\d+) ", output)]


def test_read_opens_message_with_context_or_exact_range(home, repo):
    write_long_session(home, repo, turns=12)

    result = run_cli("read", "lo#23")
    positions = get_positions(result.stdout)

    assert positions[0] < 23 < positions[-1]
    assert f"backstory read lo#{positions[-1] + 1}-" in result.stderr
    assert get_positions(run_cli("read", "long#4-6").stdout) == [4, 5, 6]
    assert get_positions(run_cli("read", "long").stdout) == list(range(48))
    assert run_cli("read", "long#4-30", "--budget", 50, "--json").json["next_ref"] == "long#6-30"
    assert get_positions(run_cli("read", "long#23", "--budget", 20).stdout) == [23]


@pytest.mark.parametrize(
    ("ref", "cause"), [("s1#9", "no message 9"), ("s1#1-0", "range 1-0"), ("x#0", "No session")]
)
def test_read_rejects_invalid_ref(home, repo, ref, cause):
    ClaudeLog(home, repo).add_turn("hello")
    assert cause in run_cli("read", ref, exit_code=2).stderr

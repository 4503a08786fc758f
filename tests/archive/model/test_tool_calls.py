import pytest

from backstory.archive.model.messages import Message
from backstory.archive.model.tool_calls import pair_calls


def test_results_are_paired_with_latest_call_of_their_id() -> None:
    messages = [
        Message("output", "of an earlier page", "", call="a"),
        Message("command", "make", "", call="a"),
        Message("command", "sleep 9", "", call="b"),
        Message("output", "building", "", call="a", outcome="running"),
        Message("output", "broken", "", call="a", exit=2, outcome="failed"),
        Message("command", "ls", "", call="a"),
        Message("output", "a.py", "", call="a", exit=0, outcome="passed"),
    ]
    assert [
        (call.index, call.result_indexes, call.output, call.outcome, call.exit)
        for call in pair_calls(messages)
    ] == [
        (1, [3, 4], "building\nbroken", "failed", 2),
        (2, [], "", "running", None),
        (5, [6], "a.py", "passed", 0),
    ]


@pytest.mark.parametrize(
    ("exit_code", "failed", "next_role", "expected"),
    [
        (0, False, "user", "passed"),
        (None, False, "user", ""),
        (1, True, "interrupt", "failed"),
        (None, True, "interrupt", "interrupted"),
        (-1, True, "user", "interrupted"),
    ],
)
def test_outcome_is_inferred_for_chunk_format_1(exit_code, failed, next_role, expected) -> None:
    messages = [
        Message("command", "make", "", call="a"),
        Message("output", "", "", call="a", exit=exit_code, failed=failed),
        Message(next_role, "text", ""),
    ]
    assert pair_calls(messages)[0].outcome == expected

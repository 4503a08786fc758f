from pathlib import Path

from backstory import Archive
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import TIME, write_log


def write_events(home: Path, *events: tuple) -> None:
    records = [
        {"type": name, "data": data, "id": f"e{index}", "timestamp": TIME, "agentId": "".join(agent_id)}
        for index, (name, data, *agent_id) in enumerate([("session.start", {"sessionId": "main"}), *events])
    ]
    write_log(home / ".copilot/session-state/main/events.jsonl", *records)


def make_call(name: str, arguments: dict, content: str) -> list[tuple]:
    return [
        ("tool.execution_start", {"toolCallId": name, "toolName": name, "arguments": arguments}),
        ("tool.execution_complete", {"toolCallId": name, "success": True, "result": {"content": content}}),
    ]


def test_long_command_gets_its_later_exit_code_and_answer_is_the_users(home):
    write_events(
        home,
        ("user.message", {"content": "Test it"}),
        ("user.message", {"content": "<skill-context>Steps</skill-context>", "source": "skill-x"}),
        *make_call("ask_user", {"question": "Which suite?"}, "User selected: All"),
        *make_call(
            "bash", {"command": "make"}, "<command with shellId: 4 is still running after 30 seconds.>"
        ),
        *make_call("read_bash", {"shellId": "4"}, "boom\n<shellId: 4 completed with exit code 2>"),
    )
    assert summarize_messages("main") == [
        ("user", "Test it"),
        ("user", "> Which suite?\nAll"),
        ("command", "make"),
        ("running", ""),
        ("failed 2", "boom"),
    ]


def test_sub_agent_is_a_session_and_shutdown_totals_count_once(home):
    def make_shutdown(input_tokens: int) -> tuple:
        usage = {"inputTokens": input_tokens, "outputTokens": 12, "cacheReadTokens": 30}
        return "session.shutdown", {"modelMetrics": {"gpt-5": {"usage": usage}}}

    start, complete = make_call("task", {"prompt": "Explore"}, "Found it")
    write_events(
        home,
        ("user.message", {"content": "Find it"}),
        start,
        ("subagent.started", {"toolCallId": "task"}, "task"),
        ("assistant.message", {"content": "Found it", "model": "gpt-5", "outputTokens": 5}, "task"),
        complete,
        ("assistant.message", {"content": "Here", "model": "gpt-5", "outputTokens": 7}),
        make_shutdown(100),
        make_shutdown(150),
    )
    assert summarize_messages("task-main") == [("delegation", "Explore"), ("assistant", "Found it")]
    assert ("assistant", "Found it") not in summarize_messages("main")
    parent, child = (Archive().transcript(name).session for name in ("main", "task-main"))
    assert (parent.tokens.input, parent.tokens.cached, parent.tokens.output) == (120, 30, 7)
    assert (child.parent_id, child.tokens.output) == ("main", 5)

from backstory import Archive
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import write_log


def make_prompt(text: str, kind: str = "user") -> dict:
    record = {"type": "turn.prompt", "promptId": text, "origin": {"kind": kind}, "time": 1799000000000}
    injected = {"type": "text", "text": "From history", "meta": {"source": "user prompt submit hook"}}
    return record | {"input": [injected, {"type": "text", "text": text}]}


def test_undo_refusal_and_sub_agent(repo, home):
    directory = home / ".kimi-code/sessions/wd_shop/session_1"
    write_log(directory / "state.json", {"workDir": str(repo), "title": "Cart"})
    result = {"output": 'Tool "Bash" was not run because the user rejected it.', "isError": True}
    events = [
        {"type": "tool.call", "toolCallId": "c", "name": "Bash", "args": {"command": "git push"}},
        {"type": "tool.result", "toolCallId": "c", "result": result},
    ]
    write_log(
        directory / "agents/main/wire.jsonl",
        make_prompt("Plan it"),
        *({"type": "context.append_loop_event", "event": event} for event in events),
        make_prompt("Use floats"),
        make_prompt("Use strings"),
        {"type": "context.undo", "count": 2},
        make_prompt("A task finished", "background_task"),
    )
    write_log(directory / "agents/agent-0/wire.jsonl", make_prompt("Explore", "system_trigger"))
    assert summarize_messages("session_1") == [
        ("user", "Plan it"),
        ("command", "git push"),
        ("refused", result["output"]),
    ]
    child = Archive().transcript("agent-0-1")
    assert (child.session.parent_id, child.session.project) == ("session_1", "acme/shop")
    assert [message.role for message in child.messages] == ["delegation"]

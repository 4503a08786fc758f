from backstory import Archive
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import TIME, write_log


def make_entry(entry_id: str, parent_id: str | None, role: str, text: str, **fields: object) -> dict:
    message = {"role": role, "content": [{"type": "text", "text": text}], "stopReason": "stop"} | fields
    return {"type": "message", "id": entry_id, "parentId": parent_id, "timestamp": TIME, "message": message}


def test_abandoned_branch_is_hidden_and_fork_stores_only_its_own_turns(repo, home):
    header = {"type": "session", "id": "first", "timestamp": TIME, "cwd": str(repo)}
    shared = [
        make_entry("a", None, "user", "Plan it"),
        make_entry("b", "a", "assistant", "Planned", usage={"input": 5}),
    ]
    path = write_log(
        home / ".pi/agent/sessions/shop/2027_first.jsonl",
        header,
        *shared,
        make_entry("c", "b", "user", "Use floats"),
        make_entry("d", "b", "user", "Use cents"),
        make_entry("e", "d", "bashExecution", "", command="make", output="boom", exitCode=2),
    )
    fork_header = header | {"id": "second", "parentSession": str(path)}
    write_log(
        path.with_name("2027_second.jsonl"),
        fork_header,
        *shared,
        make_entry("f", "b", "user", "Use decimals"),
    )
    assert summarize_messages("first")[2:] == [("user", "Use cents"), ("shell", "make"), ("failed 2", "boom")]
    assert summarize_messages("second") == [("user", "Use decimals")]
    fork = Archive().transcript("second").session
    assert (fork.parent_id, fork.tokens.input) == ("first", 0)

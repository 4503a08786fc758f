from backstory import Archive
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import TIME, write_log


def make_record(
    uuid: str, parent_uuid: str | None, record_type: str, text: str = "", **fields: object
) -> dict:
    record = {
        "uuid": uuid,
        "parentUuid": parent_uuid,
        "sessionId": "main",
        "timestamp": TIME,
        "type": record_type,
    }
    return record | {"message": {"role": "user", "parts": [{"text": text}]}} | fields


def test_rewind_injection_title_and_sub_agent(home, monkeypatch):
    monkeypatch.setenv("QWEN_RUNTIME_DIR", str(home / "runtime"))
    write_log(
        home / "runtime/projects/shop/chats/main.jsonl",
        make_record("a", None, "user", "Plan it"),
        make_record("b", "a", "assistant", "Planned"),
        make_record("c", "b", "user", "Use floats"),
        make_record("d", "b", "system", subtype="rewind"),
        make_record("e", "d", "user", "Continue the goal", provenance="goal_runtime"),
        make_record("f", "e", "system", subtype="custom_title", systemPayload={"customTitle": "Cart"}),
    )
    write_log(
        home / "runtime/projects/shop/subagents/main/agent-7.jsonl", make_record("g", None, "user", "Explore")
    )
    assert summarize_messages("main") == [("user", "Plan it"), ("assistant", "Planned")]
    assert Archive().transcript("main").session.title == "Cart"
    assert summarize_messages("agent-7") == [("delegation", "Explore")]
    assert Archive().transcript("agent-7").session.parent_id == "main"

import os

from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import write_log


def test_compaction_keeps_archived_turns(repo, home):
    def write_history(modified_time: int, *items: dict) -> None:
        session = {"sessionId": "chat", "workspaceDirectory": repo.as_uri(), "history": items}
        os.utime(write_log(home / ".continue/sessions/chat.json", session), (modified_time, modified_time))

    turns = [("user", "Plan it"), ("assistant", "Planned"), ("user", "Build it"), ("assistant", "Built")]
    items = [{"message": {"role": role, "content": text}} for role, text in turns]
    write_history(1799000000, *items[:2])
    assert summarize_messages("chat") == turns[:2]
    summary = {
        "message": {"role": "assistant", "content": "A plan exists"},
        "conversationSummary": "A plan exists",
    }
    write_history(1799000100, summary, *items[2:])
    assert summarize_messages("chat") == [*turns[:2], ("summary", "A plan exists"), *turns[2:]]

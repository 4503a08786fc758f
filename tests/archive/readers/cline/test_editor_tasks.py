from pathlib import Path

import pytest

from backstory import Archive
from backstory.agents import get_editor_directory
from tests.archive.readers.agent_samples import summarize_messages
from tests.archive.readers.support import write_log

TASK_ID = "1799000000000"
REPLACEMENT = "------- SEARCH\na\n=======\nb\n+++++++ REPLACE"
CALLS = [
    ("replace_in_file", {"path": "cart.py", "diff": REPLACEMENT}, "The content was successfully saved."),
    ("execute_command", {"command": "pytest"}, "Command executed. Exit code: 1\n1 failed"),
    (
        "execute_command",
        {"command": "git push"},
        "The user denied this operation.\n<feedback>\nNot yet\n</feedback>",
    ),
    (
        "attempt_completion",
        {"result": "Rounded."},
        "The user has provided feedback.\n<feedback>Taxes too</feedback>",
    ),
]


def make_text(role: str, *texts: str) -> dict:
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts]}


def make_xml_call(name: str, arguments: dict, result: str) -> list[dict]:
    body = "".join(f"<{key}>{value}</{key}>\n" for key, value in arguments.items())
    return [
        make_text("assistant", f"<{name}>\n{body}</{name}>"),
        make_text(
            "user", f"[{name} for 'x'] Result:", result, "<environment_details>tabs</environment_details>"
        ),
    ]


def make_native_call(name: str, arguments: dict, result: str) -> list[dict]:
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": name, "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": result}]},
    ]


@pytest.mark.parametrize(
    ("agent", "extension", "make_call"),
    [("cline", "saoudrizwan.claude-dev", make_xml_call), ("kilo", "kilocode.kilo-code", make_native_call)],
)
def test_editor_task_has_prompts_edits_and_outcomes(repo, agent, extension, make_call):
    directory = Path(get_editor_directory("Code"), "globalStorage", extension)
    messages = [
        make_text("user", "<task>\nRound totals\n</task>"),
        *(m for call in CALLS for m in make_call(*call)),
    ]
    write_log(directory / f"tasks/{TASK_ID}/api_conversation_history.json", messages)
    write_log(directory / "state/taskHistory.json", [{"id": TASK_ID, "workspace": str(repo), "tokensIn": 9}])
    assert summarize_messages(TASK_ID) == [
        ("user", "Round totals"),
        ("update cart.py", "@@\n-a\n+b\n"),
        ("command", "pytest"),
        ("failed 1", "1 failed"),
        ("command", "git push"),
        ("refused", ""),
        ("user", "Not yet"),
        ("assistant", "Rounded."),
        ("user", "Taxes too"),
    ]
    [session] = Archive().sessions()
    assert (session.agent, session.project, session.tokens.input) == (agent, "acme/shop", 9)

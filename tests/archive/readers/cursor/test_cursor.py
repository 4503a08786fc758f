"""Cursor cannot be run here: these stores are built from its documented formats."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from backstory import Archive
from backstory.agents import get_editor_directory
from tests.archive.readers.agent_samples import run_resume_after_last_session, summarize_messages
from tests.archive.readers.support import write_log
from tests.support import make_fake_token, run_cli

SESSION_ID = "0b9c1f3e-aaaa-4bbb-8ccc-0123456789ab"
FAILURE = "FAILED tests/test_cart.py::test_total - assert 1 == 2"
TRANSCRIPT = [
    {
        "role": "user",
        "message": {
            "content": [
                {
                    "type": "text",
                    "text": "<timestamp>Tuesday, Jun 16, 2026, 8:41 PM (UTC-4)</timestamp>\n"
                    "<user_query>\nRound totals\n</user_query>",
                }
            ]
        },
    },
    {
        "role": "assistant",
        "message": {
            "content": [
                {
                    "type": "tool_use",
                    "name": "StrReplace",
                    "input": {"path": "cart.py", "old_string": "a", "new_string": "b"},
                },
                {"type": "tool_use", "name": "Shell", "input": {"command": "pytest"}},
            ]
        },
    },
]


def put_rows(rows: dict[str, object]) -> None:
    path = Path(get_editor_directory("Cursor"), "globalStorage/state.vscdb")
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        for table in ("cursorDiskKV", "ItemTable"):
            connection.execute(
                f"CREATE TABLE IF NOT EXISTS {table} (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)"
            )
        connection.execute("INSERT INTO ItemTable VALUES ('cursorAuth/accessToken', ?)", (make_fake_token(),))
        for key, value in rows.items():
            encoded = value if isinstance(value, str | None) else json.dumps(value).encode()
            connection.execute("INSERT INTO cursorDiskKV VALUES (?, ?)", (key, encoded))


def put_conversation(repo: Path, bubbles: list[dict], *, has_chunked_headers: bool = False) -> None:
    names = [f"b{100 - index}" for index in range(len(bubbles))]  # key order is not message order
    headers = [{"bubbleId": name} for name in [*names, "missing"]]
    composer = {"name": "Cart rounding", "workspaceIdentifier": {"uri": {"fsPath": str(repo)}}}
    composer["fullConversationHeadersOnly"] = [] if has_chunked_headers else headers
    rows = {f"composerData:{SESSION_ID.upper()}": composer, "composerData:empty": None}
    rows[f"composerConvHeaders:{SESSION_ID.upper()}:000000"] = headers if has_chunked_headers else None
    for index, (name, bubble) in enumerate(zip(names, bubbles, strict=True)):
        fields = {"bubbleId": name, "type": 2, "createdAt": f"2027-01-02T10:00:{index:02}.000Z"}
        rows[f"bubbleId:{SESSION_ID.upper()}:{name}"] = fields | bubble
    put_rows(rows)


def make_tool_bubble(name: str, params: dict, result: dict, **fields: object) -> dict:
    tool = {
        "name": name,
        "status": "completed",
        "rawArgs": "",
        "params": json.dumps(params),
        "result": result,
    }
    return {"text": "", "toolFormerData": tool | fields}


def write_transcript(home: Path, repo: Path, relative_path: str = f"{SESSION_ID}/{SESSION_ID}.jsonl") -> Path:
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(repo)).strip("-")
    return write_log(home / ".cursor/projects" / slug / "agent-transcripts" / relative_path, *TRANSCRIPT)


def write_store(home: Path, repo: Path, root_suffix: bytes = b"\x40\x96\x01") -> None:
    directory = home / ".cursor/chats/0123abcd" / SESSION_ID
    directory.mkdir(parents=True)
    (directory / "meta.json").write_text(json.dumps({"cwd": str(repo)}))
    calls = TRANSCRIPT[1]["message"]["content"]
    messages = [
        {"role": "user", "content": "<user_info>OS: linux</user_info>"},
        {"role": "user", "content": TRANSCRIPT[0]["message"]["content"]},
        {
            "role": "assistant",
            "content": [
                {
                    "type": "tool-call",
                    "toolCallId": call["name"],
                    "toolName": call["name"],
                    "args": call["input"],
                }
                for call in calls
            ],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": "Shell", "result": f"Exit code: 1\n\n{FAILURE}"}
            ],
        },
    ]
    blobs = {hashlib.sha256(data).digest(): data for data in (json.dumps(m).encode() for m in messages)}
    blobs[b"root"] = b"".join(b"\x0a\x20" + blob_id for blob_id in blobs) + root_suffix
    with closing(sqlite3.connect(directory / "store.db")) as connection, connection:
        connection.executescript("CREATE TABLE meta (key, value); CREATE TABLE blobs (id, data)")
        metadata = json.dumps({"latestRootBlobId": b"root".hex(), "name": "New Agent"})
        connection.execute("INSERT INTO meta VALUES ('0', ?)", (metadata.encode().hex(),))
        connection.executemany("INSERT INTO blobs VALUES (?, ?)", [(key.hex(), blobs[key]) for key in blobs])


@pytest.mark.parametrize("has_chunked_headers", [False, True])
def test_ide_conversation_has_edits_and_outcomes(repo, has_chunked_headers, monkeypatch):
    put_rows({"composer.content.1": "a = 1\nb = 2\n", "composer.content.2": "a = 1\nb = 3\n"})
    contents = {"beforeContentId": "composer.content.1", "afterContentId": "composer.content.2"}
    bubbles = [
        {"type": 1, "text": "", "rawText": "Round totals"},
        make_tool_bubble("edit_file_v2", {"relativeWorkspacePath": "cart.py"}, contents),
        make_tool_bubble("edit_file_v2", {"relativeWorkspacePath": "tax.py"}, {}, status="cancelled"),
        make_tool_bubble("run_terminal_command_v2", {"command": "git push"}, {"rejected": True}),
        make_tool_bubble(
            "run_terminal_command_v2", {"command": "pytest"}, {"output": FAILURE, "exitCode": 1}
        ),
    ]
    put_conversation(repo, bubbles, has_chunked_headers=has_chunked_headers)
    assert summarize_messages(SESSION_ID) == [
        ("user", "Round totals"),
        ("update cart.py", "@@ -1,2 +1,2 @@\n a = 1\n-b = 2\n+b = 3\n"),
        ("interrupted", "Could not edit tax.py: "),
        ("command", "git push"),
        ("refused", ""),
        ("command", "pytest"),
        ("failed 1", FAILURE),
    ]
    [session] = Archive().sessions()
    assert (session.title, session.project, session.reopen) == ("Cart rounding", "acme/shop", None)
    assert "test_total" in run_resume_after_last_session(monkeypatch)


def test_ide_conversation_grows_and_outranks_its_transcript(repo, home):
    write_transcript(home, repo)
    assert ("command", "pytest") in summarize_messages(SESSION_ID)
    bubbles = [{"type": 1, "text": "Round totals"}, {"text": "Done."}]
    put_conversation(repo, bubbles)
    run_cli("sync")
    put_conversation(repo, [*bubbles, {"type": 1, "text": "And taxes"}, {"text": "Also done."}])
    assert summarize_messages(SESSION_ID)[-3:] == [
        ("assistant", "Done."),
        ("user", "And taxes"),
        ("assistant", "Also done."),
    ]
    assert len(Archive().sessions()) == 1


@pytest.mark.parametrize("has_transcript", [True, False])
def test_cli_store_supplies_results_and_directory(repo, home, has_transcript):
    write_store(home, repo)
    if has_transcript:
        write_transcript(home, home / "unknown")
    assert summarize_messages(SESSION_ID) == [
        ("user", "Round totals"),
        ("update cart.py", "@@\n-a\n+b\n"),
        ("command", "pytest"),
        ("failed 1", FAILURE),
    ]
    [session] = Archive().sessions()
    assert (session.project, session.started_at) == ("acme/shop", "2026-06-17T00:41:00.000Z")
    assert session.reopen.endswith(f"cursor-agent --resume {SESSION_ID}")


def test_transcript_is_read_when_store_is_not_recognized(repo, home):
    write_store(home, repo, root_suffix=b"\x0f")
    write_transcript(home, repo)
    assert summarize_messages(SESSION_ID)[-2:] == [("command", "pytest"), ("unknown", "")]


def test_sub_agent_transcript_names_its_parent(repo, home):
    write_transcript(home, repo, f"{SESSION_ID}/subagents/child.jsonl")
    transcript = Archive().transcript("child")
    assert (transcript.session.parent_id, transcript.session.project) == (SESSION_ID, "acme/shop")
    assert transcript.messages[0].role == "delegation"


def test_ambiguous_slug_belongs_to_no_repository(repo, home):
    for name in ("client-api", "client/api"):
        (repo / name).mkdir(parents=True)
    write_transcript(home, repo / "client-api")
    assert Archive().transcript(SESSION_ID).session.project != "acme/shop"

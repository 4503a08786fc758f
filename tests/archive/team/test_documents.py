"""Machines with different versions share an index. If these values change, increment `DOCUMENT_FORMAT`."""

import json
from base64 import b64encode

from backstory import Archive
from backstory.archive.team.documents import (
    DOCUMENT_FORMAT,
    build_documents,
    decode_chunk_summary,
    decode_messages,
)
from tests.histories import ClaudeLog

STORED_SUMMARY = """{"path": "team:ada/store/acme/shop/a.md", "intact": true, "messages": 1, "passages": 1,
"meta": {"project": "acme/shop", "agent": "claude", "date": "2026-11-02",
"session_id": "s1", "kind": "other"},
"first_at": "2026-11-02T09:00:01Z", "last_at": "2026-11-02T09:00:01Z", "opening": "Hi",
"opening_role": "user", "request": "Hi", "last_prompt_at": "2026-11-02T09:00:01Z"}"""


def test_build_documents_matches_stored_format(home, repo):
    log = (
        ClaudeLog(home, repo).add_prompt("Retrying refreshTokens 数据").add_command("make Tests", "2 failing")
    )
    log.add_answer("Words. " * 120).add_turn("Next")
    archive = Archive()
    chunk = archive.query_local(lambda view: view.load_chunk(view.catalog.get_chunk_rows()[0].path))

    first, *others = build_documents(archive.root, chunk, "ada", 7)

    assert DOCUMENT_FORMAT == 2
    assert first["talk"] == "retri refreshtoken 数 据 refresh token 数据"
    assert [(document["part"], document["type"], document["talk"]) for document in others] == [
        (1, 6, "make test"),
        (2, 8, "2 fail"),
        (3, 2, " ".join(["word"] * 120)),
        (4, 0, "next"),
        (5, 2, "done"),
    ]
    assert (first["chunk"], first["session"]) == (7438921321328598638, 3580010692345060636)
    assert {"project=acme/shop", "repository=github.com/acme/shop", "frame_kind=user_msg"} < set(
        first["tags"]
    )


def test_decode_reads_format_1_documents():
    summary = decode_chunk_summary(b64encode(STORED_SUMMARY.encode()).decode().rstrip("="))
    [message] = decode_messages(json.loads('[{"role": "edit", "text": "a", "time": "", "files": ["a.py"]}]'))
    assert (summary.first_prompt, summary.meta.session_id, message.files) == ("Hi", "s1", ("a.py",))

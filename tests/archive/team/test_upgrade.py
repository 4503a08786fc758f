"""An index and documents as the first release wrote them."""

import json
from base64 import b64encode

import pytest

from backstory import Archive
from backstory.archive.model.chunks import compute_stable_id
from tests.archive.team.support import share_and_push
from tests.archive.team.test_documents import STORED_SUMMARY
from tests.histories import ClaudeLog
from tests.support import make_fake_token

pytestmark = pytest.mark.slow

TERMS = {"type": "text", "analyzer": "whitespace"}
FORMAT_1_MAPPINGS = {
    "_meta": {"backstory_format": 1},
    "dynamic": "strict",
    "_source": {"excludes": ["talk", "work", "tags"]},
    "properties": {
        "talk": TERMS,
        "work": TERMS,
        "tags": {"type": "keyword", "doc_values": False, "ignore_above": 4000},
        **{name: {"type": "keyword"} for name in ("machine", "project", "repository", "session_id")},
        **{name: {"type": "long"} for name in ("chunk", "part", "session", "time", "version")},
        "outline": {"type": "binary", "doc_values": True},
        "messages": {"type": "object", "enabled": False},
    },
}


def test_format_1_documents_are_searchable_before_and_after_upgrade(team, home, repo):
    summary = json.loads(STORED_SUMMARY) | {"path": "team:bob/store/acme/shop/a.md", "messages": 2}
    document = {
        "machine": "bob",
        "session_id": "s1",
        "tags": ["project=acme/shop"],
        "chunk": compute_stable_id(summary["path"]),
        "session": compute_stable_id("bob", "claude", "s1"),
        "part": 0,
        "time": 1793610001,
        "version": 1,
        "talk": "hi",
        "work": "2 failing",
        "outline": b64encode(json.dumps(summary).encode()).decode(),
        "messages": [
            {"role": "user", "text": "Hi", "time": ""},
            {"role": "output", "text": "2 failing", "time": ""},
        ],
    }
    team.node.request("DELETE", f"/{team.index}")
    team.node.request("PUT", f"/{team.index}", {"mappings": FORMAT_1_MAPPINGS})
    team.node.request("PUT", f"/{team.index}/_doc/old?refresh=true", document)
    assert [(hit.ref, hit.text) for hit in Archive(team=True).search("failing")] == [
        ("s1@bob#1", "2 failing")
    ]

    ClaudeLog(home, repo, "new").add_turn("Still failing")
    share_and_push()

    assert {hit.ref for hit in Archive(team=True).search("failing")} == {"s1@bob#1", "new@ada#0"}
    assert team.node.request("GET", f"/{team.index}/_mapping")[team.index]["mappings"]["_meta"] == {
        "backstory_format": 2
    }


def test_push_sends_redacted_edits_and_usage(team, home, repo):
    edit = {
        "file_path": str(repo / "cart.py"),
        "old_string": "a",
        "new_string": f"coupons = '{make_fake_token()}'",
    }
    ClaudeLog(home, repo).add_turn("Go").add_tool_call("Edit", edit, "Updated.")
    share_and_push()
    archive = Archive(team=True)

    assert "+coupons = '[REDACTED" in archive.search("coupons")[0].text
    assert not team.contains(make_fake_token())
    chunk = archive.query(lambda view: view.load_chunk(archive.steer()[0].path))
    assert [usage.output for usage in chunk.meta.usage] == [5]

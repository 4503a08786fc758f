import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory import Archive
from backstory.archive.storage.markdown_parser import parse_chunk, render_chunk
from tests.histories import find_files_containing
from tests.support import copy_sample, write_files

CHUNK_PATH = "store/acme/shop/2026_0504/conversations/claude/2026_0504_claude_3f2a9c1e-7b4_001.md"
V1_HEADER = "[project: acme/shop | agent: claude | date: 2026-05-05 | frame_kind: tool_call]\n\n"
V2_HEADER = (
    "---\nproject: a/b\nagent: claude\ndate: 2026-05-05\nframe_kind: tool_call\nschema: card.v2\n---\n\n"
)
SIGNALS = "[signals]\nResults:\n- 3 passed\n[/signals]\n\n"
BODY = SIGNALS + "[00:10:00] assistant: 3 passed\n---\n[signals]\nx\n[/signals]\n"


@pytest.mark.parametrize("version", ["v0.6", "v0.11"])
def test_search_finds_every_line_of_aicx_sample(home, version):
    copy_sample(f"aicx/{version}", home)
    (home / ".aicx/.aicxignore").unlink(missing_ok=True)
    chunks = list((home / ".aicx").rglob("*.md"))
    assert len(Archive().steer(limit=None)) == len(chunks) >= 4
    for path in chunks:
        message_text = re.split(r"\[\d\d:\d\d:\d\d\] \w+: ", path.read_text())[1]
        for line in filter(None, message_text.split("\n")):
            assert str(path) in [hit.path for hit in Archive().search(line, per_session=5)], line


@pytest.mark.parametrize("header", [V1_HEADER, V2_HEADER])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), "\n{}".format])
def test_parse_chunk_takes_date_and_frame_from_header_without_sidecar(header, saved):
    [message] = parse_chunk(CHUNK_PATH, saved(header + BODY).encode(), None).messages
    assert (message.role, message.time) == ("tool", "2026-05-05T00:10:00Z")
    assert message.text == "3 passed\n---\n[signals]\nx\n[/signals]"


@pytest.mark.parametrize(
    "fields",
    [
        {"schema_version": "card.v2"},
        {"kind": "Conversation"},
        {"token_usage": 12, "truth_status": {"role": "live"}},
        {"source": {"path": "a"}, "tags": []},
    ],
)
def test_search_accepts_aicx_sidecar_variants(home, fields):
    sidecar = {"project": "acme/shop", "agent": "claude", "date": "2026-05-05", "kind": "conversations"}
    sidecar |= {"session_id": "3f2a9c1e-7b44-whole", **fields}
    write_files(
        home / ".aicx",
        {CHUNK_PATH: V1_HEADER + BODY, CHUNK_PATH.replace(".md", ".meta.json"): json.dumps(sidecar)},
    )
    assert Archive().search("passed", kind="conversations")[0].session_id == "3f2a9c1e-7b44-whole"


@given(
    st.lists(
        st.sampled_from(
            [V1_HEADER, V2_HEADER, BODY, "[09:00:00] user:", " hi", "\n", "\r", "\x1b[0m", "[forgotten]"]
        )
    )
)
def test_render_chunk_round_trips_messages(pieces):
    chunk = parse_chunk(CHUNK_PATH, "".join(pieces).encode(), None)
    reparsed = parse_chunk(CHUNK_PATH, render_chunk(chunk).encode(), None)
    assert reparsed.messages == chunk.messages


@pytest.mark.parametrize("field", [{"cwd": None}, {"token_usage": "12k"}, {"project": None}, {"project": ""}])
def test_invalid_sidecar_field_does_not_discard_other_fields(home, field):
    sidecar = {"project": "acme/shop", "agent": "claude", "date": "2026-05-05", "kind": "conversations"}
    sidecar |= {"session_id": "3f2a9c1e-7b44-whole", "run_id": "r1", **field}
    write_files(
        home / ".aicx",
        {CHUNK_PATH: V1_HEADER + BODY, CHUNK_PATH.replace(".md", ".meta.json"): json.dumps(sidecar)},
    )
    [hit] = Archive().steer(run_id="r1")
    assert (hit.session_id, hit.project) == ("3f2a9c1e-7b44-whole", "acme/shop")


def test_transcript_omits_messages_that_aicx_repeats_between_chunks(home):
    lines = [f"[00:10:0{index}] tool: step{index}\n" for index in range(7)]
    windows = {"001": lines[:3], "002": lines[1:5], "003": lines[3:]}
    write_files(
        home / ".aicx",
        {CHUNK_PATH.replace("001", name): V1_HEADER + "".join(body) for name, body in windows.items()},
    )
    assert [message.text for message in Archive().transcript("3f2a").messages] == [
        f"step{index}" for index in range(7)
    ]
    assert [hit.position for hit in Archive().search("step6")] == [6]

    Archive().forget(match="step2")

    assert find_files_containing(home / ".aicx", "step2") == []
    assert [message.text[-1] for message in Archive().transcript("3f2a").messages] == list("013456")

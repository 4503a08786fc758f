import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.analysis.results import FailedTest
from backstory.archive.model.chunks import Chunk, MessageSpan, Sidecar, build_chunk_path
from backstory.archive.model.messages import Commit, FileEdit, Message
from backstory.archive.storage.chunk_codec import decode_chunk, decode_sidecar, encode_chunk
from backstory.archive.storage.markdown_parser import parse_chunk

META = Sidecar(project="acme/shop", agent="claude", date="2026-11-02", session_id="s1", kind="conversations")
PATH = build_chunk_path(META)
TIME = "2026-11-02T09:00:00Z"
TEXTS = st.lists(st.sampled_from(["[12:00:00] user:", " hi", "\n", "\\", "[", "退款"])).map("".join)
MESSAGES = st.builds(
    Message,
    role=st.just("output"),
    text=TEXTS,
    time=st.just(TIME),
    exit=st.sampled_from([None, 0, 1]),
    duration_ms=st.sampled_from([None, 0]),
    edits=st.sampled_from([(), (FileEdit("a.py", diff="@@\n+x\n"),)]),
    failed_tests=st.sampled_from([(), (FailedTest("test_a", error="1 != 2"),)]),
    commits=st.sampled_from([(), (Commit("abc1234", "main"),)]),
)


@given(st.lists(MESSAGES, min_size=1, max_size=3))
def test_encode_chunk_round_trips_and_escapes_message_prefixes(messages):
    markdown, sidecar = encode_chunk(Chunk(PATH, META, messages))

    assert decode_chunk(PATH, markdown, decode_sidecar(sidecar, PATH)).messages == messages
    assert [message.role for message in parse_chunk(PATH, markdown, None).messages] == ["tool"] * len(
        messages
    )


def test_span_has_every_message_field_in_order():
    assert MessageSpan.__struct_fields__[3:] == Message.__struct_fields__[2:]


def test_sidecar_has_fields_that_aicx_requires_and_omits_trailing_defaults():
    meta = msgspec.structs.replace(META, number=1)

    sidecar = json.loads(encode_chunk(Chunk(PATH, meta, [Message("user", "hi", TIME)]))[1])

    assert sidecar["id"] == "acme/shop_claude_2026-11-02_001"
    assert {"project", "agent", "date", "session_id", "kind", "content_sha256"} <= sidecar.keys()
    assert [span[1:] for span in sidecar["messages"]] == [[2, "user", TIME]]

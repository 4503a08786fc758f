"""Logs that are re-encoded, partially written, wrongly typed or oversized."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backstory.archive.model.events import SkippedRecord, Usage
from backstory.archive.model.messages import Message
from backstory.archive.readers import json_truncation
from backstory.archive.readers.json_decoding import to_utc_timestamp
from backstory.archive.readers.registry import get_reader
from tests.archive.readers.support import (
    encode_jsonl,
    filter_events,
    get_role_texts,
    get_source,
    get_texts,
    make_claude_call,
    make_claude_record,
    read_claude_records,
    read_events,
    without_checkpoints,
    write_log,
)
from tests.archive.readers.test_checkpoints import ALLOW_FUNCTION_FIXTURES, LOGS
from tests.support import copy_sample, make_fake_token, run_cli


def get_full_sample_log(agent: str) -> Path:
    return next(path for path in LOGS[agent] if "谢谢".encode() in path.read_bytes())


@pytest.mark.parametrize("agent", LOGS)
def test_bom_crlf_and_whitespace_do_not_change_events(tmp_path: Path, agent: str) -> None:
    for sample in LOGS[agent]:
        path = tmp_path / sample.name
        path.write_bytes(sample.read_bytes())
        clean = without_checkpoints(read_events(get_source(agent, path)))
        respaced = [json.dumps(json.loads(line)) for line in sample.read_bytes().splitlines()]
        path.write_bytes(("\ufeff" + "\r\n\r\n".join(respaced) + "\r\n").encode())
        assert without_checkpoints(read_events(get_source(agent, path))) == clean


@pytest.mark.parametrize("agent", LOGS)
@pytest.mark.parametrize(
    ("written", "text"),
    [
        (rb"\ud83d", "\ufffd"),
        (rb"\udcb2\ud83d\ude4f", "\ufffd🙏"),
        (rb"\\ud83d\uD83D", "\\ud83d\ufffd"),
        (b"\xff\xfe", "\ufffd\ufffd"),
        ("\u2028\u2029\x85".encode(), "\u2028\u2029\x85"),
        (b"\0\x1b", ""),
    ],
)
def test_invalid_characters_lose_no_record(tmp_path: Path, agent: str, written: bytes, text: str) -> None:
    sample = get_full_sample_log(agent)
    path = tmp_path / sample.name
    path.write_bytes(sample.read_bytes().replace(b"half", b"ha" + written + b"lf"))
    expected = [
        (role, original.replace("half", f"ha{text}lf"))
        for role, original in get_role_texts(read_events(get_source(agent, sample)))
    ]
    assert get_role_texts(read_events(get_source(agent, path))) == expected


@pytest.mark.parametrize("agent", LOGS)
def test_broken_and_unknown_lines_are_reported_with_offsets(tmp_path: Path, agent: str) -> None:
    sample = get_full_sample_log(agent)
    first, rest = sample.read_bytes().split(b"\n", 1)
    broken, unknown = b'{"type":"user","mess', b'{"type":"hologram","payload":{}}'
    events = read_events(get_source(agent, write_log(tmp_path / sample.name, first, broken, unknown, rest)))
    assert filter_events(SkippedRecord, events) == [
        SkippedRecord("broken record", len(first) + 1),
        SkippedRecord("unknown record type hologram", len(first) + len(broken) + 2),
    ]
    assert get_role_texts(events) == get_role_texts(read_events(get_source(agent, sample)))


@pytest.mark.parametrize("agent", LOGS)
def test_empty_log_has_no_source_and_unknown_format_raises(tmp_path: Path, agent: str) -> None:
    path = tmp_path / "chats/log.jsonl"
    assert not list(get_reader(agent).list_sources(str(write_log(path))))
    with pytest.raises(ValueError, match=r"no .* in it"):
        list(get_reader(agent).list_sources(str(write_log(path, {"event": "click"}, b"plain words"))))


def test_damaged_compressed_log_raises(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match="damaged compressed log"):
        get_source("codex", write_log(tmp_path / "rollout.jsonl.zst", b"not compressed"))


def iter_json_fields(value: Any) -> Iterator[tuple[Any, Any]]:
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_json_fields(value[key])


@pytest.mark.parametrize("agent", LOGS)
@ALLOW_FUNCTION_FIXTURES
@given(random=st.randoms(use_true_random=True), all_output=st.booleans())
def test_events_are_well_typed_when_fields_have_wrong_types(
    tmp_path: Path, agent: str, random: Any, all_output: bool
) -> None:
    sample = random.choice(LOGS[agent])
    first, *records = map(json.loads, sample.read_bytes().splitlines())
    for record in records:
        container, key = random.choice(list(iter_json_fields(record)))
        container[key] = random.choice(
            [None, True, -1, 10**30, 1.5, "", "text", [], [1], ["a"], {}, {"a": [None]}]
        )
    source = get_source(agent, write_log(tmp_path / sample.name, first, *records, sample.read_bytes()))
    for event in [source, *read_events(source, all_output=all_output)]:
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(event), type=type(event)) == event


def test_wrong_field_type_skips_only_its_record(tmp_path: Path) -> None:
    events = read_claude_records(
        tmp_path,
        make_claude_record("user", "one"),
        make_claude_record("user", 2),
        b"[3]",
        make_claude_record("user", "four"),
    )
    assert get_texts(events, "user") == ["one", "four"]
    assert [skipped.reason for skipped in filter_events(SkippedRecord, events)] == [
        "record with a field of the wrong type"
    ] * 2


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2027-01-02T03:04:05Z", "2027-01-02T03:04:05Z"),
        ("2027-01-02T03:04:05.678901+05:00", "2027-01-01T22:04:05.678Z"),
        (1798908972741, "2027-01-02T16:56:12.741Z"),
        ("2027-13-45T03:04:05Z", ""),
        (1e30, ""),
    ],
)
def test_timestamps_are_converted_to_utc(time: str | float, expected: str) -> None:
    assert to_utc_timestamp(time) == expected


def test_large_prompt_is_kept_whole_next_to_large_images(tmp_path: Path) -> None:
    prompt = "café words " * 300_000 + "end"
    image = {"type": "image", "source": {"data": "QUJD" * 1_500_000}}
    events = read_claude_records(
        tmp_path, make_claude_record("user", [image, image, image, {"type": "text", "text": prompt}])
    )
    assert get_texts(events, "user") == ["[image]\n" * 3 + prompt]


@pytest.mark.parametrize("separator", [" ", "\n", "\0"])
def test_oversized_output_is_truncated_at_word_boundaries(tmp_path: Path, separator: str) -> None:
    secret = make_fake_token()
    output = f"start{separator}" + (secret + separator) * 300_000 + "end"
    events = read_claude_records(
        tmp_path, *make_claude_call("Bash", {"command": "env"}, output), make_claude_record("user", "next")
    )
    head, _, rest = get_texts(events, "output")[0].replace("\0", " ").partition("[... ")
    assert set(head.split()) == {"start", secret}
    assert set(rest.partition(" bytes cut ...]")[2].split()) == {secret, "end"}
    assert get_texts(events, "user") == ["next"]


def test_truncation_never_splits_pem_block() -> None:
    block = "-----BEGIN " + "KEY-----\n" + "c2VjcmV0\n" * 50_000 + "-----END KEY-----\n"
    text = json.loads(json_truncation.truncate_json([json.dumps(f"start\n{block * 30}end").encode()]))
    assert text.startswith("start")
    assert text.endswith("end")
    assert "c2VjcmV0" not in text


TEXT = st.text('ab \n\\"é🙏\0[]{},', max_size=60)
VALUES = st.recursive(
    TEXT | st.integers() | st.none(), lambda v: st.lists(v) | st.dictionaries(st.sampled_from("xyz"), v)
)


@given(value=VALUES, size=st.integers(1, 9), limit=st.integers(8, 80), escaped=st.booleans())
def test_truncated_json_is_valid_for_any_block_size(value: Any, size: int, limit: int, escaped: bool) -> None:
    data = json.dumps([value], ensure_ascii=escaped).encode()
    blocks = [data[start : start + size] for start in range(0, len(data), size)]
    assert json.loads(json_truncation.truncate_json(blocks)) == [value]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_truncation, "_KEPT_END_BYTES", limit // 2)
        patch.setattr(json_truncation, "MAX_STRING_BYTES", limit)
        patch.setattr(json_truncation, "_SHORT_ARRAYS_THRESHOLD_BYTES", limit)
        assert isinstance(msgspec.json.decode(json_truncation.truncate_json(blocks)), list)


MEASURE_MEMORY_SCRIPT = """
import re, sys, msgspec
from backstory.archive.readers.claude import parser as claude
from backstory.archive.model.messages import Message
[source] = claude.list_sources(sys.argv[1])
events = claude.read_events(source, None, all_output=False)
messages = [event for event in events if isinstance(event, Message)]
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
sys.stdout.buffer.write(msgspec.json.encode([peak, messages]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(
    ("where", "unit"),
    [
        (b"TEXT", b"some words "),
        (b"TEXT", b"QUJD"),
        (b"TEXT", rb"\u0000"),
        (b"TEXT", b"\0"),
        (b"TEXT", "🙏 \\ud83d words ".encode()),
        (b'"LINE"', b'"+ one of a great many short lines of a diff, each a string of its own",'),
    ],
)
def test_150_megabyte_line_is_read_in_bounded_memory(tmp_path: Path, where: bytes, unit: bytes) -> None:
    call = make_claude_call("Bash", {"command": "make"}, "start TEXT end", toolUseResult={"lines": ["LINE"]})
    before, after = encode_jsonl(*call, make_claude_record("user", "next")).split(where)
    with (tmp_path / "s.jsonl").open("wb") as file:
        file.writelines([before, *[unit * (1_000_000 // len(unit))] * 150, where, after])
    process = subprocess.run(
        [sys.executable, "-c", MEASURE_MEMORY_SCRIPT, tmp_path / "s.jsonl"], capture_output=True, check=True
    )
    (tmp_path / "s.jsonl").unlink()
    peak, (_, output, prompt) = msgspec.json.decode(process.stdout, type=tuple[int, list[Message]])
    assert (output.text[:5], output.text[-3:], prompt.text) == ("start", "end", "next")
    assert peak < 150


@pytest.mark.parametrize("count", [12.0, "12"])
def test_token_count_as_float_or_string_is_accepted(tmp_path: Path, count: object) -> None:
    events = read_claude_records(
        tmp_path, make_claude_record("assistant", "kept", {"usage": {"output_tokens": count}})
    )
    assert get_texts(events, "assistant") == ["kept"]
    assert [usage.output for usage in filter_events(Usage, events)] == [12]


@pytest.mark.parametrize("sample", ["claude", "gemini", "gemini-0.20.0", "opencode-1.1.53"])
def test_null_token_count_keeps_message(home: Path, sample: str) -> None:
    copy_sample(f"hosts/{sample}", home)
    count = rb'("(?:(?:in|out)put(?:_tokens)?|cached|thoughts|reasoning|read|write)": ?)\d+'
    for path in home.glob(".*/**/*.json*"):
        path.write_bytes(re.sub(count, rb"\1null", path.read_bytes()))
    sessions = run_cli("sessions", "list", "--json").json["items"]
    assert not any(session["tokens"]["output"] for session in sessions)
    assert "VAT is now 21 %" in run_cli("search", "VAT invoice template").stdout


def test_compressed_log_over_expansion_limit_is_refused(tmp_path: Path) -> None:
    path = tmp_path / "rollout.jsonl.zst"
    meta = encode_jsonl({"type": "session_meta", "payload": {"id": "s", "history_mode": "paginated"}})
    path.write_bytes(zstd.compress(meta + b"{}\n" * 4_000_000))
    with pytest.raises(ValueError, match="more than its limit of 8,388,608 bytes"):
        get_source("codex", path)


def test_unknown_shell_tool_is_reported_only_if_no_command_was_read(tmp_path: Path) -> None:
    unknown_call = make_claude_call("RunShell", {"command": "make"}, "ok")
    assert filter_events(SkippedRecord, read_claude_records(tmp_path, *unknown_call)) == [
        SkippedRecord("calls to tool RunShell were not recognized as commands or edits")
    ]
    known_call = make_claude_call("Bash", {"command": "make"}, "ok")
    assert not filter_events(SkippedRecord, read_claude_records(tmp_path, *unknown_call, *known_call))

"""Incremental reads equal a full read, and a checkpoint detects changes to earlier content."""

import json
import shutil
from compression import zstd
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory.archive.model.events import Checkpoint, RewrittenError, SkippedRecord
from backstory.archive.readers import jsonl
from backstory.archive.readers.registry import get_reader
from tests.archive.readers.support import (
    filter_events,
    get_source,
    make_claude_call,
    make_claude_record,
    read_claude_records,
    read_events,
    split_at_last_checkpoint,
    without_checkpoints,
    write_log,
)
from tests.support import SAMPLES, make_fake_token

HOSTS = SAMPLES / "hosts"
LOGS = {
    "claude": sorted(HOSTS.glob("claude*/*/projects/*/*-*-*.jsonl")),
    "codex": sorted(
        [*HOSTS.glob("codex*/**/rollout-*.jsonl"), *Path(__file__).parent.glob("samples/codex*")]
    ),
    "gemini": sorted(HOSTS.glob("gemini/**/chats/**/*.jsonl")),
}
ALLOW_FUNCTION_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_incremental_reads_match(agent: str, path: Path, versions: list[bytes]) -> None:
    """Write each version in turn, and compare with a fresh read each time."""
    checkpointed_events, state = [], None
    for version in versions:
        path.write_bytes(version)
        for source in get_reader(agent).list_sources(str(path)):
            events = read_events(source, state)
            assert checkpointed_events + without_checkpoints(events) == without_checkpoints(
                read_events(source)
            )
            assert not filter_events(SkippedRecord, events)
            new_events, state = split_at_last_checkpoint(events, state)
            checkpointed_events += new_events


@pytest.mark.parametrize("agent", LOGS)
@ALLOW_FUNCTION_FIXTURES
@given(data=st.data())
def test_incremental_reads_match_at_random_byte_offsets(
    tmp_path: Path, agent: str, data: st.DataObject
) -> None:
    sample = data.draw(st.sampled_from(LOGS[agent]))
    original = sample.read_bytes()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(original)), min_size=1, max_size=5)))
    assert_incremental_reads_match(
        agent, tmp_path / sample.name, [*(original[:cut] for cut in cuts), original]
    )


@pytest.mark.parametrize("agent", LOGS)
@pytest.mark.slow
def test_incremental_reads_match_around_every_line_feed(tmp_path: Path, agent: str) -> None:
    for sample in LOGS[agent]:
        original = sample.read_bytes()
        ends = [index for index, byte in enumerate(original) if byte == 10]
        assert_incremental_reads_match(
            agent, tmp_path / sample.name, [original[: end + extra] for end in ends for extra in (0, 1)]
        )


def test_incremental_reads_match_for_growing_gemini_document(tmp_path: Path) -> None:
    [sample] = HOSTS.glob("gemini-0.20.0/**/session-*.json")
    document = json.loads(sample.read_bytes())
    messages = document["messages"]
    versions = [json.dumps(document | {"messages": messages[:n]}).encode() for n in range(len(messages) + 1)]
    path = tmp_path / sample.name
    assert_incremental_reads_match("gemini", path, versions)

    _, state = split_at_last_checkpoint(read_events(get_source("gemini", path)))
    path.write_bytes(versions[-1].replace(b"off by a cent", b"off by a euro"))
    with pytest.raises(RewrittenError):
        read_events(get_source("gemini", path), state)


@pytest.mark.parametrize("agent", LOGS)
@pytest.mark.parametrize("change", ["shortened", "regrown", "swapped"])
def test_rewritten_log_raises(tmp_path: Path, agent: str, change: str) -> None:
    sample = max(LOGS[agent], key=lambda path: path.stat().st_size)
    path = Path(shutil.copy(sample, tmp_path))
    source = get_source(agent, path)
    _, state = split_at_last_checkpoint(read_events(source))
    original = sample.read_bytes()
    start = original[: original.index(b"\n", len(original) // 3) + 1]
    path.write_bytes(
        {"shortened": start, "regrown": start * 4, "swapped": original.replace(b"2027-", b"2026-")}[change]
    )
    with pytest.raises(RewrittenError):
        read_events(source, state)


def test_checkpoint_is_valid_after_move_but_not_after_compression(tmp_path: Path) -> None:
    sample = LOGS["codex"][0]
    original = read_events(get_source("codex", sample))
    _, state = split_at_last_checkpoint(original)
    assert not without_checkpoints(
        read_events(get_source("codex", Path(shutil.copy(sample, tmp_path))), state)
    )

    compressed_path = tmp_path / f"{sample.name}.zst"
    compressed_path.write_bytes(zstd.compress(sample.read_bytes()))
    source = get_source("codex", compressed_path)
    with pytest.raises(RewrittenError):
        read_events(source, state)
    assert without_checkpoints(read_events(source)) == without_checkpoints(original)
    assert source.rank < get_source("codex", sample).rank


@pytest.mark.parametrize("agent", LOGS)
def test_invalid_checkpoint_raises_rewritten_error(agent: str) -> None:
    with pytest.raises(RewrittenError):
        read_events(get_source(agent, LOGS[agent][0]), b"\x93\x01\x02")


@pytest.mark.parametrize("name", ["s.jsonl", "s.jsonl.zst"])
def test_long_log_resumes_from_each_checkpoint(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str
) -> None:
    monkeypatch.setattr(jsonl, "CHECKPOINT_INTERVAL_BYTES", 1)
    calls = [
        record
        for n in range(40)
        for record in make_claude_call("Bash", {"command": f"make {n}"}, "ok " * 30_000)
    ]
    path = write_log(tmp_path / name, *calls)
    if name.endswith(".zst"):
        path.write_bytes(zstd.compress(path.read_bytes()))
    source = get_source("claude", path)
    events = read_events(source)
    assert len(filter_events(Checkpoint, events)) == 4
    for index, event in enumerate(events):
        if isinstance(event, Checkpoint):
            assert without_checkpoints(read_events(source, event.state)) == without_checkpoints(
                events[index:]
            )


def test_checkpoint_contains_no_secret(tmp_path: Path) -> None:
    secret = make_fake_token()
    events = read_claude_records(
        tmp_path,
        {"type": "ai-title", "aiTitle": f"Rotate {secret}"},
        make_claude_record("user", secret, uuid="u", cwd=f"/w/{secret}", gitBranch=secret),
        *make_claude_call("TaskCreate", {"subject": f"Revoke {secret}"}, "Task #1 created"),
        make_claude_call("Write", {"file_path": f"/w/{secret}.txt"}, "")[0],
    )
    [checkpoint] = filter_events(Checkpoint, events)
    assert b"Revoke" in checkpoint.state
    assert secret.encode() not in checkpoint.state

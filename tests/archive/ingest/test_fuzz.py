"""Corrupting one log, chunk or sidecar leaves the rest of the archive readable."""

import json
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Archive
from tests.histories import ClaudeLog, read_stored_files
from tests.support import SAMPLES, copy_sample, make_fake_token, run_cli

pytestmark = pytest.mark.slow

FUZZ_SETTINGS = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
EDGE_VALUES = st.sampled_from(
    [
        *(None, True, -1, 1.5, 2**63 - 1, 2**70, [], {}, [None], [[]], {"type": "text"}),
        *("", " ", "\0", "\ud83d", "..", "../../x", "a\nb", "x" * 70_000, "é" * 300, make_fake_token()),
        *("0001-01-01T00:00:00Z", "1969-12-31T23:59:59Z", "9999-12-31T23:59:59-12:00", "2026-13-45"),
    ]
)
LOGS = sorted(
    path for path in (SAMPLES / "hosts").rglob("*.jsonl") if {"projects", "sessions", "chats"} & {*path.parts}
)


def iter_json_slots(value):
    """Yield the container and key of every element of a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from iter_json_slots(value[key])


def mutate_record(data, record):
    if slots := list(iter_json_slots(record)):
        container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
        container[key] = json.loads(json.dumps(data.draw(EDGE_VALUES)))


def reset_home(home):
    for directory in filter(lambda path: path.is_dir(), list(home.iterdir())):
        shutil.rmtree(directory)
    ClaudeLog(home, home, "bystander").add_turn("an unharmed session")


def assert_archive_is_readable(home):
    archive = Archive()
    assert [hit.session_id for hit in archive.search("unharmed")] == ["bystander"]
    for session in archive.sessions(limit=None):
        assert len(archive.transcript(session.session_id, agent=session.agent).messages) == session.messages
    for hit in archive.steer(limit=None):
        assert make_fake_token() not in archive.read(hit.path).content.partition("\n\n")[2]
    archive.intents()


@FUZZ_SETTINGS
@given(log=st.sampled_from(LOGS), data=st.data())
def test_archive_is_readable_after_log_mutation(home, log, data):
    reset_home(home)
    records = [json.loads(line) for line in log.read_bytes().split(b"\n") if line]
    for _ in range(data.draw(st.integers(1, 30))):
        mutate_record(data, records[data.draw(st.integers(0, len(records) - 1))])
    path = home / "/".join(log.relative_to(SAMPLES).parts[2:]).replace("dot-", ".")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))

    assert_archive_is_readable(home)

    files = read_stored_files(home / ".aicx")
    assert not any(make_fake_token().encode() in content for content in files.values())
    shutil.rmtree(home / ".aicx/steer_db")
    assert_archive_is_readable(home)
    assert read_stored_files(home / ".aicx") == files


@FUZZ_SETTINGS
@given(producer=st.sampled_from(["aicx/v0.6", "aicx/v0.11", "ours"]), data=st.data())
def test_archive_is_readable_after_chunk_corruption(home, producer, data):
    reset_home(home)
    if producer == "ours":
        log = (
            ClaudeLog(home, home, "victim")
            .add_prompt("question")
            .add_command("make", "broke", 2)
            .add_edit("a.py")
            .add_answer("ok")
        )
        Archive().sync()
        log.path.unlink()
    else:
        copy_sample(producer, home)
    chunks = sorted(path for path in (home / ".aicx").rglob("*.md") if "bystander" not in path.name)
    chunk = data.draw(st.sampled_from(chunks))
    sidecar = chunk.with_suffix(".meta.json")
    if data.draw(st.booleans()) and sidecar.exists():
        fields = json.loads(sidecar.read_bytes())
        for _ in range(data.draw(st.integers(1, 4))):
            mutate_record(data, fields)
        sidecar.write_text(json.dumps(fields))
    else:
        path = data.draw(st.sampled_from([path for path in (chunk, sidecar) if path.exists()]))
        content = path.read_bytes()
        start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(content))] * 2)))
        path.write_bytes(content[:start] + data.draw(st.binary(max_size=8)) + content[end:])

    if "newer Backstory" not in run_cli("sync", exit_code=None).stderr:
        assert_archive_is_readable(home)

"""Hand-edited files, crashes and concurrent writers."""

import gzip
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from backstory import Repository
from backstory.continuity.portability.configure import configure_sharing
from backstory.continuity.records.queries import list_timeline
from tests.support import copy_sample, run_cli, write_files

DECISIONS = ".aictx/continuity/decisions.jsonl"
FIRST_ROW, LAST_ROW = (
    b'{"decision": "%b", "timestamp": "2026-01-01T00:00:00Z"}' % text for text in (b"First", b"Last")
)

WRITER_SCRIPT = """
import sys
from pathlib import Path
from backstory.app.record import create_record
from backstory.continuity.portability.compaction import compact_records
from backstory.continuity.storage.store import RecordStore
from backstory.continuity.tasks.commands import update_task

root = Path.cwd().resolve()
for number in range(int(sys.argv[2])):
    name = f"{sys.argv[1]}-{number}"
    create_record(root, "decision", name)
    create_record(root, "note", name, id="cart")
    update_task(RecordStore(root), {"verified": [name]}, task_id="shared")
    print(name, flush=True)
    with RecordStore(root).write_lock():  # a duplicate row makes compaction rewrite the file
        directory, log_name = RecordStore(root).primary_directory, "continuity/decisions.jsonl"
        directory.append(log_name, directory.read(log_name).splitlines(True)[0])
    compact_records(root, apply=True)
"""


def start_writer(name, write_count):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER_SCRIPT, name, str(write_count)], stdout=subprocess.PIPE, text=True
    )


def assert_all_kept(repo, names):
    texts = {item.text for item in list_timeline(repo, 100_000)}
    assert {*names, *(f"cart: {name}" for name in names)} <= texts
    assert set(names) <= set(run_cli("task", "show", "shared", "--json").json["verified"])


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + FIRST_ROW + b"\r\n\r\n" + LAST_ROW + b"\r\n",
        FIRST_ROW + b"\n\xef\xbb\xbf" + LAST_ROW,
        FIRST_ROW + b'\n{"decision": "to\n' + LAST_ROW + b'\n{"deci',
        FIRST_ROW + b'\n{"decision": "to' + LAST_ROW + b"\n",
        FIRST_ROW + LAST_ROW,
        FIRST_ROW + b"\n\0\0\0\xff\n[1]\nnull\n" + b"[" * 100_000 + b"\n" + LAST_ROW,
        FIRST_ROW.replace(b"}", b', "title": "caf\xe9 \\ud83d \xe2\x80\xa8", "n": NaN}') + b"\n" + LAST_ROW,
        FIRST_ROW.replace(b"}", b', "related_paths": "a.py", "risks": [1, null], "rationale": {}, "id": 4}')
        + b"\n"
        + LAST_ROW,
        b"<<<<<<< HEAD\n" + FIRST_ROW + b"\n=======\n" + LAST_ROW + b"\n>>>>>>> other\n",
    ],
    ids=[
        "bom-crlf",
        "inner-bom",
        "torn",
        "glued",
        "no-newline",
        "junk",
        "stray-bytes",
        "wrong-types",
        "conflict",
    ],
)
def test_damaged_line_does_not_hide_other_rows_and_is_repaired(repo, data):
    path = repo / DECISIONS
    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    run_cli("decide", "Added")
    for _ in range(2):
        assert {item.text for item in Repository(repo).resume().records} == {"First", "Last", "Added"}
        run_cli("repair")
    run_cli("portability", "status", "--strict")


def test_repair_quarantines_truncated_text(repo):
    run_cli("task", "start", "Fix it", "--task-id", "a")
    write_files(
        repo, {DECISIONS: '{"decision": "Half a thou', ".aictx/tasks/threads/a.json": '{"goal": "Half an ed'}
    )
    assert len(run_cli("repair", "--dry-run", "--json").json["repaired"]) == 2
    quarantined_text = "".join(
        Path(path).read_text() for path in run_cli("repair", "--json").json["set_aside"]
    )
    assert "Half a thou" in quarantined_text
    assert "Half an ed" in quarantined_text
    assert json.loads((repo / ".aictx/tasks/threads/a.json").read_text())["goal"] == "Fix it"


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
any_json = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)
@given(st.randoms(use_true_random=False), st.lists(any_json, min_size=1, max_size=6))
@pytest.mark.slow
def test_mistyped_fields_do_not_crash_reading_or_writing(repo, chance, values):
    copy_sample("aictx/7.0.1", repo)
    run_cli("task", "resume", "fix-cart-total-rounding")
    for path in sorted((repo / ".aictx").rglob("*.json*")):
        if path.name != "portability.json":
            texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
            rows = [json.loads(text) for text in texts]
            corrupted_row = rows[-1].get("values") or rows[-1]
            corrupted_row[chance.choice(sorted(set(corrupted_row) - {"version"}))] = chance.choice(values)
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "Keep money as integer cents" in run_cli("resume", "--task", "cart money", "--budget", 3000).stdout
    run_cli("finalize", "--status", "failure", "--summary", "x", "--files-edited", "src/cart/totals.py")
    run_cli("portability", "status")
    assert list_timeline(repo)


@pytest.mark.slow
def test_parallel_writers_lose_no_records(repo):
    run_cli("task", "start", "Shared", "--task-id", "shared")
    writers = [start_writer(f"w{number}", 4) for number in range(8)]
    names = [name for item in writers for name in item.communicate()[0].split()]
    assert len(names) == 32
    assert_all_kept(repo, names)


@pytest.mark.slow
def test_killed_writer_loses_no_acknowledged_records(repo):
    configure_sharing(repo, True)
    run_cli("task", "start", "Shared", "--task-id", "shared")
    rng, names = random.Random(0), []
    for number in range(40):
        process = start_writer(f"k{number}", 10_000)
        names.append(process.stdout.readline().strip())
        time.sleep(rng.uniform(0, 0.06))
        process.kill()
        names += process.communicate()[0].split()
        assert_all_kept(repo, names)
    run_cli("repair")
    run_cli("portability", "status", "--strict")
    assert_all_kept(repo, names)


@pytest.mark.parametrize("depth", [65, 600, 100_000])
def test_deep_nesting_is_reported_and_other_records_are_read(repo, depth):
    deep = '{"uncertainties": [{"claim": ' + "[" * depth + "]" * depth + "}]}"
    run_cli("task", "start", "Fix the cart", "--task-id", "cart")
    run_cli("decide", "Use cents")
    write_files(
        repo,
        {
            "patch.json": deep,
            ".aictx/tasks/threads/cart.json": deep,
            ".codex/config.toml": f"a={'[' * depth}",
        },
    )
    run_cli("task", "update", "--from-file", "patch.json", exit_code=2)
    for name in (DECISIONS, ".aictx/tasks/threads/cart.events.jsonl"):
        with (repo / name).open("a") as log:
            log.write(f'{{"id": "deep", "counter": 9, "values": {deep}}}\n')

    assert all(text in run_cli("resume").stdout for text in ("Fix the cart", "Use cents"))
    assert len(run_cli("portability", "status", "--json").json["invalid_rows"]) == 3
    assert "config.toml" in run_cli("init", "--agent", "codex", exit_code=2).stderr
    run_cli("repair")
    run_cli("portability", "status", "--strict")


def test_resume_reports_partly_unreadable_files(repo):
    task = ".aictx/tasks/threads/cart.json"
    write_files(
        repo,
        {task: '{"goal": "Fix the cart",}', DECISIONS: f'{FIRST_ROW.decode()}\n{{"decision": "Last",}}\n'},
    )
    run = run_cli("resume", "--json")
    assert run.json["damaged"] == [DECISIONS, task]
    assert task in run.stderr
    assert "First" in run.json["text"]


def test_oversized_records_do_not_affect_other_records(repo):
    long_text = "Use cents " + "API_KEY=" * 40_000
    write_files(
        repo,
        {
            DECISIONS: "\n".join(
                [FIRST_ROW.decode(), *(json.dumps({"decision": text}) for text in (long_text, long_text * 7))]
            )
            + "\n{}" * 200_000
        },
    )
    archive = repo / ".aictx/archive/continuity"
    archive.mkdir(parents=True)
    (archive / "decisions-2026.jsonl.gz").write_bytes(gzip.compress(b"{}\n" * 3_000_000, 1))
    (archive / "decisions-2025.jsonl.gz").write_bytes(gzip.compress(LAST_ROW))
    result = run_cli("records", "list", "--json").json
    assert {record["text"] for record in result["items"]} == {"First", "Last", "Use cents …"}
    assert result["damaged"] == [".aictx/archive/continuity/decisions-2026.jsonl.gz", DECISIONS]


@pytest.mark.parametrize("command", [["decide"], ["note", "cart"], ["task", "start", "Fix it", "--next"]])
def test_oversized_record_is_refused(repo, command):
    assert "the maximum is 1,000,000" in run_cli(*command, "word " * 200_001, exit_code=2).stderr
    assert list_timeline(repo) == []


def test_task_list_names_task_file_with_invalid_json(repo):
    write_files(repo, {".aictx/tasks/threads/cart.json": '{"goal": "Fix the cart" "status": "in_progress"}'})
    assert ".aictx/tasks/threads/cart.json" in run_cli("task", "list").stderr

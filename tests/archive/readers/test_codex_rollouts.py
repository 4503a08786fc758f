"""A Codex thread can have several rollout files: one for each revert, and copies."""

from compression import zstd
from pathlib import Path

import pytest

from tests.archive.readers.codex_records import make_item, make_meta
from tests.archive.readers.support import JsonRecord, encode_jsonl, write_log
from tests.support import run_cli, write_files

THREAD_ID = "01a2d751-7730-77c3-ba0f-97ae53267ffd"


def write_rollout(home: Path, day: int, prompts: list[str], first_ordinal: int = 0) -> Path:
    """Write the rollout that starts on `day`. One with a `first_ordinal` reverts the thread to it."""
    timestamp = f"2027-01-0{day}T10:00:00.000Z"
    base = {"end_ordinal_exclusive": first_ordinal} if first_ordinal else None
    records = [make_meta(THREAD_ID, timestamp=timestamp, history_mode="paginated", history_base=base)]
    for prompt in prompts:
        records += [make_item("UserMessage", content=prompt), make_item("AgentMessage", content="Done")]
    numbered_records: list[JsonRecord] = [
        record | {"timestamp": f"2027-01-0{day}T10:00:{index:02}.000Z", "ordinal": first_ordinal + index}
        for index, record in enumerate(records)
    ]
    suffix = f"_{day:08}{THREAD_ID[8:]}" if first_ordinal else ""
    path = home / f".codex/sessions/2027/01/0{day}/rollout-x-{THREAD_ID}{suffix}.jsonl"
    return write_log(path, *numbered_records)


def get_prompts() -> list[str]:
    messages = run_cli("sessions", "show", THREAD_ID, "--json").json["messages"]
    return [
        message["text"] for message in messages if message["role"] == "user" and not message.get("hidden")
    ]


@pytest.mark.parametrize("syncs_between", [True, False])
def test_reverts_hide_replaced_turns_and_keep_them_stored(home: Path, syncs_between: bool) -> None:
    for day, prompts, first_ordinal in [
        (1, ["Describe " * 500, "Use threads"], 0),
        (2, ["Use asyncio", "Add locks"], 3),
        (3, ["Add queues"], 6),
    ]:
        write_rollout(home, day, prompts, first_ordinal)
        if syncs_between:
            run_cli("sync")
    assert get_prompts() == [("Describe " * 500).strip(), "Use asyncio", "Add queues"]
    stored_text = "".join(path.read_text() for path in (home / ".aicx").rglob("*.md"))
    assert (stored_text.count("Use threads"), stored_text.count("Add locks")) == (1, 1)


def test_chain_includes_compressed_and_archived_rollout(home: Path) -> None:
    first_path = write_rollout(home, 1, ["Describe", "Use threads"])
    archived_path = home / ".codex/archived_sessions" / f"{first_path.name}.zst"
    archived_path.parent.mkdir()
    archived_path.write_bytes(zstd.compress(first_path.read_bytes()))
    first_path.unlink()
    write_rollout(home, 2, ["Use asyncio"], 3)
    assert get_prompts() == ["Describe", "Use asyncio"]


def test_archived_turns_stay_visible_when_earlier_rollout_is_deleted(home: Path) -> None:
    first_path = write_rollout(home, 1, ["Describe"])
    run_cli("sync")
    first_path.unlink()
    write_rollout(home, 2, ["Use asyncio"], 3)
    assert get_prompts() == ["Describe", "Use asyncio"]


def test_older_larger_copy_does_not_replace_current_rollout(home: Path) -> None:
    copy_path = write_rollout(home / "backup", 1, ["List the docks"])
    with copy_path.open("ab") as file:
        file.write(encode_jsonl({"type": "world_state", "payload": {"state": "x" * 5000}}))
    write_rollout(home, 1, ["List the docks", "List the tariffs"])
    write_files(home, {".aicx/backstory.toml": '[archive.extra_roots]\ncodex = ["~/backup/.codex"]\n'})
    assert get_prompts() == ["List the docks", "List the tariffs"]


def test_rename_changes_title_of_synced_thread(home: Path) -> None:
    write_rollout(home, 1, ["Look at this"])
    for name in ("Slow query", "Missing index"):
        with (home / ".codex/session_index.jsonl").open("ab") as file:
            file.write(encode_jsonl({"id": THREAD_ID, "thread_name": name}))
        assert run_cli("sessions", "list", "--json").json["items"][0]["title"] == name

"""Edge-case input: anything past a limit is rejected with a specific error and never crashes a command."""

import json
import os

import pytest

from backstory.index.worktree import file_signatures
from tests.index.support import (
    call_tool,
    call_tool_text,
    create_indexed_repo,
    get_drift,
    get_offered_paths,
    make_entry_line,
    replace_in_file,
)
from tests.support import run_cli, run_git, write_files


@pytest.mark.parametrize(
    ("name", "depth", "code"),
    [("config", 65, 3), ("config", 100_000, 3), ("curation", 100_000, 3), ("baseline", 1_000_000, 2)],
)
def test_verify_rejects_deeply_nested_json(repo, name, depth, code):
    create_indexed_repo(repo)
    write_files(repo, {f".aoci/{name}.json": '{"version":1,"x":' + "[" * depth + "]" * depth + "}"})
    assert f"{name}.json" in run_cli("verify", exit_code=code).stderr


@pytest.mark.parametrize("pattern", ["a\ud800", "*a" * 20_000], ids=["surrogate", "long"])
def test_verify_rejects_invalid_pattern(repo, pattern):
    create_indexed_repo(repo)
    write_files(repo, {".aoci/config.json": json.dumps({"exclude_files": [pattern]})})
    assert "config.json" in run_cli("verify", exit_code=3).stderr


def test_config_set_replaces_null_section(repo):
    create_indexed_repo(repo)
    write_files(repo, {".aoci/config.json": '{"overview_delivery": null}'})
    run_cli("config", "set", "overview_delivery.chunk_tokens", 5000)
    assert run_cli("config", "get", "overview_delivery.chunk_tokens").stdout == "5000\n"


@pytest.mark.parametrize(
    ("unit", "count", "expected_error"),
    [("#", 65_536, ""), ("#", 65_537, "65,536 bytes"), ("\n", 500_000, "500,000 lines")],
)
def test_verify_limits_volume_line_length_and_count(repo, unit, count, expected_error):
    create_indexed_repo(repo)
    with (repo / "aoci.code.txt").open("ab") as volume:
        volume.write(f"{unit * count}\n#\n".encode())
    assert expected_error in run_cli("verify", exit_code=2 if expected_error else 0).stderr


def test_verify_rejects_oversized_volume(repo):
    create_indexed_repo(repo)
    os.truncate(repo / "aoci.code.txt", (64 << 20) + 1)
    assert "64 MiB" in run_cli("verify", exit_code=2).stderr


def test_size_limit_counts_long_header_once_per_entry(repo):
    create_indexed_repo(repo)
    entries = "".join(f"{make_entry_line(str(number))}\n" for number in range(2000))
    with (repo / "aoci.code.txt").open("a") as volume:
        volume.write(f"===/<repository>/{'a' * 60_000}/===\n{entries}")
    assert "limit of 64 MiB" in run_cli("verify", exit_code=2).stderr


def test_verify_rejects_manifest_of_conflict_markers(repo):
    write_files(repo, {"aoci.txt": "<<<<<<< " * 40})
    assert "aoci.txt neither starts with" in run_cli("verify", exit_code=2).stderr


def test_maintain_parses_very_long_size_band(repo):
    create_indexed_repo(repo)
    replace_in_file(repo / "aoci.meta.txt", "#E Scale:", f"#E Scale: Q{'9' * 50_000} Y>{'9' * 5000}")
    write_files(repo, {"new.py": "pass\n"})
    assert call_tool(repo, "maintain")["candidates"][0]["expected_e"] == "T"


def test_trailing_whitespace_is_not_drift(repo):
    create_indexed_repo(repo)
    replace_in_file(repo / "aoci.code.txt", "\n", " \t\n")
    assert get_drift(repo) == {}


def test_directories_beyond_max_depth_are_excluded(repo):
    create_indexed_repo(repo)
    write_files(repo, {"d/" * 200 + "in.py": "1\n", "d/" * 201 + "out.py": "2\n"})
    assert get_drift(repo) == {"missing": ["d/" * 200 + "in.py"]}


def test_unusual_names_are_indexed_or_skipped(repo):
    stored = ["a\u00a0b.py", "説明\u3000書/a.md", "می\u200cخواهم.md", "[id]/[...x].tsx", "#a.py", "x | y.py"]
    skipped = ["C:/x.py", "a\tb.py", "a\u202eb.py"]
    create_indexed_repo(repo, {name: f"{number}\n" for number, name in enumerate(stored + skipped)})
    assert get_drift(repo) == {"skipped": skipped}


def test_verify_detects_same_size_edit_without_change_time(repo, monkeypatch):
    monkeypatch.setattr(file_signatures, "HAS_CHANGE_TIME", False)
    create_indexed_repo(repo)
    for content in ("# Shop\n", "# Ship\n"):
        write_files(repo, {"README.md": content})
        os.utime(repo / "README.md", (1, 1))
        stale = get_drift(repo).get("stale")
    assert stale == ["README.md"]
    assert get_offered_paths(call_tool(repo, "maintain"))[0] == "README.md"


def test_lookups_follow_renamed_directory(repo):
    create_indexed_repo(repo)
    run_git(repo, "mv", "store", "shop")
    assert call_tool_text(repo, "get_entries", dir="shop").startswith("AOCI Entries (2)")
    assert run_cli("locate", "reserve", "--json").json["items"][0]["entry"] == make_entry_line("stock.py")


def test_blank_tool_parameters_are_treated_as_absent(repo):
    create_indexed_repo(repo)
    blank = {"scope": "", "cursor": "", "budget": 0, "model_cognition_attestation": {"challenge_answers": []}}
    assert call_tool_text(repo, "overview", task="orders", **blank) == call_tool_text(
        repo, "overview", task="orders"
    )
    assert call_tool_text(repo, "overview", task="", **blank) == call_tool_text(repo, "overview")
    assert call_tool_text(repo, "get_entries", paths=["README.md"], dir="").startswith("AOCI Entries (1)")
    assert call_tool(repo, "maintain", scope="", intent="")["aligned"]

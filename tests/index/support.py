"""Driving the index as an agent does, through its tools."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backstory.mcp.index_tools import TOOLS
from tests.support import commit_all, run_cli, write_files

SOURCES = {
    "README.md": "# Shop\n",
    "store/orders.py": "".join(f"def order_{number}():\n    return {number}\n" for number in range(20)),
    "store/stock.py": "def reserve():\n    return 1\n",
    "web/page.tsx": "export const Page = () => null;\n",
    "tests/test_orders.py": "def test_order():\n    assert True\n",
}


def call_tool_text(root: Path, tool: str, **arguments: object) -> str:
    return next(index_tool for index_tool in TOOLS if index_tool.name == f"aoci_{tool}").call(root, arguments)


def call_tool(root: Path, tool: str, **arguments: object) -> Any:
    return json.loads(call_tool_text(root, tool, **arguments))


def make_entry_line(
    path: str, function: str = "", tag: str = "DB5T", r: str = "-", a: str = "-", s: str = "-"
) -> str:
    name = path.rpartition("/")[2]
    return f"{name}[{tag}]: F:{function or 'Does its part'} | R:{r} | A:{a} | S:{s}"


def make_proposal(root: Path, path: str, entry: str = "", **fields: str) -> dict[str, str]:
    source_hash = hashlib.sha256((root / path).read_bytes()).hexdigest()
    return {"path": path, "new_entry": entry or make_entry_line(path, **fields), "source_sha256": source_hash}


def store_entry(root: Path, path: str, entry: str = "", **fields: str) -> Any:
    reply = call_tool(root, "update_entry", **make_proposal(root, path, entry, **fields))
    assert reply["status"] == "applied", reply
    return reply


def get_path(candidate: Any) -> str:
    return candidate["object_ref"].removeprefix("code:")


def get_offered_paths(reply: Any) -> list[str]:
    return [get_path(candidate) for candidate in reply["candidates"]]


def answer_batch(reply: Any, author: Callable[[str], str] = make_entry_line) -> dict[str, Any]:
    """The arguments that answer a reply's whole batch."""
    entries = [
        {
            "object_ref": candidate["object_ref"],
            "candidate_id": candidate["candidate_id"],
            "new_entry": author(get_path(candidate)),
        }
        for candidate in reply["candidates"]
    ]
    return {"entries": entries, "removals": reply["orphan_remove_candidates"]}


def align_index(root: Path, author: Callable[[str], str] = make_entry_line) -> None:
    reply = call_tool(root, "maintain", intent="build")
    while not reply["aligned"]:
        reply = call_tool(root, "update_entry", **answer_batch(reply, author))
        assert reply["status"] == "applied", reply


def create_indexed_repo(
    root: Path, files: dict[str, str] = SOURCES, author: Callable[[str], str] = make_entry_line
) -> Path:
    """Give a repository these files and an aligned, committed index."""
    write_files(root, files)
    run_cli("scan", "--repo", root)
    align_index(root, author)
    commit_all(root, "Index")
    return root


def get_drift(root: Path) -> dict[str, Any]:
    """The drift classes that are not empty."""
    classes = run_cli("verify", "--json", "--repo", root, exit_code=None).json["governance"]["code_drift"]
    return {name: paths for name, paths in classes.items() if paths}


def get_finding_codes(root: Path) -> list[str]:
    verification = run_cli("verify", "--json", "--repo", root, exit_code=None).json
    return [finding["code"] for finding in verification["governance"]["findings"]]


def snapshot_files(root: Path, pattern: str = "**/*") -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in root.glob(pattern) if path.is_file()}


def replace_in_file(path: Path, old: str, new: str) -> None:
    data = path.read_bytes()
    assert old.encode() in data
    path.write_bytes(data.replace(old.encode(), new.encode()))

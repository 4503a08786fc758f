"""Time the index's commands and tools against `git status --porcelain -uall` on the same generated tree.

python benchmarks/index.py --files 1400 14000 100000
"""

import argparse
import hashlib
import itertools
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import BACKSTORY, format_duration, measure_seconds, print_table, run_command, use_scratch_home

VOCABULARY = """
account billing cache cart catalog checkout client config coupon customer delivery event export gateway
image import invoice ledger login message order payment price queue refund report review route search
session shipment stock tax token upload user vendor wallet warehouse webhook
"""
WORDS = VOCABULARY.split()
EDITED_FILE_COUNT = 10
FILES_PER_DIRECTORY = 9


class McpProcess:
    """An MCP server process with a minimal stdio client."""

    def __init__(self, root: Path, *options: str) -> None:
        command = [*BACKSTORY, "mcp", *options]
        self.process = subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        client = {"name": "benchmark", "version": "1"}
        self.initialize_result = self.send_request(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client
        )
        self.send_message(method="notifications/initialized")

    def send_message(self, **message: object) -> None:
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send_request(self, method: str, **params: object) -> dict:
        self.send_message(id=1, method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call_index_tool(self, name: str, expected_text: str, **arguments: object) -> str:
        text = self.send_request("tools/call", name=f"aoci_{name}", arguments=arguments)["content"][0]["text"]
        if expected_text not in text:
            raise SystemExit(f"aoci_{name} did not answer {expected_text!r}: {text[:500]}")
        return text

    def close(self) -> None:
        self.process.communicate()


def generate_entry(name: str, generator: random.Random) -> str:
    def generate_words(count: int) -> str:
        return " ".join(generator.choices(WORDS, k=count))

    relation = f"code:src/{generator.choice(WORDS)}/{generator.choice(WORDS)}.py"
    constraint = generate_words(9) if generator.random() < 0.4 else "-"
    access = generate_words(2).replace(" ", ",")
    tag = f"DB{generator.randint(4, 9)}T"
    return f"{name}[{tag}]: F:Handles {generate_words(8)} | R:{relation} | A:{access} | S:{constraint}"


def create_repository(root: Path, count: int) -> list[str]:
    """A committed tree with an entry for every file."""
    generator, paths = random.Random(count), []
    run_command(["git", "init", "-q", root])
    run_command([*BACKSTORY, "scan"], cwd=root)
    with (root / "aoci.code.txt").open("a") as volume:
        for number in range(count):
            if number % FILES_PER_DIRECTORY == 0:
                group = number // FILES_PER_DIRECTORY
                directory = (
                    f"src/{WORDS[group // 400 % 40]}/part{group // 20}/{generator.choice(WORDS)}_{group}"
                )
                (root / directory).mkdir(parents=True)
                volume.write(f"\n===/<repository>/{directory}/===\n")
            name = f"{generator.choice(WORDS)}_{number}.py"
            body = [
                f"def {generator.choice(WORDS)}_{number}_{line}():\n    return {line}\n" for line in range(40)
            ]
            (root / directory / name).write_text("".join(body))
            volume.write(generate_entry(name, generator) + "\n")
            paths.append(f"{directory}/{name}")
    run_command([*BACKSTORY, "scan", "--force"], cwd=root)
    run_command(["git", "add", "-A"], cwd=root)
    run_command(["git", "-c", "gc.auto=0", "commit", "-qm", "Tree"], cwd=root)
    time.sleep(1)  # so that Git trusts its own timestamps
    run_command(["git", "status"], cwd=root)
    return paths


def measure_operations(root: Path, paths: list[str], repeat: int) -> dict[str, tuple[float, float]]:
    """Each operation's time, and that of `git status` taken just before it."""
    results, generator, server = {}, random.Random(1), McpProcess(root)
    sampled_paths = itertools.cycle(generator.sample(paths, 50))

    def record_timing(
        label: str, function: Callable[[], object], setup: Callable[[], object] | None = None
    ) -> None:
        function()
        status = measure_seconds(
            lambda: run_command(["git", "status", "--porcelain", "-uall"], cwd=root), repeat
        )
        results[label] = measure_seconds(function, repeat, setup), status

    def build_update_arguments() -> dict[str, str]:
        path = next(sampled_paths)
        digest = hashlib.sha256((root / path).read_bytes()).hexdigest()
        return {
            "path": path,
            "new_entry": generate_entry(Path(path).name, generator),
            "source_sha256": digest,
        }

    def update_by_command() -> None:
        path, line, digest = build_update_arguments().values()
        run_command(
            [*BACKSTORY, "update-entry", "--path", path, "--entry", line, "--source-sha256", digest], cwd=root
        )

    def edit_sources() -> None:
        for path in paths[:: len(paths) // EDITED_FILE_COUNT][:EDITED_FILE_COUNT]:
            with (root / path).open("a") as file:
                file.write("# edited\n")

    def delete_caches() -> None:
        for cache in (root / ".aoci/backstory").glob("*.cache"):
            cache.unlink()

    def make_verify_function(exit_code: int) -> Callable[[], object]:
        return lambda: run_command([*BACKSTORY, "verify"], cwd=root, accepted_exit_codes=(exit_code,))

    record_timing("`verify`, cold", make_verify_function(0), delete_caches)
    record_timing("`verify`", make_verify_function(0))
    record_timing("`aoci_maintain`", lambda: server.call_index_tool("maintain", '"aligned":true'))
    record_timing(
        "`aoci_get_entries`",
        lambda: server.call_index_tool("get_entries", "Entries (1)", paths=[next(sampled_paths)]),
    )
    record_timing(
        "`aoci_search`, a path",
        lambda: server.call_index_tool("search", "F:", keyword=Path(next(sampled_paths)).name),
    )
    record_timing(
        "`aoci_search`, two words",
        lambda: server.call_index_tool("search", "F:", keyword=" ".join(generator.sample(WORDS, 2))),
    )
    record_timing("`aoci_search`, a tag", lambda: server.call_index_tool("search", "F:", tag_filter="C>=8"))
    record_timing(
        "`aoci_overview`, a task", lambda: server.call_index_tool("overview", "F:", task="fix refund tax")
    )
    record_timing("`aoci_overview`, first chunk", lambda: server.call_index_tool("overview", "next_cursor"))
    record_timing(
        "`aoci_update_entry`, one entry",
        lambda: server.call_index_tool("update_entry", '"status":"applied"', **build_update_arguments()),
    )
    record_timing("`update-entry`", update_by_command)
    edit_sources()
    record_timing(f"`verify`, {EDITED_FILE_COUNT} files edited", make_verify_function(1), edit_sources)
    record_timing(
        f"`aoci_maintain`, {EDITED_FILE_COUNT} diffs",
        lambda: server.call_index_tool("maintain", "+# edited"),
        edit_sources,
    )
    server.close()
    return results


def measure_fixed_cost(root: Path, tool_set: str) -> list[object]:
    from backstory.setup.config_files.instructions import TEXT

    server = McpProcess(root, "--tools", tool_set)
    tools = server.send_request("tools/list")["tools"]
    parts = [
        json.dumps(tools, separators=(",", ":")),
        server.initialize_result["instructions"],
        server.call_index_tool("rules", "F:"),
        TEXT,
    ]
    server.close()
    sizes = [len(part.encode()) for part in parts]
    return [len(tools), *sizes, sum(sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[1400, 14_000, 100_000])
    parser.add_argument("--repeat", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        use_scratch_home(Path(scratch))
        columns = []
        for count in args.files:
            root = Path(scratch, f"shop{count}")
            columns.append(measure_operations(root, create_repository(root, count), args.repeat))
        rows = [["`git status`", *(format_duration(column["`verify`"][1]) for column in columns)]]
        for label in columns[0]:
            cells = (column[label] for column in columns)
            rows.append(
                [
                    label,
                    *(
                        f"{format_duration(own_seconds)} ({own_seconds / status:.1f}×)"
                        for own_seconds, status in cells
                    ),
                ]
            )
        print_table(["Operation (× `git status`)", *(f"{count:,} files" for count in args.files)], rows)
        headings = ["Tools", "Tool list", "Server instructions", "Rules", "Instruction block", "Bytes in all"]
        print_table(headings, [measure_fixed_cost(root, tool_set) for tool_set in ("aoci", "all")])


if __name__ == "__main__":
    main()

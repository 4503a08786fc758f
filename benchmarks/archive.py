"""Ingest and search beside agentsview, on generated logs. Run it with loopback as the only network."""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from harness import (
    BACKSTORY,
    GENERATOR,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
    use_scratch_home,
)
from page import PHRASES, WORDS, measure_interleaved

from backstory import Archive

COMMON_QUERIES = [
    "socket timeout",
    "buffer",
    "thread lock acquire",
    "parse the header value",
    "raise ValueError",
]


class ArchiveBenchmark:
    def __init__(self, home: Path, agentsview: Path, repeat: int) -> None:
        self.home, self.agentsview, self.repeat = home, agentsview, repeat
        self.rows: list[tuple[str, ...]] = []

    def add_comparison(self, label: str, own_result: float, peer_result: float) -> None:
        self.rows.append(
            (
                label,
                format_duration(own_result),
                format_duration(peer_result),
                f"{peer_result / own_result:.1f}×",
            )
        )

    def sync_backstory(self) -> None:
        run_command([*BACKSTORY, "sync"])

    def sync_agentsview(self) -> None:
        run_command([self.agentsview, "sync"], env=os.environ | {"AGENTSVIEW_NO_DAEMON": "1"})

    def reset_directory(self, directory: str, settings: str = "") -> None:
        if (
            self.home / directory
        ).exists():  # moved, not deleted: a disk stays busy long after a large deletion
            (self.home / directory).rename(self.home.with_name(uuid.uuid4().hex))
        if settings:
            (self.home / directory).mkdir()
            (self.home / directory / "backstory.toml").write_text(settings)
        os.sync()

    def measure_first_sync(self, label: str, *, with_all_output: bool = False) -> None:
        peer_result = measure_seconds(
            self.sync_agentsview, self.repeat, lambda: self.reset_directory(".agentsview")
        )
        if with_all_output:
            settings = "[archive]\nkeep_all_output = true\n"
            own_result = measure_seconds(
                self.sync_backstory, self.repeat, lambda: self.reset_directory(".aicx", settings)
            )
            self.add_comparison(f"{label}, all tool output kept", own_result, peer_result)
        self.add_comparison(
            label,
            measure_seconds(self.sync_backstory, self.repeat, lambda: self.reset_directory(".aicx")),
            peer_result,
        )

    def measure_incremental_syncs(self) -> None:
        self.add_comparison(
            "Sync, nothing new", measure_seconds(self.sync_backstory), measure_seconds(self.sync_agentsview)
        )
        log = max(self.home.glob(".claude/projects/*/*.jsonl"), key=lambda path: path.stat().st_size)
        times = [
            measure_seconds(sync, setup=lambda: append_turn(log))
            for sync in (self.sync_backstory, self.sync_agentsview)
        ]
        self.add_comparison("Sync, one turn appended", *times)
        self.sync_backstory()

    def measure_searches(self, needles: list[str]) -> None:
        own_result, peer_result = (
            [*BACKSTORY, "search", "--json"],
            [self.agentsview, "session", "search", "--fts", "--json"],
        )
        with self.run_peer_daemon() as request_json:
            for name, queries in (("rare word", needles), ("common words", COMMON_QUERIES)):
                times = (
                    measure_queries(
                        lambda query, command=command: run_command([*command, "--limit", 10, query]), queries
                    )
                    for command in (own_result, peer_result)
                )
                self.add_comparison(f"Search, whole process, {name}", *times)
                daemon_seconds = measure_queries(
                    lambda query: request_json("search/content", pattern=query, mode="fts", limit=10), queries
                )
                self.add_comparison(
                    f"Search, running process, {name}",
                    measure_queries(Archive(sync=False).search, queries),
                    daemon_seconds,
                )
                self.add_comparison(
                    "The same, checking every log first",
                    measure_queries(Archive().search, queries),
                    daemon_seconds,
                )
            # A repeated query finds its chunks in the process's cache, so these are asked once each.
            self.add_comparison(
                "Search, running process, common words, each query once",
                *measure_interleaved(
                    [query for query in WORDS + PHRASES if query not in COMMON_QUERIES],
                    Archive(sync=False).search,
                    lambda query: request_json("search/content", pattern=query, mode="fts", limit=10),
                ),
            )
            archive, names = Archive(sync=False), ["shop", "billing", "auth"]
            self.add_comparison(
                "Steer by project and agent, running process",
                measure_queries(lambda name: archive.steer(project=name, agent="codex"), names),
                measure_queries(
                    lambda name: request_json("sessions", project=name, agent="codex", limit=10), names
                ),
            )

    @contextmanager
    def run_peer_daemon(self):
        process = subprocess.run(
            [self.agentsview, "daemon", "start"], capture_output=True, text=True, check=True
        )
        connection = HTTPConnection(re.search(r"http://(127[\d.:]+)", process.stdout + process.stderr)[1])

        def request_json(path: str, **query: object) -> object:
            connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
            response = connection.getresponse()
            body = response.read()
            assert response.status == 200, body
            return json.loads(body)

        try:
            request_json("search/content", pattern="warm", mode="fts")
            run_command(["sleep", 10])  # it syncs and compacts its database after starting
            yield request_json
        finally:
            run_command([self.agentsview, "daemon", "stop"])


def measure_queries(search, queries: list[str]) -> float:
    return median(measure_seconds(lambda query=query: search(query), 5) for query in queries)


def append_turn(log: Path) -> None:
    last = json.loads(log.read_bytes().splitlines()[-1])
    with log.open("a") as file:
        for role in ("user", "assistant"):
            message = {"role": role, "content": [{"type": "text", "text": f"One more {role} message."}]}
            last |= {"type": role, "message": message, "parentUuid": last["uuid"], "uuid": str(uuid.uuid4())}
            file.write(json.dumps(last) + "\n")


def reshape_logs(home: Path, megabytes: int) -> str:
    """Keep only Claude's logs, grown to the mix of real ones: mostly tool results, then progress records."""
    shutil.rmtree(home / ".codex")
    sizes = dict.fromkeys(("tool results", "progress", "conversation", "all"), 0)
    for log in sorted(home.glob(".claude/projects/*/*.jsonl")):
        records = [json.loads(line) for line in log.read_bytes().splitlines()]
        log.unlink()
        if sizes["all"] < megabytes * 1e6:
            with log.open("w") as file:
                for kind, record in (pair for original in records for pair in expand_record(original, sizes)):
                    size = file.write(json.dumps(record, separators=(",", ":")) + "\n")
                    sizes["all"] += size
                    if kind:
                        sizes[kind] += size
    return ", ".join(f"{size / sizes['all']:.1%} {name}" for name, size in sizes.items() if name != "all")


def expand_record(record: dict, sizes: dict[str, int]):
    content = record["message"]["content"]
    block = {"text": content} if isinstance(content, str) else content[0]
    sizes["conversation"] += len(block.get("text", ""))
    if block.get("type") == "tool_result":
        block["content"] *= 2
        envelope = {key: record[key] for key in ("parentUuid", "isSidechain", "cwd", "sessionId")}
        data = {"type": "bash_progress", "output": block["content"][: len(block["content"]) * 2 // 5]}
        yield "progress", envelope | {"type": "progress", "data": data, "timestamp": record["timestamp"]}
    yield "tool results" if block.get("type") == "tool_result" else "", record


def check_planted_values(home: Path, truth: dict) -> str:
    archive = Archive()
    correct_count = sum(
        [hit.session_id for hit in archive.search(needle["word"])] == [needle["session"]]
        for needle in truth["needles"]
    )
    token_pattern = re.compile(rb"(?i)(?<![a-z0-9])[a-z0-9]{36}(?![a-z0-9])")
    planted = {secret[4:].lower().encode() for secret in truth["secrets"]}
    files = (path.read_bytes() for path in (home / ".aicx").rglob("*") if path.is_file())
    leaked = {word.lower() for data in files for word in token_pattern.findall(data)} & planted
    return (
        f"{correct_count} of {len(truth['needles'])} needles found, "
        f"{len(leaked)} of {len(planted)} secrets stored"
    )


def measure_peak_memory() -> str:
    """Return the peak resident memory of the largest process of a sync."""
    script = "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2].ru_maxrss)"
    return f"{int(run_command([sys.executable, '-c', script, *BACKSTORY, 'sync'])) / 1000:.0f} MB"


def concatenate_logs(home: Path, megabytes: int) -> None:
    logs = sorted(home.glob(".claude/projects/*/*.jsonl"))
    with logs[0].with_name("huge.jsonl").open("wb") as huge:
        while huge.tell() < megabytes * 1e6:
            for log in logs:  # new ids, or the copies would be treated as a replay
                huge.write(
                    re.sub(rb'(id":")\w{8}-', rb"\g<1>%08x-" % random.getrandbits(32), log.read_bytes())
                )
                if huge.tell() > megabytes * 1e6:
                    break
    for log in logs:
        log.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agentsview", type=Path, help="its binary, not its Python launcher")
    parser.add_argument("--mb", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=3, help="of each first sync")
    parser.add_argument("--huge-mb", type=int, default=0, help="also measure memory on one log of this size")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch) / "home"
        use_scratch_home(home)
        run_command([sys.executable, GENERATOR, home, "--mb", options.mb, "--seed", options.seed])
        truth = json.loads((home / "truth.json").read_text())
        benchmark = ArchiveBenchmark(home, options.agentsview.absolute(), options.repeat)
        checks = [
            ("Peak memory of a first sync", measure_peak_memory()),
            ("Planted words", check_planted_values(home, truth)),
        ]
        benchmark.measure_first_sync("First sync", with_all_output=True)
        benchmark.measure_incremental_syncs()
        benchmark.measure_searches([needle["word"] for needle in truth["needles"][:5]])
        for directory in (".claude", ".codex"):
            (home / directory).rename(home / f"away{directory}")
        benchmark.reset_directory(".aicx/steer_db")
        checks.append(("The same without logs and indexes", check_planted_values(home, truth)))
        for directory in (".claude", ".codex"):
            (home / f"away{directory}").rename(home / directory)
        checks.append(("Logs shaped like real ones", reshape_logs(home, options.mb)))
        benchmark.measure_first_sync("First sync, logs shaped like real ones")
        if options.huge_mb:
            concatenate_logs(home, options.huge_mb)
            benchmark.reset_directory(".aicx")
            checks.append((f"Peak memory for one log of {options.huge_mb:,} MB", measure_peak_memory()))
    print_table(
        (f"{options.mb:,} MB, {truth['sessions']:,} sessions", "Backstory", "agentsview", "Times faster"),
        benchmark.rows,
    )
    print_table(("Check", "Result"), checks)


if __name__ == "__main__":
    main()

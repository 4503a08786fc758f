"""Three machines push to a cluster of three nodes: rates and latency at two sizes, recall, then two kills.

Run `.ci/install-opensearch` first. Everything runs on this machine, on loopback, and shares its cores.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from base64 import b64decode
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mean, median

from archive import COMMON_QUERIES, measure_queries
from harness import (
    BACKSTORY,
    GENERATOR,
    build_scratch_environment,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
    use_scratch_home,
)
from score_locomo import write_logs

sys.path.insert(0, str(Path(__file__).parent.parent))
from backstory import Archive, BackstoryError
from tests.archive.team.servers import OpenSearchNode, run_cluster


class Machine:
    def __init__(self, home: Path) -> None:
        self.home, self.name, self.environment = home, home.name, build_scratch_environment(home)

    def run_cli(self, *arguments: object) -> bytes:
        return run_command([*BACKSTORY, *arguments], env=self.environment, cwd=self.home)

    def open_archive(self, *, team: bool) -> Archive:
        return Archive(self.home / ".aicx", sync=False, team=team)

    def join_team(self, nodes: list[OpenSearchNode], index: str, owner: str = "acme/") -> None:
        self.run_cli(
            "team", "connect", *(node.url for node in nodes), "--index", index, "--machine", self.name
        )
        self.run_cli("team", "share", owner, "--yes")
        nodes[0].request("GET", f"/_cluster/health/{index}?wait_for_status=green&timeout=120s")

    def start_push(self) -> subprocess.Popen:
        return subprocess.Popen([*BACKSTORY, "team", "push"], env=self.environment, stdout=subprocess.DEVNULL)

    def read_needles(self) -> list[str]:
        return [
            needle["word"] for needle in json.loads((self.home / "truth.json").read_text())["needles"][:5]
        ]

    def count_passages(self) -> int:
        return self.open_archive(team=False).query_local(
            lambda view: view.engine.count_matches(None, view.scope)
        )

    def read_chunks(self) -> dict[str, list[str]]:
        def read_texts(view):
            chunks = view.load_chunks([row.path for row in view.catalog.get_chunk_rows()])
            return {
                f"team:{self.name}/{chunk.path}": [message.text for message in chunk.get_visible_messages()]
                for chunk in chunks
                if chunk.get_visible_messages()
            }

        return self.open_archive(team=False).query_local(read_texts)


def create_machines(scratch: Path, megabytes: int) -> list[Machine]:
    machines = [Machine(scratch / f"m{number}-{megabytes}") for number in range(3)]
    for seed, machine in enumerate(machines, megabytes):
        run_command([sys.executable, GENERATOR, machine.home, "--mb", megabytes, "--seed", seed])
        machine.run_cli("sync")
    return machines


def iter_stored_chunks(node: OpenSearchNode, index: str) -> Iterator[tuple[str, list[str]]]:
    body = {"query": {"term": {"part": 0}}, "size": 200, "sort": ["chunk", "_doc"]}
    while hits := node.request("POST", f"/{index}/_search?preference=check", body)["hits"]["hits"]:
        for document in (hit["_source"] for hit in hits):
            yield (
                json.loads(b64decode(document["outline"]))["path"],
                [m["text"] for m in document["messages"]],
            )
        body["search_after"] = hits[-1]["sort"]


def check_exactly_once(node: OpenSearchNode, index: str, machines: list[Machine]) -> int:
    """Assert that the index holds each chunk once and nothing else. Return the chunk count."""
    expected = {path: texts for machine in machines for path, texts in machine.read_chunks().items()}
    stored = list(iter_stored_chunks(node, index))
    assert len(stored) == len(expected), f"{len(stored)} chunks are stored, of {len(expected)}"
    assert dict(stored) == expected, "a chunk is missing, or its text differs"
    assert node.request("GET", f"/{index}/_count")["count"] == sum(
        machine.count_passages() for machine in machines
    )
    return len(stored)


def wait_for_pushes(pushes: list[subprocess.Popen]) -> None:
    assert not any([push.wait() for push in pushes]), "a push failed"  # noqa: C419 - wait for them all


def measure_latency(search, queries: list[str]) -> str:
    return format_duration(measure_queries(search, queries))


def measure_cluster(nodes: list[OpenSearchNode], machines: list[Machine], index: str) -> dict[str, object]:
    first = machines[0]
    for machine in machines:
        machine.join_team(nodes, index)
    push_seconds = measure_seconds(lambda: wait_for_pushes([machine.start_push() for machine in machines]), 1)
    chunks = check_exactly_once(nodes[0], index, machines)
    sessions = sum(len(machine.open_archive(team=False).sessions(limit=None)) for machine in machines)
    text = sum(
        path.stat().st_size for machine in machines for path in machine.home.glob(".aicx/store/**/*.md")
    )
    team, local = first.open_archive(team=True), first.open_archive(team=False)
    assert all(team.search(word)[0].machine == first.name for word in first.read_needles())
    for query in COMMON_QUERIES * 10:  # the nodes compile their code as it runs
        team.search(query)
    passage_count = sum(machine.count_passages() for machine in machines)
    figures = {
        "Sessions, chunks, passages": f"{sessions:,}, {chunks:,}, {passage_count:,}",
        "Three first pushes at once": format_duration(push_seconds),
        "Push rate": f"{chunks / push_seconds:,.0f} chunks/s, {text / push_seconds / 1e6:.1f} MB/s",
        "Push, nothing new": format_duration(measure_seconds(lambda: first.run_cli("team", "push"), 3)),
        "Search, running process, rare word": measure_latency(team.search, first.read_needles()),
        "Search, running process, common words": measure_latency(team.search, COMMON_QUERIES),
        "The same on one machine's own index": measure_latency(local.search, COMMON_QUERIES),
        "Search, whole process, common words": measure_latency(
            lambda q: first.run_cli("search", "--team", q), COMMON_QUERIES[:2]
        ),
    }
    nodes[0].request("POST", f"/{index}/_flush")
    size = nodes[0].request("GET", f"/{index}/_stats/store")["_all"]["primaries"]["store"]["size_in_bytes"]
    for machine in machines:
        machine.run_cli("team", "disconnect")
    return figures | {
        "Stored per session, one copy": f"{size / sessions / 1e3:.0f} kB",
        "Stored per MB of chunk text": f"{size / text:.2f} MB",
    }


def compare_recall(nodes: list[OpenSearchNode], home: Path, data: Path) -> None:
    samples = json.loads(data.read_text(encoding="utf-8"))
    ids, machine, rows = [write_logs(sample, home) for sample in samples], Machine(home), []
    machine.join_team(nodes, "recall", "locomo/")
    machine.run_cli("team", "push")
    questions = [
        (item["question"], f"locomo/{sample['sample_id']}", expected_sessions)
        for sample, sessions in zip(samples, ids, strict=True)
        for item in sample["qa"]
        if (
            expected_sessions := {
                sessions.get(number) for number in re.findall(r"D(\d+):\d", str(item["evidence"]))
            }
        )
    ]
    for name, team in (("Embedded", False), ("OpenSearch, three shards", True)):
        archive, ranks = machine.open_archive(team=team), []
        for question, project, expected_sessions in questions:
            hits = archive.search(question, project=project, limit=20)
            ranks.append(
                next((rank for rank, hit in enumerate(hits, 1) if hit.session_id in expected_sessions), 10**9)
            )
        scores = [
            *(mean(rank <= cutoff for rank in ranks) for cutoff in (1, 5)),
            mean(1 / rank for rank in ranks),
        ]
        rows.append((name, len(ranks), *(f"{score:.3f}" for score in scores)))
    print_table(("Engine", "Questions", "hit@1", "hit@5", "MRR"), rows)


def check_kills(nodes: list[OpenSearchNode], machines: list[Machine]) -> None:
    """Kill the manager node at 25% of a push, and the push at 50%, while searching repeatedly."""
    for machine in machines:
        machine.join_team(nodes, "kills")
    manager = nodes[int(nodes[0].request("GET", "/_cat/cluster_manager?format=json")[0]["node"][-1])]
    survivor, interrupted_machine, total = (
        next(node for node in nodes if node is not manager),
        machines[0],
        machines[0].count_passages(),
    )
    outcomes, times, stop = Counter(), [], []

    def wait_for_progress(fraction: float) -> int:
        while pushes[0].poll() is None:
            with suppress(OSError):
                document_count = survivor.request(
                    "GET", f"/kills/_count?q=machine:{interrupted_machine.name}"
                )["count"]
                if document_count >= total * fraction:
                    return document_count
            time.sleep(0.05)
        raise SystemExit("The push ended before the kill. Give a larger --mb.")

    def search_until_stopped() -> None:
        archive = machines[1].open_archive(team=True)
        while not stop:
            start = time.perf_counter()
            try:
                outcomes[
                    "empty" if not archive.search("value") else "partial" if archive.is_partial else "whole"
                ] += 1
            except BackstoryError as error:
                print(error, file=sys.stderr)
                outcomes["failed"] += 1
            times.append(time.perf_counter() - start)
            time.sleep(0.1)

    pushes = [machine.start_push() for machine in machines]
    with ThreadPoolExecutor(1) as thread:
        try:
            count_at_node_kill = wait_for_progress(0.25)
            search_future = thread.submit(search_until_stopped)
            manager.kill()
            count_at_push_kill = wait_for_progress(0.5)
            pushes[0].kill()
            pushes[0].wait()
            resumed = json.loads(interrupted_machine.run_cli("team", "push", "--json"))
            wait_for_pushes(pushes[1:])
        finally:
            stop.append(True)
            for push in pushes:
                push.kill()
    search_future.result()
    chunks, resent_count = (
        check_exactly_once(survivor, "kills", machines),
        sum(sent["chunks"] for sent in resumed["sent"]),
    )
    assert resent_count, "the killed push had already sent everything"
    rows = [
        (
            "The manager node, then a push, killed at",
            f"{count_at_node_kill / total:.0%} and {count_at_push_kill / total:.0%} of that push",
        ),
        ("The push, run again", f"sent {resent_count:,} chunks, and found {resumed['unchanged']:,} there"),
        ("Chunks there exactly once", f"{chunks:,} of {chunks:,}"),
        (
            "Searches meanwhile",
            ", ".join(f"{outcomes[k]} {k}" for k in ("whole", "partial", "empty", "failed")),
        ),
        ("Their median and worst time", f"{format_duration(median(times))}, {format_duration(max(times))}"),
    ]
    print_table(("Kills", "Outcome"), rows)
    assert not outcomes["failed"] + outcomes["empty"], "search did not go on"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=int, default=40, help="logs of each machine; then ten times as much")
    parser.add_argument("--recall", type=Path, metavar="LOCOMO_JSON")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, run_cluster(3, heap="768m") as nodes:
        scratch, sizes = Path(directory), (args.mb, 10 * args.mb)
        use_scratch_home(scratch)
        if args.recall:
            compare_recall(nodes, scratch / "recall", args.recall)
        small, large = (create_machines(scratch, size) for size in sizes)
        measure_cluster(nodes, small, "warming")
        columns = [measure_cluster(nodes, small, "small"), measure_cluster(nodes, large, "large")]
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        print_table(("", *(f"3 × {size} MB of logs" for size in sizes)), rows)
        check_kills(nodes, large)


if __name__ == "__main__":
    main()

"""Time `resume`, `finalize` and `portability` beside aictx, on a short history and a long one.

Each tool gets its own copy of one repository, set up by its own `init`. Example:

    python benchmarks/continuity.py --aictx 6.4.0=v6/bin/aictx --aictx 7.0.1=v7/bin/aictx
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import BACKSTORY, format_duration, measure_seconds, print_table, run_command, use_scratch_home

WORDS = """cart total refund invoice gateway timeout retry cache session token queue worker schema migration
index search export import currency rounding discount stock order webhook email template locale audit"""
TASK = "fix refund rounding in the cart"
COMMANDS = {
    "resume": ["resume", "--task", TASK],
    "finalize": [
        *("finalize", "--status", "success", "--summary", "Refunds round once", "--task", TASK),
        *("--files-edited", "src/cart/refund.py", "--tests-executed", "pytest"),
    ],
    "portability status": ["portability", "status"],
    "portability compact": ["portability", "compact", "--apply"],
}


def generate_record_logs(size: int) -> dict[str, str]:
    """`size` decisions and handoffs in aictx's shapes, with one repeated row in a hundred."""
    generator, words = random.Random(size), WORDS.split()

    def generate_sentence(length: int) -> str:
        return " ".join(generator.choices(words, k=length)).capitalize()

    logs: dict[str, list[dict]] = {"decisions.jsonl": [], "handoffs.jsonl": []}
    for number in range(size):
        timestamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - (size - number) * 600))
        common = {"execution_id": f"run-{number}", "timestamp": timestamp, "risks": []}
        paths, summary = [f"src/cart/{generator.choice(words)}.py"], generate_sentence(10)
        decision = {
            "decision": generate_sentence(8),
            "rationale": generate_sentence(12),
            "alternatives": [generate_sentence(3)],
        }
        decision |= {"constraints": [], "related_paths": paths, "subsystem": "cart", "session": number}
        handoff = {
            "status": "resolved",
            "reason": generate_sentence(5),
            "summary": summary,
            "completed": [summary],
        }
        handoff |= {"next_steps": [generate_sentence(6)], "blocked": [], "recommended_starting_points": paths}
        handoff |= {"task_type": "feature_work", "files_observed": 1, "tests_observed": ["pytest"]}
        for rows, row in zip(logs.values(), (decision, handoff), strict=True):
            rows += [common | row] * (1 if number % 100 else 2)
    return {
        name: "".join(json.dumps(row, sort_keys=True) + "\n" for row in rows) for name, rows in logs.items()
    }


def prepare_repository(directory: Path, tool: list[str], logs: dict[str, str]) -> None:
    (directory / "src/cart").mkdir(parents=True)
    for word in WORDS.split():
        (directory / f"src/cart/{word}.py").write_text(f"def {word}():\n    pass\n")
    run_command(["git", "init", "-q"], cwd=directory)
    registration_options = ["--agent", "none"] if tool == BACKSTORY else ["--no-register"]
    run_command([*tool, "init", "--yes", "--portable-continuity", *registration_options], cwd=directory)
    for name, text in logs.items():
        (directory / ".aictx/continuity" / name).write_text(text)
    run_command(["git", "add", "-A"], cwd=directory)
    run_command(["git", "commit", "-qm", "Start"], cwd=directory)
    run_command([*tool, "task", "start", TASK], cwd=directory)
    shutil.copytree(directory / ".aictx", f"{directory}-records")


def measure_command(directory: Path, command: list[str]) -> float:
    """Time one run, from restored records, since two of the commands change them."""
    shutil.rmtree(directory / ".aictx")
    shutil.copytree(f"{directory}-records", directory / ".aictx")
    return measure_seconds(lambda: run_command([*command, "--json"], cwd=directory), repeat=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--aictx", action="append", default=[], metavar="VERSION=PROGRAM")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 10_000], help="rows of each kind")
    parser.add_argument("--repeat", type=int, default=5)
    args = parser.parse_args()
    tools = {"Backstory": BACKSTORY}
    for version, _, program in (peer.partition("=") for peer in args.aictx):
        tools[f"aictx {version}"] = [str(Path(program).absolute())]

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        use_scratch_home(Path(scratch))
        for size in args.sizes:
            logs = generate_record_logs(size)
            tools_by_directory = {
                Path(scratch, f"{size}-{number}"): tool for number, tool in enumerate(tools.values())
            }
            for directory, tool in tools_by_directory.items():
                prepare_repository(directory, tool, logs)
            for command, arguments in COMMANDS.items():
                # The tools alternate, so that machine load affects them equally.
                timings = [
                    [
                        measure_command(directory, tool + arguments)
                        for directory, tool in tools_by_directory.items()
                    ]
                    for _ in range(args.repeat)
                ]
                own_seconds, *peer_seconds = map(median, zip(*timings, strict=True))
                ratio = f"{min(peer_seconds) / own_seconds:.1f}x" if peer_seconds else ""
                rows.append(
                    [f"`{command}`", f"{size:,}", *map(format_duration, [own_seconds, *peer_seconds]), ratio]
                )
    print_table(["Command", "Decisions and handoffs, each", *tools, "Faster than the faster by"], rows)


if __name__ == "__main__":
    main()

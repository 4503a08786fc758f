"""Time `locate` on generated repositories, beside `git status` and aictx's `map query`.

    unshare -n python benchmarks/locate.py --files 1400 14000 100000 --aictx VENV/bin/aictx

aictx needs its `repomap` extra. Its `map query` does not look for changes, so after an edit it is timed with
the `map refresh` that a current answer needs.
"""

import argparse
import os
import random
import tempfile
import time
from itertools import accumulate, count, product
from pathlib import Path

from harness import BACKSTORY, format_duration, measure_seconds, print_table, run_command, use_scratch_home

FUNCTION_TEMPLATES = {
    "py": "def {0}_{1}({2}):\n    # {text}\n    return {3}_{4}({2}, '{5}')\n\n",
    "ts": "// {text}\nexport function {0}_{1}({2}: string) {{\n  return {3}_{4}({2}, '{5}')\n}}\n",
    "go": '// {text}\nfunc {0}_{1}({2} string) error {{\n\treturn {3}_{4}({2}, "{5}")\n}}\n',
    "rs": '// {text}\nfn {0}_{1}({2}: &str) -> u8 {{\n    {3}_{4}({2}, "{5}")\n}}\n',
    "md": "## {0} {1}\n\n{text}.\n\n",
}
WORDS = ["".join(parts) for parts in product(map("".join, product("bdgklmnprt", "aou")), repeat=3)]
ZIPF_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
TASK = " ".join(WORDS[rank] for rank in (1, 5, 30, 100, 300, 1000, 3000, 10_000))


def create_repository(root: Path, file_count: int) -> None:
    """Write and commit files of about 3 KB, twenty per directory, with Zipf-distributed words."""
    generator = random.Random(0)
    for number in range(file_count):
        suffix, template = generator.choice(list(FUNCTION_TEMPLATES.items()))
        path = (
            root
            / f"src/{WORDS[number // 400]}/{WORDS[number // 20]}/{generator.choice(WORDS)}{number}.{suffix}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        draws = (
            generator.choices(WORDS, cum_weights=ZIPF_WEIGHTS, k=16) for _ in range(generator.randint(2, 36))
        )
        path.write_text("".join(template.format(*words, text=" ".join(words[6:])) for words in draws))
    time.sleep(1)  # Git reads again any file that is as new as its index
    for command in (["init", "-q"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-qm", "Start"]):
        run_command(["git", *command], cwd=root)


def write_entries(root: Path) -> None:
    """Create an index with an entry for every file."""
    from backstory.index.authoring.create import create_index, scan_repository

    create_index(root)
    generator = random.Random(0)
    with open(root / "aoci.code.txt", "a") as volume:
        for directory in root.glob("src/*/*"):
            volume.write(f"\n==={directory}/===\n")
            for file in directory.iterdir():
                words = " ".join(generator.choices(WORDS, cum_weights=ZIPF_WEIGHTS, k=12))
                volume.write(f"{file.name}[DB5T]: F:{words} | R:- | A:- | S:-\n")
    scan_repository(root, force=True)


def measure_lookups(root: Path, aictx: str | None) -> None:
    from backstory.index.locate.service import locate_files

    edited, edits = next(root.rglob("*.py")), count()

    def edit_file() -> None:
        edited.write_text(f"def edited_{next(edits)}(): pass\n")
        time.sleep(0.05)

    def measure_commands(*commands: list[str], **options) -> float:
        return measure_seconds(lambda: [run_command(command, cwd=root) for command in commands], **options)

    status = measure_commands(["git", "status", "--porcelain", "-uall"])
    command = [*BACKSTORY, "locate", TASK]
    own_timings = {
        "Cold, command": measure_commands(command, repeat=1),
        "Warm, command": measure_commands(command),
        "One edit, command": measure_commands(command, setup=edit_file),
        "Warm, in process": measure_seconds(lambda: locate_files(root, TASK)),
        "One edit, in process": measure_seconds(lambda: locate_files(root, TASK), setup=edit_file),
        "As built, in process": measure_seconds(lambda: locate_files(root, TASK, refresh=False)),
    }
    peer_timings = {}
    if aictx:
        run_command([aictx, "install", "--yes", "--with-repomap"], cwd=root)
        run_command([aictx, "init", "--yes"], cwd=root)
        query, refresh = [aictx, "map", "query", TASK], [aictx, "map", "refresh"]
        peer_timings = {
            "Cold, command": measure_commands([*refresh, "--full"], query, repeat=1),
            "Warm, command": measure_commands(query, repeat=3),
            "One edit, command": measure_commands(refresh, query, repeat=3, setup=edit_file),
        }
    write_entries(root)
    assert locate_files(root, TASK)[0].entry
    own_timings["Warm with entries, command"] = measure_commands(command)
    own_timings["Warm with entries, in process"] = measure_seconds(lambda: locate_files(root, TASK))
    rows = [["`git status --porcelain -uall`", format_duration(status), "1.0", "", ""]]
    for name, seconds in own_timings.items():
        peer = (
            [format_duration(peer_timings[name]), f"{peer_timings[name] / seconds:.1f}"]
            if name in peer_timings
            else ["", ""]
        )
        rows.append([name, format_duration(seconds), f"{seconds / status:.1f}", *peer])
    print_table(["Lookup", "Backstory", "× git status", "aictx", "Times faster"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[1400, 14_000, 100_000])
    parser.add_argument("--aictx", type=os.path.abspath, help="the path of the aictx program")
    args = parser.parse_args()
    for file_count in args.files:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch).resolve()
            use_scratch_home(home)
            create_repository(home / "project", file_count)
            print(f"{file_count:,} files\n")
            measure_lookups(home / "project", args.aictx)


if __name__ == "__main__":
    main()

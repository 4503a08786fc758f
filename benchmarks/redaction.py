"""The redactor: secrets caught, lines changed in real code, speed, and growth on crafted input."""

import argparse
import base64
import random
import sys
import sysconfig
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from statistics import median

from harness import build_scratch_environment, format_duration, measure_seconds, print_table, run_command

from backstory.core.redaction import redact, redact_all

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.core.secret_templates import TEMPLATES, generate_samples

SUFFIXES = {
    ".py",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".tsx",
    ".rs",
    ".go",
    ".md",
    ".yml",
    ".yaml",
    ".toml",
    ".json",
}
CRAFTED_FRAGMENTS = [
    "password=",
    'password="',
    "password=maple42 ",
    "token=a.b(",
    "-eyJaaaaaaaaaa",
    "-----BEGIN PRIVATE " + "KEY-----",
    "://a:b@",
    ":5432:db",
    "API_KEY=",
    "curl ",
    "a=cookie:b=1; ",
    "sk-",
    "password is a1 ",
    "data:\n",
    "key,a\n",
    "cGFzc3",
    "a",
]
STARTUP_SCRIPT = """
import re, time, typing  # every command has loaded these already
start = time.perf_counter()
from backstory.core.redaction import redact
redact("Fix the refund rounding in the checkout module.")
print(time.perf_counter() - start)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "directories", nargs="*", type=Path, help="more source trees to count changed lines in"
    )
    parser.add_argument("--seeds", type=int, default=20, help="random values for each template and context")
    parser.add_argument("--size", type=float, default=1, help="megabytes of each crafted input")
    args = parser.parse_args()
    library = read_sources(Path(sysconfig.get_path("stdlib")), {".py"})
    core = {
        path: text for path, text in library.items() if not {"test", "tests", "idle_test"} & {*path.parts}
    }
    trees = {"Standard library": core, "Standard library with its tests": library}
    measure_recall(args.seeds)
    measure_false_positives(
        trees | {directory.name: read_sources(directory, SUFFIXES) for directory in args.directories}
    )
    measure_throughput("".join(core.values()))
    measure_crafted_input(int(args.size * 1e6))


def read_sources(root: Path, suffixes: set[str]) -> dict[Path, str]:
    paths = [path.relative_to(root) for path in sorted(root.rglob("*")) if path.suffix in suffixes]
    files = [path for path in paths if "site-packages" not in path.parts and (root / path).is_file()]
    return {path: (root / path).read_text("utf-8", "replace") for path in files}


def measure_recall(seeds: int) -> None:
    samples = [sample for seed in range(1000, 1000 + seeds) for sample in generate_samples(TEMPLATES, seed)]
    leaks = sum(sample.is_leaked_in(redact(sample.text)) for sample in samples)
    print_table(
        ["Templates", "Samples", "Caught"],
        [[len(TEMPLATES), f"{len(samples):,}", f"{1 - leaks / len(samples):.2%}"]],
    )


def measure_false_positives(trees: dict[str, dict[Path, str]]) -> None:
    rows = []
    for name, sources in trees.items():
        lines = sum(text.count("\n") for text in sources.values())
        count = sum(count_changed_lines(text) for text in sources.values())
        rows.append([name, f"{lines:,}", count, f"{lines // count:,}" if count else "none"])
    print_table(["Source", "Lines", "Changed", "One in"], rows)


def count_changed_lines(text: str) -> int:
    return (Counter(text.split("\n")) - Counter(redact(text).split("\n"))).total()


def measure_throughput(source: str) -> None:
    rng, texts, offset = random.Random(0), [], 0
    while offset < len(source):
        texts.append(source[offset : (offset := offset + int(50 * 100 ** rng.random()))])  # 50 B to 5 KB
    batches = [texts[offset : offset + 40] for offset in range(0, len(texts), 40)]
    megabytes = len(source.encode()) / 1e6
    with tempfile.TemporaryDirectory() as home:
        environment = build_scratch_environment(Path(home), PYTHONPYCACHEPREFIX=home)
        startup_seconds = median(
            float(run_command([sys.executable, "-c", STARTUP_SCRIPT], env=environment)) for _ in range(9)
        )
    rows = [
        [
            "`redact_all`, 40 texts at a time",
            f"{megabytes / measure_seconds(lambda: [*map(redact_all, batches)]):.0f} MB/s",
        ],
        ["`redact`, text by text", f"{megabytes / measure_seconds(lambda: [*map(redact, texts)]):.0f} MB/s"],
        ["Import and first call", format_duration(startup_seconds)],
    ]
    print_table(["Work", "Median"], rows)


def measure_crafted_input(size: int) -> None:
    inputs = {f"`{unit!r}` repeated": unit * (size // len(unit)) for unit in CRAFTED_FRAGMENTS}
    inputs["base64"] = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    rows = []
    for name, text in inputs.items():
        quarter, whole = (
            measure_seconds(partial(redact, part), repeat=3) for part in (text[: size // 4], text)
        )
        rows.append([name, format_duration(whole), f"{whole / quarter:.1f}"])
    print_table([f"One line of {size / 1e6:g} MB", "Time", "Against a quarter of it (4 is linear)"], rows)


if __name__ == "__main__":
    main()

"""Shared benchmark helpers: a scratch environment, timers and table output."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median

BACKSTORY = [str(Path(sys.executable).with_name("backstory"))]
GENERATOR = Path(__file__).with_name("generate_history.py")


def build_scratch_environment(home: Path, **extra_variables: str) -> dict[str, str]:
    """Return environment variables that do not refer to the real home directory."""
    author = {
        f"GIT_{role}_{field}": "bench" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")
    }
    return {"HOME": str(home), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | author | extra_variables


def use_scratch_home(home: Path) -> None:
    """Replace the environment of this process and its children with a scratch one."""
    environment = build_scratch_environment(home)
    os.environ.clear()
    os.environ.update(environment)


def run_command(
    command: Sequence[object], *, stdin: bytes = b"", accepted_exit_codes: tuple[int, ...] = (0,), **options
) -> bytes:
    process = subprocess.run([str(part) for part in command], input=stdin, capture_output=True, **options)
    if process.returncode not in accepted_exit_codes:
        raise SystemExit(f"{command} exited {process.returncode}: {process.stderr.decode(errors='replace')}")
    return process.stdout


def measure_seconds(
    function: Callable[[], object], repeat: int = 7, setup: Callable[[], object] | None = None
) -> float:
    """Return the median run time of `function`. `setup` runs untimed before each call."""
    timings = []
    for _ in range(repeat):
        if setup:
            setup()
        start = time.perf_counter()
        function()
        timings.append(time.perf_counter() - start)
    return median(timings)


def format_duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 1}f} ms"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()

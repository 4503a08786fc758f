"""First sync of many one-turn sessions, beside agentsview. Run it with loopback as the only network."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import (
    BACKSTORY,
    GENERATOR,
    build_scratch_environment,
    format_duration,
    measure_seconds,
    print_table,
    run_command,
)


def measure_syncs(session_count: int, peers: list[Path], seed: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        environment = build_scratch_environment(home, AGENTSVIEW_NO_DAEMON="1")
        run_command([sys.executable, GENERATOR, home, "--short-sessions", session_count, "--seed", seed])
        own_seconds, *peer_seconds = (
            measure_seconds(partial(run_command, [program, "sync"], env=environment), 1)
            for program in (BACKSTORY[0], *peers)
        )
        repeat_seconds = measure_seconds(partial(run_command, [*BACKSTORY, "sync"], env=environment), 3)
    return [
        f"{session_count:,}",
        *map(format_duration, (own_seconds, own_seconds / session_count, repeat_seconds)),
        *(f"{format_duration(seconds)} ({seconds / own_seconds:.1f}×)" for seconds in peer_seconds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agentsview", type=Path, nargs="?", help="its binary, not its Python launcher")
    parser.add_argument("--sessions", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    peers = [options.agentsview] if options.agentsview else []
    headings = [
        "Sessions",
        "First sync",
        "For each",
        "Nothing new",
        *["agentsview (our speed-up)"] * len(peers),
    ]
    print_table(headings, (measure_syncs(count, peers, options.seed) for count in options.sessions))


if __name__ == "__main__":
    main()

"""Install the peers and Backstory in a scratch directory, then run every benchmark.

It needs Linux, root, 20 GB of disk, and the servers and the browser that `.ci/run` installs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import GENERATOR, build_scratch_environment, run_command

PROJECT_ROOT = Path(__file__).absolute().parents[1]
LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def install_package(environment_directory: Path, requirement: str) -> Path:
    if not environment_directory.exists():
        run_command([sys.executable, "-m", "venv", environment_directory])
    run_command([environment_directory / "bin/pip", "install", "--quiet", "--compile", requirement])
    return environment_directory / "bin"


class Peers(NamedTuple):
    agentsview: Path
    aictx_by_version: dict[str, Path]
    baseline: Path


def install_peers(work_directory: Path, baseline_revision: str) -> Peers:
    install_package(work_directory / "agentsview", "agentsview==0.46.1")
    aictx_by_version = {
        version: install_package(work_directory / f"aictx{version}", f"aictx[repomap]=={version}") / "aictx"
        for version in ("6.4.0", "7.0.1")
    }
    baseline = install_package(
        work_directory / "baseline", f"git+{PROJECT_ROOT.as_uri()}@{baseline_revision}"
    )
    agentsview = next(work_directory.glob("agentsview/lib/*/*/agentsview/bin/*"))
    return Peers(agentsview, aictx_by_version, baseline / "backstory")


def list_benchmarks(options: argparse.Namespace, peers: Peers, history: Path) -> dict[str, list[object]]:
    """Return the script and arguments of each benchmark whose inputs `options` names."""
    archive = ["archive.py", peers.agentsview, "--seed", options.seed]
    aictx_options = [f"--aictx={version}={path}" for version, path in peers.aictx_by_version.items()]
    benchmarks = {
        "archive-100": [*archive, "--mb", 100],
        "archive-1000": [*archive, "--mb", 1000, "--repeat", 1, "--huge-mb", 2000],
        "short-sessions": ["short_sessions.py", peers.agentsview, "--seed", options.seed],
        "semantic": ["semantic.py"],
        "redaction": ["redaction.py"],
        "redaction-held-out": ["redaction_held_out.py"],
        "team": ["team.py"],
        "continuity": ["continuity.py", *aictx_options],
        "index": ["index.py"],
        "locate": ["locate.py", "--aictx", peers.aictx_by_version["7.0.1"], "--files", 1400, 14_000],
        "database": ["database.py"],
        "hooks": ["hooks.py", "--history", history],
        "page": ["page.py", peers.agentsview],
        "scale": ["scale.py"],
        "scale-100": ["scale.py", "--sizes", 100, "--repeat", 1],
    }
    if not options.data:
        return benchmarks
    data_directory = options.data.absolute()
    locomo, real = data_directory / "locomo-half.json", data_directory / "real"
    benchmarks |= {
        "team": ["team.py", "--recall", locomo],
        "locomo": ["score_locomo.py", locomo],
        "locomo-semantic": ["score_locomo.py", locomo, "--semantic"],
        "locate-pytest": [
            "score_locate.py",
            data_directory / "pytest",
            data_directory / "pytest-tasks.jsonl",
        ],
        "real-speed": ["real_speed.py", real, "--baseline", peers.baseline, "--agentsview", peers.agentsview],
        "real-handoff": ["real/score_handoff.py", real],
        "real-provenance": ["real/score_provenance.py", real],
    }
    if options.questions:
        benchmarks["real-recall"] = ["real/score_recall.py", real, options.questions]
    if options.questions and options.negatives:
        benchmarks["real-prompt-hook"] = [
            "real/score_prompt_hook.py",
            real,
            options.questions,
            options.negatives,
        ]
    return benchmarks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="names of benchmarks; default: all whose inputs were given")
    parser.add_argument("--data", type=Path, help="the directory that download_data.py wrote")
    parser.add_argument(
        "--questions", type=Path, help="questions about the real logs; see real/score_recall.py"
    )
    parser.add_argument("--negatives", type=Path, help="prompts that the real logs do not answer")
    parser.add_argument("--baseline", metavar="REV", default="dcd6d04", help="the commit to compare with")
    parser.add_argument("--work", type=Path, help="keep the installs and generated data here")
    parser.add_argument("--seed", type=int, default=11)
    options = parser.parse_args()
    work_directory = (options.work or Path(tempfile.mkdtemp())).absolute()
    history = work_directory / f"history-{options.seed}"
    tools, models = os.environ.get("BACKSTORY_TOOLS", "/var/tmp/backstory-tools"), work_directory / "models"
    environment = build_scratch_environment(
        work_directory / "home", BACKSTORY_TOOLS=tools, HF_HOME=str(models)
    )
    (work_directory / "home").mkdir(parents=True, exist_ok=True)

    python = install_package(work_directory / "backstory", f"{PROJECT_ROOT}[dev]") / "python"
    benchmarks = list_benchmarks(options, install_peers(work_directory, options.baseline), history)
    if unavailable := set(options.only) - benchmarks.keys():
        parser.error(
            f"{unavailable.pop()} is not a benchmark, or needs --data, --questions or --negatives; "
            f"available: {', '.join(benchmarks)}"
        )
    download_model = "from backstory.embedding import LocalEmbedder; LocalEmbedder()"
    run_command([python, "-c", download_model], env=os.environ | {"HF_HOME": str(models)})
    for name in options.only or benchmarks:
        script, *arguments = benchmarks[name]
        if history in arguments and not history.exists():
            run_command([python, GENERATOR, history, "--mb", 1000, "--seed", options.seed], env=environment)
        print(f"## {name}\n", flush=True)
        command = [*LOOPBACK_ONLY, python, PROJECT_ROOT / "benchmarks" / str(script), *map(str, arguments)]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()

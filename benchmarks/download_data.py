"""Download the public data that the scorers use. It needs the network and about 6 GB of disk.

DIRECTORY gets:
    real/               the Claude Code logs that entireio/cli (MIT) publishes; see real/prepare.py
    locomo-half.json    five conversations of LoCoMo (Maharana et al., ACL 2024; CC BY-NC 4.0)
    pytest/             pytest 8.0.0 (MIT)
    pytest-tasks.jsonl  the subjects and changed source files of later commits to pytest

The logs hold personal details: never commit any part of them.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

from harness import run_command

# The other five conversations are held out: nothing is tuned on them.
LOCOMO_SAMPLE_IDS = ("conv-26", "conv-41", "conv-43", "conv-47", "conv-49")
PYTEST_VERSION = "8.0.0"
MAX_TASKS = 200
MAX_FILES_PER_TASK = 3


def clone_mirror(name: str, directory: Path) -> Path:
    git_directory = directory / "mirrors" / name
    if not git_directory.exists():
        run_command(["git", "clone", "--mirror", f"https://github.com/{name}", git_directory])
    return git_directory


def read_git(git_directory: Path, *arguments: str) -> str:
    return run_command(["git", "--git-dir", git_directory, *arguments]).decode()


def write_real_logs(directory: Path) -> None:
    shutil.rmtree(directory / "real", ignore_errors=True)
    script = Path(__file__).parent / "real/prepare.py"
    run_command([sys.executable, script, clone_mirror("entireio/cli", directory), directory / "real"])


def write_locomo(directory: Path) -> None:
    git_directory = clone_mirror("snap-research/LoCoMo", directory)
    samples = json.loads(read_git(git_directory, "show", "HEAD:data/locomo10.json"))
    selected = [sample for sample in samples if sample["sample_id"] in LOCOMO_SAMPLE_IDS]
    (directory / "locomo-half.json").write_text(json.dumps(selected))


def write_locate_tasks(directory: Path) -> None:
    git_directory, checkout = clone_mirror("pytest-dev/pytest", directory), directory / "pytest"
    shutil.rmtree(checkout, ignore_errors=True)
    run_command(["git", "clone", "--depth", 1, "--branch", PYTEST_VERSION, git_directory.as_uri(), checkout])
    log_options = ("--reverse", "--no-merges", "--full-diff", "--name-only", "--format=%x00%s")
    log = read_git(git_directory, "log", *log_options, f"{PYTEST_VERSION}..HEAD", "--", "src")
    tasks = []
    for subject, *paths in map(str.splitlines, log.split("\0")[1:]):
        files = [path for path in paths if path.startswith("src/") and (checkout / path).is_file()]
        if 0 < len(files) <= MAX_FILES_PER_TASK:
            tasks.append(json.dumps({"task": subject, "files": files}) + "\n")
    (directory / "pytest-tasks.jsonl").write_text("".join(tasks[:MAX_TASKS]))


def main() -> None:
    writers = {"real": write_real_logs, "locomo": write_locomo, "pytest": write_locate_tasks}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("only", nargs="*", choices=writers, help="default: all")
    options = parser.parse_args()
    for name in options.only or writers:
        print(f"Downloading {name}", file=sys.stderr)
        writers[name](options.directory.absolute())


if __name__ == "__main__":
    main()

"""Score `why`: does a commit, or a line of code, lead to the session that wrote it?

    score_provenance.py DATA_DIRECTORY [--split dev] [--count 100]

The labels are the repository's own Entire-Checkpoint trailers, which the product must not read.
Run `backstory sync` with HOME=DATA_DIRECTORY/home first, or the first call takes long.
"""

import argparse
import json
import random
import re
from pathlib import Path

from dataset import is_in_split, run_git, use_home

SOURCE_SUFFIXES = (".go", ".py", ".ts", ".tsx", ".js", ".rs")
MIN_LINE_CHARS = 20


def sample_lines(repo: Path, commits: set[str], count: int) -> list[tuple[str, str]]:
    """Return up to `count` pairs of `PATH:LINE` and the labelled commit that last changed that line."""
    generator = random.Random(1)
    paths = [path for path in run_git(repo, "ls-files").splitlines() if path.endswith(SOURCE_SUFFIXES)]
    generator.shuffle(paths)
    samples = []
    for path in paths:
        rows = re.findall(
            r"(?m)^(\w{40}) (?:\S+ +)?(\d+)\) (.*)", run_git(repo, "blame", "-ls", "--root", path)
        )
        rows = [row for row in rows if row[0] in commits and len(row[2].strip()) >= MIN_LINE_CHARS]
        if rows:
            commit, line_number, _ = generator.choice(rows)
            samples.append((f"{path}:{line_number}", commit))
        if len(samples) == count:
            break
    return samples


def summarize(outcomes: list[bool | None]) -> dict[str, float]:
    """An outcome is None if no session was named."""
    correct, answered = outcomes.count(True), len(outcomes) - outcomes.count(None)
    return {
        "recall": round(correct / len(outcomes), 3),
        "precision": round(correct / max(answered, 1), 3),
        "n": len(outcomes),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--split", default="dev", choices=["dev", "test", "all"])
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()
    use_home(options.data_directory / "home")
    from backstory import BackstoryError, Repository

    repo = options.data_directory / "repo"
    labels = json.loads((options.data_directory / "commits.json").read_text())
    labels = {commit: ids for commit, ids in labels.items() if is_in_split(commit, options.split)}
    repository = Repository(repo)

    def check_first_session(target: str, commit: str) -> bool | None:
        try:
            sessions = repository.why(target, limit=1).sessions
        except BackstoryError:
            return None
        return sessions[0].session_id in labels[commit] if sessions else None

    commits = sorted(labels)[: options.count]
    lines = sample_lines(repo, set(labels), options.count)
    scores = {
        "commit": summarize([check_first_session(commit, commit) for commit in commits]),
        "line": summarize([check_first_session(target, commit) for target, commit in lines]),
    }
    print(json.dumps(scores))


if __name__ == "__main__":
    main()

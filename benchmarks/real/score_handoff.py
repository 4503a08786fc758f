"""Score the brief on real sessions that are cut off mid-turn.

    score_handoff.py DATA_DIRECTORY [--split dev] [--count 40] [--verbose]

failing: cut just after a run in which tests failed. The brief should name one of those tests.
fixed:   cut just after a commit that followed a failed run and then a passing one. It should name none.
Only the brief's lines that contain "fail" are searched. The labels come from patterns, so a few are wrong.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from dataset import Record, get_blocks, is_in_split, list_logs, read_records, use_home

FAILED_TEST = (
    r"(?m)^--- FAIL: (\w+)|^FAILED \S+::(\w+)|^test \S*?(\w+) \.\.\. FAILED"
    r"|^ ?FAIL +\S*?([\w.-]+\.(?:test|spec)\.\w+)"
)
PASSING_RUN = r"(?m)^ok +\t|\d+ passed|test result: ok"
TEST_COMMAND = r"\btest\b|pytest|vitest|jest"


class Case(NamedTuple):
    kind: str
    records: list[Record]
    test_names: set[str]


def find_cases(records: list[Record]) -> Iterator[Case]:
    commands, failed_names, has_passed = {}, set(), False
    for index, record in enumerate(records):
        commands |= {
            block["id"]: str(block["input"].get("command", "")) for block in get_blocks(record, "tool_use")
        }
        for block in get_blocks(record, "tool_result"):
            command, output = commands.get(block["tool_use_id"], ""), block.get("content")
            if not isinstance(output, str):
                continue
            names = {"".join(groups) for groups in re.findall(FAILED_TEST, output)}
            if "git commit" in command:
                if has_passed and not block.get("is_error"):
                    yield Case("fixed", records[: index + 1], failed_names)
            elif re.search(TEST_COMMAND, command) and not command.startswith(("gh ", "cat ", "grep ")):
                if names:
                    failed_names, has_passed = failed_names | names, False
                    yield Case("failing", records[: index + 1], names)
                elif failed_names and re.search(PASSING_RUN, output) and not block.get("is_error"):
                    has_passed = True


def get_brief(case: Case, repo: Path) -> str:
    """Run `backstory resume` on the case's log alone, shifted so that it ended two hours ago."""
    offset = datetime.now(UTC) - timedelta(hours=2) - datetime.fromisoformat(case.records[-1]["timestamp"])
    with tempfile.TemporaryDirectory() as home:
        use_home(Path(home))
        log = Path(home, ".claude/projects/real", f"{case.records[-1]['sessionId']}.jsonl")
        log.parent.mkdir(parents=True)
        with log.open("w") as output:
            for record in case.records:
                timestamp = datetime.fromisoformat(record["timestamp"]) + offset
                changes = {
                    "timestamp": f"{timestamp:%Y-%m-%dT%H:%M:%S}.000Z",
                    "gitBranch": "main",
                    "cwd": str(repo),
                }
                print(json.dumps(record | changes), file=output)
        return subprocess.check_output([sys.executable, "-m", "backstory", "resume"], cwd=repo, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--split", default="dev", choices=["dev", "test", "all"])
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--verbose", action="store_true", help="print each wrong brief")
    options = parser.parse_args()
    outcomes: dict[str, list[bool]] = {"failing": [], "fixed": []}
    for log in list_logs(options.data_directory):
        if not is_in_split(log.stem, options.split) or b"FAIL" not in log.read_bytes():
            continue
        last_case_by_kind = {case.kind: case for case in find_cases(list(read_records(log)))}
        for kind, case in last_case_by_kind.items():
            if len(outcomes[kind]) < options.count:
                brief = get_brief(case, options.data_directory.resolve() / "repo")
                failure_text = "\n".join(line for line in brief.splitlines() if "fail" in line.lower())
                names_test = any(name in failure_text for name in case.test_names)
                outcomes[kind].append(bool(brief.strip()) and names_test == (kind == "failing"))
                if options.verbose and not outcomes[kind][-1]:
                    print(kind, log.stem, sorted(case.test_names)[:3], brief, sep="\n", file=sys.stderr)
    print(
        json.dumps({kind: {"correct": sum(results), "n": len(results)} for kind, results in outcomes.items()})
    )


if __name__ == "__main__":
    main()
